/* NumPy's .npy: a header that is a Python literal, and the elements. An .npz is a zip of them. */
#ifndef MGPU_TOOLS_DATAFILES_NPY_H
#define MGPU_TOOLS_DATAFILES_NPY_H

#include "host/core/buffer.h"
#include "host/formats/array.h"

/* Reads the file, or its `member` unless that is NULL. A plain file of U8, F32 or F64 is mapped,
 * unless it is big-endian, or in Fortran's order with a rank above 2. Free the result with
 * mgpu_array_free. On failure it is left zeroed.
 *
 * Texts are refused if `is_text` is NULL. Else they come as code points (U32) or bytes (U8) along
 * one more dimension, which zeros pad. */
mgpu_status mgpu_npy_read(const char *path, const char *member, mgpu_array *array, bool *is_text);

/* Adds what precedes the elements in a file. With `is_text`, the last dimension holds code points,
 * as above. */
mgpu_status mgpu_npy_add_header(mgpu_buffer *to, const mgpu_array *array, bool is_text);

#endif
