/* For the operations that end a step. */
#ifndef MGPU_KERNELS_CPU_STATISTICS_BOUNDS_H
#define MGPU_KERNELS_CPU_STATISTICS_BOUNDS_H

#include "kernels/cpu/common/kernels.h"

#define end_step_bounds SIMD_NAME(end_step_bounds)
void end_step_bounds(mgpu_cpu *cpu, const mgpu_step_bounds *bounds, bool is_applied);

#endif
