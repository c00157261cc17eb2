/* mgpu_trainer_forward keeps its pass for mgpu_trainer_backward, which starts from the caller's own
 * gradient. Each instance of the model has one such pass. */
#ifndef MGPU_HOST_TRAIN_SAVED_FORWARD_H
#define MGPU_HOST_TRAIN_SAVED_FORWARD_H

#include "host/train/grad_accumulator.h"

void mgpu_saved_forwards_release(mgpu_grad_accumulator *accumulator);

#endif
