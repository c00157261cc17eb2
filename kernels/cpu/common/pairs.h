/* In bf16 a GEMM's factors are *pairs*: two neighbouring terms of a sum, rounded, in the 32 bits of
 * one float. So the loops of fp32 serve, at half the depth. Pairs are kept in arrays of floats, and
 * must pass through no arithmetic on floats.
 *
 * The first term is in the upper half, which vdpbf16ps adds first. It rounds after each term, and
 * counts denormals as zero, as the kernels' multiply-adds do. Without USE_AVX512_BF16 those do the
 * same work. */
#ifndef MGPU_KERNELS_CPU_COMMON_PAIRS_H
#define MGPU_KERNELS_CPU_COMMON_PAIRS_H

#include "kernels/cpu/common/vector.h"

#define UPPER_HALF 0xFFFF0000u

#if USE_AVX512_BF16

/* The lanes of a, and then those of b, in 16 bits each. */
INLINE __m512i round_both(vec a, vec b) {
    return (__m512i)_mm512_cvtne2ps_pbh(b, a);
}

INLINE vec make_pairs(vec first, vec second) {
    const ivec places = lane_numbers() << 16 | (lane_numbers() + LANES);
    return (vec)_mm512_permutexvar_epi16((__m512i)places, round_both(first, second));
}

INLINE vec pair_neighbours(vec a, vec b) {
    return (vec)_mm512_rol_epi32(round_both(a, b), 16);
}

enum { PAIR_SWEEPS = 1 };

INLINE vec multiply_add_pairs(uvec a, uvec b, vec c, int sweep) {
    (void)sweep;
    return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
}

#else

/* In the upper half: to the nearest, and to even at a tie. A denormal, which could round up to a
 * normal number, equals zero in the kernels' mode. The sum would carry out of some NaNs. */
INLINE uvec rounded(vec v) {
    const uvec bits = (uvec)v, carry = 0x7FFFu + (bits >> 16 & 1);
    const uvec is_ordinary = (uvec)(magnitude(v) > 0.0f);
    return (bits + (carry & is_ordinary)) | ((uvec)nan_lanes(v) & 0x400000u);
}

/* A pair from each lane of the two. */
INLINE vec make_pairs(vec first, vec second) {
    return (vec)((rounded(first) & UPPER_HALF) | rounded(second) >> 16);
}

/* Of 2 LANES terms in order. */
INLINE vec pair_neighbours(vec a, vec b) {
    return make_pairs(shuffle(a, b, 2 * lane_numbers()), shuffle(a, b, 2 * lane_numbers() + 1));
}

/* A register tile takes its first terms in one sweep, and its second in another. */
enum { PAIR_SWEEPS = 2 };

INLINE vec multiply_add_pairs(uvec a, uvec b, vec c, int sweep) {
    return sweep == 0 ? multiply_add((vec)(a & UPPER_HALF), (vec)(b & UPPER_HALF), c)
                      : multiply_add((vec)(a << 16), (vec)(b << 16), c);
}

#endif

/* ---- For loops that take either floats or pairs ---- */

#define EACH_SWEEP(in_pairs)                                                                       \
    UNROLL for (int sweep = 0; sweep < PAIR_SWEEPS; sweep++) if (sweep == 0 || (in_pairs))

/* c + a b, with the one factor at `a` in every lane. */
INLINE vec add_products(const float *a, vec b, vec c, bool in_pairs, int sweep) {
    return in_pairs ? multiply_add_pairs(splat_bits(a), (uvec)b, c, sweep)
                    : multiply_add_scalar(*a, b, c);
}

#endif
