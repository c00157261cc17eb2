/* mgpu_probe asks a real GPU what NVIDIA's manuals leave open, and prints each answer beside what
 * gpusim assumes. It is a survey and not a test: it fails only if it cannot ask. */
#ifndef MGPU_PERF_GPU_CHECK_PROBE_PROBE_H
#define MGPU_PERF_GPU_CHECK_PROBE_PROBE_H

#include "host/device/cuda/state.h"

mgpu_status mgpu_probe_blaslt(mgpu_device *device);
mgpu_status mgpu_probe_cudnn(mgpu_device *device);
mgpu_status mgpu_probe_capture(mgpu_device *device);
mgpu_status mgpu_probe_nccl(mgpu_device *device);

#endif
