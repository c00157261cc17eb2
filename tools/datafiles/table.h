/* A CSV file as arrays of inputs and targets. */
#ifndef MGPU_TOOLS_DATAFILES_TABLE_H
#define MGPU_TOOLS_DATAFILES_TABLE_H

#include "tools/datafiles/missing.h"
#include "tools/datafiles/table_columns.h"

typedef struct mgpu_table_request {
    mgpu_column_choice choice;
    mgpu_missing_rules missing;
    bool doubles;                       /* F64 in place of F32 */
    bool may_be_classes, may_be_values; /* a single column of targets; several are values */
    const mgpu_logger *logger;
} mgpu_table_request;

typedef struct mgpu_table {
    /* Both are [rows, columns], with at least a row. Where `words` has any, the targets are the
     * values of those that are numbers, if they may be values. */
    mgpu_array *inputs, *targets;
    mgpu_vocabulary *words;
    mgpu_schema *schema; /* receives the columns, unless the choice has a schema to match */
    bool seems_pixels;   /* by the number or the names of its inputs */
    bool *is_missing;    /* see mgpu_missing_search */
} mgpu_table;

/* Fills what `table` points at, which after a failure too is the caller's to free. */
mgpu_status mgpu_table_read(const char *path, const mgpu_table_request *request, mgpu_table *table);

#endif
