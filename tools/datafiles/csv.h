/* Reading a table from CSV, TSV or columns of text, a row at a time. docs/data.md has the rules.
 * Messages count lines and columns from 1, and calls count columns from 0. */
#ifndef MGPU_TOOLS_DATAFILES_CSV_H
#define MGPU_TOOLS_DATAFILES_CSV_H

#include <stdint.h>

#include "host/core/log.h"
#include "host/core/text.h"
#include "host/formats/json.h"

typedef struct mgpu_csv mgpu_csv;

typedef struct mgpu_csv_table {
    const char *path;
    int64_t width;
    json_t *names; /* a list, with one for each column; NULL if there is no header */
    int64_t line;  /* where the current row starts */
} mgpu_csv_table;

/* `known` has the mgpu_column_keys of names that only a header would hold. `classes` are a model's,
 * or NULL: release 0.1 took (1, 2) for a name, where it is now a vector.
 * `path` and `logger` must outlive the reader. After a failure too, it must be closed. */
mgpu_status mgpu_csv_open(const char *path, const json_t *known, const json_t *classes,
                          const mgpu_logger *logger, mgpu_csv **csv);
void mgpu_csv_close(mgpu_csv *csv);

const mgpu_csv_table *mgpu_csv_describe(const mgpu_csv *csv);

/* Goes to the next row, which has every column. `found` is false at the end. */
mgpu_status mgpu_csv_next(mgpu_csv *csv, bool *found);

/* "column 4 (mass)" */
typedef struct mgpu_csv_place {
    char text[96];
} mgpu_csv_place;

mgpu_csv_place mgpu_csv_column_text(const mgpu_csv_table *table, int64_t column);

/* Whether one of these cells of the current row is empty, is a word such as NA, or is in `words`, a
 * list with commas that may be NULL. */
bool mgpu_csv_any_missing(const mgpu_csv *csv, const int64_t *columns, int64_t count,
                          const char *words);

/* Cells of the current row, each of which must be a number in the range of a float. */
mgpu_status mgpu_csv_numbers(mgpu_csv *csv, const int64_t *columns, int64_t count, double *values);

/* A cell that must be neither empty nor NaN, until the next call. `is_marked` says whether it was
 * marked as text: see csv_escape.h. */
mgpu_status mgpu_csv_text(mgpu_csv *csv, int64_t column, const char **text, bool *is_marked);

#endif
