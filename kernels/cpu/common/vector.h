/* Vectors of LANES floats. The build compiles this folder once for each instruction set, with its
 * own LANES and SIMD_PREFIX. Only this file and pairs.h know the sets apart, and they use an
 * intrinsic only where the compilers' vector extensions have no good equivalent. */
#ifndef MGPU_KERNELS_CPU_COMMON_VECTOR_H
#define MGPU_KERNELS_CPU_COMMON_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define USE_AVX512 (LANES == 16 && __AVX512F__)
#define USE_AVX2 (LANES == 8 && __AVX2__)
#ifndef USE_NEON
#define USE_NEON 0
#endif
#if USE_AVX512 || USE_AVX2
#include <immintrin.h>
#elif USE_NEON
#include <arm_neon.h>
#endif

#define HAS_32_REGISTERS (LANES == 16 || USE_NEON)

/* The linker's name for a function that the files of one instruction set share. */
#define SIMD_NAME(name) SIMD_EXPAND(SIMD_PREFIX, name)
#define SIMD_EXPAND(prefix, name) SIMD_PASTE(prefix, name)
#define SIMD_PASTE(prefix, name) prefix##name

/* The same for the few files that AVX512-BF16 does not share with AVX-512. */
#if USE_AVX512_BF16
#define BF16_NAME(name) SIMD_NAME(bf16_##name)
#else
#define BF16_NAME(name) SIMD_NAME(name)
#endif

/* For functions that are fast only once their constant arguments are folded in. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES))); /* as a mask, each lane is 0 or -1 */
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef uint64_t wide_vec __attribute__((vector_size(4 * LANES)));
typedef double double_vec __attribute__((vector_size(4 * LANES)));
typedef float vec4 __attribute__((vector_size(16)));

INLINE vec splat(float x) {
    return x - (vec){0};
}

INLINE ivec lane_numbers(void) {
    ivec numbers = {0};
    UNROLL for (int i = 0; i < LANES; i++) numbers[i] = i;
    return numbers;
}

/* The mask of the first `count` lanes, or of all if there are fewer. */
INLINE ivec first_lanes(int64_t count) {
    return lane_numbers() < (int32_t)(count < LANES ? count : LANES);
}

/* ---- Memory. Any alignment works, and a `_first` function touches at most `count` items. ---- */

INLINE vec load(const float *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* A float's bits in every lane. Given an integer, GCC does what follows before it broadcasts. */
INLINE uvec splat_bits(const float *from) {
#if USE_AVX512
    return (uvec)_mm512_set1_ps(*from);
#elif USE_AVX2
    return (uvec)_mm256_set1_ps(*from);
#elif USE_NEON
    return (uvec)vld1q_dup_f32(from);
#else
    uint32_t bits;
    memcpy(&bits, from, sizeof bits);
    return bits + (uvec){0};
#endif
}

INLINE vec4 load_vec4(const float *from) {
    vec4 q;
    memcpy(&q, from, sizeof q);
    return q;
}

INLINE void store(float *to, vec v) {
    memcpy(to, &v, sizeof v);
}

/* The other lanes are 0. */
INLINE vec load_first(const float *from, int64_t count) {
    if (count >= LANES)
        return load(from);
#if USE_AVX512
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif USE_AVX2
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
    vec v = {0};
    UNROLL for (int i = 0; i < LANES; i++) v[i] = i < count ? from[i] : 0.0f;
    return v;
#endif
}

/* For a loaded vector with several uses, each of which GCC would otherwise load again. */
INLINE vec in_register(vec v) {
#if USE_AVX512
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE void store_first(float *to, vec v, int64_t count) {
    if (count >= LANES) {
        store(to, v);
        return;
    }
#if USE_AVX512
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), v);
#else /* AVX2 has a masked store too, but AMD's processors run it from microcode. */
    const char *from = (const char *)&v;
    UNROLL for (int bit = __builtin_ctz(LANES) - 1; bit >= 0; bit--) {
        if (count >> bit & 1) {
            memcpy(to, from, sizeof(float) << bit);
            from += sizeof(float) << bit;
            to += 1 << bit;
        }
    }
#endif
}

INLINE vec load_bytes(const uint8_t *from) {
#if USE_AVX512
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from)));
#elif USE_AVX2
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from)));
#elif USE_NEON
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes)))));
#else
    ivec v = {0};
    UNROLL for (int i = 0; i < LANES; i++) v[i] = from[i];
    return __builtin_convertvector(v, vec);
#endif
}

/* Without the gather instructions, which many processors run from microcode. */
INLINE vec look_up(const float *table, ivec index) {
    vec v = {0};
    UNROLL for (int i = 0; i < LANES; i++) v[i] = table[index[i]];
    return v;
}

/* ---- Arithmetic ---- */

/* a b + c, rounded once where the processor can. */
INLINE vec multiply_add(vec a, vec b, vec c) {
#if USE_AVX512
    return _mm512_fmadd_ps(a, b, c);
#elif USE_AVX2
    return _mm256_fmadd_ps(a, b, c);
#elif USE_NEON
    return vfmaq_f32(c, a, b);
#elif defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
    UNROLL for (int i = 0; i < LANES; i++) c[i] = fmaf(a[i], b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}

/* NEON multiplies by one lane of a register. Left alone, GCC first copies it to the others. */
INLINE vec multiply_add_scalar(float a, vec b, vec c) {
#if USE_NEON
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(c) : "w"(b), "w"(a));
    return c;
#else
    return multiply_add(splat(a), b, c);
#endif
}

INLINE vec square_root(vec v) {
#if USE_AVX512
    return _mm512_sqrt_ps(v);
#elif USE_AVX2
    return _mm256_sqrt_ps(v);
#elif USE_NEON
    return vsqrtq_f32(v);
#else
    UNROLL for (int i = 0; i < LANES; i++) v[i] = sqrtf(v[i]);
    return v;
#endif
}

/* The 64-bit product of each lane's low word and `factor`. */
INLINE wide_vec multiply_wide(wide_vec v, uint32_t factor) {
#if USE_AVX512
    return (wide_vec)_mm512_mul_epu32((__m512i)v, _mm512_set1_epi64(factor));
#elif USE_AVX2
    return (wide_vec)_mm256_mul_epu32((__m256i)v, _mm256_set1_epi64x(factor));
#elif USE_NEON
    return vmull_n_u32(vmovn_u64(v), factor);
#else
    return (v & UINT32_MAX) * factor;
#endif
}

/* The first (0) or second (1) half of the lanes. */
INLINE double_vec half_as_doubles(vec v, int half) {
#if USE_AVX512
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v));
#elif USE_AVX2
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
#elif USE_NEON
    return half ? vcvt_high_f64_f32(v) : vcvt_f64_f32(vget_low_f32(v));
#else
    double_vec doubles = {0};
    UNROLL for (int i = 0; i < LANES / 2; i++) doubles[i] = v[half * LANES / 2 + i];
    return doubles;
#endif
}

/* v where the mask is set, and +0 elsewhere. */
INLINE vec keep(ivec mask, vec v) {
    return (vec)(mask & (ivec)v);
}

INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* b if either is NaN. */
INLINE vec larger(vec a, vec b) {
#if USE_AVX512
    return _mm512_max_ps(a, b);
#elif USE_AVX2
    return _mm256_max_ps(a, b);
#else
    return choose(a > b, a, b);
#endif
}

/* b if either is NaN. */
INLINE vec smaller(vec a, vec b) {
#if USE_AVX512
    return _mm512_min_ps(a, b);
#elif USE_AVX2
    return _mm256_min_ps(a, b);
#else
    return choose(a < b, a, b);
#endif
}

/* To within +-limit. NaN stays. */
INLINE vec clamp(vec v, float limit) {
    return smaller(splat(limit), larger(splat(-limit), v));
}

INLINE ivec nan_lanes(vec v) {
    return v != v; /* NOLINT(misc-redundant-expression) */
}

INLINE vec magnitude(vec v) {
    return (vec)((ivec)v & INT32_MAX);
}

INLINE vec relu(vec v) {
    return larger(splat(0.0f), v);
}

/* For what has no form on vectors. */
#define LANEWISE(function, v) each_lane(function, v)
INLINE vec each_lane(float (*function)(float), vec v) {
    for (int i = 0; i < LANES; i++)
        v[i] = function(v[i]);
    return v;
}

/* ---- Across lanes ---- */

/* Four elements of vec4s a and b, numbered 0 to 7. From subscripts GCC makes scalar moves. */
#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
typedef int32_t vec4_indices __attribute__((vector_size(16)));
#define PICK(a, b, ...) __builtin_shuffle(a, b, (vec4_indices){__VA_ARGS__})
#endif

/* Lanes of a and b, numbered 0 to 2 LANES - 1. It is fast only if `lanes` is a constant. */
INLINE vec shuffle(vec a, vec b, ivec lanes) {
#ifdef __clang__
    vec v = a;
    UNROLL for (int i = 0; i < LANES; i++) v[i] = (lanes[i] < LANES ? a : b)[lanes[i] % LANES];
    return v;
#else
    return __builtin_shuffle(a, b, lanes);
#endif
}

/* Each round swaps the off-diagonal squares of one size. */
INLINE void transpose_in_registers(vec rows[LANES]) {
    UNROLL for (int bit = 0; bit < __builtin_ctz(LANES); bit++) {
        const int size = 1 << bit;
        const ivec lanes = lane_numbers(), upper = lanes + (((lanes & size) != 0) & (LANES - size));
        UNROLL for (int i = 0; i < LANES; i++) {
            if (i & size)
                continue;
            const vec a = rows[i], b = rows[i + size];
            rows[i] = shuffle(a, b, upper);
            rows[i + size] = shuffle(a, b, upper + size);
        }
    }
}

/* Lane i of the result is lane i ^ distance of v. */
INLINE vec exchange(vec v, int distance) {
#if __GNUC__ >= 14 /* which takes the loop's result to be uninitialised */
    return __builtin_shuffle(v, lane_numbers() ^ distance);
#else
    vec result = v;
    UNROLL for (int i = 0; i < LANES; i++) result[i] = v[i ^ distance];
    return result;
#endif
}

INLINE float lane_sum(vec v) {
    UNROLL for (int bit = __builtin_ctz(LANES) - 1; bit >= 0; bit--) v += exchange(v, 1 << bit);
    return v[0];
}

INLINE int64_t lane_total(ivec v) {
    int64_t total = 0;
    UNROLL for (int i = 0; i < LANES; i++) total += v[i];
    return total;
}

INLINE float lane_max(vec v) {
    UNROLL for (int bit = __builtin_ctz(LANES) - 1; bit >= 0; bit--) {
        v = larger(v, exchange(v, 1 << bit));
    }
    return v[0];
}

/* Bit i is set if lane i of the mask is. */
INLINE unsigned lane_bits(ivec mask) {
#if USE_AVX512
    return _mm512_movepi32_mask((__m512i)mask);
#elif USE_AVX2
    return (unsigned)_mm256_movemask_ps((vec)mask);
#elif USE_NEON
    return (unsigned)vaddvq_s32(mask & (ivec){1, 2, 4, 8});
#else
    unsigned bits = 0;
    UNROLL for (int i = 0; i < LANES; i++) bits |= (unsigned)mask[i] & 1u << i;
    return bits;
#endif
}

INLINE bool any_lane(ivec mask) {
    return lane_bits(mask) != 0;
}

#endif
