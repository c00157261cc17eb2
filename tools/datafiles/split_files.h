/* The files of one split, of any format, as arrays whose targets are not yet settled. */
#ifndef MGPU_TOOLS_DATAFILES_SPLIT_FILES_H
#define MGPU_TOOLS_DATAFILES_SPLIT_FILES_H

#include "tools/datafiles/locate.h"
#include "tools/datafiles/split.h"
#include "tools/datafiles/table.h"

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

mgpu_status mgpu_split_files_read(mgpu_reading *reading);

#endif
