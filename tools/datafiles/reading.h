/* What the reader of each format is asked for, and what it gives. */
#ifndef MGPU_TOOLS_DATAFILES_READING_H
#define MGPU_TOOLS_DATAFILES_READING_H

#include "tools/datafiles/column_choice.h"
#include "tools/datafiles/file_names.h"
#include "tools/datafiles/missing.h"
#include "tools/datafiles/split.h"

typedef struct mgpu_read_request {
    mgpu_column_choice choice;
    mgpu_missing_rules missing;
    bool doubles;                       /* F64 in place of F32 */
    bool may_be_classes, may_be_values; /* a single column of targets; several are values */
    bool reads_jacobians;
    const mgpu_logger *logger;
} mgpu_read_request;

/* The reading of one split. */
typedef struct mgpu_reading {
    /* The caller's to set. */
    const mgpu_split_files *files;
    mgpu_read_request request;
    const mgpu_array *like; /* a training set's inputs; else a table's names tell pixels */
    mgpu_schema *schema;    /* receives the columns, unless the choice has some to match */

    /* After a failure too, these are the caller's to free. */
    mgpu_listing paths; /* what the files' pattern matches, or else the one file */
    mgpu_split *split;
    mgpu_vocabulary words; /* of a table's one column of labels, or of labels that are texts */
    bool *is_missing;      /* see mgpu_missing_search */
    json_t *survey;        /* of NetCDF files: see tools/mgpu_netcdf/plugin.h */

    bool are_pixels; /* the inputs are bytes, or a table's pixels from 0 to 1 */
} mgpu_reading;

/* For a message that counts the rows of all its files. */
static inline const char *mgpu_reading_name_of_jacobians(const mgpu_reading *r) {
    return r->files->is_pattern ? r->files->inputs.text : r->files->jacobians.text;
}

#endif
