/* A row's arrays, and its clock. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/clock.h"
#include "host/core/error.h"
#include "host/core/matrix.h"
#include "host/core/ranges.h"
#include "kernels/random.h"
#include "perf/bench/bench.h"

void mgpu_bench_must(mgpu_status status) {
    if (status == MGPU_OK)
        return;
    fprintf(stderr, "mgpu_bench: %s\n", mgpu_last_error());
    exit(EXIT_FAILURE);
}

void *mgpu_bench_host_zeros(int64_t count, size_t size) {
    void *memory = calloc((size_t)count, size);
    mgpu_bench_must(memory ? MGPU_OK : MGPU_OUT_OF_MEMORY("a benchmark's arrays"));
    return memory;
}

void *mgpu_bench_alloc(bench_row *row, int64_t bytes) {
    void *memory = NULL;
    if (bytes > 0)
        mgpu_bench_must(mgpu_device_alloc(row->device, bytes, &memory));
    return memory;
}

void *mgpu_bench_zeros(bench_row *row, int64_t bytes) {
    void *memory = mgpu_bench_alloc(row, bytes);
    mgpu_bench_fill(row, memory, 0, bytes);
    return memory;
}

void *mgpu_bench_upload(bench_row *row, void *host, int64_t bytes) {
    void *memory = mgpu_bench_alloc(row, bytes);
    mgpu_bench_must(mgpu_device_copy(row->device, memory, host, bytes));
    free(host);
    return memory;
}

double mgpu_bench_initial(const bench_array *array, int64_t r, int64_t c) {
    const uint64_t bits = mgpu_mix(array->seed + (uint64_t)(r * array->m.cols + c));
    if (array->m.type == MGPU_U8 || array->m.type == MGPU_I32)
        return (double)(bits % (uint64_t)array->classes);
    const float even = mgpu_uniform((uint32_t)bits, 1.0f);
    const double value = array->m.type == MGPU_BF16 ? mgpu_bench_round(even) : even;
    return value < array->least ? array->least : value > array->most ? array->most : value;
}

static bench_array make_array(bench_row *row, mgpu_matrix shape, int64_t classes, double least,
                              double most) {
    bench_array array = {shape, mgpu_mix(++row->arrays), classes, least, most};
    const int64_t count = shape.rows * shape.cols, size = mgpu_dtype_size(shape.type);
    void *host = mgpu_bench_host_zeros(count, (size_t)size);
#pragma omp parallel for if (count > 1 << 20)
    for (int64_t i = 0; i < count; i++) {
        const double value = mgpu_bench_initial(&array, 0, i);
        if (shape.type == MGPU_F32)
            ((float *)host)[i] = (float)value;
        else if (shape.type == MGPU_BF16)
            ((uint16_t *)host)[i] = (uint16_t)((bench_word){(float)value}.bits >> 16);
        else if (shape.type == MGPU_U8)
            ((uint8_t *)host)[i] = (uint8_t)value;
        else
            ((int32_t *)host)[i] = (int32_t)value;
    }
    array.m.data = mgpu_bench_upload(row, host, count * size);
    return array;
}

bench_array mgpu_bench_random(bench_row *row, mgpu_dtype type, int64_t rows, int64_t cols) {
    return mgpu_bench_clamped(row, type, rows, cols, -1, 1);
}

bench_array mgpu_bench_clamped(bench_row *row, mgpu_dtype type, int64_t rows, int64_t cols,
                               double least, double most) {
    return make_array(row, mgpu_matrix_packed(NULL, type, rows, cols), 256, least, most);
}

bench_array mgpu_bench_labels(bench_row *row, int64_t rows, int64_t classes) {
    return make_array(row, mgpu_matrix_packed(NULL, MGPU_I32, rows, 1), classes, 0, 0);
}

bench_array mgpu_bench_booleans(bench_row *row, int64_t rows) {
    return make_array(row, mgpu_matrix_packed(NULL, MGPU_U8, rows, 1), 2, 0, 0);
}

void mgpu_bench_spoil(bench_row *row, mgpu_matrix m) {
    mgpu_bench_fill(row, m.data, 0xFF, m.rows * m.cols * mgpu_dtype_size(m.type));
}

mgpu_matrix mgpu_bench_output(bench_row *row, mgpu_dtype type, int64_t rows, int64_t cols) {
    void *memory = mgpu_bench_alloc(row, rows * cols * mgpu_dtype_size(type));
    const mgpu_matrix m = mgpu_matrix_packed(memory, type, rows, cols);
    mgpu_bench_spoil(row, m);
    return m;
}

double mgpu_bench_read(bench_row *row, mgpu_matrix m, int64_t r, int64_t c) {
    const int64_t size = mgpu_dtype_size(m.type);
    const char *from = (const char *)m.data + (r * m.row_stride + c * m.col_stride) * size;
    if (m.type == MGPU_F64) {
        double value;
        mgpu_bench_must(mgpu_device_copy(row->device, &value, from, size));
        return value;
    }
    bench_word w = {0};
    mgpu_bench_must(mgpu_device_copy(row->device, &w, from, size));
    if (m.type == MGPU_BF16)
        w.bits <<= 16; /* the host is little-endian, as the GPU is */
    return m.type == MGPU_I32 || m.type == MGPU_U8 ? (double)(int32_t)w.bits : w.value;
}

int64_t mgpu_bench_spot(int64_t i, int64_t count) {
    if (i < 2)
        return i * (count - 1);
    return (int64_t)(mgpu_mix((uint64_t)i) % (uint64_t)count);
}

static double run_and_wait(const bench_row *row, bench_work work, void *context, int64_t count) {
    const double start = mgpu_seconds();
    work(context, count);
    mgpu_bench_must(mgpu_device_synchronize(row->device));
    return mgpu_seconds() - start;
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

bench_timing mgpu_bench_time(const bench_row *row, bench_work work, void *context) {
    const bench_settings *settings = row->settings;
    run_and_wait(row, work, context, 1); /* touches the pages, and loads the kernels */
    if (settings->simulated || settings->profiled_calls)
        return (bench_timing){NAN, NAN, NAN};

    /* Finding how many calls fill a sample is also the warm-up. */
    const double sample_seconds = settings->quick ? 0.001 : 0.025;
    int64_t count = 1;
    for (int long_enough = 0; long_enough < 2;) { /* twice, since once may be an interruption */
        if (run_and_wait(row, work, context, count) >= sample_seconds)
            long_enough++;
        else
            count *= 2, long_enough = 0;
    }

    const int n = settings->samples;
    double *samples = mgpu_bench_host_zeros(n, sizeof *samples);
    for (int i = 0; i < n; i++)
        samples[i] = run_and_wait(row, work, context, count) / (double)count;
    qsort(samples, (size_t)n, sizeof *samples, ascending);
    const double median = (samples[(n - 1) / 2] + samples[n / 2]) / 2;
    const bench_timing timing = {median, samples[0],
                                 (samples[n - 1 - n / 4] - samples[n / 4]) / median};
    free(samples);
    return timing;
}

/* perf/profiling/summarise.py looks for these two ranges. */
void mgpu_bench_measure(bench_row *row, bench_work work, void *context) {
    row->time = mgpu_bench_time(row, work, context);
    if (!row->settings->profiled_calls)
        return;
    char name[sizeof row->name + 8];
    snprintf(name, sizeof name, "row %s", row->name);
    mgpu_range_begin("profiled");
    mgpu_range_begin(name);
    run_and_wait(row, work, context, row->settings->profiled_calls);
    mgpu_range_end(mgpu_range_end(MGPU_OK));
}
