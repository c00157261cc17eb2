/* The passes over one row that softmax, argmax and the losses share. */
#ifndef MGPU_KERNELS_CPU_ROWS_ROW_PASSES_H
#define MGPU_KERNELS_CPU_ROWS_ROW_PASSES_H

#include "kernels/cpu/common/functions.h"
#include "kernels/cpu/common/kernels.h"

/* Lanes past the row's end are minus infinity, which neither wins a maximum nor adds to a sum. */
INLINE vec load_logits(const float *from, int64_t count) {
    if (count >= LANES)
        return load(from);
    return choose(first_lanes(count), load_first(from, count), splat(-INFINITY));
}

/* Skips NaN. */
INLINE float row_max(const float *x, int64_t cols) {
    vec best = splat(-INFINITY);
    for (int64_t c = 0; c < cols; c += LANES)
        best = larger(load_logits(x + c, cols - c), best);
    return lane_max(best);
}

/* The first column that holds the row's maximum. NaN counts as minus infinity. */
INLINE int64_t find_max(const float *x, int64_t cols, float max) {
    for (int64_t c = 0; c < cols && max > -INFINITY; c += LANES) {
        const unsigned found = lane_bits(load_logits(x + c, cols - c) == max);
        if (found)
            return c + __builtin_ctz(found);
    }
    return 0;
}

/* Adds up a row's vectors. Emptying the lanes into a double now and then keeps the rounding error
 * of a long row as small as that of a short one. */
typedef struct row_sum {
    vec lanes;
    double rest;
} row_sum;

INLINE void add_to_row_sum(row_sum *sum, int64_t col, vec v) {
    sum->lanes += v;
    if (col % (64 * LANES) == 63 * LANES)
        *sum = (row_sum){.rest = sum->rest + lane_sum(sum->lanes)};
}

INLINE float row_total(row_sum sum) {
    return (float)(sum.rest + lane_sum(sum.lanes));
}

/* A row's terms e^(x - max). Those of a last, partial vector stay in a register: the processor
 * would stall on loading what it has just stored in pieces. */
typedef struct exponentials {
    float sum;
    int64_t whole; /* the columns in whole vectors */
    vec tail;
} exponentials;

/* If `to` is not NULL, it receives the whole vectors. It may be x. */
INLINE exponentials exponentiate(const float *x, int64_t cols, float max, float *to) {
    exponentials e = {.whole = cols / LANES * LANES};
    row_sum sum = {0};
    for (int64_t c = 0; c < e.whole; c += LANES) {
        const vec terms = exponential(load(x + c) - max);
        add_to_row_sum(&sum, c, terms);
        if (to)
            store(to + c, terms);
    }
    if (e.whole < cols)
        e.tail = exponential(load_logits(x + e.whole, cols - e.whole) - max);
    sum.lanes += e.tail;
    e.sum = row_total(sum);
    return e;
}

/* Turns the terms that exponentiate() left in `row` into factor * softmax. */
INLINE void normalise(exponentials e, float factor, float *row, int64_t cols) {
    const float scale = factor / e.sum;
    for (int64_t c = 0; c < e.whole; c += LANES)
        store(row + c, scale * load(row + c));
    store_first(row + e.whole, scale * e.tail, cols - e.whole);
}

/* Roughly what a softmax of the matrix takes. */
INLINE int64_t softmax_cycles(const mgpu_matrix *m) {
    return m->rows * (40 + 16 * divide_up(m->cols, LANES));
}

#endif
