/* Replaying a step as CUDA graphs: one of many steps, and one of a single step for what
 * is left over. */
#include <stdlib.h>

#include "host/core/ranges.h"
#include "host/device/cuda/state.h"

/* A graph launch leaves a gap of a few microseconds on the GPU, which these steps share. */
enum { STEPS_PER_GRAPH = 16 };

/* Both are NULL when the steps are launched directly. */
typedef struct recording {
    cudaGraphExec_t one, many;
} recording;

static mgpu_status run_directly(const mgpu_replayable_step *replayable, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        MGPU_TRY(replayable->step(replayable->context));
    return MGPU_OK;
}

/* The thread-local mode keeps other threads' CUDA calls from breaking the capture. */
static mgpu_status capture(mgpu_cuda_state *state, const mgpu_replayable_step *replayable,
                           int steps, cudaGraph_t *graph) {
    MGPU_TRY(mgpu_cuda_check(
        cudaStreamBeginCapture(state->capture_stream, cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture"));
    cudaStream_t working_stream = state->launch.stream;
    state->launch.stream = state->capture_stream;
    const mgpu_status status = run_directly(replayable, steps);
    state->launch.stream = working_stream;

    const cudaError_t error = cudaStreamEndCapture(state->capture_stream, graph);
    if (status == MGPU_OK)
        return mgpu_cuda_check(error, "cudaStreamEndCapture");
    cudaGetLastError();
    return status;
}

static mgpu_status build(mgpu_cuda_state *state, const mgpu_replayable_step *replayable, int steps,
                         cudaGraphExec_t *executable) {
    cudaGraph_t graph = NULL;
    mgpu_status status = capture(state, replayable, steps, &graph);
    if (status == MGPU_OK)
        status = mgpu_cuda_check(cudaGraphInstantiateWithFlags(executable, graph, 0),
                                 "cudaGraphInstantiate");
    if (graph)
        cudaGraphDestroy(graph);
    return status;
}

static void destroy_graphs(recording *r) {
    if (r->one)
        cudaGraphExecDestroy(r->one);
    if (r->many)
        cudaGraphExecDestroy(r->many);
    *r = (recording){0};
}

/* A capture runs nothing, so training can carry on without graphs after one fails. */
static void record(mgpu_device *device, const mgpu_replayable_step *replayable, recording *r) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (build(state, replayable, 1, &r->one) == MGPU_OK &&
        build(state, replayable, STEPS_PER_GRAPH, &r->many) == MGPU_OK)
        return;
    destroy_graphs(r);
    mgpu_log(&device->logger, MGPU_LOG_WARNING, "%s; training without CUDA graphs, which is slower",
             mgpu_last_error());
}

static mgpu_status replay(cudaStream_t stream, const recording *r, int64_t count) {
    while (count > 0) {
        const bool many = count >= STEPS_PER_GRAPH;
        MGPU_TRY(
            mgpu_cuda_check(cudaGraphLaunch(many ? r->many : r->one, stream), "cudaGraphLaunch"));
        count -= many ? STEPS_PER_GRAPH : 1;
    }
    return MGPU_OK;
}

static mgpu_status repeat(mgpu_device *device, mgpu_replayable_step *replayable, int64_t count) {
    const mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (state->graphs && !replayable->recording && count > 0) {
        /* The first step runs directly, since loading a kernel is not safe during a capture. */
        MGPU_TRY(run_directly(replayable, 1));
        count--;
        replayable->recording = calloc(1, sizeof(recording));
        if (replayable->recording)
            record(device, replayable, replayable->recording);
    }
    const recording *r = replayable->recording;
    if (!r || !r->one)
        return run_directly(replayable, count);
    return MGPU_IN_RANGE("graph launches", replay(state->launch.stream, r, count));
}

mgpu_status mgpu_cuda_repeat(mgpu_device *device, mgpu_replayable_step *replayable, int64_t count) {
    MGPU_RETURN_ON_GPU(device, repeat(device, replayable, count));
}

void mgpu_cuda_forget(mgpu_device *device, mgpu_replayable_step *replayable) {
    if (replayable->recording && mgpu_cuda_enter(device) == MGPU_OK) {
        destroy_graphs(replayable->recording);
        mgpu_cuda_leave(device, MGPU_OK);
    }
    free(replayable->recording);
    replayable->recording = NULL;
}
