/* gpusim_planted_nccl MISTAKE: a thread for each GPU sums an array and prints it. All is correct
 * but for that one mistake, which the last rank makes, or "none". */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/comm/nccl/api.h"
#include "kernels/cuda/launchers.h"

enum { COUNT = 6, BYTES = COUNT * sizeof(float), MOST_RANKS = 16 };

typedef struct rank {
    pthread_t thread;
    int number;
    ncclComm_t comm;
    cudaStream_t stream, other_stream;
    float *values;
} rank;

static const char *mistake;
static mgpu_nccl_api nccl;
static ncclUniqueId id;
static int count;

static bool is(const rank *me, const char *name) {
    return me->number == count - 1 && strcmp(mistake, name) == 0;
}

/* The launcher has noted the fault, and the other ranks may be waiting for this one. */
static void end_unless(bool fine) {
    if (!fine)
        _exit(1);
}

/* For the functions that mgpu never calls. */
static void find(const char *name, void *function) {
    void *address = dlsym(dlopen("libnccl.so.2", RTLD_NOW), name);
    memcpy(function, &address, sizeof address);
}

static ncclResult_t join(rank *me) {
    __typeof__(ncclCommInitRankConfig) *init;
    find("ncclCommInitRankConfig", &init);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = !is(me, "non_blocking");
    if (is(me, "never_joins"))
        pause();
    return init(&me->comm, count + is(me, "other_size"),
                is(me, "id_not_sent") ? (ncclUniqueId){{0}} : id,
                is(me, "same_rank") ? 0 : me->number, &config);
}

static void *sum_for_ever(void *argument) {
    const rank *me = argument;
    for (;;)
        end_unless(nccl.AllReduce(me->values, me->values, 1, ncclFloat32, ncclSum, me->comm,
                                  me->stream) == ncclSuccess);
    return NULL;
}

static void misuse_the_communicator(rank *me) {
    if (is(me, "two_threads")) {
        pthread_t other;
        pthread_create(&other, NULL, sum_for_ever, me);
        sum_for_ever(me);
    }
    if (strcmp(mistake, "two_threads") == 0) /* or this rank's call could be the first fault */
        pause();
    if (is(me, "second_communicator")) {
        ncclUniqueId another;
        ncclComm_t second;
        nccl.GetUniqueId(&another);
        end_unless(nccl.CommInitRank(&second, 1, another, 0) == ncclSuccess);
    }
    if (is(me, "group")) {
        ncclResult_t (*start)(void);
        find("ncclGroupStart", &start);
        end_unless(start() == ncclSuccess);
    }
}

static void misplace(rank *me) {
    if (is(me, "pinned_buffer"))
        cudaMallocHost((void **)&me->values, BYTES);
    if (is(me, "unwritten_buffer"))
        cudaMalloc((void **)&me->values, BYTES);
    if (is(me, "other_gpus_buffer") && cudaSetDevice(0) == cudaSuccess)
        cudaMalloc((void **)&me->values, BYTES);
    if (is(me, "other_gpus_stream") && cudaSetDevice(0) == cudaSuccess)
        cudaStreamCreate(&me->stream);
    if (is(me, "captured"))
        cudaStreamBeginCapture(me->stream, cudaStreamCaptureModeThreadLocal);
    if (is(me, "unordered_write"))
        cudaMemsetAsync(me->values, 0, BYTES, me->other_stream);
}

static ncclResult_t reduce(const rank *me) {
    if (is(me, "never_calls"))
        pause();
    if (is(me, "skips_the_call"))
        return ncclSuccess;
    if (is(me, "other_collective"))
        return nccl.Broadcast(me->values, me->values, COUNT, ncclFloat32, 0, me->comm, me->stream);
    const bool shorter = is(me, "other_count") || is(me, "overlap");
    const size_t length = is(me, "overrun") ? COUNT + 1 : shorter ? COUNT - 1 : COUNT;
    return nccl.AllReduce(me->values + is(me, "overlap"), me->values, length,
                          is(me, "bf16") ? ncclBfloat16 : ncclFloat32,
                          is(me, "average") ? ncclAvg : ncclSum, me->comm, me->stream);
}

/* The first launch of one of mgpu's kernels, with the sum still queued. */
static void load_a_kernel(const rank *me) {
    const mgpu_cuda gpu = {.stream = me->stream};
    if (is(me, "late_load"))
        end_unless(mgpu_cuda_write_reduce_header(&gpu, &(mgpu_write_reduce_header_args){0}) ==
                   cudaSuccess);
}

static void leave(rank *me) {
    if (is(me, "leak"))
        return;
    if (!is(me, "no_finalize"))
        end_unless(nccl.CommFinalize(me->comm) == ncclSuccess);
    end_unless(nccl.CommDestroy(me->comm) == ncclSuccess);
    if (is(me, "abort_after_destroy"))
        nccl.CommAbort(me->comm);
    if (is(me, "reused_id"))
        end_unless(join(me) == ncclSuccess);
}

static void *run(void *argument) {
    rank *me = argument;
    cudaSetDevice(is(me, "same_gpu") ? 0 : me->number);
    end_unless(join(me) == ncclSuccess);
    cudaStreamCreateWithFlags(&me->stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&me->other_stream, cudaStreamNonBlocking);
    cudaMalloc((void **)&me->values, BYTES);
    float host[COUNT]; /* 1e8 + 1 is 1e8, so the result shows the order */
    for (int i = 0; i < COUNT; i++)
        host[i] = me->number == 0 ? 1e8F : me->number == 1 ? -1e8F : 1;
    cudaMemcpyAsync(me->values, host, BYTES, cudaMemcpyDefault, me->stream);
    cudaStreamSynchronize(me->stream);

    misuse_the_communicator(me);
    misplace(me);
    end_unless(reduce(me) == ncclSuccess);
    load_a_kernel(me);
    if (is(me, "not_drained"))
        leave(me);
    end_unless(cudaDeviceSynchronize() == cudaSuccess);
    cudaMemcpy(host, me->values, BYTES, cudaMemcpyDefault);
    printf("%g %g %g\n", host[0], host[2], host[4]);
    leave(me);
    cudaStreamDestroy(me->stream);
    cudaStreamDestroy(me->other_stream);
    cudaFree(me->values);
    return NULL;
}

int main(int argc, char **argv) {
    static rank ranks[MOST_RANKS];
    mistake = argc > 1 ? argv[1] : "none";
    end_unless(cudaGetDeviceCount(&count) == cudaSuccess &&
               mgpu_nccl_load(&nccl, false) == MGPU_OK);
    nccl.GetUniqueId(&id);
    for (int r = 0; r < count; r++) {
        ranks[r].number = r;
        pthread_create(&ranks[r].thread, NULL, run, &ranks[r]);
    }
    for (int r = 0; r < count; r++)
        pthread_join(ranks[r].thread, NULL);
    return 0;
}
