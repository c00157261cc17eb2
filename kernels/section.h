/* Copying a section on the host: the CPU's kernel, and what a GPU's host arrays take. */
#ifndef MGPU_KERNELS_SECTION_H
#define MGPU_KERNELS_SECTION_H

#include <string.h>

#include "kernels/columns.h"

/* With a constant size, each element is one move. */
static inline void mgpu_copy_spaced(char *to, int64_t to_stride, const char *from,
                                    int64_t from_stride, int64_t count, size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

/* A line is the elements along axis 0. There are shape[1] * shape[2]. */
static inline void mgpu_copy_section_lines(const mgpu_copy_section_args *a, int64_t first,
                                           int64_t end) {
    const int64_t size = a->element_bytes, count = a->section.shape[0];
    const int64_t to_stride = a->unpack ? a->section.strides[0] : size;
    const int64_t from_stride = a->unpack ? size : a->section.strides[0];
    int64_t j = first % a->section.shape[1], k = first / a->section.shape[1];
    for (int64_t line = first; line < end; line++) {
        char *spaced =
            (char *)a->section.data + j * a->section.strides[1] + k * a->section.strides[2];
        char *packed = a->packed + line * count * size;
        char *to = a->unpack ? spaced : packed;
        const char *from = a->unpack ? packed : spaced;
        if (size == 4)
            mgpu_copy_spaced(to, to_stride, from, from_stride, count, 4);
        else
            mgpu_copy_spaced(to, to_stride, from, from_stride, count, 8);
        if (++j == a->section.shape[1]) {
            j = 0;
            k++;
        }
    }
}

#endif
