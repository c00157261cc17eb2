/* Arrays that no mgpu_matrix describes, such as a grid within its halo, or a reversed axis. A call
 * takes a packed copy in their place. The Fortran module does this by itself. */
#ifndef MGPU_SECTION_H
#define MGPU_SECTION_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Element (i, j, k) is i * strides[0] + j * strides[1] + k * strides[2] bytes from `data`. */
typedef struct mgpu_section {
    void *data;      /* host, device or managed memory */
    mgpu_dtype type; /* MGPU_F32, MGPU_F64 or MGPU_I32 */
    int64_t shape[3];
    int64_t strides[3]; /* may be negative */
} mgpu_section;

/* Gives room for the section's elements with no gaps, i varying fastest, and with `read` copies
 * them there. The room is for calls on this model or its trainer. It is device memory if the
 * section is: then nothing waits, and the model keeps the room for later calls. */
MGPU_API mgpu_status mgpu_section_acquire(mgpu_model *model, const mgpu_section *section, bool read,
                                          void **packed);

/* Gives the room back, even if it fails. With `write` it first copies it into the section. */
MGPU_API mgpu_status mgpu_section_release(mgpu_model *model, const mgpu_section *section,
                                          bool write, void *packed);

#ifdef __cplusplus
}
#endif
#endif
