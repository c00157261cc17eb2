#include "host/model/derivative_call.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/data/staging_buffer.h"
#include "host/model/overlap.h"

typedef mgpu_derivative_call call;

static const mgpu_derivatives defaults = {.size = sizeof defaults};

void mgpu_derivatives_init(mgpu_derivatives *derivatives, size_t size) {
    mgpu_options_init(derivatives, size, &defaults);
}

/* ---- Checking ---- */

static mgpu_status check_along(const mgpu_derivatives *d, int64_t inputs) {
    MGPU_REQUIRE(d->along ? d->along_count >= 1 : d->along_count == 0,
                 "along_count is %d, but must be the length of along, and 0 only if that is NULL",
                 d->along_count);
    for (int j = 0; j < d->along_count; j++) {
        MGPU_REQUIRE(d->along[j] >= 0 && d->along[j] < inputs,
                     "along has input %d, but the model's inputs are 0 to %" PRId64, d->along[j],
                     inputs - 1);
        for (int k = 0; k < j; k++)
            MGPU_REQUIRE(d->along[k] != d->along[j], "along has input %d twice", d->along[j]);
    }
    return MGPU_OK;
}

mgpu_status mgpu_derivative_call_from(const mgpu_network *n, mgpu_matrix inputs,
                                      const mgpu_derivatives *given, call *c) {
    mgpu_derivatives d = defaults;
    MGPU_TRY(mgpu_options_read(&d, given, "mgpu_derivatives"));
    MGPU_TRY(check_along(&d, n->inputs));
    *c = (call){.job = {.has_jacobian = !mgpu_matrix_is_absent(d.jacobian),
                        .has_seconds = !mgpu_matrix_is_absent(d.second),
                        .has_laplacian = !mgpu_matrix_is_absent(d.laplacian),
                        .by_input = d.by_input},
                .arrays = {[MGPU_FIRSTS] = d.jacobian,
                           [MGPU_SECONDS] = d.second,
                           [MGPU_LAPLACIANS] = d.laplacian,
                           [MGPU_CALL_OUTPUTS] = d.outputs,
                           [MGPU_CALL_INPUTS] = inputs}};
    if (c->job.has_seconds || c->job.has_laplacian) {
        c->job.chosen = d.along ? d.along_count : (int)mgpu_min(n->inputs, INT32_MAX);
        c->job.along = d.along;
    }
    MGPU_REQUIRE(c->job.has_jacobian || c->job.chosen > 0 || !mgpu_matrix_is_absent(d.outputs),
                 "outputs, jacobian, second and laplacian are all empty");
    return MGPU_OK;
}

/* 0 if the job has no such array. */
static int64_t columns_of(const mgpu_derivative_job *job, const mgpu_network *n, int array) {
    const int64_t sides[][2] = {[MGPU_NO_PRODUCT] = {0, job->has_jacobian * n->outputs * n->inputs},
                                [MGPU_JVP] = {n->inputs, n->outputs},
                                [MGPU_VJP] = {n->outputs, n->inputs}};
    const int64_t cols[] = {[MGPU_VECTORS] = sides[job->product][0],
                            [MGPU_FIRSTS] = sides[job->product][1],
                            [MGPU_SECONDS] = job->has_seconds * n->outputs * job->chosen,
                            [MGPU_LAPLACIANS] = job->has_laplacian * n->outputs,
                            [MGPU_CALL_OUTPUTS] = n->outputs,
                            [MGPU_CALL_INPUTS] = n->inputs};
    return cols[array];
}

static const char *name_of(const mgpu_derivative_job *job, int array) {
    static const char *const names[] = {"vectors",   "jacobian", "second",
                                        "laplacian", "outputs",  "inputs"};
    return array == MGPU_FIRSTS && job->product != MGPU_NO_PRODUCT ? "products" : names[array];
}

static bool is_written(int array, bool trains) {
    return !trains && array != MGPU_VECTORS && array != MGPU_CALL_INPUTS;
}

mgpu_status mgpu_derivative_call_check(const mgpu_network *n, call *c, bool trains) {
    MGPU_TRY(mgpu_derivative_job_check(&c->job, n, trains));
    const int64_t rows = c->arrays[MGPU_CALL_INPUTS].rows;
    for (int i = MGPU_CALL_INPUTS; i >= 0; i--) {
        const int64_t cols = columns_of(&c->job, n, i);
        if (cols == 0 || (i == MGPU_CALL_OUTPUTS && mgpu_matrix_is_absent(c->arrays[i])))
            continue;
        const mgpu_matrix_role role = i == MGPU_CALL_INPUTS   ? MGPU_ROLE_GIVEN
                                      : is_written(i, trains) ? MGPU_ROLE_RESULTS
                                                              : MGPU_ROLE_REALS;
        MGPU_TRY(mgpu_matrix_check_shape(name_of(&c->job, i), &c->arrays[i], role, rows, cols));
        for (int j = i + 1; j < MGPU_CALL_ARRAYS; j++)
            MGPU_REQUIRE(!(is_written(i, trains) || is_written(j, trains)) ||
                             mgpu_arrays_are_apart(c->arrays[i], c->arrays[j]),
                         "%s and %s overlap; give each an array of its own", name_of(&c->job, i),
                         name_of(&c->job, j));
    }
    return MGPU_OK;
}

/* ---- Plans ---- */

struct mgpu_derivative_plans {
    mgpu_derivative_job job; /* its `along` is the one below */
    mgpu_plan plan;
    mgpu_staging_buffer stagings[MGPU_CALL_ARRAYS];
    int64_t weights_version; /* of its last call */
    mgpu_derivative_plans *next;
    int along[];
};

static bool is_for(const mgpu_derivative_plans *p, const mgpu_derivative_job *job) {
    const mgpu_derivative_job *own = &p->job;
    bool same = own->product == job->product && own->has_jacobian == job->has_jacobian &&
                own->has_seconds == job->has_seconds && own->has_laplacian == job->has_laplacian &&
                own->by_input == job->by_input && own->chosen == job->chosen;
    for (int j = 0; same && j < job->chosen; j++)
        same = p->along[j] == (job->along ? job->along[j] : j);
    return same;
}

static void release_first(mgpu_derivative_plans **plans) {
    mgpu_derivative_plans *p = *plans;
    *plans = p->next;
    for (int i = 0; i < MGPU_CALL_ARRAYS; i++)
        mgpu_staging_release(&p->stagings[i]);
    mgpu_plan_release(&p->plan);
    free(p);
}

void mgpu_derivative_plans_release(mgpu_derivative_plans **plans) {
    while (*plans)
        release_first(plans);
}

/* A row has so many channels, so a pass has as many times fewer rows. */
static mgpu_status make_plan(mgpu_derivative_plans *p, const mgpu_plan *like) {
    const mgpu_network *n = like->network;
    p->plan = mgpu_plan_like(like);
    p->plan.derivatives = &p->job;
    p->plan.max_rows =
        mgpu_ceil_div(like->max_rows, mgpu_channel_count(mgpu_channels_for(&p->job, n)));
    if (like->wanted != MGPU_EXECUTOR_LAYERED)
        p->plan.wanted = MGPU_EXECUTOR_AUTO;
    for (int i = 0; i < MGPU_CALL_ARRAYS; i++)
        mgpu_staging_init(&p->stagings[i], like->device, name_of(&p->job, i), p->plan.max_rows,
                          columns_of(&p->job, n, i));
    return mgpu_plan_make(&p->plan);
}

static mgpu_status add_plan(mgpu_derivative_plans **plans, const mgpu_plan *like,
                            const mgpu_derivative_job *job) {
    bool capturing;
    MGPU_TRY(like->device->backend->is_capturing(like->device, &capturing));
    MGPU_REQUIRE(!capturing, "the first call for each kind of derivatives reserves memory, so make "
                             "one before you capture the stream");
    mgpu_derivative_plans *p = calloc(1, sizeof *p + (size_t)job->chosen * sizeof *p->along);
    if (!p)
        return MGPU_OUT_OF_MEMORY("the plan");
    for (int j = 0; j < job->chosen; j++)
        p->along[j] = job->along ? job->along[j] : j;
    p->job = *job, p->job.along = p->along;
    p->next = *plans, *plans = p;
    const mgpu_status status = make_plan(p, like);
    if (status != MGPU_OK)
        release_first(plans);
    return status;
}

/* ---- Running ---- */

static mgpu_status launch(const mgpu_plan *plan, const call *c, const mgpu_matrix *arrays,
                          const mgpu_train_batch *batch) {
    mgpu_prediction values = {.inputs = mgpu_rows_of(arrays[MGPU_CALL_INPUTS]),
                              .in = c->in,
                              .out = c->out,
                              .outputs = arrays[MGPU_CALL_OUTPUTS]};
    values.outputs.rows = values.inputs.source.rows;
    mgpu_derivative_arrays derivatives = {0};
    memcpy(derivatives.of, arrays, sizeof derivatives.of);
    return plan->executor->differentiate(plan, batch, &values, &derivatives);
}

static bool is_staged(const mgpu_derivative_plans *p, const call *c, int array) {
    return c->arrays[array].data && !mgpu_staging_holds(&p->stagings[array], c->arrays[array]);
}

/* Host arrays cross to the device and back in their own type and units. */
static mgpu_status run_staged(mgpu_derivative_plans *p, const call *c, int64_t first, int64_t rows,
                              const mgpu_train_batch *batch) {
    mgpu_matrix callers[MGPU_CALL_ARRAYS] = {{0}}, own[MGPU_CALL_ARRAYS] = {{0}};
    for (int i = 0; i < MGPU_CALL_ARRAYS; i++) {
        if (!c->arrays[i].data)
            continue;
        mgpu_rows kept = mgpu_rows_of(callers[i] = mgpu_matrix_rows(c->arrays[i], first, rows));
        MGPU_TRY(is_written(i, batch) ? mgpu_staging_keep_out(&p->stagings[i], &kept.source)
                                      : mgpu_staging_keep_in(&p->stagings[i], callers[i], &kept));
        own[i] = kept.source;
    }
    MGPU_TRY(launch(&p->plan, c, own, batch));
    for (int i = 0; i < MGPU_CALL_ARRAYS; i++)
        if (is_written(i, batch) && own[i].data != callers[i].data)
            MGPU_TRY(mgpu_staging_out(&p->stagings[i], own[i], (mgpu_column_transform){.scale = 1},
                                      callers[i]));
    return MGPU_OK;
}

static mgpu_status run(mgpu_derivative_plans *p, const call *c) {
    bool stages = false;
    for (int i = 0; i < MGPU_CALL_ARRAYS; i++)
        stages |= is_staged(p, c, i);
    if (!stages)
        return launch(&p->plan, c, c->arrays, c->batch);
    MGPU_TRY(mgpu_device_order_reads(p->plan.device, c->arrays, MGPU_CALL_ARRAYS));
    mgpu_train_batch batch = c->batch ? *c->batch : (mgpu_train_batch){0};
    const int64_t all = c->arrays[MGPU_CALL_INPUTS].rows, most = p->plan.max_rows;
    for (int64_t first = 0; first < all; first += most, batch.accumulate = true)
        MGPU_TRY(run_staged(p, c, first, mgpu_min(most, all - first), c->batch ? &batch : NULL));
    return MGPU_OK;
}

mgpu_status mgpu_derivative_call_run(mgpu_derivative_plans **plans, const mgpu_plan *like,
                                     const call *c) {
    mgpu_derivative_plans *p = *plans;
    while (p && !is_for(p, &c->job))
        p = p->next;
    if (!p)
        MGPU_TRY(add_plan(plans, like, &c->job));
    if (c->arrays[MGPU_CALL_INPUTS].rows == 0)
        return MGPU_OK;
    p = p ? p : *plans;
    p->job.has_same_weights = c->weights_version != 0 && c->weights_version == p->weights_version;
    const mgpu_status status = run(p, c);
    p->weights_version = status == MGPU_OK ? c->weights_version : 0;
    return status;
}
