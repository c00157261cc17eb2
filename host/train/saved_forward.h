/* A forward pass that is kept for a backward pass from the caller's own gradient. Each instance of
 * the model has one. */
#ifndef MGPU_HOST_TRAIN_SAVED_FORWARD_H
#define MGPU_HOST_TRAIN_SAVED_FORWARD_H

#include "host/train/grad_accumulator.h"

/* As mgpu_trainer_forward and mgpu_trainer_backward. Each needs its check to have passed. */
mgpu_status mgpu_saved_forward_check_forward(const mgpu_grad_accumulator *accumulator,
                                             const mgpu_model *instance, mgpu_matrix *inputs,
                                             mgpu_matrix *outputs);
mgpu_status mgpu_saved_forward_forward(mgpu_grad_accumulator *accumulator,
                                       const mgpu_model *instance, mgpu_matrix inputs,
                                       mgpu_matrix outputs);
mgpu_status mgpu_saved_forward_check_backward(const mgpu_grad_accumulator *accumulator,
                                              const mgpu_model *instance,
                                              mgpu_matrix *output_gradient,
                                              mgpu_matrix *input_gradient);
mgpu_status mgpu_saved_forward_backward(mgpu_grad_accumulator *accumulator,
                                        const mgpu_model *instance, mgpu_matrix output_gradient,
                                        mgpu_matrix input_gradient);

void mgpu_saved_forwards_release(mgpu_grad_accumulator *accumulator);

#endif
