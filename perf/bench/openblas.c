/* The baseline for products on the CPU. */
#include <dlfcn.h>

#include "perf/bench/baselines.h"

typedef struct gemm {
    void (*sgemm)(int layout, int a_form, int b_form, int m, int n, int k, float alpha,
                  const float *a, int a_ld, const float *b, int b_ld, float beta, float *c,
                  int c_ld);
    mgpu_matrix a, b, c;
} gemm;

enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_IS = 111, CBLAS_TRANSPOSED = 112 };

static int form_of(mgpu_matrix m) {
    return m.col_stride == 1 ? CBLAS_AS_IS : CBLAS_TRANSPOSED;
}

static int ld_of(mgpu_matrix m) {
    return (int)(m.col_stride == 1 ? m.row_stride : m.col_stride);
}

static void run_gemm(void *context, int64_t count) {
    const gemm *g = context;
    for (int64_t i = 0; i < count; i++)
        g->sgemm(CBLAS_ROW_MAJOR, form_of(g->a), form_of(g->b), (int)g->c.rows, (int)g->c.cols,
                 (int)g->a.cols, 1.0f, g->a.data, ld_of(g->a), g->b.data, ld_of(g->b), 0.0f,
                 g->c.data, ld_of(g->c));
}

void mgpu_bench_openblas(bench_row *row, bench_product product) {
    row->baseline.name = "OpenBLAS";
    gemm g = {.a = product.left, .b = product.right, .c = product.result};
    void (*set_threads)(int) = NULL;
    /* Never closed: its threads outlive the call. */
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    if (library) {
        *(void **)&g.sgemm = dlsym(library, "cblas_sgemm");
        *(void **)&set_threads = dlsym(library, "openblas_set_num_threads");
    }
    if (!g.sgemm || !set_threads) {
        mgpu_bench_excuse(&row->baseline, "libopenblas.so.0 is not installed");
        return;
    }
    set_threads(row->settings->info.processors);
    row->baseline.time = mgpu_bench_time(row, run_gemm, &g);
}
