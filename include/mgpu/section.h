/* Array sections that no mgpu_matrix describes, such as a grid within its halo, or a reversed axis.
 * Pack one, and pass the copy in its place. The Fortran module does this by itself.
 *
 *     // The 4 x 4 interior of a 6 x 6 grid, with 784 floats at each point
 *     mgpu_section inner = {x + 7 * 784, MGPU_F32, {784, 4, 4}, {1, 784, 6 * 784}};
 *     void *packed;
 *     mgpu_section_acquire(model, &inner, true, &packed);
 *     mgpu_model_predict(model, mgpu_matrix_packed(packed, MGPU_F32, 16, 784), outputs);
 *     mgpu_section_release(model, &inner, false, packed);
 */
#ifndef MGPU_SECTION_H
#define MGPU_SECTION_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Element (i, j, k) is data[i * strides[0] + j * strides[1] + k * strides[2]]. */
typedef struct mgpu_section {
    void *data;      /* host, device or managed memory */
    mgpu_dtype type; /* MGPU_F32, MGPU_F64 or MGPU_I32 */
    int64_t shape[3];
    int64_t strides[3]; /* in elements; may be negative */
} mgpu_section;

/* Gives a contiguous staging buffer for the section, i varying fastest, and with `read` copies the
 * elements there. The buffer is for calls on this model or its trainer. It is device memory if the
 * section is: then nothing waits, and the model keeps the buffer for later calls. */
MGPU_API mgpu_status mgpu_section_acquire(mgpu_model *model, const mgpu_section *section, bool read,
                                          void **packed);

/* Releases the buffer, even if the call fails. With `write` it first copies the buffer into the
 * section. */
MGPU_API mgpu_status mgpu_section_release(mgpu_model *model, const mgpu_section *section,
                                          bool write, void *packed);

#ifdef __cplusplus
}
#endif
#endif
