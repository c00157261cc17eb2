/* Writes a tile program that predicts a network's outputs and derivatives. Its weights are the
 * setup's copy. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_TILE_PROGRAM_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_TILE_PROGRAM_H

#include "host/executor/derivatives/setup.h"
#include "host/executor/tile_writer.h"

/* As mgpu_tile_code_write. */
const char *mgpu_tile_derivatives_write(const mgpu_derivative_setup *setup,
                                        const mgpu_derivative_job *job, mgpu_tile_code *code);

#endif
