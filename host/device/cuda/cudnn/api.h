/* cuDNN's functions, and a pass in its terms. None of this needs a GPU. */
#ifndef MGPU_HOST_DEVICE_CUDA_CUDNN_API_H
#define MGPU_HOST_DEVICE_CUDA_CUDNN_API_H

#include <cudnn.h>

#include "host/core/error.h"
#include "kernels/spatial.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MGPU_CUDNN_FUNCTIONS(X)                                                                    \
    X(GetProperty)                                                                                 \
    X(GetCudartVersion)                                                                            \
    X(GetErrorString)                                                                              \
    X(GetLastErrorString)                                                                          \
    X(Create)                                                                                      \
    X(Destroy)                                                                                     \
    X(SetStream)                                                                                   \
    X(CreateTensorDescriptor)                                                                      \
    X(SetTensor4dDescriptor)                                                                       \
    X(DestroyTensorDescriptor)                                                                     \
    X(CreateFilterDescriptor)                                                                      \
    X(SetFilter4dDescriptor)                                                                       \
    X(DestroyFilterDescriptor)                                                                     \
    X(CreateConvolutionDescriptor)                                                                 \
    X(SetConvolution2dDescriptor)                                                                  \
    X(SetConvolutionMathType)                                                                      \
    X(DestroyConvolutionDescriptor)                                                                \
    X(CreatePoolingDescriptor)                                                                     \
    X(SetPooling2dDescriptor)                                                                      \
    X(DestroyPoolingDescriptor)                                                                    \
    X(GetConvolutionForwardAlgorithm_v7)                                                           \
    X(GetConvolutionForwardWorkspaceSize)                                                          \
    X(ConvolutionForward)                                                                          \
    X(GetConvolutionBackwardDataAlgorithm_v7)                                                      \
    X(GetConvolutionBackwardDataWorkspaceSize)                                                     \
    X(ConvolutionBackwardData)                                                                     \
    X(GetConvolutionBackwardFilterAlgorithm_v7)                                                    \
    X(GetConvolutionBackwardFilterWorkspaceSize)                                                   \
    X(ConvolutionBackwardFilter)                                                                   \
    X(PoolingForward)                                                                              \
    X(PoolingBackward)

typedef struct mgpu_cudnn_api {
    void *library;
#define MGPU_DECLARE(name) __typeof__(cudnn##name) *name; // NOLINT(bugprone-macro-parentheses)
    MGPU_CUDNN_FUNCTIONS(MGPU_DECLARE)
#undef MGPU_DECLARE
} mgpu_cudnn_api;

mgpu_status mgpu_cudnn_load(mgpu_cudnn_api *api);

/* Turns a failure into a status and a message. */
mgpu_status mgpu_cudnn_check(const mgpu_cudnn_api *api, cudnnStatus_t status, const char *what);

typedef enum mgpu_cudnn_pass {
    MGPU_CUDNN_FORWARD,
    MGPU_CUDNN_BACKWARD_DATA,
    MGPU_CUDNN_BACKWARD_FILTER,
    MGPU_CUDNN_POOL_FORWARD,
    MGPU_CUDNN_POOL_BACKWARD
} mgpu_cudnn_pass;

/* All that the choice of an algorithm depends on. It has no padding, so memcmp can compare two. */
typedef struct mgpu_cudnn_form {
    mgpu_cudnn_pass pass;
    mgpu_precision precision;
    mgpu_window_shape window_shape;
    int32_t rows;
} mgpu_cudnn_form;

/* Of every array. */
static inline mgpu_dtype mgpu_cudnn_type(const mgpu_cudnn_form *form) {
    return form->precision == MGPU_PRECISION_BF16 ? MGPU_BF16 : MGPU_F32;
}

static inline bool mgpu_cudnn_pools(const mgpu_cudnn_form *form) {
    return form->pass >= MGPU_CUDNN_POOL_FORWARD;
}

/* Of one call, whose tensors must have fewer than 2^31 elements. */
int32_t mgpu_cudnn_most_rows(const mgpu_window_shape *window_shape);

/* A gradient has the descriptor of its array. */
typedef struct mgpu_cudnn_descriptors {
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w; /* [out_channels, size, size, channels] */
    cudnnConvolutionDescriptor_t convolution;
    cudnnPoolingDescriptor_t pooling;
} mgpu_cudnn_descriptors;

/* The descriptors start as zeros. After a failure too, they must be released. */
mgpu_status mgpu_cudnn_make_descriptors(const mgpu_cudnn_api *api, mgpu_cudnn_descriptors *d);
void mgpu_cudnn_release(const mgpu_cudnn_api *api, const mgpu_cudnn_descriptors *d);

/* Sets those that the form uses, with the math type that asks the heuristic for its precision. */
mgpu_status mgpu_cudnn_describe(const mgpu_cudnn_api *api, const mgpu_cudnn_form *form,
                                const mgpu_cudnn_descriptors *d);

/* One entry of the heuristic's list. */
typedef struct mgpu_cudnn_candidate {
    int algorithm;
    cudnnStatus_t status;
    cudnnDeterminism_t determinism;
    cudnnMathType_t math;
} mgpu_cudnn_candidate;

/* Each algorithm may be listed with tensor cores and without. */
enum { MGPU_CUDNN_MOST_CANDIDATES = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT };

typedef struct mgpu_cudnn_candidates {
    int count;
    mgpu_cudnn_candidate list[MGPU_CUDNN_MOST_CANDIDATES]; /* the fastest first, by its estimate */
} mgpu_cudnn_candidates;

/* Device memory. A pass uses the arrays that its mathematics names. */
typedef struct mgpu_cudnn_arrays {
    void *x, *w, *y, *dx, *dw, *dy;
    bool accumulate; /* into dw */
    void *workspace;
} mgpu_cudnn_arrays;

/* It starts as zeros, and may be ended at any stage. */
typedef struct mgpu_cudnn_session {
    mgpu_cudnn_api api;
    cudnnHandle_t handle;
    mgpu_cudnn_descriptors descriptors;
} mgpu_cudnn_session;

void mgpu_cudnn_end(mgpu_cudnn_session *s);

/* Each makes the pass's own call, with descriptors that are set for it. */
cudnnStatus_t mgpu_cudnn_find_candidates(const mgpu_cudnn_session *s, mgpu_cudnn_pass pass,
                                         mgpu_cudnn_candidates *candidates);
cudnnStatus_t mgpu_cudnn_ask_workspace(const mgpu_cudnn_session *s, mgpu_cudnn_pass pass,
                                       int algorithm, size_t *bytes);
cudnnStatus_t mgpu_cudnn_call(const mgpu_cudnn_session *s, mgpu_cudnn_pass pass, int algorithm,
                              const mgpu_cudnn_arrays *a, size_t workspace_bytes);

#ifdef __cplusplus
}
#endif
#endif
