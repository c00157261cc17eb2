#include "perf/bench/call.h"

#include <inttypes.h>
#include <stdio.h>

bool mgpu_bench_begin_call(call *c, const bench_settings *settings, const char *kind,
                           const char *variant, const size *s) {
    *c = (call){.shape = settings->quick               ? s->quick
                         : mgpu_bench_on_gpu(settings) ? s->gpu
                                                       : s->cpu};
    bench_row *row = &c->row;
    if (!mgpu_bench_begin(row, settings, kind, variant))
        return false;
    const int used = snprintf(row->shape, sizeof row->shape, "%" PRId64 " x %" PRId64,
                              c->shape.rows, c->shape.cols);
    if (c->shape.out)
        snprintf(row->shape + used, sizeof row->shape - (size_t)used, ",%" PRId64, c->shape.out);
    return true;
}

static void repeat(void *context, int64_t count) {
    call *c = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(c->run(c));
}

static void compare_spots(call *c) {
    for (int64_t i = 0; i < SPOTS; i++) {
        const int64_t spot = mgpu_bench_spot(i, c->result.rows * c->result.cols);
        const int64_t r = spot / c->result.cols, col = spot % c->result.cols;
        mgpu_bench_compare(&c->row, mgpu_bench_read(&c->row, c->result, r, col),
                           c->expected(c, r, col));
    }
}

/* A baseline that was called wrongly could be very fast, so it takes the same check. */
static void measure_baseline(call *c) {
    mgpu_bench_spoil(&c->row, c->result);
    c->baseline(c);
    if (!c->row.baseline.name || *c->row.baseline.why_not)
        return;
    const bench_error ours = c->row.error;
    c->row.error = (bench_error){0};
    c->compare(c);
    if (!mgpu_bench_passes(&c->row))
        mgpu_bench_excuse(&c->row.baseline, "its result failed the row's check");
    c->row.error = ours;
}

void mgpu_bench_measure_call(call *c) {
    if (!c->compare)
        c->compare = compare_spots;
    repeat(c, 1);
    c->compare(c);
    mgpu_bench_measure(&c->row, repeat, c);
    if (c->baseline && !c->row.settings->profiled_calls)
        measure_baseline(c);
}
