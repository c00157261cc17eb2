/* The one copy of any_partials that the kernels of an instruction set share. */
#ifndef MGPU_KERNELS_CPU_DERIVATIVES_PARTIALS_H
#define MGPU_KERNELS_CPU_DERIVATIVES_PARTIALS_H

#include "kernels/cpu/common/activations.h"
#include "kernels/cpu/common/kernels.h"
#include "kernels/function_partials.h"

#define partials_at SIMD_NAME(partials_at)
void partials_at(const mgpu_instruction *i, vec a, vec b, vec y, partials *found);

#endif
