/* Other libraries doing a row's work, on the row's own arrays. Each fills in the row's baseline:
 * its name, and its time or why it did not run. None ends the program. */
#ifndef MGPU_PERF_BENCH_BASELINES_H
#define MGPU_PERF_BENCH_BASELINES_H

#include "perf/bench/bench.h"

/* result = left right. Either stride of a factor may be the one that is 1. */
typedef struct bench_product {
    mgpu_matrix left, right, result;
} bench_product;

void mgpu_bench_openblas(bench_row *row, bench_product product);

/* One after another, with no epilogue, each by the heuristic's first algorithm. */
bench_baseline mgpu_bench_blaslt(bench_row *row, const bench_product *products, int count);

typedef enum bench_cudnn_operation {
    BENCH_CUDNN_SOFTMAX,
    BENCH_CUDNN_RELU,
    BENCH_CUDNN_DROPOUT /* of half the elements */
} bench_cudnn_operation;

void mgpu_bench_cudnn(bench_row *row, bench_cudnn_operation operation, mgpu_matrix x,
                      mgpu_matrix y);

/* Each row's result is 8 bytes: the column as an int, and then the maximum. */
void mgpu_bench_cub_argmax(bench_row *row, mgpu_matrix x, void *results);

/* The sum is a float. */
void mgpu_bench_cub_sum(bench_row *row, mgpu_matrix x, void *sum);

/* The limits are host memory, and the counts are ints. */
void mgpu_bench_cub_histogram(bench_row *row, mgpu_matrix x, const double *limits, int buckets,
                              void *counts);

/* Sets the reason, and the time to NaN. */
void mgpu_bench_excuse(bench_baseline *baseline, const char *why);

#endif
