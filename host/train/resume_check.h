/* The settings that a checkpoint's weights, slots and place in the data depend on. A trainer that
 * resumes must have the same, but for those whose change its options accept. */
#ifndef MGPU_HOST_TRAIN_RESUME_CHECK_H
#define MGPU_HOST_TRAIN_RESUME_CHECK_H

#include <jansson.h>

#include "host/checkpoint/checkpoint.h"
#include "host/train/stepper.h"

/* Checks the names in a trainer's accept_changes, and gives a copy from malloc. */
mgpu_status mgpu_resume_accept(const char *names, char **copy);

/* What decides the rows and the dropout of each step, as a checkpoint holds it. */
json_t *mgpu_sampling_json(const mgpu_stepper *stepper);

/* `training` is that entry of the checkpoint. `changes_loss` tells whether an accepted change
 * makes the trainer's loss another measure than the checkpoint's. */
mgpu_status mgpu_resume_check(const mgpu_stepper *stepper, const char *accepted,
                              const mgpu_tensors *contents, const json_t *training,
                              const char *path, bool *changes_loss);

#endif
