/* The two generated files. */
#ifndef MGPU_HOST_CONVERT_C_EXPORT_FILES_H
#define MGPU_HOST_CONVERT_C_EXPORT_FILES_H

#include "host/convert/c_export/writer.h"
#include "host/convert/exported_model.h"

/* The first line of each has this, after the mark of a comment. */
#define MGPU_C_EXPORT_MARK "Written by mgpu_ckpt export"

/* Each is a function for doubles and one for floats. Their parameters are the weights, if any, and
 * then a pointer and a stride for each array. */
typedef struct mgpu_c_entry {
    const char *name;
    bool takes_weights, gives_spread;
} mgpu_c_entry;

/* Those of a network, from index 0. NULL past the last. */
const mgpu_c_entry *mgpu_c_entry_at(const mgpu_model *model, int index);

/* `stack_bytes` is the size of the function's local arrays. */
mgpu_status mgpu_c_write_header(mgpu_c_writer *w, const mgpu_exported_model *exported,
                                int64_t *stack_bytes);

/* A module that calls the header's functions. It holds none of the user's text. */
void mgpu_c_write_fortran(mgpu_c_writer *w, const mgpu_model *model);

/* The header's opening comment, which says how to call it and what its columns are. */
mgpu_status mgpu_c_write_comment(mgpu_c_writer *w, const mgpu_exported_model *exported);

#endif
