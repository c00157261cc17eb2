/* A step played through in scratch memory by the layered executor, so that summaries and traces can
 * look inside it. It reads the weights and the data, and writes nothing that training reads. */
#ifndef MGPU_HOST_TRAIN_HOOKS_SCRATCH_STEP_H
#define MGPU_HOST_TRAIN_HOOKS_SCRATCH_STEP_H

#include "host/train/stepper.h"

typedef struct mgpu_scratch_step {
    const mgpu_stepper *stepper;
    mgpu_plan plan;
    mgpu_plan with_derivatives; /* for the gradients of such a loss */
    mgpu_optimizer optimizer;   /* has the gradients, and the weights that its update changes */
    mgpu_step_state *state;
    void *outputs;
} mgpu_scratch_step;

/* It must not move afterwards. After a failure too, it must be released. The observer
 * sees the stages of each of the calls below. */
mgpu_status mgpu_scratch_step_init(mgpu_scratch_step *scratch, const mgpu_stepper *stepper,
                                   int64_t max_rows, bool updates, mgpu_observer observer);
void mgpu_scratch_step_release(mgpu_scratch_step *scratch);

/* The forward pass without dropout. */
mgpu_status mgpu_scratch_step_outputs(const mgpu_scratch_step *scratch, mgpu_batch batch);

/* The gradients as the step after `step` finds them, with its dropout. */
mgpu_status mgpu_scratch_step_gradients(mgpu_scratch_step *scratch, mgpu_batch batch, int64_t step);

/* Only if it was made with `updates`. */
mgpu_status mgpu_scratch_step_update(const mgpu_scratch_step *scratch);

#endif
