/* Allocating, copying and clearing GPU memory. */
#include <string.h>

#include "host/core/sizes.h"
#include "host/device/cuda/state.h"

/* A first call may allocate while the caller captures its stream. */
mgpu_status mgpu_cuda_allocate(mgpu_device *device, int64_t bytes, void **memory) {
    MGPU_RETURN_SHIELDED(device, mgpu_cuda_check(cudaMalloc(memory, (size_t)bytes), "cudaMalloc"));
}

void mgpu_cuda_release(mgpu_device *device, void *memory) {
    if (mgpu_cuda_enter(device) == MGPU_OK)
        mgpu_cuda_leave(device, mgpu_cuda_check(cudaFree(memory), "cudaFree"));
}

/* If the GPU has failed, the allocation that follows says so. */
int64_t mgpu_cuda_free_bytes(const mgpu_device *device) {
    size_t unused = INT64_MAX, total;
    if (mgpu_cuda_enter(device) == MGPU_OK)
        mgpu_cuda_leave(device, mgpu_cuda_check(cudaMemGetInfo(&unused, &total), "cudaMemGetInfo"));
    return (int64_t)unused;
}

static mgpu_status ask_attributes(const void *memory, struct cudaPointerAttributes *attributes) {
    return mgpu_cuda_check(cudaPointerGetAttributes(attributes, memory), "locating an array");
}

static mgpu_status ask_if_pageable(const void *memory, bool *pageable) {
    struct cudaPointerAttributes attributes;
    MGPU_TRY(ask_attributes(memory, &attributes));
    *pageable = attributes.type == cudaMemoryTypeUnregistered;
    return MGPU_OK;
}

/* Another GPU's memory has an address here only with peer access, and registered host memory may
 * have a different one. */
static mgpu_status locate(const mgpu_device *device, const void *memory, mgpu_location *location) {
    struct cudaPointerAttributes a;
    MGPU_TRY(ask_attributes(memory, &a));
    const bool pageable = a.type == cudaMemoryTypeUnregistered;
    location->held = a.type == cudaMemoryTypeManaged ||
                     (a.type == cudaMemoryTypeDevice && a.device == device->info.gpu);
    location->reached = pageable ? mgpu_cuda_state_of(device)->reads_pageable
                                 : location->held || a.devicePointer == memory;
    location->host_reads = pageable || a.type == cudaMemoryTypeHost;
    location->written_in_order = pageable ? location->reached : location->host_reads;
    return MGPU_OK;
}

mgpu_status mgpu_cuda_locate(mgpu_device *device, const void *memory, mgpu_location *location) {
    MGPU_RETURN_ON_GPU(device, locate(device, memory, location));
}

static mgpu_status copy_and_wait(cudaStream_t stream, void *to, const void *from, size_t bytes) {
    MGPU_TRY(mgpu_cuda_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream),
                             "cudaMemcpyAsync"));
    return mgpu_cuda_check(cudaStreamSynchronize(stream), "the work before a copy");
}

/* Pageable memory goes through the pinned buffer: how the runtime orders a direct copy of it
 * against the stream depends on its size and direction. */
static mgpu_status copy(const mgpu_device *device, char *to, const char *from, int64_t bytes) {
    MGPU_TRY(mgpu_cuda_refuse_capture(device));
    const mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    bool to_pageable, from_pageable;
    MGPU_TRY(ask_if_pageable(to, &to_pageable));
    MGPU_TRY(ask_if_pageable(from, &from_pageable));
    cudaStream_t stream = state->launch.stream;
    if (!to_pageable && !from_pageable)
        return copy_and_wait(stream, to, from, (size_t)bytes);
    if (from_pageable && (to_pageable || state->reads_pageable)) /* a kernel may be writing it */
        MGPU_TRY(mgpu_cuda_check(cudaStreamSynchronize(stream), "the work before a copy"));
    if (to_pageable && from_pageable) {
        memmove(to, from, (size_t)bytes);
        return MGPU_OK;
    }
    for (int64_t done = 0; done < bytes; done += MGPU_STAGING_BYTES) {
        const size_t piece = (size_t)mgpu_min(bytes - done, MGPU_STAGING_BYTES);
        if (from_pageable) {
            memcpy(state->staging, from + done, piece);
            MGPU_TRY(copy_and_wait(stream, to + done, state->staging, piece));
        } else {
            MGPU_TRY(copy_and_wait(stream, state->staging, from + done, piece));
            memcpy(to + done, state->staging, piece);
        }
    }
    return MGPU_OK;
}

mgpu_status mgpu_cuda_copy(mgpu_device *device, void *to, const void *from, int64_t bytes) {
    MGPU_RETURN_SHIELDED(device, copy(device, to, from, bytes));
}

mgpu_status mgpu_cuda_clear(mgpu_device *device, void *memory, int64_t bytes) {
    if (bytes == 0)
        return MGPU_OK;
    MGPU_RETURN_CUDA(device, cudaMemsetAsync(memory, 0, (size_t)bytes, mgpu_cuda_stream(device)),
                     "cudaMemsetAsync");
}
