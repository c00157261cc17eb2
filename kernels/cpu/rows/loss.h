/* The loss operation's work on one thread, for the chain operations to share. */
#ifndef MGPU_KERNELS_CPU_ROWS_LOSS_H
#define MGPU_KERNELS_CPU_ROWS_LOSS_H

#include "kernels/cpu/common/kernels.h"

/* Writes these rows' gradients and losses, and returns their sums. It leaves `sums` and
 * `non_finite` to the caller. */
#define score_rows SIMD_NAME(score_rows)
mgpu_loss_sums score_rows(const mgpu_loss_args *given, mgpu_range rows);

#endif
