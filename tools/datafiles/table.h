/* A CSV file as arrays of inputs and targets. */
#ifndef MGPU_TOOLS_DATAFILES_TABLE_H
#define MGPU_TOOLS_DATAFILES_TABLE_H

#include "tools/datafiles/file_names.h"
#include "tools/datafiles/missing.h"
#include "tools/datafiles/split.h"
#include "tools/datafiles/table_columns.h"

typedef struct mgpu_table_request {
    mgpu_column_choice choice;
    mgpu_missing_rules missing;
    bool doubles;                       /* F64 in place of F32 */
    bool may_be_classes, may_be_values; /* a single column of targets; several are values */
    const mgpu_logger *logger;
} mgpu_table_request;

/* The reading of one split, from files of any format. */
typedef struct mgpu_reading {
    /* The caller's to set. */
    const mgpu_split_files *files;
    mgpu_table_request request; /* `doubles`, `missing` and `inputs_only` hold for every format */
    const mgpu_array *like;     /* a training set's inputs; else a table's names tell pixels */
    mgpu_schema *schema;        /* receives a table's columns, unless it has some to match */

    /* After a failure too, these are the caller's to free. */
    mgpu_split *split;
    mgpu_vocabulary words; /* of a table's one column of labels, or of an array of texts */
    bool *is_missing;      /* see mgpu_missing_search */

    bool are_pixels; /* the inputs are bytes, or a table's pixels from 0 to 1 */
} mgpu_reading;

/* Both arrays are [rows, columns], with at least a row. Where `words` has any, the targets are the
 * values of those that are numbers, if they may be values. `seems_pixels` goes by the number or the
 * names of the inputs. */
mgpu_status mgpu_table_read(mgpu_reading *reading, bool *seems_pixels);

#endif
