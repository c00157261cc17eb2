/* What a row is measured against: the machine's own limits, and OpenBLAS. */
#include <dlfcn.h>
#include <math.h>
#include <string.h>

#include "perf/bench/bench.h"

static bool is_cpu(const bench_row *row) {
    return row->settings->info.gpu < 0;
}

/* ---- The peak rate ---- */

enum { CHAINS = 12, ROUNDS = 10000 }; /* enough independent chains to hide the latency */

/* Does ROUNDS multiply-adds in each lane of each chain. Its result keeps them from being dropped.
 */
#define DEFINE_SPIN(name, lanes)                                                                   \
    static float name(float factor) {                                                              \
        typedef float vector __attribute__((vector_size(4 * (lanes))));                            \
        vector chains[CHAINS], total = {0};                                                        \
        for (int i = 0; i < CHAINS; i++)                                                           \
            chains[i] = total + (float)i;                                                          \
        for (int round = 0; round < ROUNDS; round++)                                               \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) chains[i] =                  \
                chains[i] * factor + factor;                                                       \
        for (int i = 0; i < CHAINS; i++)                                                           \
            total += chains[i];                                                                    \
        float sum = 0;                                                                             \
        for (int lane = 0; lane < (lanes); lane++)                                                 \
            sum += total[lane];                                                                    \
        return sum;                                                                                \
    }

DEFINE_SPIN(spin_portable, 4)
#if defined(__x86_64__)
__attribute__((target("avx2,fma"))) DEFINE_SPIN(spin_avx2, 8) __attribute__((target("avx512f")))
DEFINE_SPIN(spin_avx512, 16)
#endif

    typedef struct spinner {
    float (*spin)(float factor);
    int lanes, threads;
} spinner;

static spinner spinner_for(const mgpu_device_info *info) {
#if defined(__x86_64__)
    if (strcmp(info->product, "avx512") == 0)
        return (spinner){spin_avx512, 16, info->processors};
    if (strcmp(info->product, "avx2") == 0)
        return (spinner){spin_avx2, 8, info->processors};
#endif
    return (spinner){spin_portable, 4, info->processors};
}

static void spin_all(void *context, int64_t count) {
    const spinner *s = context;
#pragma omp parallel for num_threads(s->threads)
    for (int thread = 0; thread < s->threads; thread++) {
        volatile float factor = 0.5f;
        for (int64_t i = 0; i < count; i++)
            factor = fminf(factor, s->spin(factor));
    }
}

double mgpu_bench_arithmetic_floor(const bench_row *row, double multiply_adds) {
    static double seconds_each; /* measured for the first row that asks */
    if (!is_cpu(row))
        return NAN;
    if (seconds_each == 0) {
        spinner s = spinner_for(&row->settings->info);
        const double each_call = (double)CHAINS * ROUNDS * s.lanes * s.threads;
        seconds_each = mgpu_bench_time(row, spin_all, &s).fastest / each_call;
    }
    return multiply_adds * seconds_each;
}

/* ---- A copy ---- */

typedef struct copy {
    const bench_row *row;
    char *to;
    const char *from;
    int64_t bytes;
} copy;

static void copy_on_gpu(void *context, int64_t count) {
    const copy *c = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(mgpu_device_copy(c->row->device, c->to, c->from, c->bytes));
}

static void copy_on_cpu(void *context, int64_t count) {
    const copy *c = context;
    const int threads = c->row->settings->info.processors;
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++) {
        const int64_t begin = c->bytes * thread / threads, end = c->bytes * (thread + 1) / threads;
        for (int64_t i = 0; i < count; i++) {
            memcpy(c->to + begin, c->from + begin, (size_t)(end - begin));
            __asm__ volatile("" : : : "memory"); /* or all but one copy could be left out */
        }
    }
}

double mgpu_bench_copy_floor(bench_row *row, int64_t bytes) {
    const int64_t floats = bytes / 8;
    copy c = {row, mgpu_bench_alloc(row, floats * 4), mgpu_bench_output(row, 1, floats).data,
              floats * 4};
    return mgpu_bench_time(row, is_cpu(row) ? copy_on_cpu : copy_on_gpu, &c).fastest;
}

/* ---- OpenBLAS ---- */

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

double mgpu_bench_openblas(const bench_row *row, mgpu_matrix a, mgpu_matrix b, mgpu_matrix c) {
    /* Never closed: its threads outlive the call. */
    void *library = is_cpu(row) ? dlopen("libopenblas.so.0", RTLD_NOW) : NULL;
    if (!library)
        return NAN;
    gemm g = {.a = a, .b = b, .c = c};
    void (*set_threads)(int);
    *(void **)&g.sgemm = dlsym(library, "cblas_sgemm");
    *(void **)&set_threads = dlsym(library, "openblas_set_num_threads");
    if (!g.sgemm || !set_threads)
        return NAN;
    set_threads(row->settings->info.processors);
    return mgpu_bench_time(row, run_gemm, &g).median;
}
