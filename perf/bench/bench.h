/* mgpu_bench is a list of rows. Each sets up its work through the public API, checks the result
 * against float64, and times it. Any failed call ends the program. */
#ifndef MGPU_PERF_BENCH_BENCH_H
#define MGPU_PERF_BENCH_BENCH_H

#include <jansson.h>

#include "mgpu/mgpu.h"

typedef struct bench_settings {
    mgpu_device_options device;
    mgpu_device_info info;
    const char **only;  /* shell patterns over row names, and then NULL */
    const char *widths; /* NULL; else a list such as "128,133", for the sweep over widths alone */
    int samples;
    int rows;           /* 0; else what the science workloads take in place of their own counts */
    int profiled_calls; /* 0; else a row makes that many calls in a named range, and takes no time
                         */
    const char *why_no_bf16, *why_no_tf32; /* NULL if the device has it */
    /* Whether the CPU's bf16 rows run: where it has instructions for them, or --only asks. */
    bool cpu_bf16;
    bool tiles;     /* the sweep over the dense kernels' tiles, in place of the other rows */
    bool quick;     /* shrunken shapes and short samples */
    bool simulated; /* under gpusim, where times mean nothing and none is taken */
} bench_settings;

static inline bool mgpu_bench_on_gpu(const bench_settings *settings) {
    return settings->info.gpu >= 0;
}

/* Seconds a call. NaN where nothing was measured. */
typedef struct bench_timing {
    double median, fastest;
    double spread; /* the range of the middle half of the samples, over the median */
} bench_timing;

/* Another library doing the same work. */
typedef struct bench_baseline {
    const char *name; /* NULL if the row has none */
    bench_timing time;
    char why_not[256]; /* empty if it ran */
} bench_baseline;

/* Sums of squares. */
typedef struct bench_error {
    double difference, expected;
} bench_error;

/* A row has a device to itself, which frees the row's memory when it is destroyed. */
typedef struct bench_row {
    const bench_settings *settings;
    mgpu_device *device;
    char name[64], shape[64];
    mgpu_dtype type;      /* of the products' factors */
    bool tf32;            /* they are floats, rounded to that */
    const char *executor; /* NULL for an operation */
    bench_timing time;
    double floor; /* seconds */
    bench_baseline baseline;
    bench_error error;
    double tolerance;
    uint64_t arrays; /* made so far */
} bench_row;

/* ---- report.c ---- */

void mgpu_bench_print_heading(const bench_settings *settings);

/* False if the settings leave this row out. */
bool mgpu_bench_begin(bench_row *row, const bench_settings *settings, const char *kind,
                      const char *variant);

/* The row passes if, over all the values compared, the error's norm is within `tolerance` of the
 * expected values' norm. */
void mgpu_bench_compare(bench_row *row, double got, double expected);
bool mgpu_bench_passes(const bench_row *row);

/* Prints the row and appends it to `rows`. */
void mgpu_bench_end(bench_row *row, json_t *rows);

json_t *mgpu_bench_report(const bench_settings *settings, json_t *rows);

/* ---- device.c ---- */

void mgpu_bench_open_device(bench_row *row);
void mgpu_bench_fill(const bench_row *row, void *memory, int byte, int64_t bytes);

/* Only on a GPU. The copy does not wait. Tiles count from 1, the largest. */
void *mgpu_bench_pinned(int64_t bytes);
void mgpu_bench_free_pinned(void *memory);
void mgpu_bench_start_gpu_copy(const bench_row *row, void *to, const void *from, int64_t bytes);
void mgpu_bench_force_tile(const bench_row *row, int tile);

/* ---- measure.c ---- */

void mgpu_bench_must(mgpu_status status);
void *mgpu_bench_host_zeros(int64_t count, size_t size); /* the caller frees them */
void *mgpu_bench_alloc(bench_row *row, int64_t bytes);
void *mgpu_bench_zeros(bench_row *row, int64_t bytes);
void *mgpu_bench_upload(bench_row *row, void *host, int64_t bytes); /* frees `host` */

typedef union bench_word {
    float value;
    uint32_t bits;
} bench_word;

/* To the nearest bf16, and ties to even. */
static inline float mgpu_bench_round(float value) {
    bench_word w = {value};
    w.bits = (w.bits + 0x7FFF + (w.bits >> 16 & 1)) & 0xFFFF0000;
    return w.value;
}

/* A packed matrix on the device. Its first contents are a function of `seed`, so a check needs no
 * copy of them: numbers in [-1, 1], bytes, or, for MGPU_I32, labels below `classes`. */
typedef struct bench_array {
    mgpu_matrix m;
    uint64_t seed;
    int64_t classes;
    double least, most; /* what the numbers are clamped to */
} bench_array;

bench_array mgpu_bench_random(bench_row *row, mgpu_dtype type, int64_t rows, int64_t cols);
bench_array mgpu_bench_clamped(bench_row *row, mgpu_dtype type, int64_t rows, int64_t cols,
                               double least, double most);
bench_array mgpu_bench_labels(bench_row *row, int64_t rows, int64_t classes);
bench_array mgpu_bench_booleans(bench_row *row, int64_t rows); /* as bytes */
double mgpu_bench_initial(const bench_array *array, int64_t r, int64_t c);

/* A matrix for results, spoilt with NaN or -1 so that an unwritten element fails its check. */
mgpu_matrix mgpu_bench_output(bench_row *row, mgpu_dtype type, int64_t rows, int64_t cols);
void mgpu_bench_spoil(bench_row *row, mgpu_matrix m);
double mgpu_bench_read(bench_row *row, mgpu_matrix m, int64_t r, int64_t c);

/* The i-th place to check among `count`: the first, the last, and then scattered ones. */
int64_t mgpu_bench_spot(int64_t i, int64_t count);

/* Does the work `count` times. It need not wait for the device. */
typedef void (*bench_work)(void *context, int64_t count);
bench_timing mgpu_bench_time(const bench_row *row, bench_work work, void *context);

/* Times the row's own work, or runs it for a profiler. */
void mgpu_bench_measure(bench_row *row, bench_work work, void *context);

/* ---- floors.c: seconds, or NaN where there is no way to measure them ---- */

/* That many multiply-adds at the device's peak rate for the row's type. On a GPU, a copy of that
 * many bytes if it takes longer. */
double mgpu_bench_product_floor(bench_row *row, double multiply_adds, int64_t bytes);

/* On a GPU: a network's products by bare cuBLASLt, and in training the update's bytes too. */
double mgpu_bench_blaslt_floor(bench_row *row, const mgpu_model *model, int64_t batch,
                               bool training);

/* A plain copy that reads and writes that many bytes in all. */
double mgpu_bench_copy_floor(bench_row *row, int64_t bytes);

/* On a GPU: that many bytes at the rate of a large copy from pinned host memory. */
double mgpu_bench_transfer_floor(bench_row *row, int64_t bytes);

/* Of one row of a batch, over all members. Training adds every layer's weight gradient, and all but
 * the first's input's. */
double mgpu_bench_multiply_adds(const mgpu_model *model, bool training);

/* ---- networks.c, science.c, derivatives.c, dense.c, operations.c and statistics.c ---- */

void mgpu_bench_networks(const bench_settings *settings, json_t *rows);
void mgpu_bench_science(const bench_settings *settings, json_t *rows);
void mgpu_bench_width(const bench_settings *settings, int width, json_t *rows);
void mgpu_bench_derivatives(const bench_settings *settings, json_t *rows);
void mgpu_bench_dense(const bench_settings *settings, json_t *rows);
void mgpu_bench_operations(const bench_settings *settings, json_t *rows);
void mgpu_bench_statistics(const bench_settings *settings, json_t *rows);

#endif
