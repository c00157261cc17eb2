/* A device's use of cuDNN. The GPU is current, and shielded. */
#ifndef MGPU_HOST_DEVICE_CUDA_CUDNN_CUDNN_H
#define MGPU_HOST_DEVICE_CUDA_CUDNN_CUDNN_H

#include "host/device/cuda/cudnn/api.h"
#include "host/device/cuda/spatial.h"

/* Its first success loads the library and makes the device's handle. The rest need it. */
mgpu_status mgpu_cudnn_open(mgpu_device *device);

/* A repeatable way to do a form in its precision. It lasts as long as the device. */
typedef struct mgpu_cudnn_method {
    int algorithm;
    cudnnMathType_t math;
    int64_t workspace_bytes;
    bool has_run;
    bool refused; /* at its first call, though the heuristic had listed it */
} mgpu_cudnn_method;

/* The heuristic's first that needs no more workspace than this, or NULL. Pooling always has one.
 * A plan takes no notice of refusals, so that its size never changes. */
mgpu_status mgpu_cudnn_choose(mgpu_device *device, const mgpu_cudnn_form *form,
                              int64_t workspace_bytes, bool planning, mgpu_cudnn_method **method);

/* If it sets `refused`, nothing has run and another method is needed. It does not capture a method
 * that has never run, and leaves the capture sound. */
mgpu_status mgpu_cudnn_run(mgpu_device *device, const mgpu_cudnn_form *form,
                           mgpu_cudnn_method *method, const mgpu_cudnn_arrays *arrays);

#endif
