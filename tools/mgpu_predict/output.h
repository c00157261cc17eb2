/* Predictions as .npy or CSV, by the path's ending. They are written as they come, and the file
 * takes its name only when it is whole. */
#ifndef MGPU_TOOLS_PREDICT_OUTPUT_H
#define MGPU_TOOLS_PREDICT_OUTPUT_H

#include "host/core/buffer.h"
#include "host/core/files.h"
#include "host/data/schema.h"
#include "host/formats/array.h"

/* Zeroed, it holds nothing. It borrows the path and the names. */
typedef struct output {
    mgpu_staged_file file;
    mgpu_buffer pending;
    bool is_npy;
    const json_t *classes; /* their names; may be NULL */
    int64_t text_length;   /* in an .npy of names, the code points of each; else 0 */
} output;

enum { NO_CLASS = -1 }; /* for a row with a missing value */

/* A class is its place in the schema's list. */
mgpu_status output_begin_classes(output *o, const char *path, int64_t rows,
                                 const mgpu_schema *schema);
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
