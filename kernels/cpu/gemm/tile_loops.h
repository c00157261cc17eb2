/* The loops of multiply_strip, on floats or on pairs. */
#ifndef MGPU_KERNELS_CPU_GEMM_TILE_LOOPS_H
#define MGPU_KERNELS_CPU_GEMM_TILE_LOOPS_H

#include "kernels/cpu/common/pairs.h"
#include "kernels/cpu/gemm/tile.h"

/* Loops over sums[r][v]. `rows` and `vectors` are constants once inlined, so the sums stay in
 * registers. They are not the loops' bounds because Clang unrolls before it inlines. */
#define EACH_SUM                                                                                   \
    UNROLL for (int r = 0; r < TILE_ROWS; r++)                                                     \
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) if (r < rows && v < vectors)

INLINE void finish_tile(const strip *s, int rows, int vectors, int64_t col,
                        vec sums[TILE_ROWS][TILE_VECTORS]) {
    if (s->carry) {
        EACH_SUM sums[r][v] += load(s->carry + col + r * s->carry_ld + v * LANES);
    }
    if (s->bias) {
        EACH_SUM sums[r][v] += load(s->bias + col + v * LANES);
    }
    if (s->gate) {
        const float *gate = s->gate + col;
        EACH_SUM {
            sums[r][v] = relu_gradient(sums[r][v], load(gate + r * s->gate_ld + v * LANES));
        }
    } else if (s->relu) {
        EACH_SUM sums[r][v] = relu(sums[r][v]);
    }
    if (s->finite_check.flag) {
        ivec tripped = {0};
        EACH_SUM tripped |= out_of_bounds(sums[r][v], s->finite_check.limit);
        flag_non_finite(s->finite_check, tripped);
    }
    float *c = s->c + col;
    const int64_t ld = s->c_ld;
    EACH_SUM store(c + r * ld + v * LANES, sums[r][v]);
}

INLINE void add_term(const float *a, int64_t a_row, const float *b, int rows, int vectors,
                     bool in_pairs, vec sums[TILE_ROWS][TILE_VECTORS]) {
    EACH_SWEEP(in_pairs) EACH_SUM {
        sums[r][v] = add_products(a + r * a_row, load(b + v * LANES), sums[r][v], in_pairs, sweep);
    }
}

INLINE void multiply_tile(const strip *s, int rows, int vectors, const float *b, int64_t col,
                          bool in_pairs) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM sums[r][v] = splat(0.0f);
    const float *a = s->a;
    const int64_t a_row = s->a_row, a_step = s->a_step, b_step = s->b_step;
    /* An unrolled loop spills its sums on pairs, and with Clang on floats too. */
    for (int64_t k = in_pairs ? s->depth : 0; k > 0; k--, a += a_step, b += b_step)
        add_term(a, a_row, b, rows, vectors, true, sums);
#ifndef __clang__
#pragma GCC unroll 4
#endif
    for (int64_t k = in_pairs ? 0 : s->depth; k > 0; k--, a += a_step, b += b_step)
        add_term(a, a_row, b, rows, vectors, false, sums);
    finish_tile(s, rows, vectors, col, sums);
}

INLINE void multiply_tiles(const strip *s, int rows, mgpu_range cols, bool in_pairs) {
    int64_t col = cols.begin;
    const float *b = s->b + col / TILE_COLS * s->b_panel;
    for (; cols.end - col > TILE_COLS - LANES; col += TILE_COLS, b += s->b_panel)
        multiply_tile(s, rows, TILE_VECTORS, b, col, in_pairs);
    if (TILE_VECTORS > 2 && cols.end - col > LANES) {
        multiply_tile(s, rows, 2, b, col, in_pairs);
        col += 2 * LANES;
        b += 2 * LANES;
    }
    if (col < cols.end)
        multiply_tile(s, rows, 1, b, col, in_pairs);
}

#define STRIP_OF(rows, in_pairs)                                                                   \
    static void strip_of_##rows(const strip *s, mgpu_range cols) {                                 \
        multiply_tiles(s, rows, cols, in_pairs);                                                   \
    }

#define DEFINE_MULTIPLY_STRIP(name, in_pairs)                                                      \
    STRIP_OF(1, in_pairs)                                                                          \
    STRIP_OF(2, in_pairs)                                                                          \
    STRIP_OF(3, in_pairs)                                                                          \
    STRIP_OF(4, in_pairs)                                                                          \
    STRIP_OF(5, in_pairs)                                                                          \
    STRIP_OF(6, in_pairs)                                                                          \
    void name(const strip *s, int64_t rows, mgpu_range cols) {                                     \
        static void (*const strips[TILE_ROWS])(const strip *, mgpu_range) = {                      \
            strip_of_1, strip_of_2, strip_of_3, strip_of_4, strip_of_5, strip_of_6};               \
        strips[rows - 1](s, cols);                                                                 \
    }

#endif
