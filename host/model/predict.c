/* Predicting on the caller's arrays. */
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/model/model.h"
#include "host/model/overlap.h"
#include "mgpu/ensemble.h"

typedef struct call {
    mgpu_model *model;
    mgpu_prediction arrays;
    bool reads_directly, writes_directly; /* and not through a staging buffer */
} call;

/* ---- One pass ---- */

static mgpu_prediction part_of(mgpu_prediction p, int64_t first, int64_t count) {
    p.inputs.source = mgpu_matrix_rows(p.inputs.source, first, count);
    p.outputs = mgpu_matrix_rows(p.outputs, first, count);
    p.spread = mgpu_matrix_rows_if_any(p.spread, first, count);
    p.members = mgpu_matrix_rows_if_any(p.members, first, count);
    return p;
}

static mgpu_status stage_results(mgpu_model *model, const mgpu_prediction *own,
                                 const mgpu_prediction *callers) {
    mgpu_staging_buffer *staging = &model->stagings[MGPU_SIDE_TARGETS];
    const int64_t cols = own->outputs.cols;
    for (int64_t first = 0; first < callers->members.cols; first += cols)
        MGPU_TRY(mgpu_staging_start_out(staging, mgpu_matrix_columns(own->members, first, cols),
                                        callers->out,
                                        mgpu_matrix_columns(callers->members, first, cols)));
    const mgpu_column_transform scaling = {.scale = 1, .multiply = callers->out.multiply};
    MGPU_TRY(mgpu_staging_start_out(staging, own->outputs, callers->out, callers->outputs));
    if (!callers->spread.data)
        return MGPU_OK;
    if (own->spread.data == own->outputs.data)
        MGPU_TRY(model->device->backend->clear(model->device, own->spread.data,
                                               mgpu_matrix_span(own->spread)));
    return mgpu_staging_start_out(staging, own->spread, scaling, callers->spread);
}

/* Its outputs are those of its one member, and their buffer then serves for a spread of zeros. */
static mgpu_status predict_single_network(mgpu_model *model, mgpu_prediction own,
                                          const mgpu_prediction *callers) {
    own.spread = own.members = (mgpu_matrix){0};
    MGPU_TRY(mgpu_plan_predict(&model->inference, &own));
    own.spread = own.members = own.outputs;
    return stage_results(model, &own, callers);
}

static mgpu_status predict_pass(const call *c, const mgpu_prediction *callers) {
    mgpu_model *model = c->model;
    const mgpu_plan *plan = &model->inference;
    const int64_t rows = callers->outputs.rows;
    mgpu_prediction own = *callers;
    if (!c->reads_directly) {
        MGPU_TRY(mgpu_staging_in(&model->stagings[MGPU_SIDE_INPUTS], callers->inputs.source,
                                 callers->in, &own.inputs));
        own.in = (mgpu_column_transform){.scale = own.inputs.scale};
    }
    if (c->writes_directly)
        return mgpu_plan_predict(plan, &own);
    own.out = (mgpu_column_transform){.scale = 1};
    own.outputs = mgpu_model_outputs(model, rows);
    if (plan->network->members == 1)
        return predict_single_network(model, own, callers);
    if (callers->spread.data)
        own.spread = mgpu_plan_spread(plan, rows);
    if (callers->members.data)
        own.members = mgpu_plan_members(plan, rows);
    MGPU_TRY(mgpu_plan_predict(plan, &own));
    return stage_results(model, &own, callers);
}

/* ---- A call ---- */

static mgpu_status predict_passes(const call *c) {
    const mgpu_plan *plan = &c->model->inference;
    const int64_t rows = c->arrays.outputs.rows;
    const bool needs_no_buffer = plan->executor->predicts_any_rows &&
                                 (plan->executor->predict_all || plan->network->members == 1);
    const int64_t pass_rows =
        c->reads_directly && c->writes_directly && needs_no_buffer ? rows : plan->max_rows;
    for (int64_t first = 0; first < rows; first += pass_rows) {
        const mgpu_prediction part = part_of(c->arrays, first, mgpu_min(pass_rows, rows - first));
        MGPU_TRY(predict_pass(c, &part));
    }
    return MGPU_OK;
}

/* Through the staging buffer, a pass writes nothing until it has read all its rows. A kernel with
 * predict_all does the same for each row. */
static bool can_write(const call *c, mgpu_matrix to) {
    const mgpu_staging_buffer *staging = &c->model->stagings[MGPU_SIDE_TARGETS];
    if (!to.data || c->model->inference.executor->predict_all)
        return !to.data || mgpu_staging_holds(staging, to);
    return mgpu_matrix_is_row_major(to) && !mgpu_spans_meet(c->arrays.inputs.source, to) &&
           mgpu_staging_passes(staging, to, c->arrays.out);
}

static mgpu_status predict(mgpu_model *model, void *context) {
    call *c = context;
    c->model = model;
    mgpu_prediction *p = &c->arrays;
    const mgpu_staging_buffer *in = &model->stagings[MGPU_SIDE_INPUTS];
    const mgpu_matrix inputs = p->inputs.source;
    MGPU_TRY(mgpu_model_scale_for(model, inputs, &p->inputs.scale));
    MGPU_TRY(mgpu_model_transform(model, MGPU_INPUTS_IN, p->inputs.scale, &p->in));
    MGPU_TRY(mgpu_model_transform(model, MGPU_OUTPUTS_OUT, p->inputs.scale, &p->out));
    c->reads_directly = model->inference.executor->predict_all
                            ? mgpu_staging_holds(in, inputs)
                            : mgpu_staging_passes(in, inputs, p->in);
    const bool lacks_arrays = model->network.members == 1 && (p->spread.data || p->members.data);
    c->writes_directly = !lacks_arrays && can_write(c, p->outputs) && can_write(c, p->spread) &&
                         can_write(c, p->members);
    if (!c->reads_directly)
        MGPU_TRY(mgpu_device_order_reads(model->device, &inputs, 1));
    return mgpu_staging_finish_out(&model->stagings[MGPU_SIDE_TARGETS], predict_passes(c));
}

static mgpu_status check_extra(const char *name, const mgpu_prediction *p, int64_t cols,
                               mgpu_matrix *m) {
    if (mgpu_matrix_is_absent(*m))
        return MGPU_OK;
    MGPU_TRY(mgpu_matrix_check_shape(name, m, MGPU_ROLE_RESULTS, p->outputs.rows, cols));
    MGPU_REQUIRE(mgpu_arrays_are_apart(*m, p->inputs.source) &&
                     mgpu_arrays_are_apart(*m, p->outputs) &&
                     (m == &p->spread || mgpu_arrays_are_apart(*m, p->spread)),
                 "%s overlaps another array of the call; give it one of its own", name);
    return MGPU_OK;
}

static mgpu_status check_and_predict(call *c, const char *outputs_name) {
    const mgpu_network *n = &c->model->network;
    mgpu_prediction *p = &c->arrays;
    const int64_t rows = p->inputs.source.rows;
    MGPU_TRY(
        mgpu_matrix_check_shape("inputs", &p->inputs.source, MGPU_ROLE_GIVEN, rows, n->inputs));
    MGPU_TRY(
        mgpu_matrix_check_shape(outputs_name, &p->outputs, MGPU_ROLE_RESULTS, rows, n->outputs));
    MGPU_TRY(mgpu_check_outputs_among_inputs(p->inputs.source, p->outputs));
    MGPU_TRY(check_extra("spread", p, n->outputs, &p->spread));
    MGPU_TRY(check_extra("members", p, n->members * n->outputs, &p->members));
    MGPU_TRY(mgpu_model_check_intact(c->model));
    return mgpu_model_run_where_idle(c->model, predict, c);
}

mgpu_status mgpu_model_predict(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix outputs) {
    MGPU_REQUIRE_POINTER(model);
    call c = {.model = model, .arrays = {.inputs.source = inputs, .outputs = outputs}};
    return check_and_predict(&c, "outputs");
}

mgpu_status mgpu_model_predict_ensemble(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix mean,
                                        mgpu_matrix spread, mgpu_matrix members) {
    MGPU_REQUIRE_POINTER(model);
    call c = {
        .model = model,
        .arrays = {.inputs.source = inputs, .outputs = mean, .spread = spread, .members = members}};
    return check_and_predict(&c, "mean");
}
