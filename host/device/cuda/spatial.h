/* Convolution and pooling on a GPU. They need cuDNN, which a build may lack. */
#ifndef MGPU_HOST_DEVICE_CUDA_SPATIAL_H
#define MGPU_HOST_DEVICE_CUDA_SPATIAL_H

#include "host/device/cuda/state.h"

#define MGPU_NEEDS_CUDNN "convolution and pooling on a GPU need cuDNN 9"
#define MGPU_INSTALL_CUDNN "install it (conda-forge's cudnn, or pip's nvidia-cudnn-cu12 or -cu13)"

extern const mgpu_spatial mgpu_cuda_spatial;

/* The GPU is current for all that follows. */
void mgpu_cuda_close_spatial(mgpu_device *device);

/* cudnn/conv.c and cudnn/pool.c */
mgpu_status mgpu_cudnn_plan_conv(mgpu_device *device, const mgpu_conv *conv, bool trains,
                                 int64_t *workspace_bytes);
mgpu_status mgpu_cudnn_plan_pool(mgpu_device *device, const mgpu_window_shape *window_shape,
                                 int64_t max_rows);
#define MGPU_DECLARE(name)                                                                         \
    mgpu_status mgpu_cudnn_##name(mgpu_device *device, const mgpu_##name##_args *args);
MGPU_SPATIAL_OPERATIONS(MGPU_DECLARE)
#undef MGPU_DECLARE

/* Of one image. */
static inline int64_t mgpu_cuda_in_elements(const mgpu_window_shape *s) {
    return (int64_t)s->height * s->width * s->channels;
}

static inline int64_t mgpu_cuda_out_elements(const mgpu_window_shape *s) {
    return (int64_t)s->out_height * s->out_width * s->out_channels;
}

#endif
