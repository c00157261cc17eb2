/* Randomness is a function of where a value is used, so there is no generator state to save.
 * The bits come from Philox4x32-10, with the 64-bit seed as its key (low word first). One counter
 * serves four neighbouring columns, and column c takes word c % 4. */
#ifndef MGPU_KERNELS_RANDOM_H
#define MGPU_KERNELS_RANDOM_H

#include "kernels/ops.h"

typedef struct mgpu_philox_counter {
    uint32_t x, y, z, w;
} mgpu_philox_counter;

enum { MGPU_MAX_LAYER_ID = 0xFFFF, MGPU_PURPOSE_DROPOUT = 0, MGPU_PURPOSE_WEIGHTS = 1 };

/* w holds the layer in bits 0-15, the purpose in bits 16-19, and bits 32-43 of the step above. */
MGPU_INLINE mgpu_philox_counter mgpu_random_counter(uint32_t purpose, uint32_t layer, int64_t step,
                                                    int64_t row, int64_t col) {
    mgpu_philox_counter counter = {(uint32_t)(col >> 2), (uint32_t)row, (uint32_t)step,
                                   layer | purpose << 16 | (uint32_t)(step >> 32) << 20};
    return counter;
}

/* `step` is mgpu_counter_read(f->step), which callers read once; `row` is within the call. */
MGPU_INLINE mgpu_philox_counter mgpu_dropout_counter(const mgpu_nonlinearity *f, int64_t step,
                                                     int64_t row, int64_t col) {
    return mgpu_random_counter(MGPU_PURPOSE_DROPOUT, f->layer, step, f->first_row + row, col);
}

MGPU_INLINE mgpu_philox_counter mgpu_weight_counter(uint32_t layer, int64_t row, int64_t col) {
    return mgpu_random_counter(MGPU_PURPOSE_WEIGHTS, layer, 0, row, col);
}

/* One of 2^24 values spread evenly and symmetrically over (-limit, limit). Only the last product
 * rounds, so every device gives the same bits. */
MGPU_INLINE float mgpu_uniform(uint32_t word, float limit) {
    int32_t odd = (int32_t)(word >> 7 | 1u) - (1 << 24);
    return (float)odd * (1.0f / 16777216.0f) * limit;
}

/* A bijection of 64-bit words in which every input bit affects every output bit. */
MGPU_INLINE uint64_t mgpu_mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}

/* The key of an epoch's order. Epoch -1 draws a data set's sample. */
MGPU_INLINE uint64_t mgpu_order_key(uint64_t seed, int64_t epoch) {
    return mgpu_mix(mgpu_mix(seed + 0x9E3779B97F4A7C15u) + (uint64_t)epoch);
}

/* Where i goes in the permutation of [0, n) that `key` picks. A Feistel network permutes the
 * smallest power of four that holds n, and is applied again until it lands below n. So any entry
 * can be computed alone. The network has at least 8 bits, since narrower ones are visibly biased.
 */
MGPU_INLINE int64_t mgpu_permute(int64_t i, int64_t n, uint64_t key) {
    int half_bits = 4;
    while ((uint64_t)(n - 1) >> half_bits >> half_bits)
        half_bits++;
    const uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    uint64_t x = (uint64_t)i;
    do {
        uint64_t left = x >> half_bits, right = x & mask;
        for (uint64_t round = 0; round < 6; round++) {
            uint64_t next = left ^ (mgpu_mix(key + (round << 32 | right)) & mask);
            left = right;
            right = next;
        }
        x = left << half_bits | right;
    } while (x >= (uint64_t)n);
    return (int64_t)x;
}

#endif
