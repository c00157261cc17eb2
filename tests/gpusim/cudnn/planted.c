/* gpusim_planted_cudnn MISTAKE: a correct convolution, its filters' gradient, and pooling with its
 * gradient, but for that one mistake, or "none". It prints the first output, which is 1 + 2^-12. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>

#include "host/device/cuda/cudnn/api.h"

enum { SIDE = 4, CHANNELS = 2, BYTES = 1 << 12 };
enum { X, W, Y, DW, POOLED, DY, WORKSPACE, OTHER, ARRAYS };

static const char *mistake;
static mgpu_cudnn_session s;
static char *arrays[ARRAYS];
static cudaStream_t streams[2];

static bool is(const char *name) {
    return strcmp(mistake, name) == 0;
}

static void describe_convolution(int rows) {
    const mgpu_cudnn_descriptors *d = &s.descriptors;
    const cudnnDataType_t type = is("bf16") ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    const int side = is("too_many_elements") ? 1 << 15 : SIDE;
    s.api.SetTensor4dDescriptor(d->x, CUDNN_TENSOR_NHWC, type, rows,
                                is("sizes_as_nhwc") ? side : CHANNELS, side,
                                is("sizes_as_nhwc") ? CHANNELS : side);
    s.api.SetTensor4dDescriptor(d->y, CUDNN_TENSOR_NHWC, type, rows, CHANNELS, SIDE, SIDE);
    if (!is("unset_filters"))
        s.api.SetFilter4dDescriptor(d->w, is("mixed_types") ? CUDNN_DATA_BFLOAT16 : type,
                                    is("nchw_filters") ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC,
                                    CHANNELS, CHANNELS, 1, 1);
    s.api.SetConvolution2dDescriptor(d->convolution, is("other_padding"), 0, 1, 1, 1, 1,
                                     is("flipped") ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION,
                                     is("bf16_sums") ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT);
    if (!is("default_math") && !is("winograd"))
        s.api.SetConvolutionMathType(d->convolution, CUDNN_FMA_MATH);
}

static mgpu_cudnn_candidate choose(mgpu_cudnn_pass pass) {
    mgpu_cudnn_candidates offers = {0};
    mgpu_cudnn_find_candidates(&s, pass, &offers);
    const bool last = is("winograd") || (is("default_math") && pass == MGPU_CUDNN_FORWARD);
    const int taken = is("failed_entry")         ? 0
                      : is("unrepeatable_entry") ? 1
                      : is("fp16_entry")         ? 2
                                                 : offers.count - (last ? 1 : 2);
    return offers.list[taken < 0 ? 0 : taken];
}

static void convolve(mgpu_cudnn_pass pass, char *result, cudaStream_t stream) {
    describe_convolution(is("no_rows") ? 0 : 2);
    const mgpu_cudnn_candidate offer = choose(pass);
    size_t bytes = 0;
    s.api.SetConvolutionMathType(s.descriptors.convolution,
                                 is("other_math") ? CUDNN_TENSOR_OP_MATH : offer.math);
    mgpu_cudnn_ask_workspace(&s, pass, offer.algorithm, &bytes);
    if (is("other_rows") || is("workspace_of_more_rows"))
        describe_convolution(1);
    if (is("workspace_of_more_rows"))
        choose(pass);
    if (!is("no_stream"))
        s.api.SetStream(s.handle, stream);
    if (is("first_call_captured"))
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
    const mgpu_cudnn_arrays a = {
        .x = arrays[X] + (is("overrun")     ? BYTES - 16
                          : is("odd_array") ? 8
                                            : 0),
        .w = arrays[W],
        .y = result,
        .dy = is("reads_workspace") ? arrays[WORKSPACE] : arrays[Y],
        .dw = result,
        .accumulate = is("reads_unwritten_dw"),
        .workspace = arrays[is("reads_workspace") && result == arrays[DW] ? OTHER : WORKSPACE] +
                     (is("odd_workspace") ? 16 : 0)};
    mgpu_cudnn_call(&s, pass, offer.algorithm, &a, bytes);
}

static void pool(void) {
    const mgpu_cudnn_descriptors *d = &s.descriptors;
    s.api.SetTensor4dDescriptor(d->y, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 2, CHANNELS, SIDE / 2,
                                SIDE / 2);
    s.api.SetPooling2dDescriptor(
        d->pooling, is("racing_pool") ? CUDNN_POOLING_MAX : CUDNN_POOLING_MAX_DETERMINISTIC,
        is("hidden_nan") ? CUDNN_NOT_PROPAGATE_NAN : CUDNN_PROPAGATE_NAN, 2, 2, 0, 0, 2, 2);
    const mgpu_cudnn_arrays a = {
        .x = arrays[Y], .y = arrays[POOLED], .dy = arrays[DY], .dx = arrays[OTHER]};
    mgpu_cudnn_call(&s, MGPU_CUDNN_POOL_FORWARD, 0, &a, 0);
    if (is("changed_x") || is("changed_y"))
        cudaMemsetAsync(is("changed_x") ? a.x : a.y, 0, 4, streams[0]);
    mgpu_cudnn_call(&s, MGPU_CUDNN_POOL_BACKWARD, 0, &a, 0);
}

static void work(void) {
    if (is("plan_in_capture") || is("handle_in_capture"))
        cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeThreadLocal);
    cudnnHandle_t another;
    if (is("handle_in_capture") || is("leaked_handle"))
        s.api.Create(&another);
    if (is("other_device"))
        cudaSetDevice(1);
    if (is("shared_workspace"))
        convolve(MGPU_CUDNN_FORWARD, arrays[OTHER], streams[1]);
    convolve(MGPU_CUDNN_FORWARD, arrays[is("in_place") ? X : Y], streams[0]);
    convolve(MGPU_CUDNN_BACKWARD_FILTER, arrays[DW], streams[0]);
    pool();
}

static void fill_arrays(void) {
    for (int i = 0; i < ARRAYS; i++) {
        cudaMalloc((void **)&arrays[i], BYTES);
        if (i != DW)
            cudaMemset(arrays[i], 0, BYTES);
    }
    const float x = 1 + 0x1p-12f, w = 1;
    cudaMemcpy(arrays[X], &x, sizeof x, cudaMemcpyHostToDevice);
    cudaMemcpy(arrays[W], &w, sizeof w, cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
}

int main(int argc, char **argv) {
    if (argc != 2 || mgpu_cudnn_load(&s.api) != MGPU_OK || s.api.Create(&s.handle) != 0 ||
        mgpu_cudnn_make_descriptors(&s.api, &s.descriptors) != MGPU_OK) {
        fprintf(stderr, "usage: gpusim -- %s MISTAKE\n%s\n", argv[0], mgpu_last_error());
        return 2;
    }
    mistake = argv[1];
    fill_arrays();
    for (int i = 0; i < 2; i++)
        cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking);
    work();
    const cudaError_t error = cudaDeviceSynchronize();
    float y = 0;
    cudaMemcpy(&y, arrays[Y], sizeof y, cudaMemcpyDeviceToHost);
    printf("y is %a\n", (double)y);
    for (int i = 0; i < 2; i++)
        cudaStreamDestroy(streams[i]);
    for (int i = 0; i < ARRAYS; i++)
        cudaFree(arrays[i]);
    if (!is("leaked_descriptor"))
        mgpu_cudnn_release(&s.api, &s.descriptors);
    s.api.Destroy(s.handle);
    return error == cudaSuccess ? 0 : 1;
}
