/* How one pass of a convolution is divided into cuDNN's calls, within a workspace that was planned
 * for it. The GPU is current, and cuDNN is open. */
#ifndef MGPU_HOST_DEVICE_CUDA_CUDNN_CONV_PLAN_H
#define MGPU_HOST_DEVICE_CUDA_CUDNN_CONV_PLAN_H

#include "host/device/cuda/cudnn/cudnn.h"

typedef struct mgpu_cudnn_conv_plan {
    mgpu_cudnn_form form; /* but for its rows */
    bool widens;          /* bf16 images are copied to fp32 for cuDNN */
    int64_t workspace_bytes;
} mgpu_cudnn_conv_plan;

/* The same convolution always gets the same plan, which serves any number of rows. */
mgpu_status mgpu_cudnn_find_conv_plan(mgpu_device *device, const mgpu_conv *conv,
                                      mgpu_cudnn_pass pass, mgpu_cudnn_conv_plan *plan);

typedef struct mgpu_cudnn_work {
    mgpu_matrix in, out; /* x or dx, and y or dy */
    void *filters;       /* w or dw, in cuDNN's layout and of the plan's type */
    bool accumulate;     /* into dw */
    void *workspace;     /* the plan's; 256-byte aligned */
} mgpu_cudnn_work;

mgpu_status mgpu_cudnn_run_conv_plan(mgpu_device *device, const mgpu_cudnn_conv_plan *plan,
                                     const mgpu_cudnn_work *work);

#endif
