/* What a row is measured against: the machine's own limits. */
#include <math.h>
#include <string.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/model/model.h"
#include "host/network/parameters.h"
#include "perf/bench/baselines.h"
#include "perf/bench/reference.h"

/* Where no time counts, a rate need not be measured on large arrays. */
static bool is_only_a_check(const bench_row *row) {
    return row->settings->quick || row->settings->simulated;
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
    if (strstr(info->product, "avx512"))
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

static double cpu_seconds_a_multiply_add(const bench_row *row) {
    spinner s = spinner_for(&row->settings->info);
    const double each_call = (double)CHAINS * ROUNDS * s.lanes * s.threads;
    return mgpu_bench_time(row, spin_all, &s).fastest / each_call;
}

/* From a large square product. Its factors are random, since zeros would draw less power. */
static double gpu_seconds_a_multiply_add(bench_row *row) {
    const int64_t n = is_only_a_check(row) ? 64 : 4096;
    const bench_product square = {mgpu_bench_random(row, row->type, n, n).m,
                                  mgpu_bench_random(row, row->type, n, n).m,
                                  mgpu_bench_output(row, row->type, n, n)};
    return mgpu_bench_blaslt(row, &square, 1).time.fastest / (double)(n * n * n);
}

double mgpu_bench_product_floor(bench_row *row, double multiply_adds, int64_t bytes) {
    static double rates[3]; /* each measured for the first row that asks */
    double *seconds_each = &rates[row->tf32 ? 2 : row->type == MGPU_BF16];
    const bool gpu = mgpu_bench_on_gpu(row->settings);
    if (*seconds_each == 0)
        *seconds_each = gpu ? gpu_seconds_a_multiply_add(row) : cpu_seconds_a_multiply_add(row);
    const double arithmetic = multiply_adds * *seconds_each;
    return gpu ? fmax(arithmetic, mgpu_bench_copy_floor(row, bytes)) : arithmetic;
}

double mgpu_bench_multiply_adds(const mgpu_model *model, bool training) {
    double count = 0;
    for (int i = 0; i < model->network.count; i++) {
        const mgpu_node *node = &model->network.nodes[i];
        count += (double)(node->kernel_rows * node->out->cols) * (!training ? 1 : i == 0 ? 2 : 3);
    }
    return count * model->network.members;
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
        mgpu_bench_start_gpu_copy(c->row, c->to, c->from, c->bytes);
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
    const int64_t half = bytes / 8 * 4;
    copy c = {row, mgpu_bench_alloc(row, half), mgpu_bench_zeros(row, half), half};
    const bench_work work = mgpu_bench_on_gpu(row->settings) ? copy_on_gpu : copy_on_cpu;
    return mgpu_bench_time(row, work, &c).fastest;
}

double mgpu_bench_transfer_floor(bench_row *row, int64_t bytes) {
    static double seconds_each; /* measured for the first row that asks */
    if (seconds_each == 0) {
        const int64_t large = is_only_a_check(row) ? 1 << 12 : 1 << 26;
        void *pinned = mgpu_bench_pinned(large);
        copy c = {row, mgpu_bench_alloc(row, large), pinned, large};
        seconds_each = mgpu_bench_time(row, copy_on_gpu, &c).fastest / (double)large;
        mgpu_bench_free_pinned(pinned);
    }
    return (double)bytes * seconds_each;
}

/* ---- A network of bare products ---- */

/* Adam reads four floats and writes three, and then the bf16 copy if there is one. */
static int64_t update_bytes(const bench_row *row, int64_t parameters) {
    return parameters * (7 * 4 + (row->type == MGPU_BF16 ? 2 : 0));
}

/* Rows are padded as a model pads them. */
static mgpu_matrix view(void *data, mgpu_dtype type, int64_t rows, int64_t cols) {
    return mgpu_matrix_strided(data, type, rows, cols, mgpu_padded(cols));
}

double mgpu_bench_blaslt_floor(bench_row *row, const mgpu_model *model, int64_t batch,
                               bool training) {
    int64_t widest = 0, parameters = 0;
    const mgpu_parameter_info *p;
    for (int i = 0; (p = mgpu_model_parameter(model, i)); i++) {
        widest = mgpu_max(widest, mgpu_padded(mgpu_max(p->rows, p->cols)));
        parameters += p->rows * p->cols;
    }
    const mgpu_dtype type = row->type;
    const int64_t tallest = mgpu_max(batch, widest);
    void *a = mgpu_bench_random(row, type, tallest, widest).m.data;
    void *b = mgpu_bench_random(row, type, tallest, widest).m.data;
    void *result = mgpu_bench_output(row, MGPU_F32, tallest, widest).data;

    bench_product products[3 * MOST_LAYERS];
    int count = 0;
    for (int i = 0; i < MOST_LAYERS && (p = mgpu_model_parameter(model, 2 * i)); i++) {
        const int64_t in = p->rows, out = p->cols;
        const mgpu_matrix x = view(a, type, batch, in), w = view(b, type, in, out);
        products[count++] = (bench_product){x, w, view(result, type, batch, out)};
        if (training)
            products[count++] =
                (bench_product){mgpu_matrix_transposed(x), view(b, type, batch, out),
                                view(result, MGPU_F32, in, out)};
        if (training && i > 0)
            products[count++] =
                (bench_product){view(a, type, batch, out), mgpu_matrix_transposed(w),
                                view(result, type, batch, in)};
    }
    const double update = training ? mgpu_bench_copy_floor(row, update_bytes(row, parameters)) : 0;
    return mgpu_bench_blaslt(row, products, count).time.fastest + update;
}
