/* A row from its beginning to its end, as a line of the table and as JSON. */
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

#include "host/formats/json.h"
#include "perf/bench/baselines.h"

void mgpu_bench_print_heading(const bench_settings *settings) {
    const mgpu_device_info *info = &settings->info;
    printf("mgpu %s on %s: %s, %d %s\n", mgpu_version(), info->name, info->product,
           info->processors, info->gpu < 0 ? "threads" : "multiprocessors");
    if (settings->simulated)
        printf("SIMULATED: the checks are real, and there are no timings.\n");
    else if (settings->quick)
        printf("QUICK: shrunken shapes, which are not the standard workloads.\n");
    if (mgpu_bench_on_gpu(settings) && settings->why_no_bf16)
        printf("The bf16 rows are left out: %s.\n", settings->why_no_bf16);
    if (!mgpu_bench_on_gpu(settings) && !settings->cpu_bf16)
        printf("The bf16 rows are left out: %s has no instructions for them. "
               "--only '*bf16*' runs them.\n",
               info->product);
    printf("%-46s %-4s %-8s %10s %8s %10s %7s %-8s %9s  %-12s %s\n", "row", "type", "executor",
           "median us", "spread %", "floor us", "x floor", "baseline", "its us", "error", "shape");
}

static bool is_selected(const bench_settings *settings, const char *name) {
    for (const char **pattern = settings->only; *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    return !*settings->only;
}

bool mgpu_bench_begin(bench_row *row, const bench_settings *settings, const char *kind,
                      const char *variant) {
    *row = (bench_row){
        .settings = settings, .floor = NAN, .baseline.time = {NAN, NAN, NAN}, .tolerance = 1e-4};
    snprintf(row->name, sizeof row->name, "%s/%s", kind, variant);
    if (!is_selected(settings, row->name))
        return false;
    mgpu_bench_open_device(row);
    return true;
}

void mgpu_bench_compare(bench_row *row, double got, double expected) {
    row->error.difference += (got - expected) * (got - expected);
    row->error.expected += expected * expected;
}

/* NaN, and so a failure, if nothing was compared. */
static double relative_error(const bench_row *row) {
    return sqrt(row->error.difference / row->error.expected);
}

bool mgpu_bench_passes(const bench_row *row) {
    return relative_error(row) <= row->tolerance;
}

void mgpu_bench_excuse(bench_baseline *baseline, const char *why) {
    baseline->time = (bench_timing){NAN, NAN, NAN};
    snprintf(baseline->why_not, sizeof baseline->why_not, "%s", why);
}

static const char *precision_of(const bench_row *row) {
    return row->type == MGPU_BF16 ? "bf16" : row->tf32 ? "tf32" : "fp32";
}

static void print_cell(int width, int decimals, double value) {
    if (isnan(value))
        printf(" %*s", width, "-");
    else
        printf(" %*.*f", width, decimals, value);
}

static void print_row(const bench_row *row) {
    const bench_baseline *baseline = &row->baseline;
    printf("%-46s %-4s %-8s", row->name, precision_of(row), row->executor ? row->executor : "-");
    print_cell(10, 1, 1e6 * row->time.median);
    print_cell(8, 1, 100 * row->time.spread);
    print_cell(10, 1, 1e6 * row->floor);
    print_cell(7, 2, row->time.median / row->floor);
    printf(" %-8s", baseline->name ? baseline->name : "-");
    print_cell(9, 1, 1e6 * baseline->time.median);
    printf("  %.0e %-6s %s", relative_error(row), mgpu_bench_passes(row) ? "ok" : "FAILED",
           row->shape);
    if (*baseline->why_not)
        printf("  (no %s: %s)", baseline->name, baseline->why_not);
    putchar('\n');
    fflush(stdout);
}

static json_t *baseline_as_json(const bench_baseline *b) {
    if (!b->name)
        return json_null();
    return json_pack("{ss so so}", "name", b->name, "median_us",
                     mgpu_json_number(1e6 * b->time.median), "why_not",
                     *b->why_not ? mgpu_json_text(b->why_not) : json_null());
}

void mgpu_bench_end(bench_row *row, json_t *rows) {
    mgpu_device_destroy(row->device);
    print_row(row);
    json_t *entry =
        json_pack("{ss ss ss ss? sb}", "name", row->name, "shape", row->shape, "precision",
                  precision_of(row), "executor", row->executor, "ok", mgpu_bench_passes(row));
    json_object_set_new(entry, "error", mgpu_json_number(relative_error(row)));
    json_object_set_new(entry, "median_us", mgpu_json_number(1e6 * row->time.median));
    json_object_set_new(entry, "fastest_us", mgpu_json_number(1e6 * row->time.fastest));
    json_object_set_new(entry, "spread", mgpu_json_number(row->time.spread));
    json_object_set_new(entry, "floor_us", mgpu_json_number(1e6 * row->floor));
    json_object_set_new(entry, "baseline", baseline_as_json(&row->baseline));
    json_array_append_new(rows, entry);
}

json_t *mgpu_bench_report(const bench_settings *settings, json_t *rows) {
    bool ok = true;
    for (size_t i = 0; i < json_array_size(rows); i++)
        ok &= json_is_true(json_object_get(json_array_get(rows, i), "ok"));
    const mgpu_device_info *info = &settings->info;
    return json_pack("{ss ss so si sb sb sb so}", "version", mgpu_version(), "device", info->name,
                     "product", mgpu_json_text(info->product), "processors", info->processors,
                     "quick", settings->quick, "simulated", settings->simulated, "ok", ok, "rows",
                     rows);
}
