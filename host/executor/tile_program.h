/* Turning a network into the steps of kernels/tile_program.h. */
#ifndef MGPU_HOST_EXECUTOR_TILE_PROGRAM_H
#define MGPU_HOST_EXECUTOR_TILE_PROGRAM_H

#include "host/executor/tile_writer.h"

/* NULL if the network has such a form, and else why not. Release the code in either case. */
const char *mgpu_tile_code_write(const mgpu_network *network, mgpu_tile_code *code);
void mgpu_tile_code_release(mgpu_tile_code *code);

#endif
