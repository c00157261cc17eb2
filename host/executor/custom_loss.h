/* A user's loss, in the place of the loss operation. */
#ifndef MGPU_HOST_EXECUTOR_CUSTOM_LOSS_H
#define MGPU_HOST_EXECUTOR_CUSTOM_LOSS_H

#include "host/executor/plan.h"

/* Device memory of the plan's. */
typedef struct mgpu_own_loss_memory {
    void *targets, *row_losses, *gradient;
} mgpu_own_loss_memory;

mgpu_status mgpu_own_loss_reserve(mgpu_plan *plan, mgpu_own_loss_memory *memory);

/* Does what the operation would with these arguments, which have a gradient and no column weights.
 */
mgpu_status mgpu_own_loss_run(const mgpu_plan *plan, const mgpu_own_loss_memory *memory,
                              const mgpu_loss_args *args);

#endif
