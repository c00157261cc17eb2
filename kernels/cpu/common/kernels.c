#include "kernels/cpu/common/kernels.h"

#define MGPU_ENTRY(name) SIMD_NAME(name),
const mgpu_cpu_kernels SIMD_NAME(kernels) = {
    MGPU_OPERATIONS(MGPU_ENTRY) MGPU_CHAIN_OPERATIONS(MGPU_ENTRY)
        MGPU_SPATIAL_OPERATIONS(MGPU_ENTRY) MGPU_ENTRY(tile_forward)};
