/* The update operation's work on one thread, for the chain operations to share. */
#ifndef MGPU_KERNELS_CPU_OPTIMIZER_UPDATE_H
#define MGPU_KERNELS_CPU_OPTIMIZER_UPDATE_H

#include "kernels/cpu/common/kernels.h"
#include "kernels/optimizer.h"

typedef struct update_job {
    mgpu_optimizer_arrays arrays;
    mgpu_update_factors factors;
    int slots;
} update_job;

#define update_elements SIMD_NAME(update_elements)
void update_elements(const update_job *given, mgpu_range elements);

INLINE void add_to_windows(mgpu_step_state *state, mgpu_loss_sums scores) {
    for (int i = 0; i < MGPU_SCORE_WINDOWS; i++)
        mgpu_sums_add(&state->windows[i], scores);
}

#endif
