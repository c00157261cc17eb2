/* CUB's algorithms, for C. */
#ifndef MGPU_PERF_BENCH_CUB_CALLS_H
#define MGPU_PERF_BENCH_CUB_CALLS_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum bench_cub_algorithm {
    BENCH_CUB_ARGMAX,
    BENCH_CUB_SUM,
    BENCH_CUB_HISTOGRAM
} bench_cub_algorithm;

typedef struct bench_cub_call {
    bench_cub_algorithm algorithm;
    const float *x;
    int values;
    int parts;          /* rows or buckets */
    const void *bounds; /* [parts + 1]: where each row starts, as ints, or each bucket, as floats */
    void *results;
    void *scratch; /* NULL: the call only sets scratch_bytes */
    size_t scratch_bytes;
    cudaStream_t stream;
} bench_cub_call;

cudaError_t mgpu_bench_launch_cub(bench_cub_call *c);

#ifdef __cplusplus
}
#endif
#endif
