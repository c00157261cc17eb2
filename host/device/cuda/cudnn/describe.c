/* A pass as cuDNN's descriptors. They take sizes as n, c, h, w whatever the order in memory is. */
#include "host/core/sizes.h"
#include "host/device/cuda/cudnn/api.h"
#include "host/device/cuda/spatial.h"

/* Below the 65,535 that a grid can have in y or z, where a kernel may count its images. */
enum { MOST_ROWS = 1 << 15 };

#define CALL(name, ...) MGPU_TRY(mgpu_cudnn_check(api, api->name(__VA_ARGS__), "cudnn" #name))

int32_t mgpu_cudnn_most_rows(const mgpu_window_shape *window_shape) {
    const int64_t elements =
        mgpu_max(mgpu_cuda_in_elements(window_shape), mgpu_cuda_out_elements(window_shape));
    const int64_t rows = mgpu_min(INT32_MAX / elements, MOST_ROWS);
    return (int32_t)(rows < 8 ? rows : rows / 8 * 8); /* so that the next piece starts aligned */
}

mgpu_status mgpu_cudnn_make_descriptors(const mgpu_cudnn_api *api, mgpu_cudnn_descriptors *d) {
    CALL(CreateTensorDescriptor, &d->x);
    CALL(CreateTensorDescriptor, &d->y);
    CALL(CreateFilterDescriptor, &d->w);
    CALL(CreateConvolutionDescriptor, &d->convolution);
    CALL(CreatePoolingDescriptor, &d->pooling);
    return MGPU_OK;
}

void mgpu_cudnn_release(const mgpu_cudnn_api *api, const mgpu_cudnn_descriptors *d) {
    if (d->x)
        api->DestroyTensorDescriptor(d->x);
    if (d->y)
        api->DestroyTensorDescriptor(d->y);
    if (d->w)
        api->DestroyFilterDescriptor(d->w);
    if (d->convolution)
        api->DestroyConvolutionDescriptor(d->convolution);
    if (d->pooling)
        api->DestroyPoolingDescriptor(d->pooling);
}

/* cuDNN's default math rounds fp32 to TF32. */
static cudnnMathType_t math_for(mgpu_precision precision) {
    if (precision == MGPU_PRECISION_FP32)
        return CUDNN_FMA_MATH;
    return precision == MGPU_PRECISION_TF32 ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

mgpu_status mgpu_cudnn_describe(const mgpu_cudnn_api *api, const mgpu_cudnn_form *form,
                                const mgpu_cudnn_descriptors *d) {
    const mgpu_window_shape *s = &form->window_shape;
    const cudnnDataType_t type =
        form->precision == MGPU_PRECISION_BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    CALL(SetTensor4dDescriptor, d->x, CUDNN_TENSOR_NHWC, type, form->rows, s->channels, s->height,
         s->width);
    CALL(SetTensor4dDescriptor, d->y, CUDNN_TENSOR_NHWC, type, form->rows, s->out_channels,
         s->out_height, s->out_width);
    if (mgpu_cudnn_pools(form)) {
        CALL(SetPooling2dDescriptor, d->pooling, CUDNN_POOLING_MAX_DETERMINISTIC,
             CUDNN_PROPAGATE_NAN, s->size, s->size, 0, 0, s->stride, s->stride);
        return MGPU_OK;
    }
    CALL(SetFilter4dDescriptor, d->w, type, CUDNN_TENSOR_NHWC, s->out_channels, s->channels,
         s->size, s->size);
    CALL(SetConvolution2dDescriptor, d->convolution, s->pad, s->pad, s->stride, s->stride, 1, 1,
         CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    CALL(SetConvolutionMathType, d->convolution, math_for(form->precision));
    return MGPU_OK;
}
