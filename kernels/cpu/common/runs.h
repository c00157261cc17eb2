/* Reading a matrix of any type and strides as runs of floats, in row-major order. */
#ifndef MGPU_KERNELS_CPU_COMMON_RUNS_H
#define MGPU_KERNELS_CPU_COMMON_RUNS_H

#include "kernels/cpu/common/kernels.h"

/* The longest run: whole vectors and whole pixels, and few enough to stay in the first cache. */
enum { RUN = 768 };

/* Elements [first, first + count), where they lie if they can be, and else in buffer[RUN]. */
#define read_run SIMD_NAME(read_run)
const float *read_run(const mgpu_matrix *m, int64_t first, int count, float *buffer);

/* The length of the run that starts at `first`. */
INLINE int run_length(int64_t first, mgpu_range range) {
    return (int)min64(RUN, range.end - first);
}

#endif
