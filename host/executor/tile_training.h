/* Turning a network and its loss into the steps of kernels/tile_training.h. */
#ifndef MGPU_HOST_EXECUTOR_TILE_TRAINING_H
#define MGPU_HOST_EXECUTOR_TILE_TRAINING_H

#include "host/executor/plan.h"
#include "host/executor/tile_program.h"

/* As mgpu_tile_code_write, for a plan that trains. The code's steps are mgpu_training_steps, and
 * `program` gets all but its pointers to those and to the table. */
const char *mgpu_tile_training_write(const mgpu_plan *plan, mgpu_tile_code *code,
                                     mgpu_tile_training *program);

#endif
