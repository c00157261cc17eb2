/* Jacobians beside a prediction of the same rows, and a step of a PINN. The networks are science
 * workloads, on packed floats. perf/peers/derivatives.py has the same rows. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf/bench/reference.h"

enum { QUICK_ROWS = 20, CHECKED_ROWS = 4 };

typedef struct derivative_workload {
    const char *name;
    int64_t inputs;
    const char *layers;
    int64_t outputs;
} derivative_workload;

static const derivative_workload transport = {"transport", 10, "133,133,133,133,133", 8},
                                 field = {"field", 3, "128,128,128,128", 1};

typedef struct derivative_trial {
    bench_row row;
    mgpu_model *model;
    mgpu_trainer *trainer;
    bench_array x;
    mgpu_derivatives arrays;
} derivative_trial;

/* ---- Checks, by central differences in float64 ---- */

/* Output m of a row, with input n moved. */
static double moved_output(const derivative_trial *t, int64_t r, int64_t m, int64_t n, double by) {
    double *x = mgpu_bench_host_zeros(t->x.m.cols, sizeof *x);
    for (int64_t c = 0; c < t->x.m.cols; c++)
        x[c] = mgpu_bench_initial(&t->x, r, c) + (c == n ? by : 0);
    double *y = mgpu_reference_predict(t->model, x, 1);
    const double output = y[m];
    free(y);
    free(x);
    return output;
}

static void check_arrays(derivative_trial *t) {
    const mgpu_derivatives *d = &t->arrays;
    const int64_t inputs = t->x.m.cols;
    const double h = 1e-4;
    for (int64_t i = 0; i < CHECKED_ROWS; i++) {
        const int64_t r = mgpu_bench_spot(i, t->x.m.rows), m = i % d->outputs.cols;
        const double y = moved_output(t, r, m, 0, 0);
        double laplacian = 0;
        mgpu_bench_compare(&t->row, mgpu_bench_read(&t->row, d->outputs, r, m), y);
        for (int64_t n = 0; n < inputs && (d->jacobian.data || d->laplacian.data); n++) {
            const double above = moved_output(t, r, m, n, h), below = moved_output(t, r, m, n, -h);
            laplacian += (above - 2 * y + below) / (h * h);
            if (d->jacobian.data)
                mgpu_bench_compare(&t->row,
                                   mgpu_bench_read(&t->row, d->jacobian, r, m * inputs + n),
                                   (above - below) / (2 * h));
        }
        if (d->laplacian.data)
            mgpu_bench_compare(&t->row, mgpu_bench_read(&t->row, d->laplacian, r, m), laplacian);
    }
}

/* ---- The work ---- */

static void predict(void *context, int64_t count) {
    const derivative_trial *t = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(mgpu_model_predict(t->model, t->x.m, t->arrays.outputs));
}

static void differentiate(void *context, int64_t count) {
    const derivative_trial *t = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(mgpu_model_derivatives(t->model, t->x.m, &t->arrays));
}

/* The loss is half the sum of the squares of u and of its Laplacian. Those arrays are then their
 * own gradients, so the step needs no kernel of the caller's. */
static void step(void *context, int64_t count) {
    const derivative_trial *t = context;
    for (int64_t i = 0; i < count; i++) {
        differentiate(context, 1);
        mgpu_bench_must(mgpu_trainer_backward_derivatives(t->trainer, t->x.m, &t->arrays));
        mgpu_bench_must(mgpu_trainer_update(t->trainer));
    }
}

static double loss_of(derivative_trial *t) {
    double sum = 0;
    differentiate(t, 1);
    for (int64_t r = 0; r < t->x.m.rows; r++)
        sum += pow(mgpu_bench_read(&t->row, t->arrays.outputs, r, 0), 2) +
               pow(mgpu_bench_read(&t->row, t->arrays.laplacian, r, 0), 2);
    return sum / 2;
}

/* A short step down the gradient g lowers the loss by its rate times the square of g. */
static void check_step(derivative_trial *t) {
    mgpu_optimizer_options rule;
    mgpu_optimizer_options_init(&rule, sizeof rule);
    rule.kind = MGPU_OPTIMIZER_SGD;
    rule.lr = 1e-4 / (double)t->x.m.rows;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.optimizer = &rule;
    mgpu_bench_must(mgpu_trainer_create(t->model, NULL, &options, &t->trainer));
    reference before = mgpu_reference_create(t->model, false);
    double fall = loss_of(t), squares = 0;
    step(t, 1);
    fall -= loss_of(t);
    reference after = mgpu_reference_create(t->model, false);
    for (int i = 0; i < before.count; i++)
        for (int64_t k = 0; k < before.layers[i].count; k++)
            squares += pow(before.layers[i].parameters[k] - after.layers[i].parameters[k], 2);
    if (!(fabs(fall * rule.lr / squares - 1) < 0.02))
        mgpu_bench_compare(&t->row, NAN, 1);
    mgpu_reference_destroy(&before);
    mgpu_reference_destroy(&after);
    mgpu_trainer_destroy(t->trainer);
    mgpu_bench_must(mgpu_trainer_create(t->model, NULL, NULL, &t->trainer));
}

/* ---- The list ---- */

typedef enum derivative_call { PREDICT, JACOBIAN, LAPLACIAN, POISSON } derivative_call;

static void set_up(derivative_trial *t, const derivative_workload *w, derivative_call call,
                   int64_t rows) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = t->row.settings->quick ? "16,16" : w->layers;
    options.activation = MGPU_ACTIVATION_TANH;
    mgpu_bench_must(mgpu_model_create(t->row.device, w->inputs, w->outputs, &options, &t->model));
    snprintf(t->row.shape, sizeof t->row.shape, "%" PRId64 " x %" PRId64 ",%s,%" PRId64 " tanh",
             rows, w->inputs, options.layers, w->outputs);
    t->x = mgpu_bench_random(&t->row, MGPU_F32, rows, w->inputs);
    mgpu_derivatives_init(&t->arrays, sizeof t->arrays);
    t->arrays.outputs = mgpu_bench_output(&t->row, MGPU_F32, rows, w->outputs);
    if (call == JACOBIAN)
        t->arrays.jacobian = mgpu_bench_output(&t->row, MGPU_F32, rows, w->outputs * w->inputs);
    if (call >= LAPLACIAN)
        t->arrays.laplacian = mgpu_bench_output(&t->row, MGPU_F32, rows, w->outputs);
}

static void bench_call(const bench_settings *settings, const derivative_workload *w,
                       derivative_call call, int64_t rows, json_t *report) {
    static const char *const names[] = {"predict", "jacobian", "laplacian", "poisson"};
    const bench_work work[] = {predict, differentiate, differentiate, step};
    char variant[48];
    snprintf(variant, sizeof variant, "%s/%s-%" PRId64, w->name, names[call], rows);
    derivative_trial t = {0};
    if (!mgpu_bench_begin(&t.row, settings, "derivatives", variant))
        return;
    set_up(&t, w, call, rows);
    work[call == POISSON ? LAPLACIAN : call](&t, 1);
    check_arrays(&t);
    if (call == POISSON)
        check_step(&t);
    mgpu_bench_measure(&t.row, work[call], &t);
    if (t.trainer)
        mgpu_bench_must(mgpu_trainer_wait(t.trainer, NULL)); /* fails if a step was not finite */
    mgpu_trainer_destroy(t.trainer);
    mgpu_model_destroy(t.model);
    mgpu_bench_end(&t.row, report);
}

void mgpu_bench_derivatives(const bench_settings *settings, json_t *rows) {
    const int64_t batch = settings->rows ? settings->rows : settings->quick ? QUICK_ROWS : 4096;
    for (derivative_call call = PREDICT; call <= JACOBIAN; call++)
        for (int64_t count = 1; count <= batch; count = count < batch ? batch : batch + 1) {
            bench_call(settings, &transport, call, count, rows);
            bench_call(settings, &field, call, count, rows);
        }
    bench_call(settings, &field, LAPLACIAN, batch, rows);
    bench_call(settings, &field, POISSON, batch, rows);
}
