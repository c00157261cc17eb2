/* Reading an mgpu_rows: the gather, the conversion to float and the scale. */
#ifndef MGPU_KERNELS_CPU_COMMON_SOURCES_H
#define MGPU_KERNELS_CPU_COMMON_SOURCES_H

#include "kernels/cpu/common/kernels.h"

/* Which row of the source is row `row` of the batch. */
INLINE int64_t source_row(const mgpu_rows *x, int64_t row) {
    const int64_t place = mgpu_counter_read(x->first) + row;
    return x->index ? x->index[place] : place;
}

INLINE const void *element_at(const mgpu_matrix *m, int64_t row, int64_t col) {
    const int64_t offset = row * m->row_stride + col * m->col_stride;
    return (const char *)m->data + (m->type == MGPU_U8 ? offset : offset * 4);
}

/* Up to `count` floats or bytes, `stride` apart, starting with the i-th. Other lanes are 0. */
INLINE vec load_elements(const void *from, mgpu_dtype type, int64_t stride, int64_t i,
                         int64_t count) {
    const uint8_t *bytes = from;
    const float *floats = from;
    if (stride == 1 && type == MGPU_F32)
        return load_first(floats + i, count);
    if (stride == 1 && count >= LANES)
        return load_bytes(bytes + i);
    float lanes[LANES] = {0};
    for (int64_t lane = 0; lane < min64(count, LANES); lane++) {
        const int64_t at = (i + lane) * stride;
        lanes[lane] = type == MGPU_U8 ? (float)bytes[at] : floats[at];
    }
    return load(lanes);
}

enum { ROWS_AHEAD = 8 };

/* Shuffled rows are where no hardware prefetcher would look. */
INLINE void prefetch(const void *from, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += 64)
        __builtin_prefetch((const char *)from + i);
    __builtin_prefetch((const char *)from + bytes - 1);
}

/* Where a packed block goes. Element (r, c) is at
 * first[r * row_stride + c / TILE_COLS * panel_stride + c % TILE_COLS],
 * which is plain row-major order when panel_stride is TILE_COLS. */
typedef struct panels {
    float *first;
    int64_t row_stride, panel_stride;
} panels;

/* Copies a block of x, and fills each row up with zeros to a whole vector. */
#define pack_block SIMD_NAME(pack_block)
void pack_block(const mgpu_rows *x, mgpu_range rows, mgpu_range cols, panels to);

/* to[r * width + c] = scale * from[c * ld + r] */
#define transpose SIMD_NAME(transpose)
void transpose(const float *from, int64_t ld, float scale, int64_t rows, int64_t cols,
               int64_t width, float *to);

#endif
