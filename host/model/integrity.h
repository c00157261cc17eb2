/* Whether a model's weights are what its training stands for. Two things go wrong on the device
 * with no call to report them: an all-reduce is cut short, and the update applies what it left; or
 * a step diverges, and the later ones are not applied. */
#ifndef MGPU_HOST_MODEL_INTEGRITY_H
#define MGPU_HOST_MODEL_INTEGRITY_H

#include "host/model/model_state.h"

/* `change` is 1 as a trainer with a communicator starts, and -1 once its work has drained. */
void mgpu_model_count_parallel_trainer(mgpu_model *model, int change);
void mgpu_model_set_spoilt(mgpu_model *model, bool spoilt); /* false once it is restored */
bool mgpu_model_is_spoilt(const mgpu_model *model);

/* MGPU_ERROR_COMM for a spoilt model. Does not wait. */
mgpu_status mgpu_model_check_intact(const mgpu_model *model);

/* After the model was saved as `path`: MGPU_ERROR_NON_FINITE for a divergence that no call has
 * reported. Waits. */
mgpu_status mgpu_model_check_saved(const mgpu_model *model, const char *path);

#endif
