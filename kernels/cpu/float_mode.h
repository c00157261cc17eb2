/* The kernels' floating-point mode: round to nearest, no traps, and denormals flushed to zero.
 * Adam's moments decay into denormals, on which many processors take a hundred cycles. */
#ifndef MGPU_KERNELS_CPU_FLOAT_MODE_H
#define MGPU_KERNELS_CPU_FLOAT_MODE_H

#include <stdint.h>

/* float_mode_enter() sets that mode. It returns the thread's own mode and exception flags, which
 * float_mode_leave() puts back. */
#if defined(__x86_64__)

#include <xmmintrin.h>

typedef unsigned float_mode;

static inline float_mode float_mode_enter(void) {
    enum { DENORMALS_ARE_ZERO = 0x40 };
    const float_mode saved = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | DENORMALS_ARE_ZERO);
    return saved;
}

static inline void float_mode_leave(float_mode saved) {
    _mm_setcsr(saved);
}

#elif defined(__aarch64__)

typedef struct float_mode {
    uint64_t control, status;
} float_mode;

static inline float_mode float_mode_enter(void) {
    const uint64_t flush_to_zero = 1u << 24;
    float_mode saved;
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(saved.control), "=r"(saved.status));
    __asm__ volatile("msr fpcr, %0" : : "r"(flush_to_zero) : "memory");
    return saved;
}

static inline void float_mode_leave(float_mode saved) {
    __asm__ volatile("msr fpcr, %0\n msr fpsr, %1"
                     :
                     : "r"(saved.control), "r"(saved.status)
                     : "memory");
}

#else /* Standard C cannot flush denormals, so other processors keep them. */

#include <fenv.h>

typedef fenv_t float_mode;

static inline float_mode float_mode_enter(void) {
    float_mode saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void float_mode_leave(float_mode saved) {
    fesetenv(&saved);
}

#endif
#endif
