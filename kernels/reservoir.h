/* The arithmetic of kernels/replay.h: Vitter's algorithm R. Both back ends share it. */
#ifndef MGPU_KERNELS_RESERVOIR_H
#define MGPU_KERNELS_RESERVOIR_H

#include <float.h>

#include "kernels/moments.h"
#include "kernels/random.h"

/* The count may come from a file, and must not wrap as it grows. */
MGPU_INLINE uint64_t mgpu_rows_seen(const mgpu_reservoir *r) {
    return *r->seen & (uint64_t)INT64_MAX;
}

/* The slot that the row of this number takes, or -1. */
MGPU_INLINE int64_t mgpu_slot_for(const mgpu_reservoir *r, uint64_t number) {
    const uint64_t capacity = (uint64_t)r->slots.inputs.rows;
    const uint64_t slot =
        number <= capacity ? number - 1 : mgpu_mix(mgpu_mix(number) + r->key) % number;
    return slot < capacity ? (int64_t)slot : -1;
}

MGPU_INLINE int64_t mgpu_slot_drawn(const mgpu_draw_rows_args *a, int64_t row) {
    const uint64_t seen = mgpu_rows_seen(&a->reservoir);
    const uint64_t capacity = (uint64_t)a->reservoir.slots.inputs.rows;
    const uint64_t key = mgpu_order_key(a->reservoir.key, mgpu_counter_read(a->step));
    const uint64_t word = mgpu_mix(mgpu_mix((uint64_t)(a->first_row + row)) + key);
    return seen == 0 ? 0 : (int64_t)(word % (seen < capacity ? seen : capacity));
}

/* Whether a float can hold each value of the row. Only the first `known` columns have weights, and
 * only the others may be NaN. */
MGPU_INLINE bool mgpu_row_is_finite(const mgpu_matrix *m, int64_t row, int64_t known,
                                    const float *weights) {
    bool finite = true;
    for (int64_t col = 0; col < m->cols; col++) {
        const double size = fabs(mgpu_element_of(m, row, col));
        finite &= size <= FLT_MAX || (col < known ? weights && weights[col] == 0 : isnan(size));
    }
    return finite;
}

/* Any other row would spoil each step that drew it, or take a slot for nothing. */
MGPU_INLINE bool mgpu_can_learn_from(const mgpu_remember_rows_args *a, int64_t row) {
    const mgpu_weighted_rows *given = &a->given;
    const float weight = given->weights ? given->weights[row] : 1;
    if (!(weight >= FLT_MIN && weight <= FLT_MAX) ||
        !mgpu_row_is_finite(&given->inputs, row, given->inputs.cols, NULL))
        return false;
    if (!a->has_labels)
        return mgpu_row_is_finite(&given->targets, row, a->outputs, a->column_weights);
    const double label = mgpu_element_of(&given->targets, row, 0);
    return label >= 0 && label < (double)a->outputs;
}

/* Of every `step` columns, from `first`. */
MGPU_INLINE void mgpu_copy_columns(const mgpu_matrix *to, int64_t to_row, const mgpu_matrix *from,
                                   int64_t from_row, int first, int step) {
    for (int64_t col = first; col < to->cols; col += step)
        mgpu_element_write(to->data, to->type, to_row * to->row_stride + col * to->col_stride,
                           mgpu_element_of(from, from_row, col));
}

/* The share of one of `threads` threads. */
MGPU_INLINE void mgpu_copy_weighted_row(const mgpu_weighted_rows *to, int64_t to_row,
                                        const mgpu_weighted_rows *from, int64_t from_row,
                                        int thread, int threads) {
    mgpu_copy_columns(&to->inputs, to_row, &from->inputs, from_row, thread, threads);
    mgpu_copy_columns(&to->targets, to_row, &from->targets, from_row, thread, threads);
    if (thread == 0)
        to->weights[to_row] = from->weights ? from->weights[from_row] : 1;
}

#endif
