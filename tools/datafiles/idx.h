/* IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes, and big-endian elements. */
#ifndef MGPU_TOOLS_DATAFILES_IDX_H
#define MGPU_TOOLS_DATAFILES_IDX_H

#include "host/formats/array.h"
#include "mgpu/status.h"

/* Reads a plain or gzipped file, which must hold exactly what its header promises. Free the result
 * with mgpu_array_free. On failure it is left zeroed. A plain file of MGPU_ELEMENT_U8 that has at
 * least `least_bytes` is mapped. */
mgpu_status mgpu_idx_read(const char *path, int64_t least_bytes, mgpu_array *array);

#endif
