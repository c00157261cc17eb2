#ifndef MGPU_KERNELS_CPU_FEATURES_H
#define MGPU_KERNELS_CPU_FEATURES_H

#include <stdbool.h>

bool mgpu_cpu_has_avx512_bf16(void);

#endif
