/* A row that times one operation, called on its own through mgpu/ops.h. */
#ifndef MGPU_PERF_BENCH_CALL_H
#define MGPU_PERF_BENCH_CALL_H

#include "perf/bench/baselines.h"

enum { SPOTS = 200 }; /* the elements that a check reads back */

typedef struct shape {
    int64_t rows, cols;
    int64_t out; /* of a dense layer, whose inputs are the columns */
} shape;

typedef struct size {
    const char *name;
    shape cpu, gpu, quick;
} size;

/* Each operation uses the fields that it needs. */
typedef struct call {
    bench_row row;
    shape shape;
    mgpu_status (*run)(struct call *c);
    double (*expected)(const struct call *c, int64_t r, int64_t col);
    void (*compare)(struct call *c);  /* NULL: a scattering of the result with `expected` */
    void (*baseline)(struct call *c); /* NULL: none. It must write the same result. */
    bench_array a, b;
    mgpu_matrix result;
    mgpu_dense_options dense;
    mgpu_activation_options activation;
    mgpu_loss_options loss;
    mgpu_loss_sums *sums;
    mgpu_optimizer_arrays arrays;
    int64_t *index;
} call;

/* False if the settings leave this row out. */
bool mgpu_bench_begin_call(call *c, const bench_settings *settings, const char *kind,
                           const char *variant, const size *s);

/* Checks and times the operation, and then its baseline. */
void mgpu_bench_measure_call(call *c);

#endif
