/* Arithmetic on sizes, which are signed and 64 bits wide. */
#ifndef MGPU_HOST_CORE_SIZES_H
#define MGPU_HOST_CORE_SIZES_H

#include <stdint.h>

/* Sums and products of non-negative sizes stop at this value, which no allocation or file can
 * satisfy. So a chain of them needs one check, at its end. */
#define MGPU_SIZE_OVERFLOW INT64_MAX

/* The most that a caller's count, stride or offset may be. No address space holds more, and it
 * leaves the kernels room to round sizes up and turn them into bytes without checks. */
#define MGPU_MOST_ELEMENTS ((int64_t)1 << 56)

static inline int64_t mgpu_size_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? MGPU_SIZE_OVERFLOW : sum;
}

static inline int64_t mgpu_size_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? MGPU_SIZE_OVERFLOW : product;
}

static inline int64_t mgpu_ceil_div(int64_t size, int64_t unit) {
    return size / unit + (size % unit != 0);
}

static inline int64_t mgpu_round_up(int64_t size, int64_t unit) {
    return mgpu_size_mul(mgpu_ceil_div(size, unit), unit);
}

/* The largest power of two that is at most `size`, which is at least 1. */
static inline int64_t mgpu_floor_power_of_two(int64_t size) {
    return (int64_t)1 << (63 - __builtin_clzll((unsigned long long)size));
}

static inline int64_t mgpu_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t mgpu_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

#endif
