/* One record of a delimited text, cut into its cells. */
#ifndef MGPU_TOOLS_DATAFILES_CSV_RECORD_H
#define MGPU_TOOLS_DATAFILES_CSV_RECORD_H

#include <stdint.h>

#include "host/core/limits.h"
#include "host/core/text.h"
#include "host/formats/json.h"

typedef struct mgpu_csv_record {
    /* The caller's, with room for as many as the text can have. A cell has lost its padding and its
     * outer quotes. Inner ones are still doubled. */
    mgpu_text *cells;
    const json_t *classes; /* names such as (1, 2), which are then no vectors; may be NULL */
    int64_t count;
    int64_t filled;  /* `count`, less the empty cells at the end */
    int64_t lines;   /* more than 1 if a quoted cell has line ends */
    const char *end; /* just past the record, or where the cutting stopped */
} mgpu_csv_record;

/* The text has '\n' for line ends. A separator of ' ' stands for any run of spaces and tabs. Each
 * number of a vector in brackets is a cell. False if a zero comes before the record's end, or if it
 * has too many cells or bytes. */
bool mgpu_csv_record_cut(const char *text, char separator, mgpu_csv_record *record);

/* Whether a space comes before its second cell. */
static inline bool mgpu_csv_record_is_spaced(const mgpu_csv_record *record) {
    return record->filled > 1 && record->cells[1].start[-1] == ' ';
}

/* The number of comment marks that start a line, after any spaces. */
static inline size_t mgpu_csv_marks(const char *line) {
    line += strspn(line, " ");
    return strspn(line, mgpu_starts_with(line, "//") ? "/" : "#%!@&");
}

/* Whether the text is two or more numbers in brackets. */
bool mgpu_csv_is_vector(const char *text);

bool mgpu_csv_starts_with_class(const mgpu_csv_record *record, const char *text);

#endif
