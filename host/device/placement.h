/* From a device's name to an open back end. */
#ifndef MGPU_HOST_DEVICE_PLACEMENT_H
#define MGPU_HOST_DEVICE_PLACEMENT_H

#include "host/device/device.h"

/* Needs the device's logger, and sets its backend, state and info. */
mgpu_status mgpu_place(mgpu_device *device, const mgpu_device_options *options);

#endif
