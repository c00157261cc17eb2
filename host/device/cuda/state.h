/* What the files of the CUDA back end share. */
#ifndef MGPU_HOST_DEVICE_CUDA_STATE_H
#define MGPU_HOST_DEVICE_CUDA_STATE_H

#include <cuda.h>
#include <fenv.h>

#include "host/device/device.h"
#include "kernels/cuda/launchers.h"

typedef struct mgpu_cuda_context {
    CUcontext handle;
    CUresult (*push)(CUcontext);
    CUresult (*pop)(CUcontext *);
} mgpu_cuda_context;

/* A communicator that queues collectives on the GPU. */
typedef struct mgpu_cuda_collectives {
    void *comm;
    mgpu_status (*check)(void *comm); /* fails once any was cut short */
    mgpu_status (*wait)(void *comm);  /* for those that are queued, within its timeout */
    struct mgpu_cuda_collectives *next;
} mgpu_cuda_collectives;

typedef struct mgpu_cuda_state {
    mgpu_cuda launch;            /* its stream is cudaStreamLegacy, until the caller gives one */
    cudaStream_t capture_stream; /* for our graphs: the default stream cannot capture */
    void *staging;               /* pinned, for copies from and to pageable memory */
    mgpu_cuda_context context;
    bool graphs;
    struct mgpu_cuda_capture *capture;  /* NULL unless a step is being recorded */
    bool backward_epilogues;            /* cuBLASLt's, for ReLU's gradient and the bias's */
    bool reads_pageable;                /* the GPU can, on some systems */
    struct mgpu_blaslt *blaslt;         /* NULL until a layer needs cuBLASLt */
    char why_no_blaslt[320];            /* empty until it is known to be unusable */
    struct mgpu_cudnn *cudnn;           /* NULL until a layer needs cuDNN */
    mgpu_cuda_collectives *collectives; /* a list */
} mgpu_cuda_state;

static inline mgpu_cuda_state *mgpu_cuda_state_of(const mgpu_device *device) {
    return device->state;
}

static inline cudaStream_t mgpu_cuda_stream(const mgpu_device *device) {
    return mgpu_cuda_state_of(device)->launch.stream;
}

/* Turns a failure into a status and a message, and takes it off the runtime's last error. */
mgpu_status mgpu_cuda_check(cudaError_t error, const char *what);

/* Whether the work before the event is done. `what` names that work, should it have failed. */
mgpu_status mgpu_cuda_poll(cudaEvent_t event, const char *what, bool *done);

/* Before a call of a vendor's library that may load a kernel. Loading waits for this GPU's queued
 * collectives, and meanwhile keeps the process's other threads from launching their parts. */
mgpu_status mgpu_cuda_before_loading(const mgpu_device *device);

/* Comes before a wait for the stream, which would otherwise cost the caller their capture. */
mgpu_status mgpu_cuda_refuse_capture(const mgpu_device *device);

/* context.c */

/* The calling thread's context if that is on this GPU, and else the GPU's primary one. */
mgpu_status mgpu_cuda_find_context(int gpu, mgpu_cuda_context *context);

/* They bracket every use of the GPU, and nest. `leave` gives the thread its own current device
 * back, and passes `status` on. It turns success into MGPU_ERROR_COMM once a collective has been
 * cut short, since the work behind that ran on a partial sum. */
mgpu_status mgpu_cuda_enter(const mgpu_device *device);
mgpu_status mgpu_cuda_leave(const mgpu_device *device, mgpu_status status);

/* Returns what `call` does, with the GPU current meanwhile. */
#define MGPU_RETURN_ON_GPU(device, call)                                                           \
    do {                                                                                           \
        MGPU_TRY(mgpu_cuda_enter(device));                                                         \
        return mgpu_cuda_leave(device, call);                                                      \
    } while (0)

/* The same for one call of CUDA's, which `what` names if it fails. */
#define MGPU_RETURN_CUDA(device, call, what) MGPU_RETURN_ON_GPU(device, mgpu_cuda_check(call, what))

/* As MGPU_RETURN_ON_GPU, for a call that may allocate, wait or load code. A capture of the
 * caller's, even on another thread, forbids those except in the relaxed mode. And a vendor's
 * estimates of speed must not spring the caller's floating-point traps. */
typedef struct mgpu_cuda_shield {
    enum cudaStreamCaptureMode mode;
    fenv_t floats;
} mgpu_cuda_shield;

mgpu_status mgpu_cuda_enter_shielded(const mgpu_device *device, mgpu_cuda_shield *callers);
mgpu_status mgpu_cuda_leave_shielded(const mgpu_device *device, mgpu_cuda_shield *callers,
                                     mgpu_status status);

#define MGPU_RETURN_SHIELDED(device, call)                                                         \
    do {                                                                                           \
        mgpu_cuda_shield callers_;                                                                 \
        MGPU_TRY(mgpu_cuda_enter_shielded(device, &callers_));                                     \
        return mgpu_cuda_leave_shielded(device, &callers_, call);                                  \
    } while (0)

/* memory.c */
enum { MGPU_STAGING_BYTES = 1 << 20 };
mgpu_status mgpu_cuda_allocate(mgpu_device *device, int64_t bytes, void **memory);
int64_t mgpu_cuda_free_bytes(const mgpu_device *device);
void mgpu_cuda_release(mgpu_device *device, void *memory);
mgpu_status mgpu_cuda_locate(mgpu_device *device, const void *memory, mgpu_location *location);
mgpu_status mgpu_cuda_copy(mgpu_device *device, void *to, const void *from, int64_t bytes);
mgpu_status mgpu_cuda_clear(mgpu_device *device, void *memory, int64_t bytes);

/* dense.c: the dense operations, through cuBLASLt or our kernels. The GPU is current. */
mgpu_status mgpu_cuda_dispatch_dense_forward(mgpu_device *device,
                                             const mgpu_dense_forward_args *args);
mgpu_status mgpu_cuda_dispatch_dense_backward_input(mgpu_device *device,
                                                    const mgpu_dense_backward_input_args *args);
mgpu_status mgpu_cuda_dispatch_dense_backward_weights(mgpu_device *device,
                                                      const mgpu_dense_backward_weights_args *args);
mgpu_dense_needs mgpu_cuda_dense_needs(const mgpu_device *device, mgpu_dense_job job);

/* timer_events.c */
mgpu_status mgpu_cuda_create_timer_event(mgpu_device *device, mgpu_timer_event *timer);
void mgpu_cuda_destroy_timer_event(mgpu_device *device, mgpu_timer_event timer);
mgpu_status mgpu_cuda_record_timer_event(mgpu_device *device, mgpu_timer_event *timer);
mgpu_status mgpu_cuda_time_between(mgpu_device *device, mgpu_timer_event from, mgpu_timer_event to,
                                   double *seconds);

/* kernels.c: loads on the current GPU what CUDA would otherwise load at each first launch. */
mgpu_status mgpu_cuda_load_every_kernel(void);

/* graph.c */
mgpu_status mgpu_cuda_repeat(mgpu_device *device, mgpu_replayable_step *replayable, int64_t count);
mgpu_status mgpu_cuda_call_unrecorded(mgpu_device *device, mgpu_host_call call);
void mgpu_cuda_forget(mgpu_device *device, mgpu_replayable_step *replayable);

#endif
