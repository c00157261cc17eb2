#include "kernels/cpu/common/runs.h"

INLINE float element_at(const void *data, mgpu_dtype type, int64_t at) {
    if (type == MGPU_F32)
        return ((const float *)data)[at];
    if (type == MGPU_U8)
        return ((const uint8_t *)data)[at];
    if (type == MGPU_I32)
        return (float)((const int32_t *)data)[at];
    const uint32_t bits = (uint32_t)((const uint16_t *)data)[at] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The compiler makes vector code of the loop for a stride of 1. */
INLINE void convert(mgpu_matrix m, mgpu_dtype type, int64_t row, int64_t col, int64_t count,
                    float *restrict to) {
    for (; count > 0; row++, col = 0) {
        const int64_t at = row * m.row_stride + col * m.col_stride, n = min64(count, m.cols - col);
        if (m.col_stride == 1)
            for (int64_t i = 0; i < n; i++)
                to[i] = element_at(m.data, type, at + i);
        else
            for (int64_t i = 0; i < n; i++)
                to[i] = element_at(m.data, type, at + i * m.col_stride);
        to += n;
        count -= n;
    }
}

const float *read_run(const mgpu_matrix *m, int64_t first, int count, float *buffer) {
    const int64_t row = first / m->cols, col = first % m->cols;
    if (m->type == MGPU_F32 && m->col_stride == 1 && col + count <= m->cols)
        return row_of(m, row) + col;
    if (m->type == MGPU_F32)
        convert(*m, MGPU_F32, row, col, count, buffer);
    else if (m->type == MGPU_BF16)
        convert(*m, MGPU_BF16, row, col, count, buffer);
    else if (m->type == MGPU_U8)
        convert(*m, MGPU_U8, row, col, count, buffer);
    else
        convert(*m, MGPU_I32, row, col, count, buffer);
    return buffer;
}
