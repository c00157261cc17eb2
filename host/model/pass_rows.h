/* How many rows go through a network at once, where the caller leaves that to the library. */
#ifndef MGPU_HOST_MODEL_PASS_ROWS_H
#define MGPU_HOST_MODEL_PASS_ROWS_H

#include "host/network/network.h"

enum { MGPU_LEAST_PASS_ROWS = 64 };

/* A power of two. It follows from the shapes, the kind of device and the room under the cap. */
int64_t mgpu_pass_rows(const mgpu_device *device, const mgpu_network *network, bool trains);

#endif
