/* mgpu_bench is a list of rows. Each sets up its work through the public API, checks the result
 * against float64, and times it. Any failed call ends the program. */
#ifndef MGPU_PERF_BENCH_BENCH_H
#define MGPU_PERF_BENCH_BENCH_H

#include <jansson.h>

#include "mgpu/mgpu.h"

typedef struct bench_settings {
    mgpu_device_options device;
    mgpu_device_info info;
    const char *only; /* a shell pattern over row names */
    int samples;
    bool quick;     /* shrunken shapes and short samples */
    bool simulated; /* under gpusim, where times mean nothing and none is taken */
} bench_settings;

/* Seconds a call. NaN where nothing was measured. */
typedef struct bench_timing {
    double median, fastest;
    double spread; /* the range of the middle half of the samples, over the median */
} bench_timing;

/* A row has a device to itself, which frees the row's memory when it is destroyed. */
typedef struct bench_row {
    const bench_settings *settings;
    mgpu_device *device;
    char name[64], shape[64];
    bench_timing time;
    double floor, openblas; /* seconds */
    double squared_error, squared_expected, tolerance;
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

/* Prints the row and appends it to `rows`. */
void mgpu_bench_end(bench_row *row, json_t *rows);

json_t *mgpu_bench_report(const bench_settings *settings, json_t *rows);

/* ---- measure.c ---- */

void mgpu_bench_must(mgpu_status status);
void *mgpu_bench_host_zeros(int64_t count, size_t size); /* the caller frees them */
void *mgpu_bench_alloc(bench_row *row, int64_t bytes);

/* A packed matrix on the device. Its first contents are a function of `seed`, so a check needs no
 * copy of them: floats in [-1, 1), bytes, or, for MGPU_I32, labels below `classes`. */
typedef struct bench_array {
    mgpu_matrix m;
    uint64_t seed;
    int64_t classes;
} bench_array;

bench_array mgpu_bench_random(bench_row *row, mgpu_dtype type, int64_t rows, int64_t cols);
bench_array mgpu_bench_labels(bench_row *row, int64_t rows, int64_t classes);
double mgpu_bench_initial(const bench_array *array, int64_t r, int64_t c);

/* A float matrix for results, filled with NaN so that an unwritten element fails its check. */
mgpu_matrix mgpu_bench_output(bench_row *row, int64_t rows, int64_t cols);
double mgpu_bench_read(bench_row *row, mgpu_matrix m, int64_t r, int64_t c);

/* The i-th place to check among `count`: the first, the last, and then scattered ones. */
int64_t mgpu_bench_spot(int64_t i, int64_t count);

/* Does the work `count` times. It need not wait for the device. */
typedef void (*bench_work)(void *context, int64_t count);
bench_timing mgpu_bench_time(const bench_row *row, bench_work work, void *context);

/* ---- floors.c: seconds, or NaN where there is no way to measure them ---- */

/* That many multiply-adds at the peak rate of the CPU's threads. */
double mgpu_bench_arithmetic_floor(const bench_row *row, double multiply_adds);

/* A plain copy that reads and writes that many bytes in all. */
double mgpu_bench_copy_floor(bench_row *row, int64_t bytes);

/* c = a b by OpenBLAS, if it is installed and the device is the CPU. Either stride of a and b may
 * be the one that is 1. */
double mgpu_bench_openblas(const bench_row *row, mgpu_matrix a, mgpu_matrix b, mgpu_matrix c);

/* ---- networks.c and operations.c ---- */

void mgpu_bench_networks(const bench_settings *settings, json_t *rows);
void mgpu_bench_operations(const bench_settings *settings, json_t *rows);

#endif
