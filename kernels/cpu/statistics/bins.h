/* A task's own counts. Adding to a counter has to wait for the last addition to it, and half of a
 * layer's outputs may share one. So neighbouring values go to different copies of the bins. */
#ifndef MGPU_KERNELS_CPU_STATISTICS_BINS_H
#define MGPU_KERNELS_CPU_STATISTICS_BINS_H

#include "kernels/cpu/common/kernels.h"

enum { BIN_COPIES = 4 };

typedef struct bins {
    uint32_t *words;
    int64_t slots;
    int64_t stride; /* between the copies; 0 if there is just one */
} bins;

/* Takes up to BIN_COPIES * slots words. Few values do not pay for clearing and adding copies. */
INLINE bins open_bins(void *memory, int64_t slots, int64_t values) {
    const bins b = {memory, slots, values >= slots ? slots : 0};
    memset(b.words, 0, (size_t)(slots + (BIN_COPIES - 1) * b.stride) * sizeof *b.words);
    return b;
}

INLINE void count_slots(bins b, const int32_t *slots, int count) {
    int i = 0;
    for (; i + BIN_COPIES <= count; i += BIN_COPIES)
        UNROLL for (int copy = 0; copy < BIN_COPIES; copy++) {
            b.words[copy * b.stride + slots[i + copy]]++;
        }
    for (; i < count; i++)
        b.words[slots[i]]++;
}

/* Returns the totals, [slots]. */
INLINE const uint32_t *close_bins(bins b) {
    for (int copy = 1; copy < BIN_COPIES && b.stride; copy++)
        for (int64_t slot = 0; slot < b.slots; slot++)
            b.words[slot] += b.words[copy * b.stride + slot];
    return b.words;
}

/* counts[i * step] += totals[i]. `alone` says that no other task adds to those counts. */
INLINE void add_totals(const uint32_t *totals, int count, int64_t *counts, int step, bool alone) {
    if (alone) {
        for (int i = 0; i < count; i++)
            counts[i * step] += totals[i];
        return;
    }
    for (int i = 0; i < count; i++)
        if (totals[i])
            __atomic_fetch_add(&counts[i * step], totals[i], __ATOMIC_RELAXED);
}

/* Each task has bins to clear and add, so a thread gets several only if they last. */
INLINE int64_t counting_tasks(int width, int64_t values) {
    return width == 1 ? 1 : width * (values / width > 1 << 18 ? 4 : 1);
}

#endif
