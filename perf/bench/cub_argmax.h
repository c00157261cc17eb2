/* CUB's segmented argmax, for C. */
#ifndef MGPU_PERF_BENCH_CUB_ARGMAX_H
#define MGPU_PERF_BENCH_CUB_ARGMAX_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bench_cub_argmax {
    const float *x;
    const int *offsets; /* [rows + 1]: where each row starts */
    int rows;
    void *results;
    void *scratch; /* NULL: the call only sets scratch_bytes */
    size_t scratch_bytes;
    cudaStream_t stream;
} bench_cub_argmax;

cudaError_t mgpu_bench_launch_cub_argmax(bench_cub_argmax *a);

#ifdef __cplusplus
}
#endif
#endif
