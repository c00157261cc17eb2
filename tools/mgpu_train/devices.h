/* From --devices to each rank's device. */
#ifndef MGPU_TOOLS_TRAIN_DEVICES_H
#define MGPU_TOOLS_TRAIN_DEVICES_H

#include "tools/common/flags.h"
#include "tools/ranks/world.h"

/* The ranks that it asks of a process that no launcher started. */
mgpu_status devices_count(const char *devices, int *count);

/* This rank's, as mgpu_device_create takes it. */
mgpu_status devices_pick(const char *devices, const world *w, phrase *name);

#endif
