/* One row through a wide layer. Its weights come from beyond L2, and do so fastest in the order in
 * which they lie, so the sums stay in memory and not in registers. */
#include "kernels/cpu/gemm/one_row.h"

enum { STREAMED_ROWS = 4 };

/* Adds a few neighbouring rows of the kernel, from row k on, to sums that stay in L1. */
INLINE void add_rows(const row_pass *p, int64_t k, int rows, float *restrict sums) {
    const int64_t ld = p->ld, cols = p->cols;
    const float *w = p->w + k * ld;
    vec x[STREAMED_ROWS];
    UNROLL for (int r = 0; r < STREAMED_ROWS; r++) x[r] =
        splat(r < rows ? p->x[(k + r) * p->x_step] : 0);
#define ADD_VECTOR(c, lanes)                                                                       \
    vec sum = load(sums + (c));                                                                    \
    UNROLL for (int r = 0; r < STREAMED_ROWS; r++) if (r < rows) sum =                             \
        multiply_add(x[r], load_first(w + r * ld + (c), lanes), sum);                              \
    store(sums + (c), sum)
    int64_t c = 0;
    for (; c + LANES <= cols; c += LANES) {
        ADD_VECTOR(c, LANES);
    }
    if (c < cols) {
        ADD_VECTOR(c, cols - c);
    }
#undef ADD_VECTOR
}

void multiply_wide_row(const row_pass *p) {
    float sums[ROW_BLOCK_COLS] __attribute__((aligned(64)));
    memset(sums, 0, (size_t)divide_up(p->cols, LANES) * sizeof(vec));
    int64_t k = 0;
    for (; k + STREAMED_ROWS <= p->depth; k += STREAMED_ROWS)
        add_rows(p, k, STREAMED_ROWS, sums);
    for (; k < p->depth; k++)
        add_rows(p, k, 1, sums);
    for (int64_t c = 0; c < p->cols; c += LANES)
        store(p->y + c, p->adds ? load(sums + c) + load(p->y + c) : load(sums + c));
}
