/* Evaluating, a pass at a time. */
#include <math.h>
#include <stdlib.h>

#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/data/batch_reader.h"
#include "host/data/data_placement.h"
#include "host/data/shard.h"
#include "host/model/model.h"

/* A sigmoid's output above 0 says yes, as a target above 1/2 does. The loss's kernels count only
 * the total, so the host counts each output's. `host` has room for both matrices, and then a byte a
 * value. */
static mgpu_status count_correct(mgpu_device *device, mgpu_matrix outputs, mgpu_matrix targets,
                                 float *host, mgpu_output_scores *counts) {
    const int64_t values = targets.rows * targets.cols;
    float *z = host + values;
    uint8_t *truths = (uint8_t *)z + mgpu_matrix_span(outputs);
    MGPU_TRY(mgpu_device_copy(device, host, targets.data, mgpu_matrix_span(targets)));
    MGPU_TRY(mgpu_device_copy(device, z, outputs.data, mgpu_matrix_span(outputs)));
    for (int64_t row = 0, i = 0; row < outputs.rows; row++) {
        for (int64_t col = 0; col < outputs.cols; col++, i++) {
            const bool truth = isgreater(host[i], 0.5f);
            truths[i] = truth;
            counts[col].accuracy +=
                truth == (bool)isgreater(z[row * outputs.row_stride + col], 0.0f);
        }
    }
    return mgpu_device_copy(device, targets.data, truths, values);
}

/* Adds the number of each output's right answers in a pass to its `accuracy`. `truths` are
 * the targets as MGPU_U8 in the staging buffer, which `targets` must not lie in. Waits. */
static mgpu_status add_binary_accuracy(mgpu_staging_buffer *staging, mgpu_matrix outputs,
                                       mgpu_rows targets, mgpu_output_scores *counts,
                                       mgpu_matrix *truths) {
    const int64_t rows = outputs.rows, cols = outputs.cols;
    const mgpu_matrix packed = mgpu_matrix_packed(staging->floats, MGPU_F32, rows, cols);
    *truths = mgpu_matrix_packed(staging->floats, MGPU_U8, rows, cols);
    MGPU_TRY(
        mgpu_rows_convert(staging->device, targets, (mgpu_column_transform){.scale = 1}, packed));
    float *host =
        malloc((size_t)(mgpu_matrix_span(packed) + mgpu_matrix_span(outputs) + rows * cols));
    if (!host)
        return MGPU_OUT_OF_MEMORY("the scores");
    const mgpu_status status = count_correct(staging->device, outputs, packed, host, counts);
    free(host);
    return status;
}

/* Labels are read as they are. */
static mgpu_status convert_batch(mgpu_model *model, mgpu_batch *batch) {
    mgpu_column_transform how;
    MGPU_TRY(mgpu_model_transform(model, MGPU_INPUTS_IN, batch->inputs.scale, &how));
    MGPU_TRY(mgpu_staging_batch_in(&model->stagings[MGPU_SIDE_INPUTS], how, batch->rows,
                                   &batch->inputs));
    MGPU_TRY(mgpu_model_transform(model, MGPU_TARGETS_IN, 1, &how));
    return mgpu_staging_batch_in(&model->stagings[MGPU_SIDE_TARGETS], how, batch->rows,
                                 &batch->targets);
}

static mgpu_status score_pass(mgpu_model *model, const mgpu_plan *plan, mgpu_batch_reader *reader,
                              int64_t first, mgpu_loss_kind loss, mgpu_pass_fn after_pass,
                              void *context) {
    int64_t rows = mgpu_min(reader->options.batch_size, reader->dataset->rows - first);
    MGPU_TRY(mgpu_batch_reader_reach(reader, 0, first, rows, &rows));
    const int64_t position = mgpu_batch_reader_position(reader, first);
    const mgpu_batch stored = mgpu_batch_reader_batch(reader, (mgpu_counter){position, NULL}, rows);
    mgpu_batch batch = stored;
    batch.targets.source = mgpu_without_jacobians(model, stored.targets.source);
    if (mgpu_has_jacobians(model, stored.targets.source))
        MGPU_TRY(mgpu_jacobian_loss_add(model, stored));
    MGPU_TRY(convert_batch(model, &batch));
    const mgpu_matrix outputs = mgpu_model_outputs(model, rows);
    MGPU_TRY(mgpu_model_scoring_outputs(model, plan, batch.inputs, outputs));
    MGPU_TRY(mgpu_score_sums_add(&model->evaluation, (mgpu_row_score)loss, outputs, batch.targets));
    if (mgpu_loss_regresses(loss))
        return mgpu_regression_metrics_add(&model->regression_metrics, outputs, batch.targets);
    mgpu_matrix labels;
    if (loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY)
        MGPU_TRY(add_binary_accuracy(&model->stagings[MGPU_SIDE_TARGETS], outputs, stored.targets,
                                     model->output_scores, &labels));
    else
        labels = mgpu_batch_reader_labels(reader, position, rows);
    return after_pass ? after_pass(context, labels, outputs) : MGPU_OK;
}

mgpu_status mgpu_model_evaluate(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                                mgpu_scores *scores) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(dataset);
    MGPU_REQUIRE_POINTER(scores);
    MGPU_TRY(mgpu_model_check_intact(model));
    return mgpu_model_score(model, dataset, loss, NULL, NULL, scores);
}

/* Left to the library, a pass fits in a window of the data set, whether or not that is streamed: it
 * then needs no more memory, and has the same bits. Ranks with the same rows cut them alike. */
static mgpu_status find_pass_rows(const mgpu_model *model, const mgpu_dataset *dataset,
                                  int64_t *rows) {
    *rows = model->inference.max_rows;
    if (model->rows_asked_for == 0)
        *rows = mgpu_min(*rows, mgpu_data_placement_window_rows(dataset));
    return dataset->same_rows ? mgpu_comm_least(dataset->comm, rows) : MGPU_OK;
}

static mgpu_status clear_output_scores(mgpu_model *model) {
    const int64_t outputs = model->network.outputs;
    if (!model->output_scores)
        model->output_scores = calloc((size_t)outputs, sizeof *model->output_scores);
    if (!model->output_scores)
        return MGPU_OUT_OF_MEMORY("the scores");
    for (int64_t i = 0; i < outputs; i++)
        model->output_scores[i] = (mgpu_output_scores){NAN, NAN, NAN, NAN, 0};
    return MGPU_OK;
}

static mgpu_status score_shard(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                               mgpu_pass_fn after_pass, void *context) {
    int64_t pass_rows;
    MGPU_TRY(find_pass_rows(model, dataset, &pass_rows));
    MGPU_TRY(mgpu_model_check_fit(model, dataset, loss));
    MGPU_TRY(mgpu_model_check_loss(model, loss));
    MGPU_TRY(mgpu_model_check_scale(model, dataset));
    const mgpu_plan *plan;
    MGPU_TRY(mgpu_model_scoring_plan(model, loss, &plan));
    model->evaluation.terms.huber_delta = model->owner->info.huber_delta;
    MGPU_TRY(mgpu_score_sums_reset(&model->evaluation));
    if (!mgpu_score_takes_labels((mgpu_row_score)loss))
        MGPU_TRY(clear_output_scores(model));
    if (mgpu_loss_regresses(loss))
        MGPU_TRY(mgpu_regression_metrics_reset(&model->regression_metrics));
    if (mgpu_has_jacobians(model, dataset->targets))
        MGPU_TRY(mgpu_jacobian_loss_reset(model));
    const mgpu_row_range mine = mgpu_shard_of_evaluation(dataset, pass_rows);
    mgpu_batch_reader reader;
    mgpu_status status = mgpu_batch_reader_init(
        &reader, dataset, (mgpu_batch_reader_options){.batch_size = mine.pass_rows});
    for (int64_t first = mine.begin; status == MGPU_OK && first < mine.end; first += mine.pass_rows)
        status = score_pass(model, plan, &reader, first, loss, after_pass, context);
    mgpu_batch_reader_release(&reader);
    MGPU_TRY(status);
    return mgpu_data_placement_check(dataset);
}

static void add_counts(void *total, const void *item) {
    ((mgpu_output_scores *)total)->accuracy += ((const mgpu_output_scores *)item)->accuracy;
}

static mgpu_status read_binary_accuracy(mgpu_model *model, mgpu_comm *comm, int64_t rows) {
    mgpu_output_scores *outputs = model->output_scores;
    MGPU_TRY(mgpu_comm_combine(comm, outputs, model->network.outputs, sizeof *outputs, add_counts));
    for (int64_t i = 0; i < model->network.outputs; i++)
        outputs[i].accuracy /= (double)rows;
    return MGPU_OK;
}

static mgpu_status score(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                         mgpu_pass_fn after_pass, void *context, mgpu_scores *scores) {
    const mgpu_term terms[] = {{"the loss", loss},
                               {"whether they count curves", after_pass != NULL}};
    MGPU_TRY(mgpu_comm_agree(dataset->comm, score_shard(model, dataset, loss, after_pass, context),
                             terms, sizeof terms / sizeof *terms));
    MGPU_TRY(mgpu_score_sums_read(&model->evaluation, dataset->comm, (mgpu_row_score)loss,
                                  model->network.outputs, scores));
    if (mgpu_has_jacobians(model, dataset->targets))
        MGPU_TRY(mgpu_jacobian_loss_read(model, dataset->comm, scores));
    if (loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY)
        return read_binary_accuracy(model, dataset->comm, scores->rows);
    if (!mgpu_loss_regresses(loss))
        return MGPU_OK;
    return mgpu_regression_metrics_read(&model->regression_metrics, dataset->comm,
                                        model->owner->standardizer[MGPU_SIDE_TARGETS].deviation,
                                        scores, model->output_scores);
}

mgpu_status mgpu_model_score(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                             mgpu_pass_fn after_pass, void *context, mgpu_scores *scores) {
    pthread_mutex_lock(&model->device->predict_lock);
    const mgpu_status status = score(model, dataset, loss, after_pass, context, scores);
    model->has_output_scores = status == MGPU_OK && !mgpu_score_takes_labels((mgpu_row_score)loss);
    pthread_mutex_unlock(&model->device->predict_lock);
    return status;
}

const mgpu_output_scores *mgpu_model_output_scores(const mgpu_model *model, int64_t index) {
    const bool has =
        model && model->has_output_scores && index >= 0 && index < model->network.outputs;
    return has ? &model->output_scores[index] : NULL;
}
