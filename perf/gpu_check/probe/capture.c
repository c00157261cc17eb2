/* The error that each forbidden call gives during a stream capture. */
#include <pthread.h>
#include <stdio.h>

#include "perf/gpu_check/probe/probe.h"

#define TRY(call) MGPU_TRY(mgpu_cuda_check(call, #call))

/* `stream` is a blocking one, and is capturing. `outside` was recorded before that began. */
typedef struct scene {
    cudaStream_t stream, other;
    cudaEvent_t inside, outside;
    void *memory;
    char pageable[16];
} scene;

static cudaError_t capture_the_legacy_stream(scene *s) {
    (void)s;
    return cudaStreamBeginCapture(NULL, cudaStreamCaptureModeThreadLocal);
}

static cudaError_t wait_for_the_stream(scene *s) {
    return cudaStreamSynchronize(s->stream);
}

static cudaError_t wait_for_the_device(scene *s) {
    (void)s;
    return cudaDeviceSynchronize();
}

static cudaError_t query_a_captured_event(scene *s) {
    cudaEventRecord(s->inside, s->stream);
    return cudaEventQuery(s->inside);
}

static cudaError_t use_the_legacy_stream(scene *s) {
    return cudaMemsetAsync(s->memory, 0, 4, NULL);
}

static cudaError_t wait_on_an_outside_event(scene *s) {
    return cudaStreamWaitEvent(s->stream, s->outside, 0);
}

static cudaError_t wait_on_another_capture(scene *s) {
    cudaGraph_t graph;
    cudaStreamBeginCapture(s->other, cudaStreamCaptureModeThreadLocal);
    cudaMemsetAsync(s->memory, 0, 4, s->other);
    cudaEventRecord(s->inside, s->other);
    const cudaError_t error = cudaStreamWaitEvent(s->stream, s->inside, 0);
    if (cudaStreamEndCapture(s->other, &graph) == cudaSuccess)
        cudaGraphDestroy(graph);
    return error;
}

static cudaError_t end_after_a_fork(scene *s, cudaStream_t ended) {
    cudaGraph_t graph;
    cudaEventRecord(s->inside, s->stream);
    cudaStreamWaitEvent(s->other, s->inside, 0);
    cudaMemsetAsync(s->memory, 0, 4, s->other);
    return cudaStreamEndCapture(ended, &graph);
}

static cudaError_t end_on_another_stream(scene *s) {
    return end_after_a_fork(s, s->other);
}

static cudaError_t end_without_joining(scene *s) {
    return end_after_a_fork(s, s->stream);
}

typedef struct errand {
    cudaStream_t stream;
    cudaError_t error;
} errand;

static void *end_capture(void *context) {
    errand *e = context;
    cudaGraph_t graph;
    e->error = cudaStreamEndCapture(e->stream, &graph);
    return NULL;
}

static cudaError_t end_from_another_thread(scene *s) {
    errand e = {s->stream, cudaErrorUnknown};
    pthread_t thread;
    if (pthread_create(&thread, NULL, end_capture, &e) == 0)
        pthread_join(thread, NULL);
    return e.error;
}

static cudaError_t allocate(scene *s) {
    (void)s;
    void *memory;
    return cudaMalloc(&memory, 16);
}

static cudaError_t work_after_an_error(scene *s) {
    wait_for_the_stream(s);
    return cudaMemsetAsync(s->memory, 0, 4, s->stream);
}

static cudaError_t copy_pageable_memory(scene *s) {
    return cudaMemcpyAsync(s->memory, s->pageable, sizeof s->pageable, cudaMemcpyHostToDevice,
                           s->stream);
}

#define QUESTION(ask, assumed)                                                                     \
    { #ask, ask, cudaErrorStreamCapture##assumed }

static const struct question {
    const char *name;
    cudaError_t (*ask)(scene *s);
    cudaError_t assumed;
} questions[] = {QUESTION(capture_the_legacy_stream, Unsupported),
                 QUESTION(wait_for_the_stream, Unsupported),
                 QUESTION(wait_for_the_device, Unsupported),
                 {"query_a_captured_event", query_a_captured_event, cudaErrorCapturedEvent},
                 QUESTION(use_the_legacy_stream, Implicit),
                 QUESTION(wait_on_an_outside_event, Isolation),
                 QUESTION(allocate, Unsupported),
                 QUESTION(work_after_an_error, Invalidated),
                 QUESTION(copy_pageable_memory, Unsupported),
                 QUESTION(wait_on_another_capture, Merge),
                 QUESTION(end_without_joining, Unjoined),
                 QUESTION(end_on_another_stream, Unmatched),
                 QUESTION(end_from_another_thread, WrongThread)};

/* Each question gets new streams and events, since it may leave them in any state. They go with the
 * process. */
static mgpu_status ask(const struct question *q, void *memory) {
    scene s = {.memory = memory};
    TRY(cudaStreamCreateWithFlags(&s.stream, cudaStreamDefault));
    TRY(cudaStreamCreateWithFlags(&s.other, cudaStreamNonBlocking));
    TRY(cudaEventCreateWithFlags(&s.inside, cudaEventDisableTiming));
    TRY(cudaEventCreateWithFlags(&s.outside, cudaEventDisableTiming));
    TRY(cudaEventRecord(s.outside, s.other));
    TRY(cudaStreamBeginCapture(s.stream, cudaStreamCaptureModeThreadLocal));
    TRY(cudaMemsetAsync(memory, 0, 4, s.stream));
    const cudaError_t error = q->ask(&s);
    printf("%-26s %3d, assumed %3d  %s\n", q->name, error, q->assumed,
           error == q->assumed ? "same" : cudaGetErrorName(error));
    cudaGraph_t graph;
    if (cudaStreamEndCapture(s.stream, &graph) == cudaSuccess)
        cudaGraphDestroy(graph);
    cudaGetLastError();
    return MGPU_OK;
}

mgpu_status mgpu_probe_capture(mgpu_device *device) {
    void *memory;
    MGPU_TRY(mgpu_device_alloc(device, 256, &memory));
    for (size_t i = 0; i < sizeof questions / sizeof *questions; i++)
        MGPU_TRY(ask(&questions[i], memory));
    return MGPU_OK;
}
