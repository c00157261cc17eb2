/* Predictions as .npy, CSV or NetCDF, by the path's ending. They are written as they come, and the
 * file takes its name only when it is whole. */
#ifndef MGPU_TOOLS_PREDICT_OUTPUT_H
#define MGPU_TOOLS_PREDICT_OUTPUT_H

#include "tools/mgpu_predict/netcdf_output.h"

typedef enum output_format { OUTPUT_CSV, OUTPUT_NPY, OUTPUT_NETCDF } output_format;

/* Zeroed, it holds nothing. It borrows the path and the names. */
typedef struct output {
    /* The caller's to set. */
    const mgpu_data *data;     /* the inputs, whose dimensions and coordinates NetCDF takes */
    const mgpu_schema *schema; /* the model's */
    const char *suffix;        /* for the names of NetCDF variables, as "_spread"; may be NULL */

    mgpu_staged_file file;
    mgpu_buffer pending;
    output_format format;
    json_t *grid; /* with the next, for NetCDF */
    netcdf_array array;
    const json_t *classes; /* their names; may be NULL */
    int64_t text_length;   /* where those are no numbers, the most code points of one; else 0 */
} output;

enum { NO_CLASS = -1 }; /* for a row with a missing value */

/* A class is its place in the schema's list. */
mgpu_status output_begin_classes(output *o, const char *path, int64_t rows);
mgpu_status output_add_class(output *o, int64_t place);

/* `whole` is [rows, outputs] or [rows, members, outputs], of F32 or F64, and needs no data. Without
 * `names`, the columns are
 * "<stem>_<number>". */
mgpu_status output_begin_values(output *o, const char *path, const mgpu_array *whole,
                                const json_t *names, const char *stem);

/* The first `rows` of `values`. */
mgpu_status output_add_values(output *o, const mgpu_array *values, int64_t rows);

mgpu_status output_finish(output *o);

/* Removes a file that was not finished. */
void output_release(output *o);

#endif
