// Host code with one planted bug each: streams, capture, launch limits and resources.
#include "tests/program.cuh"

#include <dlfcn.h>
#include <pthread.h>

namespace {

struct Stream {
    explicit Stream(unsigned flags = cudaStreamNonBlocking) {
        require(cudaStreamCreateWithFlags(&handle, flags));
    }
    ~Stream() { cudaStreamDestroy(handle); }
    operator cudaStream_t() const { return handle; }
    cudaStream_t handle;
};

struct Event {
    Event() { require(cudaEventCreate(&handle)); }
    ~Event() { cudaEventDestroy(handle); }
    operator cudaEvent_t() const { return handle; }
    cudaEvent_t handle;
};

struct PinnedInt {
    PinnedInt() { require(cudaMallocHost(&value, sizeof(int))); }
    ~PinnedInt() { cudaFreeHost(value); }
    int *value;
};

void order(cudaStream_t first, cudaStream_t second) {
    Event event;
    require(cudaEventRecord(event, first));
    require(cudaStreamWaitEvent(second, event));
}

template <class Function>
void in_another_thread(Function function) {
    pthread_t thread;
    const auto start = [](void *pointer) -> void * {
        (*static_cast<Function *>(pointer))();
        return nullptr;
    };
    if (pthread_create(&thread, nullptr, start, &function) != 0 ||
        pthread_join(thread, nullptr) != 0)
        abort();
}

} // namespace

__global__ void add_one(const int *from, int *to) {
    *to = *from + 1; // planted
}

// ---- Streams

CASE(streams_race) {
    Buffer<int> x(3);
    Stream first, second;
    add_one<<<1, 1, 0, first>>>(x, x + 1);
    if (!bug)
        order(first, second);
    add_one<<<1, 1, 0, second>>>(x + 1, x + 2);
    return x.at(2) == 2;
}

CASE(streams_race_with_a_fill) {
    Buffer<int> x(3); // Neighbours in one allocation are no race.
    Stream first, second;
    require(cudaMemsetAsync(bug ? x : x + 2, 0, sizeof(int), first));
    require(cudaStreamQuery(second));
    add_one<<<1, 1, 0, second>>>(x, x + 1);
    require(cudaStreamSynchronize(first));
    return x.at(1) == 1;
}

CASE(legacy_stream_skips_non_blocking_ones) {
    Buffer<int> x(3);
    Stream other(bug ? cudaStreamNonBlocking : cudaStreamDefault);
    add_one<<<1, 1>>>(x, x + 1);
    add_one<<<1, 1, 0, other>>>(x + 1, x + 2);
    return x.at(2) == 2;
}

CASE(result_read_before_wait) {
    Buffer<int> x(1);
    PinnedInt result;
    Stream stream;
    add_one<<<1, 1, 0, stream>>>(x, x);
    require(cudaMemcpyAsync(result.value, x, sizeof(int), cudaMemcpyDeviceToHost, stream));
    for (cudaError_t state = cudaStreamQuery(stream); !bug && state == cudaErrorNotReady;)
        state = cudaStreamQuery(stream);
    return *result.value == 1;
}

CASE(staging_reused_before_wait) {
    Buffer<int> x(1);
    PinnedInt slot;
    Stream stream;
    Event sent;
    *slot.value = 1;
    require(cudaMemcpyAsync(x, slot.value, sizeof(int), cudaMemcpyHostToDevice, stream));
    require(cudaEventRecord(sent, stream));
    if (!bug)
        require(cudaEventSynchronize(sent));
    *slot.value = 2;
    return x.at(0) == 1;
}

// ---- Capture

// Captures "x[1] += 1" and whatever `during` does, and replays that twice.
template <class During>
static bool capture(During during, cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal,
                    unsigned flags = cudaStreamNonBlocking) {
    Buffer<int> x(3);
    Stream stream(flags), side;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    require(cudaStreamBeginCapture(stream, mode));
    add_one<<<1, 1, 0, stream>>>(x + 1, x + 1);
    during(stream, side, x.data());
    require(cudaStreamEndCapture(stream, &graph));
    require(cudaGraphInstantiate(&executable, graph, 0));
    require(cudaGraphDestroy(graph));
    const bool ran_in_capture = x.at(1) != 0;
    require(cudaGraphLaunch(executable, stream));
    require(cudaGraphLaunch(executable, side)); // Launches of one graph are ordered.
    require(cudaGraphExecDestroy(executable));
    return !ran_in_capture && x.at(1) == 2;
}

#define DURING [&](cudaStream_t stream, cudaStream_t side, int *x)

CASE(capture_on_legacy_stream) {
    Stream stream;
    cudaGraph_t graph;
    require(cudaStreamBeginCapture(bug ? nullptr : stream.handle, cudaStreamCaptureModeRelaxed));
    require(cudaStreamEndCapture(stream, &graph));
    return cudaGraphDestroy(graph) == cudaSuccess;
}

CASE(capture_synchronised) {
    return capture(DURING { require(cudaStreamSynchronize(bug ? stream : side)); });
}

CASE(capture_queried) {
    return capture(DURING { require(cudaStreamQuery(bug ? stream : side)); });
}

CASE(capture_device_synchronised) {
    return capture(DURING { require(bug ? cudaDeviceSynchronize() : cudaSuccess); });
}

CASE(capture_error_ignored) {
    return capture(DURING { cudaStreamSynchronize(bug ? stream : side); });
}

CASE(capture_event_synchronised) {
    Event event;
    return capture(
        DURING {
            require(cudaEventRecord(event, bug ? stream : side));
            require(cudaEventSynchronize(event));
        },
        cudaStreamCaptureModeRelaxed);
}

CASE(capture_while_another_thread_waits) {
    Event event;
    return capture(
        DURING { in_another_thread([&] { require(cudaEventSynchronize(event)); }); },
        bug ? cudaStreamCaptureModeGlobal : cudaStreamCaptureModeThreadLocal);
}

CASE(capture_queries_another_event) {
    Event event;
    return capture(
        DURING { require(cudaEventQuery(event)); },
        bug ? cudaStreamCaptureModeThreadLocal : cudaStreamCaptureModeRelaxed);
}

CASE(capture_with_legacy_work) {
    return capture(
        DURING { require(cudaMemset(x, 0, sizeof(int))); }, cudaStreamCaptureModeThreadLocal,
        bug ? cudaStreamDefault : cudaStreamNonBlocking);
}

CASE(capture_waits_for_outside_event) {
    Event event;
    return capture(DURING {
        require(cudaEventRecord(event, side));
        require(cudaStreamWaitEvent(stream, event, bug ? 0 : cudaEventWaitExternal));
    });
}

CASE(captures_merge) {
    return capture(DURING {
        if (bug)
            require(cudaStreamBeginCapture(side, cudaStreamCaptureModeThreadLocal));
        order(stream, side);
    });
}

CASE(capture_ends_on_a_fork) {
    return capture(DURING {
        cudaGraph_t graph;
        order(stream, side);
        require(bug ? cudaStreamEndCapture(side, &graph) : cudaSuccess);
    });
}

CASE(capture_not_joined) {
    return capture(DURING {
        order(stream, side);
        add_one<<<1, 1, 0, side>>>(x + 1, x + 2);
        if (!bug)
            order(side, stream);
    });
}

CASE(graph_branches_race) {
    return capture(DURING {
        order(stream, side);
        add_one<<<1, 1, 0, side>>>(x + 1, x + 2);
        add_one<<<1, 1, 0, stream>>>(x + 1 + bug, x);
        order(side, stream);
    });
}

CASE(capture_ends_in_another_thread) {
    Stream stream;
    cudaGraph_t graph;
    require(cudaStreamBeginCapture(stream, bug ? cudaStreamCaptureModeThreadLocal
                                               : cudaStreamCaptureModeRelaxed));
    in_another_thread([&] { require(cudaStreamEndCapture(stream, &graph)); });
    return cudaGraphDestroy(graph) == cudaSuccess;
}

static void allocate_and_free() {
    void *pointer;
    require(cudaMalloc(&pointer, 4));
    require(cudaFree(pointer));
}

CASE(capture_allocates) {
    return capture(
        DURING { allocate_and_free(); },
        bug ? cudaStreamCaptureModeThreadLocal : cudaStreamCaptureModeRelaxed);
}

CASE(capture_while_another_thread_allocates) {
    return capture(
        DURING { in_another_thread(allocate_and_free); },
        bug ? cudaStreamCaptureModeGlobal : cudaStreamCaptureModeThreadLocal);
}

CASE(capture_copies_pageable_memory) {
    PinnedInt pinned;
    int pageable;
    return capture(DURING {
        require(cudaMemcpyAsync(bug ? &pageable : pinned.value, x, 4, cudaMemcpyDefault, stream));
    });
}

CASE(capture_times_a_plain_event) {
    Event start, end;
    const bool right = capture(DURING {
        require(cudaEventRecordWithFlags(start, stream, bug ? 0 : cudaEventRecordExternal));
        require(cudaEventRecordWithFlags(end, stream, cudaEventRecordExternal));
    });
    float elapsed = 0;
    require(cudaEventElapsedTime(&elapsed, start, end));
    return right && elapsed > 0;
}

// ---- Launch limits

__global__ void mark(int *out) {
    *out = 1;
}

__global__ __launch_bounds__(128) void bounded_mark(int *out) {
    *out = 1;
}

// Keeps 96 values live. Bounded to 1024 threads it has 64 registers, and spills.
__device__ __forceinline__ void churn(int *out, int turns) {
    int values[96];
#pragma unroll
    for (int i = 0; i < 96; i++)
        values[i] = i * turns;
    for (int turn = 0; turn < turns; turn++)
#pragma unroll
        for (int i = 0; i < 96; i++)
            values[i] = values[i] * values[(i + 1) % 96] + turn;
    *out = values[0] + 1;
}

__global__ void hungry(int *out, int turns) {
    churn(out, turns);
}
__global__ __launch_bounds__(1024) void spilling(int *out, int turns) {
    churn(out, turns);
}

template <class... Extra>
static bool launch(void (*kernel)(int *, Extra...), dim3 grid, dim3 block, size_t shared = 0) {
    Buffer<int> out(1);
    kernel<<<grid, block, shared>>>(out, Extra{}...);
    return out.at(0) == 1;
}

CASE(empty_grid) {
    return launch(mark, !bug, 1);
}
CASE(grid_too_tall) {
    return launch(mark, {1, 65535U + bug}, 1);
}
CASE(block_too_large) {
    return launch(mark, 1, {32, 32U + bug});
}
CASE(block_too_deep) {
    return launch(mark, 1, {1, 1, 64U + bug});
}
CASE(beyond_launch_bounds) {
    return launch(bounded_mark, 1, 128 + bug);
}
CASE(too_many_registers) {
    return launch(bug ? hungry : spilling, 1, 1024);
}
CASE(shared_without_opt_in) {
    return launch(bounded_mark, 1, 1, 48 * 1024 + bug);
}

CASE(shared_beyond_the_architecture) {
    int most;
    require(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    printf("%d KiB\n", most / 1024);
    require(cudaFuncSetAttribute(mark, cudaFuncAttributeMaxDynamicSharedMemorySize, most + bug));
    return launch(mark, 1, 1, most);
}

// ---- Resources

CASE(host_reads_device_pointer) {
    Buffer<int> x(1);
    return (bug ? *static_cast<volatile int *>(x.data()) : x.at(0)) == 0;
}

CASE(copy_overruns) {
    Buffer<char> bytes(13);
    char host[16];
    return cudaMemcpy(host, bytes, 13 + bug, cudaMemcpyDeviceToHost) == cudaSuccess;
}

CASE(copy_in_the_wrong_direction) {
    Buffer<char> grid(6);
    char rows[] = "ab.cd.";
    require(cudaMemcpy2D(grid + 1, 3, rows, 3, 2, 2,
                         bug ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice));
    return grid.at(2) == 'b' && grid.at(3) == 0 && grid.at(4) == 'c';
}

CASE(memory_leak) {
    void *pointer;
    require(cudaMalloc(&pointer, 40));
    return bug || cudaFree(pointer) == cudaSuccess;
}

CASE(stream_leak) {
    cudaStream_t stream;
    require(cudaStreamCreate(&stream));
    return bug || cudaStreamDestroy(stream) == cudaSuccess;
}

CASE(double_free) {
    void *pointer;
    require(cudaMalloc(&pointer, 40));
    require(cudaFree(pointer));
    return cudaFree(bug ? pointer : nullptr) == cudaSuccess;
}

CASE(destroyed_stream) {
    Stream live;
    const cudaStream_t dead = Stream();
    return cudaStreamSynchronize(bug ? dead : live) == cudaSuccess;
}

// Returns whether both allocations succeeded. The bug is only on the path where the second fails.
static bool allocate_two(bool bug) {
    void *first, *second;
    if (cudaMalloc(&first, 1 << 20) != cudaSuccess)
        return false;
    const bool both = cudaMalloc(&second, 1 << 20) == cudaSuccess;
    if (both)
        require(cudaFree(second));
    if (both || !bug)
        require(cudaFree(first));
    return both;
}

CASE(leak_when_an_allocation_fails) {
    return !allocate_two(bug) && cudaGetLastError() == cudaErrorMemoryAllocation &&
           cudaGetLastError() == cudaSuccess;
}

CASE(leak_found_by_failing_each_call) {
    const auto fail_call =
        reinterpret_cast<long (*)(const char *, long)>(dlsym(RTLD_DEFAULT, "gpusim_fail_call"));
    for (long n = 1;; n++) {
        fail_call("any", n);
        const bool succeeded = allocate_two(bug);
        if (fail_call("any", 0) > 0)
            return succeeded && n == 3;
    }
}

// ---- Counters, which the test compares with figures worked out by hand

__global__ void strided(const float *in, float *out, int stride) {
    __shared__ float tile[32 * 32];
    tile[threadIdx.x * stride] = in[threadIdx.x * stride];
    __syncthreads();
    out[blockIdx.x * 32 + threadIdx.x] = tile[(31 - threadIdx.x) * stride];
}

CASE(counted) {
    Buffer<float> in(32 * 32), out(3 * 32);
    strided<<<3, 32>>>(in, out, 1);
    strided<<<3, 32>>>(in, out, bug ? 8 : 1);
    return out.at(0) == 0;
}

__global__ void tally(unsigned *out, unsigned words) {
    __shared__ unsigned bins[32];
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[threadIdx.x % words], threadIdx.x);
    __syncthreads();
    out[threadIdx.x] = bins[threadIdx.x];
}

CASE(crowded_atomics) {
    Buffer<unsigned> out(32);
    tally<<<1, 32>>>(out, bug ? 4 : 32);
    return out.at(0) == (bug ? 112 : 0);
}

// Block 0 multiplies three times, and the other block once.
__global__ void multiply(float *out) {
#if __CUDA_ARCH__ >= 800
    const unsigned ones = 0x3f803f80;
    float c[4] = {};
    for (int i = 0; i < (blockIdx.x == 0 ? 3 : 1); i++)
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                     "{%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                     : "r"(ones)); // planted
    out[blockIdx.x] = c[3];
#endif
}

CASE(tensor_core_with_half_a_warp) {
    Buffer<float> out(2);
    multiply<<<2, bug ? 16 : 32>>>(out);
    return out.at(0) == 48 && out.at(1) == 16;
}
