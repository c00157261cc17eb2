/* Replaying a step as CUDA graphs: one of many steps, and one of a single step for what
 * is left over. A step with calls that cannot be captured has a graph for each stretch between
 * them. */
#include <stdlib.h>

#include "host/core/ranges.h"
#include "host/device/cuda/state.h"

/* A graph launch leaves a gap of a few microseconds on the GPU, which these steps share. */
enum { STEPS_PER_GRAPH = 16 };

typedef struct stretch {
    cudaGraphExec_t graph;
    mgpu_host_call then; /* optional */
    struct stretch *next;
} stretch;

/* Lists. Both are NULL when the steps are launched directly, and `many` if a step has calls. */
typedef struct recording {
    stretch *one, *many;
} recording;

typedef struct mgpu_cuda_capture {
    stretch **end; /* of the list that it makes */
    bool is_open;  /* the capture stream is capturing */
} mgpu_cuda_capture;

static mgpu_status run_directly(const mgpu_replayable_step *replayable, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        MGPU_TRY(replayable->step(replayable->context));
    return MGPU_OK;
}

/* The thread-local mode keeps other threads' CUDA calls from breaking the capture. */
static mgpu_status begin_stretch(const mgpu_cuda_state *state) {
    const cudaError_t error =
        cudaStreamBeginCapture(state->capture_stream, cudaStreamCaptureModeThreadLocal);
    state->capture->is_open = error == cudaSuccess;
    return mgpu_cuda_check(error, "cudaStreamBeginCapture");
}

static mgpu_status append_stretch(mgpu_cuda_capture *capture, cudaGraph_t graph,
                                  mgpu_host_call then) {
    stretch *added = calloc(1, sizeof *added);
    if (!added)
        return MGPU_OUT_OF_MEMORY("a graph");
    added->then = then;
    *capture->end = added;
    capture->end = &added->next;
    return mgpu_cuda_check(cudaGraphInstantiateWithFlags(&added->graph, graph, 0),
                           "cudaGraphInstantiate");
}

/* `status` is that of the launches, and a failure of theirs is the one reported. */
static mgpu_status end_stretch(const mgpu_cuda_state *state, mgpu_status status,
                               mgpu_host_call then) {
    if (!state->capture->is_open)
        return status;
    state->capture->is_open = false;
    cudaGraph_t graph = NULL;
    const cudaError_t error = cudaStreamEndCapture(state->capture_stream, &graph);
    if (status == MGPU_OK)
        status = mgpu_cuda_check(error, "cudaStreamEndCapture");
    else
        cudaGetLastError();
    if (status == MGPU_OK)
        status = append_stretch(state->capture, graph, then);
    if (graph)
        cudaGraphDestroy(graph);
    return status;
}

mgpu_status mgpu_cuda_call_unrecorded(mgpu_device *device, mgpu_host_call call) {
    const mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (!state->capture)
        return call.call(call.context, call.argument);
    MGPU_TRY(end_stretch(state, MGPU_OK, call));
    return begin_stretch(state);
}

static mgpu_status build(mgpu_cuda_state *state, const mgpu_replayable_step *replayable, int steps,
                         stretch **list) {
    mgpu_cuda_capture capture = {.end = list};
    cudaStream_t working_stream = state->launch.stream;
    state->launch.stream = state->capture_stream;
    state->capture = &capture;
    mgpu_status status = begin_stretch(state);
    if (status == MGPU_OK)
        status = end_stretch(state, run_directly(replayable, steps), (mgpu_host_call){0});
    state->capture = NULL;
    state->launch.stream = working_stream;
    return status;
}

static void destroy_stretches(stretch *list) {
    while (list) {
        stretch *next = list->next;
        if (list->graph)
            cudaGraphExecDestroy(list->graph);
        free(list);
        list = next;
    }
}

static void destroy_graphs(recording *r) {
    destroy_stretches(r->one);
    destroy_stretches(r->many);
    *r = (recording){0};
}

static bool has_calls(const stretch *list) {
    return list && list->then.call;
}

/* A capture runs nothing, so training can carry on without graphs after one fails. */
static void record(mgpu_device *device, const mgpu_replayable_step *replayable, recording *r) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (build(state, replayable, 1, &r->one) == MGPU_OK &&
        (has_calls(r->one) || build(state, replayable, STEPS_PER_GRAPH, &r->many) == MGPU_OK))
        return;
    destroy_graphs(r);
    mgpu_log(&device->logger, MGPU_LOG_WARNING, "%s; training without CUDA graphs, which is slower",
             mgpu_last_error());
}

static mgpu_status launch_stretches(cudaStream_t stream, const stretch *s) {
    for (; s; s = s->next) {
        MGPU_TRY(mgpu_cuda_check(cudaGraphLaunch(s->graph, stream), "cudaGraphLaunch"));
        if (s->then.call)
            MGPU_TRY(s->then.call(s->then.context, s->then.argument));
    }
    return MGPU_OK;
}

static mgpu_status replay(cudaStream_t stream, const recording *r, int64_t count) {
    while (count > 0) {
        const bool many = r->many && count >= STEPS_PER_GRAPH;
        MGPU_TRY(launch_stretches(stream, many ? r->many : r->one));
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
        MGPU_TRY(mgpu_cuda_before_loading(device)); /* making a graph may allocate, and so wait */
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
