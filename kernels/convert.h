/* One element of any type, as a double. Both back ends share it, so they round alike. */
#ifndef MGPU_KERNELS_CONVERT_H
#define MGPU_KERNELS_CONVERT_H

#include <string.h>

#include "kernels/columns.h"

/* A product that is never fused with a sum. The CPU's kernels are compiled so throughout. */
MGPU_INLINE double mgpu_times(double a, double b) {
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

MGPU_INLINE float mgpu_from_bf16(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To the nearest, and to even at a tie. */
MGPU_INLINE uint16_t mgpu_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const bool is_nan = (bits & 0x7FFFFFFFu) > 0x7F800000u;
    return (uint16_t)(is_nan ? 0x7FFFu : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

MGPU_INLINE double mgpu_element_read(const void *data, mgpu_dtype type, int64_t at) {
    return type == MGPU_F32   ? (double)((const float *)data)[at]
           : type == MGPU_F64 ? ((const double *)data)[at]
           : type == MGPU_U8  ? (double)((const uint8_t *)data)[at]
           : type == MGPU_I32 ? (double)((const int32_t *)data)[at]
                              : (double)mgpu_from_bf16(((const uint16_t *)data)[at]);
}

MGPU_INLINE void mgpu_element_write(void *data, mgpu_dtype type, int64_t at, double value) {
    if (type == MGPU_F32)
        ((float *)data)[at] = (float)value;
    else if (type == MGPU_F64)
        ((double *)data)[at] = value;
    else if (type == MGPU_I32)
        ((int32_t *)data)[at] = (int32_t)value;
    else
        ((uint16_t *)data)[at] = mgpu_to_bf16((float)value);
}

MGPU_INLINE double mgpu_transform_column(const mgpu_column_transform *how, int64_t col,
                                         double value) {
    value = mgpu_times(how->scale, value);
    if (how->subtract)
        value -= how->subtract[col];
    if (how->multiply)
        value = mgpu_times(value, how->multiply[col]);
    return how->add ? value + how->add[col] : value;
}

/* For a transform that has row weights. */
MGPU_INLINE double mgpu_transform_row(const mgpu_column_transform *how, int64_t row, double value) {
    const double weight = how->row_weights[row];
    return weight == 0 ? 0 : how->weigh ? mgpu_times(value, weight) : value;
}

/* Whether neighbours in a column are closer together than those in a row. */
MGPU_INLINE bool mgpu_is_feature_major(const mgpu_matrix *m) {
    return m->row_stride < m->col_stride;
}

#endif
