/* Predicting on the caller's arrays. */
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/model/model.h"

/* ---- Outputs that lie among the inputs ---- */

/* All in bytes. */
typedef struct layouts {
    int64_t rows, row_stride;
    int64_t input_bytes, output_bytes; /* of an element */
} layouts;

/* Whether an output that lies `distance` after an input of its own row meets that column's input
 * in another row. Only the rows on either side of it can. */
static bool meets_another_row(const layouts *l, int64_t distance) {
    const int64_t nearest = distance / l->row_stride;
    for (int64_t apart = nearest - 1; apart <= nearest + 1; apart++) {
        const int64_t offset = distance - apart * l->row_stride;
        if (apart != 0 && apart > -l->rows && apart < l->rows && offset > -l->output_bytes &&
            offset < l->input_bytes)
            return true;
    }
    return false;
}

static bool crosses_rows(mgpu_matrix in, mgpu_matrix out) {
    const int64_t input_bytes = mgpu_dtype_size(in.type), output_bytes = mgpu_dtype_size(out.type);
    const layouts l = {in.rows, in.row_stride * input_bytes, input_bytes, output_bytes};
    const int64_t start = (int64_t)((uintptr_t)out.data - (uintptr_t)in.data);
    const int64_t in_step = in.col_stride * input_bytes, out_step = out.col_stride * output_bytes;
    for (int64_t o = 0; o < out.cols; o++) {
        /* With equal steps, only the difference between the two columns matters. */
        const int64_t columns = o > 0 && in_step == out_step ? 1 : in.cols;
        for (int64_t i = 0; i < columns; i++)
            if (meets_another_row(&l, start + o * out_step - i * in_step))
                return true;
    }
    return false;
}

static mgpu_matrix by_larger_stride(mgpu_matrix m) {
    return m.cols > 1 && m.col_stride > m.row_stride ? mgpu_matrix_transposed(m) : m;
}

/* Whether their rows alternate in memory, with no row inside the span of the other's. */
static bool interleave(mgpu_matrix a, mgpu_matrix b) {
    for (int64_t i = 0, j = 0; i < a.rows && j < b.rows;) {
        const mgpu_matrix of_a = mgpu_matrix_rows(a, i, 1), of_b = mgpu_matrix_rows(b, j, 1);
        if (mgpu_spans_meet(of_a, of_b))
            return false;
        if ((uintptr_t)of_a.data < (uintptr_t)of_b.data)
            i++;
        else
            j++;
    }
    return true;
}

/* That no row's outputs lie on another row's inputs, which a later pass has yet to read. Both are
 * checked matrices with the same number of rows. */
static mgpu_status check_overlap(mgpu_matrix inputs, mgpu_matrix outputs) {
    if (inputs.rows <= 1 || !mgpu_spans_meet(inputs, outputs))
        return MGPU_OK;
    const bool same_distance = inputs.row_stride * mgpu_dtype_size(inputs.type) ==
                               outputs.row_stride * mgpu_dtype_size(outputs.type);
    MGPU_REQUIRE(same_distance || interleave(by_larger_stride(inputs), by_larger_stride(outputs)),
                 "the outputs lie among the inputs, but their rows are another distance apart; "
                 "give them the same layout, or an array of their own");
    MGPU_REQUIRE(!same_distance || !crosses_rows(inputs, outputs),
                 "one row's outputs lie on another row's inputs; give the outputs an array of "
                 "their own");
    return MGPU_OK;
}

/* ---- Passes ---- */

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
    MGPU_TRY(check_overlap(p.inputs, p.outputs));
    MGPU_TRY(mgpu_model_check_intact(model));
    pthread_mutex_lock(&model->device->predict_lock);
    const mgpu_status status = predict(model, &p);
    pthread_mutex_unlock(&model->device->predict_lock);
    return status;
}
