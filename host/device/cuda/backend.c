/* A GPU as a device: opening it, its stream, and its table of operations. */
#include <stdio.h>
#include <stdlib.h>

#include "host/device/cuda/cublaslt/cublaslt.h"
#include "host/device/cuda/spatial.h"
#include "host/device/placement.h"
#include "kernels/cuda/tiled/gradients.h"

/* Enough for a pass of the widest published networks to give each multiprocessor several tiles. */
enum { PASS_BYTES = 128 << 20 };

static void close_gpu(mgpu_device *device) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (mgpu_cuda_enter(device) == MGPU_OK) {
        if (state->capture_stream)
            cudaStreamDestroy(state->capture_stream);
        mgpu_blaslt_close(device);
        mgpu_cuda_close_spatial(device);
        if (state->staging)
            cudaFreeHost(state->staging);
        mgpu_cuda_leave(device, MGPU_OK);
    }
    free(state);
}

static mgpu_status wait_for_stream(const mgpu_device *device) {
    MGPU_TRY(mgpu_cuda_refuse_capture(device));
    return mgpu_cuda_check(cudaStreamSynchronize(mgpu_cuda_stream(device)),
                           "earlier work on the stream");
}

static mgpu_status synchronize(mgpu_device *device) {
    MGPU_RETURN_SHIELDED(device, wait_for_stream(device));
}

static void *stream_of(const mgpu_device *device) {
    return mgpu_cuda_stream(device);
}

static mgpu_status is_capturing(mgpu_device *device, bool *capturing) {
    MGPU_TRY(mgpu_cuda_enter(device));
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    const cudaError_t error = cudaStreamIsCapturing(stream_of(device), &capture);
    *capturing = capture != cudaStreamCaptureStatusNone;
    return mgpu_cuda_leave(device, mgpu_cuda_check(error, "cudaStreamIsCapturing"));
}

/* The wait would break the capture of a blocking stream, and the query fails during one. Such a
 * stream needs no wait: what is launched on it follows the default stream's work. */
static mgpu_status drain_default_stream(mgpu_device *device) {
    enum cudaStreamCaptureStatus capture;
    if (cudaStreamIsCapturing(cudaStreamLegacy, &capture) == cudaSuccess)
        return wait_for_stream(device);
    cudaGetLastError();
    return MGPU_OK;
}

static mgpu_status leave_default_stream(mgpu_device *device) {
    MGPU_RETURN_SHIELDED(device, drain_default_stream(device));
}

/* A non-blocking stream would overtake the work so far, such as drawing a model's weights. */
static mgpu_status set_stream(mgpu_device *device, void *stream) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (state->launch.stream == cudaStreamLegacy && stream != cudaStreamLegacy)
        MGPU_TRY(leave_default_stream(device));
    state->launch.stream = stream;
    return MGPU_OK;
}

static const char *lacks_precision(mgpu_device *device, mgpu_precision precision) {
    if (precision == MGPU_PRECISION_FP32)
        return NULL;
    if (device->info.compute_capability < 80)
        return "it needs a GPU of compute capability 8.0 or more";
    if (precision == MGPU_PRECISION_TF32)
        return mgpu_blaslt_open(device);
    return mgpu_cuda_state_of(device)->launch.architecture >= 80
               ? NULL
               : "it needs a build with CMAKE_CUDA_ARCHITECTURES of 80 or more";
}

static mgpu_chain_fit fit_chain(mgpu_device *device, const mgpu_chain *chain, mgpu_chain_use use,
                                int64_t max_rows) {
    const mgpu_cuda *gpu = &mgpu_cuda_state_of(device)->launch;
    if (!mgpu_is_basic_activation(chain->hidden.activation) ||
        !mgpu_is_basic_activation(chain->output))
        return (mgpu_chain_fit){.why_not = "on a GPU it does not have that activation"};
    return use == MGPU_CHAIN_TRAIN ? mgpu_cuda_fit_resident(gpu, chain, max_rows)
                                   : mgpu_cuda_fit_fused(gpu, chain, use, max_rows);
}

static mgpu_chain_fit fit_tiles(mgpu_device *device, const mgpu_tile_program *program) {
    return mgpu_cuda_fit_tiles(&mgpu_cuda_state_of(device)->launch, program);
}

static mgpu_chain_fit fit_tile_training(mgpu_device *device, const mgpu_tile_training *program,
                                        int64_t max_rows) {
    return mgpu_cuda_fit_tile_training(&mgpu_cuda_state_of(device)->launch, program, max_rows);
}

static int64_t dense_scratch_size(const mgpu_device *device, int64_t rows, int64_t in,
                                  int64_t out) {
    return mgpu_cuda_dense_scratch_size(&mgpu_cuda_state_of(device)->launch, rows, in, out);
}

static int64_t loss_scratch_size(const mgpu_device *device) {
    return mgpu_cuda_loss_scratch_size(&mgpu_cuda_state_of(device)->launch);
}

static int64_t histogram_scratch_size(const mgpu_device *device) {
    return mgpu_cuda_histogram_scratch_size(&mgpu_cuda_state_of(device)->launch);
}

#define DEFINE(name)                                                                               \
    static mgpu_status run_##name(mgpu_device *device, const mgpu_##name##_args *args) {           \
        MGPU_RETURN_CUDA(device, mgpu_cuda_##name(&mgpu_cuda_state_of(device)->launch, args),      \
                         "launching " #name);                                                      \
    }
DEFINE(activation_forward)
DEFINE(activation_backward)
MGPU_EXPRESSION_OPERATIONS(DEFINE)
MGPU_ROW_OPERATIONS(DEFINE)
MGPU_DERIVATIVE_OPERATIONS(DEFINE)
DEFINE(softmax)
DEFINE(argmax)
DEFINE(loss)
DEFINE(gather)
DEFINE(shuffle)
DEFINE(glorot)
MGPU_STEP_OPERATIONS(DEFINE)
DEFINE(count_zeros)
DEFINE(histogram)
DEFINE(pr_count)
DEFINE(montage)
DEFINE(image_pixels)
MGPU_COLUMN_OPERATIONS(DEFINE)
MGPU_BOUND_OPERATIONS(DEFINE)
MGPU_REPLAY_OPERATIONS(DEFINE)
MGPU_CHAIN_OPERATIONS(DEFINE)
DEFINE(tile_forward)
DEFINE(tile_gradients)

#define DEFINE_DISPATCHED(name)                                                                    \
    static mgpu_status run_##name(mgpu_device *device, const mgpu_##name##_args *args) {           \
        MGPU_RETURN_ON_GPU(device, mgpu_cuda_dispatch_##name(device, args));                       \
    }
DEFINE_DISPATCHED(dense_forward)
DEFINE_DISPATCHED(dense_backward_input)
DEFINE_DISPATCHED(dense_backward_weights)

#define ENTRY(name) .name = run_##name,
static const mgpu_backend backend = {.close = close_gpu,
                                     .set_stream = set_stream,
                                     .stream = stream_of,
                                     .synchronize = synchronize,
                                     .is_capturing = is_capturing,
                                     .pass_bytes = PASS_BYTES,
                                     .batches_members = true,
                                     .chains_take_any_arrays = true,
                                     .stores_bf16 = true,
                                     .allocate = mgpu_cuda_allocate,
                                     .release = mgpu_cuda_release,
                                     .free_bytes = mgpu_cuda_free_bytes,
                                     .locate = mgpu_cuda_locate,
                                     .copy = mgpu_cuda_copy,
                                     .clear = mgpu_cuda_clear,
                                     .transfers = &mgpu_cuda_transfers,
                                     .spatial = &mgpu_cuda_spatial,
                                     .repeat = mgpu_cuda_repeat,
                                     .forget = mgpu_cuda_forget,
                                     .call_unrecorded = mgpu_cuda_call_unrecorded,
                                     .create_timer_event = mgpu_cuda_create_timer_event,
                                     .destroy_timer_event = mgpu_cuda_destroy_timer_event,
                                     .record_timer_event = mgpu_cuda_record_timer_event,
                                     .time_between = mgpu_cuda_time_between,
                                     .lacks_precision = lacks_precision,
                                     .fit_chain = fit_chain,
                                     .fit_tiles = fit_tiles,
                                     .tile_forward = run_tile_forward,
                                     .fit_tile_training = fit_tile_training,
                                     .tile_gradients = run_tile_gradients,
                                     .dense_scratch_size = dense_scratch_size,
                                     .dense_needs = mgpu_cuda_dense_needs,
                                     .loss_scratch_size = loss_scratch_size,
                                     .histogram_scratch_size = histogram_scratch_size,
                                     MGPU_OPERATIONS(ENTRY) MGPU_CHAIN_OPERATIONS(ENTRY)};

static mgpu_status read_attribute(int gpu, enum cudaDeviceAttr attribute, int *value) {
    return mgpu_cuda_check(cudaDeviceGetAttribute(value, attribute, gpu), "cudaDeviceGetAttribute");
}

/* The last three are for a GPU that has only PTX, which the driver cannot compile. */
static bool means_no_code(cudaError_t error) {
    return error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
           error == cudaErrorUnsupportedPtxVersion || error == cudaErrorJitCompilerNotFound ||
           error == cudaErrorJitCompilationDisabled;
}

static mgpu_status load_kernels(const mgpu_device_info *info, mgpu_cuda *launch) {
    int clusters = 0;
    launch->multiprocessors = info->processors;
    MGPU_TRY(read_attribute(info->gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                            &launch->block_shared_bytes));
    MGPU_TRY(read_attribute(info->gpu, cudaDevAttrMaxSharedMemoryPerMultiprocessor,
                            &launch->processor_shared_bytes));
    MGPU_TRY(read_attribute(info->gpu, cudaDevAttrClusterLaunch, &clusters));
    const cudaError_t error = mgpu_cuda_load_kernels(launch, clusters);
    if (!means_no_code(error))
        return mgpu_cuda_check(error, "loading the kernels");
    cudaGetLastError();
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "this build has no code for %s (%s; it needs CMAKE_CUDA_ARCHITECTURES=%d)",
                     info->name, info->product, info->compute_capability);
}

static mgpu_status set_up(const mgpu_device_info *info, mgpu_cuda_state *state) {
    MGPU_TRY(
        mgpu_cuda_check(cudaStreamCreateWithFlags(&state->capture_stream, cudaStreamNonBlocking),
                        "opening the GPU"));
    /* It is ordered with every blocking stream, per-thread default streams among them. Unlike NULL,
     * this handle means the same to code that is compiled for those. */
    state->launch.stream = cudaStreamLegacy;
    MGPU_TRY(load_kernels(info, &state->launch));
    state->graphs = !mgpu_switch_is_on("MGPU_NO_GRAPHS");
    state->backward_epilogues = !mgpu_switch_is_on("MGPU_NO_BACKWARD_EPILOGUES");
    int pageable = 0;
    MGPU_TRY(read_attribute(info->gpu, cudaDevAttrPageableMemoryAccess, &pageable));
    state->reads_pageable = pageable;
    if (mgpu_switch_is_on("MGPU_NO_CUBLASLT"))
        snprintf(state->why_no_blaslt, sizeof state->why_no_blaslt,
                 "it needs cuBLASLt, which MGPU_NO_CUBLASLT has turned off");
    return mgpu_cuda_check(cudaMallocHost(&state->staging, MGPU_STAGING_BYTES), "cudaMallocHost");
}

mgpu_status mgpu_gpu_open(mgpu_device *device, int gpu) {
    if (gpu == MGPU_CURRENT_GPU)
        MGPU_TRY(mgpu_cuda_check(cudaGetDevice(&gpu), "cudaGetDevice"));
    MGPU_TRY(mgpu_gpu_describe(gpu, &device->info));
    mgpu_cuda_context context;
    MGPU_TRY(mgpu_cuda_find_context(gpu, &context)); /* a busy or full GPU fails here */
    mgpu_cuda_state *state = calloc(1, sizeof *state);
    if (!state)
        return MGPU_OUT_OF_MEMORY("a device");
    state->context = context;
    device->backend = &backend;
    device->state = state;
    mgpu_status status = mgpu_cuda_enter(device);
    if (status == MGPU_OK)
        status = mgpu_cuda_leave(device, set_up(&device->info, state));
    if (status != MGPU_OK)
        close_gpu(device);
    return status;
}
