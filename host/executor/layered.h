/* The layered executor's passes one at a time, for a plan that trains. */
#ifndef MGPU_HOST_EXECUTOR_LAYERED_H
#define MGPU_HOST_EXECUTOR_LAYERED_H

#include "host/executor/plan.h"

/* Of the plan's latest batch, which had this many rows. The gradient is by the outputs. */
mgpu_matrix mgpu_layered_outputs(const mgpu_plan *plan, int64_t rows);
mgpu_matrix mgpu_layered_output_gradient(const mgpu_plan *plan, int64_t rows);

/* How the backward pass takes `memory`, which has room for padded rows of floats. */
mgpu_matrix mgpu_layered_input_gradient(const mgpu_plan *plan, void *memory, int64_t rows);

/* Both take the same training batch, whose inputs must last; they ignore its targets. The second
 * uses up the output gradient, and may be repeated with another. `input_gradient` is optional. */
mgpu_status mgpu_layered_forward(const mgpu_plan *plan, const mgpu_train_batch *train_batch);
mgpu_status mgpu_layered_backward(const mgpu_plan *plan, const mgpu_train_batch *train_batch,
                                  mgpu_matrix input_gradient);

/* Between those: writes the output gradient, and the training batch's scores. */
mgpu_status mgpu_layered_score(const mgpu_plan *plan, const mgpu_train_batch *train_batch);

#endif
