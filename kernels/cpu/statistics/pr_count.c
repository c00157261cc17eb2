/* The counts behind precision-recall curves. A task counts some of the rows for a group of curves.
 * Its bins have a line for each curve's false labels and then one for its true ones, and a line
 * ends in a slot for NaN. */
#include "kernels/cpu/common/runs.h"
#include "kernels/cpu/rows/row_passes.h"
#include "kernels/cpu/statistics/bins.h"

enum { GROUP_SLOTS = 32 * 1024 };

typedef struct pr_job {
    const mgpu_pr_count_args *args;
    int64_t curves, groups, parts; /* a task for each part of each group */
} pr_job;

/* Each prediction's slot in its line. */
static void find_buckets(const mgpu_pr_count_args *args, const float *x, int count,
                         int32_t *slots) {
    const float top = (float)(args->thresholds - 1);
    const bool logits = args->kind == MGPU_PR_LOGITS;
    for (int i = 0; i < count; i += LANES) {
        const vec v = load_first(x + i, count - i), p = logits ? sigmoid(v) : v;
        const vec place = -larger(-larger(p, splat(0)), splat(-1)) * top;
        const ivec slot =
            __builtin_convertvector(choose(v >= -INFINITY, place, splat(top + 1)), ivec);
        memcpy(slots + i, &slot, sizeof slot);
    }
}

static void add_boolean_lines(const mgpu_pr_count_args *args, int64_t first, int count,
                              int32_t *slots) {
    float buffer[RUN];
    const float *labels = read_run(&args->labels, first, count, buffer);
    const int32_t line = args->thresholds + 1;
    for (int i = 0; i < count; i++)
        slots[i] += labels[i] != 0 ? line : 0;
}

/* `first` counts the elements of the group's columns. */
static void add_class_lines(const mgpu_pr_count_args *args, mgpu_range classes, int64_t first,
                            int count, int32_t *slots) {
    const mgpu_matrix labels = args->labels;
    const int32_t line = args->thresholds + 1, cols = (int32_t)length(classes);
    int64_t row = first / cols;
    for (int32_t col = (int32_t)(first % cols); count > 0; row++, col = 0) {
        const int32_t n = (int32_t)min64(count, cols - col);
        for (int32_t i = 0; i < n; i++)
            slots[i] += (col + i) * 2 * line;
        const int64_t at = row * labels.row_stride;
        const int64_t label = labels.type == MGPU_U8 ? ((const uint8_t *)labels.data)[at]
                                                     : ((const int32_t *)labels.data)[at];
        const int64_t place = label - classes.begin - col;
        if (place >= 0 && place < n)
            slots[place] += line;
        slots += n;
        count -= n;
    }
}

static mgpu_matrix columns_of(mgpu_matrix m, mgpu_range cols) {
    m.data = (char *)m.data + cols.begin * m.col_stride * (m.type == MGPU_BF16 ? 2 : 4);
    m.cols = length(cols);
    return m;
}

static void count_task(const void *context, int64_t task, float *memory) {
    const pr_job *job = context;
    const mgpu_pr_count_args *args = job->args;
    const bool by_class = args->kind == MGPU_PR_CLASSES;
    const mgpu_range curves = part_of(job->curves, 1, job->groups, task / job->parts);
    const mgpu_matrix x = by_class ? columns_of(args->predictions, curves) : args->predictions;
    const mgpu_range values = part_of(x.rows * x.cols, RUN, job->parts, task % job->parts);
    const int n = args->thresholds;
    const bins b = open_bins(memory, 2 * length(curves) * (n + 1), length(values));
    float buffer[RUN];
    int32_t slots[RUN];
    for (int64_t first = values.begin; first < values.end; first += RUN) {
        const int count = run_length(first, values);
        find_buckets(args, read_run(&x, first, count, buffer), count, slots);
        if (by_class)
            add_class_lines(args, curves, first, count, slots);
        else
            add_boolean_lines(args, first, count, slots);
        count_slots(b, slots, count);
    }
    const uint32_t *totals = close_bins(b);
    int64_t *counts = args->counts + 2 * curves.begin * n;
    for (int64_t line = 0; line < 2 * length(curves); line++)
        add_totals(totals + line * (n + 1), n, counts + line * n, 1, job->parts == 1);
}

KERNEL(pr_count) {
    const int64_t curves = args->kind == MGPU_PR_CLASSES ? args->predictions.cols : 1;
    if (!args->accumulate)
        memset(args->counts, 0, (size_t)(2 * curves * args->thresholds) * sizeof *args->counts);
    const int64_t values = args->predictions.rows * args->predictions.cols;
    if (values == 0)
        return;
    const int width = mgpu_team_width(cpu, 3 * values);
    const int64_t groups = divide_up(curves, GROUP_SLOTS / (2 * (args->thresholds + 1)));
    const pr_job job = {args, curves, groups, divide_up(counting_tasks(width, values), groups)};
    mgpu_team_run(cpu, width, job.groups * job.parts, count_task, &job);
}
