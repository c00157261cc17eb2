/* TensorFlow's buckets in one lookup. The table is that of kernels/statistics.h with a half for
 * each sign, so it needs no test or mask. What it gives is a slot: a rank, counted from the first
 * slot of the value's sign. */
#ifndef MGPU_KERNELS_CPU_BUCKET_TABLE_H
#define MGPU_KERNELS_CPU_BUCKET_TABLE_H

#include "kernels/statistics.h"

enum {
    SLOT_CELLS = 2 * MGPU_CELLS,
    NEGATIVE_SLOTS = MGPU_TOP_RANK + 1, /* the first of them */
    NON_FINITE_SLOT = 2 * NEGATIVE_SLOTS
};

static inline uint32_t slot_of(const uint32_t *table, uint32_t bits) {
    return (table[bits >> MGPU_CELL_SHIFT] + bits) >> MGPU_CELL_SHIFT;
}

static inline void fill_slot_table(uint32_t *table) {
    mgpu_fill_rank_table(table);
    for (uint32_t cell = 0; cell < MGPU_CELLS; cell++) {
        const bool is_zero = cell < 16, is_finite = cell < MGPU_CELLS - 16;
        const uint32_t sign = 1u << 31, negative = is_zero || !is_finite ? 0 : NEGATIVE_SLOTS;
        if (!is_finite)
            table[cell] = (NON_FINITE_SLOT - cell) << MGPU_CELL_SHIFT;
        table[MGPU_CELLS + cell] = table[cell] - sign + (negative << MGPU_CELL_SHIFT);
    }
}

#endif
