/* Philox4x32-10 for a run of neighbouring columns; kernels/random.h says what the counters are. */
#ifndef MGPU_KERNELS_CPU_COMMON_PHILOX_H
#define MGPU_KERNELS_CPU_COMMON_PHILOX_H

#include "kernels/cpu/common/vector.h"
#include "kernels/random.h"

enum { PHILOX_RUN = 256 }; /* the most columns of one call; a multiple of 2 LANES */

/* Sets words[i] for the i-th of `count` columns, of which the first takes word 0 of `counter`. */
#define philox_words SIMD_NAME(philox_words)
void philox_words(mgpu_philox_counter counter, uint64_t seed, int64_t count,
                  uint32_t words[PHILOX_RUN]);

#endif
