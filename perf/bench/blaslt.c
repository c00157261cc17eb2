/* Bare cuBLASLt products: the baseline of a dense operation on a GPU, and a part of some floors. */
#include "perf/bench/baselines.h"

#if MGPU_HAVE_CUBLASLT

#include "host/device/cuda/cublaslt/cublaslt.h"

typedef struct sequence {
    mgpu_device *device;
    const bench_product *products;
    int count;
    mgpu_gemm_context context;
} sequence;

static mgpu_status multiply_each(const sequence *s) {
    for (const bench_product *p = s->products; p < s->products + s->count; p++) {
        const mgpu_blaslt_gemm product = {
            .left = p->left, .right = p->right, .result = p->result, .gemm_context = s->context};
        bool done;
        MGPU_TRY(mgpu_blaslt_multiply(s->device, &product, &done));
        if (!done)
            return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "it has no algorithm for the product");
    }
    return MGPU_OK;
}

static void repeat(void *context, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(multiply_each(context));
}

bench_baseline mgpu_bench_blaslt(bench_row *row, const bench_product *products, int count) {
    bench_baseline baseline = {.name = "cuBLASLt"};
    sequence s = {row->device,
                  products,
                  count,
                  {.workspace = mgpu_bench_alloc(row, mgpu_blaslt_workspace_bytes(row->device)),
                   .tf32 = row->tf32}};
    const char *why_not = mgpu_blaslt_open(row->device);
    if (why_not || multiply_each(&s) != MGPU_OK)
        mgpu_bench_excuse(&baseline, why_not ? why_not : mgpu_last_error());
    else
        baseline.time = mgpu_bench_time(row, repeat, &s);
    return baseline;
}

#else

bench_baseline mgpu_bench_blaslt(bench_row *row, const bench_product *products, int count) {
    (void)row, (void)products, (void)count;
    bench_baseline baseline = {.name = "cuBLASLt"};
    mgpu_bench_excuse(&baseline, "this build had no cublasLt.h");
    return baseline;
}

#endif
