/* Training on the caller's arrays, a call at a time.
 *
 *     mgpu_trainer *trainer;
 *     mgpu_trainer_create(model, NULL, NULL, &trainer); // with no data set
 *     for (int t = 0; t < steps; t++)
 *         mgpu_trainer_step(trainer, inputs, labels, NULL);
 *     mgpu_trainer_finish(trainer);
 *     mgpu_trainer_destroy(trainer);
 *
 * These calls need a trainer that was made with no data set. Arrays are host, device or managed
 * memory, of MGPU_F32 or MGPU_F64 (inputs may be MGPU_U8 too), with any strides, and in your own
 * units. Their pointers and row counts may change from call to call, and there may be no rows, for
 * which empty matrices will do.
 *
 * The work goes to the device's stream. With device or managed arrays, a call neither waits nor,
 * after the first of its kind, allocates, unless a hook is due or ranks all-reduce through host
 * memory. Host arrays are read after the stream's earlier work, and written by the return.
 *
 * Once a step is not finite, no later one is applied until a call has reported that, with
 * MGPU_ERROR_NON_FINITE. A call that ends a step does so within 128 steps, and at the same step on
 * every rank. For that, the host is kept from getting more than 128 steps ahead of the device.
 *
 * A call whose arguments are refused changes nothing. One that fails while it adds to a step, as
 * when a callback does, drops that step.
 *
 * For hooks, a run lasts from the first call to mgpu_trainer_finish; a load or a reported
 * divergence ends it too. With several ranks a run's first call is collective, and gives them all
 * rank 0's weights, statistics and step. So within a run, load or write those alike on all:
 * mgpu_trainer_finish fails if they differ. */
#ifndef MGPU_STEP_H
#define MGPU_STEP_H

#include "mgpu/trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* mgpu_trainer_accumulate, then mgpu_trainer_update. */
MGPU_API mgpu_status mgpu_trainer_step(mgpu_trainer *trainer, mgpu_matrix inputs,
                                       mgpu_matrix targets, const mgpu_step_options *options);

/* Adds the gradients of these rows, any number of them, to the current step. `targets` is as for a
 * data set. */
MGPU_API mgpu_status mgpu_trainer_accumulate(mgpu_trainer *trainer, mgpu_matrix inputs,
                                             mgpu_matrix targets, const mgpu_step_options *options);

/* The forward pass, with dropout, of at most the trainer's batch_size rows. `instance` is NULL for
 * the trainer's model, or else shares its variables (mgpu_model_share). Each saves the activations
 * of its own latest pass. */
MGPU_API mgpu_status mgpu_trainer_forward(mgpu_trainer *trainer, const mgpu_model *instance,
                                          mgpu_matrix inputs, mgpu_matrix outputs);

/* Takes the gradient of your own loss with respect to that pass's outputs, and adds the gradients
 * of the parameters to the current step. `input_gradient` is empty, or else is shaped as the inputs
 * and receives their gradient. */
MGPU_API mgpu_status mgpu_trainer_backward(mgpu_trainer *trainer, const mgpu_model *instance,
                                           mgpu_matrix output_gradient, mgpu_matrix input_gradient);

/* Ends the step, and calls the hooks that are due. Its gradient is the sum over all its calls and
 * ranks, divided by the total weight of the rows that were accumulated, if there were any. So
 * gradients from mgpu_trainer_backward alone are not divided. A step with nothing in it is skipped.
 * Collective. */
MGPU_API mgpu_status mgpu_trainer_update(mgpu_trainer *trainer);

/* Drops the current step's gradients, as after a backward pass that was only for the inputs'
 * gradient. */
MGPU_API mgpu_status mgpu_trainer_discard(mgpu_trainer *trainer);

/* Waits for the steps so far, and brings the trainer's progress up to date. `scores` is NULL, or
 * covers the rows of all ranks since the last such call. If a step was not finite and was not
 * skipped, neither it nor any later one was applied: the call gives MGPU_ERROR_NON_FINITE, and
 * training can then go on from the last good step. Collective, as ranks merge their bounds. */
MGPU_API mgpu_status mgpu_trainer_wait(mgpu_trainer *trainer, mgpu_scores *scores);

/* Whether any rank has caught a signal (mgpu/signals.h), or has had mgpu_trainer_request_stop since
 * the last call. A signal reaches the ranks at different steps, so end your loop on this answer,
 * which is the same on all. Collective. With ranks it waits for the device. */
MGPU_API mgpu_status mgpu_trainer_should_stop(mgpu_trainer *trainer, bool *stop);

/* As mgpu_trainer_wait, and then the hooks that are due at the end of a run, as a model folder's
 * is. Collective. */
MGPU_API mgpu_status mgpu_trainer_finish(mgpu_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
