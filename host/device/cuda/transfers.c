/* Uploads to a GPU. A slot crosses the bus on a stream of its own, beside the kernels, into the
 * device buffer. The working stream then moves it on, which takes microseconds. So the memory that
 * kernels read is written only in their own stream's order, even after a step that was not applied.
 * A download takes the same way back. */
#include <stdlib.h>
#include <string.h>

#include "host/device/cuda/state.h"

typedef struct transfer_state {
    cudaStream_t stream;
    cudaEvent_t landed[MGPU_TRANSFER_SLOTS]; /* behind the latest copy from or to each slot */
    cudaEvent_t moved; /* behind the working stream's latest use of `device_buffer` */
    int latest;        /* the slot of the latest copy */
} transfer_state;

static mgpu_status create_event(cudaEvent_t *event) {
    return mgpu_cuda_check(cudaEventCreateWithFlags(event, cudaEventDisableTiming),
                           "cudaEventCreate");
}

static mgpu_status create(mgpu_transfer_slots *t, transfer_state *s) {
    MGPU_TRY(mgpu_cuda_check(cudaStreamCreateWithFlags(&s->stream, cudaStreamNonBlocking),
                             "cudaStreamCreate"));
    for (int slot = 0; slot < MGPU_TRANSFER_SLOTS; slot++) {
        void *pinned;
        MGPU_TRY(mgpu_cuda_check(cudaMallocHost(&pinned, (size_t)t->bytes),
                                 "pinning memory for the rows that are streamed"));
        t->slots[slot] = memset(pinned, 0, (size_t)t->bytes);
        MGPU_TRY(create_event(&s->landed[slot]));
    }
    return create_event(&s->moved);
}

static mgpu_status open_transfer_slots(mgpu_device *device, mgpu_transfer_slots *t) {
    t->state = calloc(1, sizeof(transfer_state));
    if (!t->state)
        return MGPU_OUT_OF_MEMORY("the rows that are streamed");
    MGPU_RETURN_SHIELDED(device, create(t, t->state));
}

static void destroy(const mgpu_transfer_slots *t, const transfer_state *s) {
    if (s->stream) {
        cudaStreamSynchronize(s->stream);
        cudaStreamDestroy(s->stream);
    }
    for (int slot = 0; slot < MGPU_TRANSFER_SLOTS; slot++) {
        if (t->slots[slot])
            cudaFreeHost(t->slots[slot]);
        if (s->landed[slot])
            cudaEventDestroy(s->landed[slot]);
    }
    if (s->moved)
        cudaEventDestroy(s->moved);
}

static void close_transfer_slots(mgpu_device *device, mgpu_transfer_slots *t) {
    if (t->state && mgpu_cuda_enter(device) == MGPU_OK) {
        destroy(t, t->state);
        mgpu_cuda_leave(device, MGPU_OK);
    }
    free(t->state);
}

static mgpu_status poll_slot(mgpu_device *device, mgpu_transfer_slots *t, int slot,
                             bool *writable) {
    const transfer_state *s = t->state;
    MGPU_RETURN_SHIELDED(device,
                         mgpu_cuda_poll(s->landed[slot], "the work before an upload", writable));
}

static mgpu_status claim(mgpu_device *device, mgpu_transfer_slots *t, int slot) {
    const transfer_state *s = t->state;
    MGPU_RETURN_SHIELDED(device, mgpu_cuda_check(cudaEventSynchronize(s->landed[slot]),
                                                 "the work before an upload"));
}

/* On `stream`: wait for one event, copy, and record another. */
static mgpu_status relay(cudaStream_t stream, cudaEvent_t before, void *to, const void *from,
                         int64_t bytes, cudaEvent_t after) {
    MGPU_TRY(mgpu_cuda_check(cudaStreamWaitEvent(stream, before, 0), "cudaStreamWaitEvent"));
    MGPU_TRY(mgpu_cuda_check(cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, stream),
                             "cudaMemcpyAsync"));
    const mgpu_status status = mgpu_cuda_check(cudaEventRecord(after, stream), "cudaEventRecord");
    if (status != MGPU_OK) /* nothing else could tell when the copy is over */
        cudaStreamSynchronize(stream);
    return status;
}

static mgpu_status send_slot(mgpu_device *device, mgpu_transfer_slots *t, int slot, void *to,
                             int64_t bytes) {
    transfer_state *s = t->state;
    s->latest = slot;
    MGPU_TRY(mgpu_cuda_enter(device));
    mgpu_status status =
        relay(s->stream, s->moved, t->device_buffer, t->slots[slot], bytes, s->landed[slot]);
    if (status == MGPU_OK)
        status =
            relay(mgpu_cuda_stream(device), s->landed[slot], to, t->device_buffer, bytes, s->moved);
    return mgpu_cuda_leave(device, status);
}

static mgpu_status receive(mgpu_device *device, mgpu_transfer_slots *t, int slot, const void *from,
                           int64_t bytes) {
    transfer_state *s = t->state;
    MGPU_TRY(mgpu_cuda_enter(device));
    mgpu_status status = relay(mgpu_cuda_stream(device), s->landed[s->latest], t->device_buffer,
                               from, bytes, s->moved);
    s->latest = slot;
    if (status == MGPU_OK)
        status =
            relay(s->stream, s->moved, t->slots[slot], t->device_buffer, bytes, s->landed[slot]);
    return mgpu_cuda_leave(device, status);
}

const mgpu_transfers mgpu_cuda_transfers = {
    open_transfer_slots, close_transfer_slots, poll_slot, claim, send_slot, receive};
