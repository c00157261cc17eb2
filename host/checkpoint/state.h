/* A checkpoint's tensors, which have TensorFlow 1's names: the parameters, the optimizer's slots
 * as "<parameter>/Adam", "/Adam_1" or "/Momentum", and the scalar "global_step". */
#ifndef MGPU_HOST_CHECKPOINT_STATE_H
#define MGPU_HOST_CHECKPOINT_STATE_H

#include "host/executor/optimizer.h"
#include "host/formats/tensors.h"
#include "host/model/model.h"

#define MGPU_STEP_NAME "global_step"

/* "Adam", for example. NULL past the optimizer's last slot. */
const char *mgpu_slot_name(mgpu_optimizer_kind kind, int slot);

/* An F32 array of the parameter's shape, without data. */
mgpu_array mgpu_parameter_shape(const mgpu_parameter_info *info);

/* Both copy from the device, and wait. The first also adds the description, statistics and bounds.
 */
mgpu_status mgpu_state_add_model(const mgpu_model *model, mgpu_tensors *contents);
mgpu_status mgpu_state_add_optimizer(const mgpu_model *model, const mgpu_optimizer *optimizer,
                                     int64_t step, mgpu_tensors *contents);

/* -1 if the contents have none. */
int64_t mgpu_state_step(const mgpu_tensors *contents);

/* That the contents hold each parameter, in its shape. */
mgpu_status mgpu_state_check(const mgpu_parameters *parameters, const mgpu_tensors *contents,
                             const char *path);

/* Copies the parameters, statistics and bounds to the device, and the slots too unless `optimizer`
 * is NULL. If one is missing or has another shape, it changes nothing. `path` is for messages. */
mgpu_status mgpu_state_restore(mgpu_model *model, const mgpu_optimizer *optimizer,
                               const mgpu_tensors *contents, const char *path);

#endif
