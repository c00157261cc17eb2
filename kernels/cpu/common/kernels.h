/* The operations of the instruction set being compiled. KERNEL(name) opens one's definition. */
#ifndef MGPU_KERNELS_CPU_COMMON_KERNELS_H
#define MGPU_KERNELS_CPU_COMMON_KERNELS_H

#include "kernels/cpu/common/vector.h"
#include "kernels/cpu/team.h"

#define KERNEL(name) void SIMD_NAME(name)(mgpu_cpu * cpu, const mgpu_##name##_args *args)

#define MGPU_DECLARE(name) KERNEL(name);
MGPU_OPERATIONS(MGPU_DECLARE)
MGPU_CHAIN_OPERATIONS(MGPU_DECLARE)
MGPU_SPATIAL_OPERATIONS(MGPU_DECLARE)
MGPU_DECLARE(tile_forward)
#undef MGPU_DECLARE

/* Those of kernels/cpu/bf16, or NULL. */
INLINE const struct mgpu_bf16_kernels *bf16_kernels_if(const mgpu_cpu *cpu, bool rounds) {
    return rounds ? mgpu_team_kernels(cpu)->bf16 : NULL;
}

INLINE const struct mgpu_bf16_kernels *bf16_kernels_for(const mgpu_cpu *cpu,
                                                        mgpu_precision precision) {
    return bf16_kernels_if(cpu, precision == MGPU_PRECISION_BF16);
}

INLINE float *row_of(const mgpu_matrix *m, int64_t row) {
    return (float *)m->data + row * m->row_stride;
}

#endif
