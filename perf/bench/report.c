/* A row from its beginning to its end, as a line of the table and as JSON. */
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

#include "host/formats/json.h"
#include "perf/bench/bench.h"

void mgpu_bench_print_heading(const bench_settings *settings) {
    const mgpu_device_info *info = &settings->info;
    printf("mgpu %s on %s: %s, %d %s, fp32\n", mgpu_version(), info->name, info->product,
           info->processors, info->gpu < 0 ? "threads" : "multiprocessors");
    if (settings->simulated)
        printf("SIMULATED: the checks are real, and there are no timings.\n");
    else if (settings->quick)
        printf("QUICK: shrunken shapes, which are not the standard workloads.\n");
    printf("%-30s %-32s %10s %8s %10s %9s %11s  %s\n", "row", "shape", "median us", "spread %",
           "floor us", "x floor", "OpenBLAS us", "error");
}

bool mgpu_bench_begin(bench_row *row, const bench_settings *settings, const char *kind,
                      const char *variant) {
    *row = (bench_row){.settings = settings, .floor = NAN, .openblas = NAN, .tolerance = 1e-4};
    snprintf(row->name, sizeof row->name, "%s/%s", kind, variant);
    if (fnmatch(settings->only, row->name, 0) != 0)
        return false;
    mgpu_bench_must(mgpu_device_create(&settings->device, &row->device));
    return true;
}

void mgpu_bench_compare(bench_row *row, double got, double expected) {
    row->squared_error += (got - expected) * (got - expected);
    row->squared_expected += expected * expected;
}

static void print_cell(int width, int decimals, double value) {
    if (isnan(value))
        printf(" %*s", width, "-");
    else
        printf(" %*.*f", width, decimals, value);
}

void mgpu_bench_end(bench_row *row, json_t *rows) {
    mgpu_device_destroy(row->device);
    /* NaN, and so a failure, if nothing was compared. */
    const double error = sqrt(row->squared_error / row->squared_expected);
    const bool ok = error <= row->tolerance;

    printf("%-30s %-32s", row->name, row->shape);
    print_cell(10, 1, 1e6 * row->time.median);
    print_cell(8, 1, 100 * row->time.spread);
    print_cell(10, 1, 1e6 * row->floor);
    print_cell(9, 2, row->time.median / row->floor);
    print_cell(11, 1, 1e6 * row->openblas);
    printf("  %.0e %s\n", error, ok ? "ok" : "FAILED");
    fflush(stdout);

    json_t *entry = json_pack("{ss ss sb}", "name", row->name, "shape", row->shape, "ok", ok);
    json_object_set_new(entry, "error", mgpu_json_number(error));
    json_object_set_new(entry, "median_us", mgpu_json_number(1e6 * row->time.median));
    json_object_set_new(entry, "fastest_us", mgpu_json_number(1e6 * row->time.fastest));
    json_object_set_new(entry, "spread", mgpu_json_number(row->time.spread));
    json_object_set_new(entry, "floor_us", mgpu_json_number(1e6 * row->floor));
    json_object_set_new(entry, "openblas_us", mgpu_json_number(1e6 * row->openblas));
    json_array_append_new(rows, entry);
}

json_t *mgpu_bench_report(const bench_settings *settings, json_t *rows) {
    bool ok = true;
    for (size_t i = 0; i < json_array_size(rows); i++)
        ok &= json_is_true(json_object_get(json_array_get(rows, i), "ok"));
    const mgpu_device_info *info = &settings->info;
    return json_pack("{ss ss so si ss sb sb sb so}", "version", mgpu_version(), "device",
                     info->name, "product", mgpu_json_text(info->product), "processors",
                     info->processors, "precision", "fp32", "quick", settings->quick, "simulated",
                     settings->simulated, "ok", ok, "rows", rows);
}
