/* Predicting on the caller's arrays. */
#include "host/core/sizes.h"
#include "host/model/model.h"
#include "host/model/overlap.h"
#include "host/ops/checks.h"

typedef struct prediction {
    mgpu_matrix inputs, outputs;
    mgpu_column_transform in, out;
    bool reads_directly, writes_directly;
} prediction;

static mgpu_status predict_pass(mgpu_model *model, const prediction *p, int64_t first,
                                int64_t count) {
    mgpu_rows rows = {.source = mgpu_matrix_rows(p->inputs, first, count), .scale = p->in.scale};
    if (!p->reads_directly)
        MGPU_TRY(mgpu_staging_in(&model->stagings[MGPU_SIDE_INPUTS], rows.source, p->in, &rows));
    const mgpu_matrix to = mgpu_matrix_rows(p->outputs, first, count);
    if (p->writes_directly)
        return model->inference.executor->predict(&model->inference, rows, to);
    const mgpu_matrix outputs = mgpu_model_outputs(model, count);
    MGPU_TRY(model->inference.executor->predict(&model->inference, rows, outputs));
    return mgpu_staging_start_out(&model->stagings[MGPU_SIDE_TARGETS], outputs, p->out, to);
}

static mgpu_status predict_passes(mgpu_model *model, const prediction *p) {
    const int64_t rows = p->inputs.rows;
    const bool at_once =
        p->reads_directly && p->writes_directly && model->inference.executor->predicts_any_rows;
    const int64_t pass_rows = at_once ? rows : model->inference.max_rows;
    for (int64_t first = 0; first < rows; first += pass_rows)
        MGPU_TRY(predict_pass(model, p, first, mgpu_min(pass_rows, rows - first)));
    return MGPU_OK;
}

static mgpu_status predict(mgpu_model *model, prediction *p) {
    mgpu_staging_buffer *in = &model->stagings[MGPU_SIDE_INPUTS],
                        *out = &model->stagings[MGPU_SIDE_TARGETS];
    float scale;
    MGPU_TRY(mgpu_model_scale_for(model, p->inputs, &scale));
    MGPU_TRY(mgpu_model_transform(model, MGPU_INPUTS_IN, scale, &p->in));
    MGPU_TRY(mgpu_model_transform(model, MGPU_OUTPUTS_OUT, scale, &p->out));
    p->reads_directly = mgpu_staging_passes(in, p->inputs, p->in);
    /* Through the staging buffer, a pass writes nothing until it has read all its rows. */
    p->writes_directly = mgpu_matrix_is_row_major(p->outputs) &&
                         !mgpu_spans_meet(p->inputs, p->outputs) &&
                         mgpu_staging_passes(out, p->outputs, p->out);
    if (!p->reads_directly)
        MGPU_TRY(mgpu_device_order_reads(model->device, &p->inputs, 1));
    return mgpu_staging_finish_out(out, predict_passes(model, p));
}

mgpu_status mgpu_model_predict(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix outputs) {
    MGPU_REQUIRE_POINTER(model);
    const mgpu_network *network = &model->network;
    prediction p = {.inputs = inputs, .outputs = outputs};
    MGPU_TRY(mgpu_matrix_check_shape("inputs", &p.inputs, MGPU_ROLE_GIVEN, inputs.rows,
                                     network->inputs));
    MGPU_TRY(mgpu_matrix_check_shape("outputs", &p.outputs, MGPU_ROLE_RESULTS, inputs.rows,
                                     network->outputs));
    MGPU_TRY(mgpu_check_overlap(p.inputs, p.outputs));
    MGPU_TRY(mgpu_model_check_intact(model));
    pthread_mutex_lock(&model->device->predict_lock);
    const mgpu_status status = predict(model, &p);
    pthread_mutex_unlock(&model->device->predict_lock);
    return status;
}
