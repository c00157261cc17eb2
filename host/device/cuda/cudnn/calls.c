/* cuDNN has a function, and an order of arguments, for each pass. Here they become one. */
#include "host/device/cuda/cudnn/api.h"

/* The three lists have the same fields in different types. */
#define ASK(Pass, Entry, first, second, result)                                                    \
    do {                                                                                           \
        Entry list[MGPU_CUDNN_MOST_CANDIDATES];                                                    \
        status = s->api.GetConvolution##Pass##Algorithm_v7(                                        \
            s->handle, first, second, d->convolution, result, MGPU_CUDNN_MOST_CANDIDATES, &count,  \
            list);                                                                                 \
        for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < count; i++)                          \
            candidates->list[candidates->count++] = (mgpu_cudnn_candidate){                        \
                (int)list[i].algo, list[i].status, list[i].determinism, list[i].mathType};         \
    } while (0)

cudnnStatus_t mgpu_cudnn_find_candidates(const mgpu_cudnn_session *s, mgpu_cudnn_pass pass,
                                         mgpu_cudnn_candidates *candidates) {
    const mgpu_cudnn_descriptors *d = &s->descriptors;
    cudnnStatus_t status;
    int count = 0;
    candidates->count = 0;
    if (pass == MGPU_CUDNN_FORWARD)
        ASK(Forward, cudnnConvolutionFwdAlgoPerf_t, d->x, d->w, d->y);
    else if (pass == MGPU_CUDNN_BACKWARD_DATA)
        ASK(BackwardData, cudnnConvolutionBwdDataAlgoPerf_t, d->w, d->y, d->x);
    else
        ASK(BackwardFilter, cudnnConvolutionBwdFilterAlgoPerf_t, d->x, d->y, d->w);
    return status;
}

cudnnStatus_t mgpu_cudnn_ask_workspace(const mgpu_cudnn_session *s, mgpu_cudnn_pass pass,
                                       int algorithm, size_t *bytes) {
    const mgpu_cudnn_descriptors *d = &s->descriptors;
    if (pass == MGPU_CUDNN_FORWARD)
        return s->api.GetConvolutionForwardWorkspaceSize(s->handle, d->x, d->w, d->convolution,
                                                         d->y, (cudnnConvolutionFwdAlgo_t)algorithm,
                                                         bytes);
    if (pass == MGPU_CUDNN_BACKWARD_DATA)
        return s->api.GetConvolutionBackwardDataWorkspaceSize(
            s->handle, d->w, d->y, d->convolution, d->x, (cudnnConvolutionBwdDataAlgo_t)algorithm,
            bytes);
    return s->api.GetConvolutionBackwardFilterWorkspaceSize(
        s->handle, d->x, d->y, d->convolution, d->w, (cudnnConvolutionBwdFilterAlgo_t)algorithm,
        bytes);
}

cudnnStatus_t mgpu_cudnn_call(const mgpu_cudnn_session *s, mgpu_cudnn_pass pass, int algorithm,
                              const mgpu_cudnn_arrays *a, size_t workspace_bytes) {
    const mgpu_cudnn_descriptors *d = &s->descriptors;
    const float one = 1, zero = 0;
    if (pass == MGPU_CUDNN_FORWARD)
        return s->api.ConvolutionForward(s->handle, &one, d->x, a->x, d->w, a->w, d->convolution,
                                         (cudnnConvolutionFwdAlgo_t)algorithm, a->workspace,
                                         workspace_bytes, &zero, d->y, a->y);
    if (pass == MGPU_CUDNN_BACKWARD_DATA)
        return s->api.ConvolutionBackwardData(s->handle, &one, d->w, a->w, d->y, a->dy,
                                              d->convolution,
                                              (cudnnConvolutionBwdDataAlgo_t)algorithm,
                                              a->workspace, workspace_bytes, &zero, d->x, a->dx);
    if (pass == MGPU_CUDNN_BACKWARD_FILTER)
        return s->api.ConvolutionBackwardFilter(
            s->handle, &one, d->x, a->x, d->y, a->dy, d->convolution,
            (cudnnConvolutionBwdFilterAlgo_t)algorithm, a->workspace, workspace_bytes,
            a->accumulate ? &one : &zero, d->w, a->dw);
    if (pass == MGPU_CUDNN_POOL_FORWARD)
        return s->api.PoolingForward(s->handle, d->pooling, &one, d->x, a->x, &zero, d->y, a->y);
    return s->api.PoolingBackward(s->handle, d->pooling, &one, d->y, a->y, d->y, a->dy, d->x, a->x,
                                  &zero, d->x, a->dx);
}
