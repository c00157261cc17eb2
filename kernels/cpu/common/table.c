/* The table of this instruction set's kernels. */
#include "kernels/cpu/bf16/bf16.h"

static const struct mgpu_bf16_kernels bf16 = {pack_a_pairs, pack_b_pairs, multiply_strip_of_pairs,
                                              dense_step_in_pairs};

#define MGPU_ENTRY(name) SIMD_NAME(name),
const mgpu_cpu_kernels BF16_NAME(kernels) = {
    &bf16, MGPU_OPERATIONS(MGPU_ENTRY) MGPU_CHAIN_OPERATIONS(MGPU_ENTRY)
               MGPU_SPATIAL_OPERATIONS(MGPU_ENTRY) MGPU_ENTRY(tile_forward)};
