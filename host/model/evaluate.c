/* Evaluating, a pass at a time. */
#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/sizes.h"
#include "host/data/batch_reader.h"
#include "host/data/data_placement.h"
#include "host/data/shard.h"
#include "host/model/binary_accuracy.h"
#include "host/model/model.h"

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

static mgpu_status score_pass(mgpu_model *model, mgpu_batch_reader *reader, int64_t first,
                              mgpu_loss_kind loss, mgpu_pass_fn after_pass, void *context) {
    int64_t rows = mgpu_min(reader->options.batch_size, reader->dataset->rows - first);
    MGPU_TRY(mgpu_batch_reader_reach(reader, 0, first, rows, &rows));
    const int64_t position = mgpu_batch_reader_position(reader, first);
    const mgpu_batch stored = mgpu_batch_reader_batch(reader, (mgpu_counter){position, NULL}, rows);
    mgpu_batch batch = stored;
    MGPU_TRY(convert_batch(model, &batch));
    const mgpu_matrix outputs = mgpu_model_outputs(model, rows);
    MGPU_TRY(model->inference.executor->predict(&model->inference, batch.inputs, outputs));
    MGPU_TRY(mgpu_score_sums_add(&model->evaluation, (mgpu_row_score)loss, outputs, batch.targets));
    if (mgpu_loss_regresses(loss))
        return mgpu_regression_metrics_add(&model->regression_metrics, outputs, batch.targets);
    mgpu_matrix labels;
    if (loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY)
        MGPU_TRY(mgpu_binary_accuracy_add(&model->stagings[MGPU_SIDE_TARGETS], outputs,
                                          stored.targets, &model->binary_accuracy, &labels));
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

static mgpu_status score_shard(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                               mgpu_pass_fn after_pass, void *context) {
    int64_t pass_rows;
    MGPU_TRY(find_pass_rows(model, dataset, &pass_rows));
    MGPU_TRY(mgpu_dataset_check_fit(dataset, model->device, model->network.inputs,
                                    model->network.outputs, loss));
    MGPU_TRY(mgpu_model_check_loss(model, loss));
    MGPU_TRY(mgpu_model_check_scale(model, dataset));
    model->evaluation.terms.huber_delta = model->owner->info.huber_delta;
    MGPU_TRY(mgpu_score_sums_reset(&model->evaluation));
    model->binary_accuracy = (mgpu_loss_sums){0};
    if (mgpu_loss_regresses(loss))
        MGPU_TRY(mgpu_regression_metrics_reset(&model->regression_metrics));
    const mgpu_row_range mine = mgpu_shard_of_evaluation(dataset, pass_rows);
    mgpu_batch_reader reader;
    mgpu_status status = mgpu_batch_reader_init(
        &reader, dataset, (mgpu_batch_reader_options){.batch_size = mine.pass_rows});
    for (int64_t first = mine.begin; status == MGPU_OK && first < mine.end; first += mine.pass_rows)
        status = score_pass(model, &reader, first, loss, after_pass, context);
    mgpu_batch_reader_release(&reader);
    MGPU_TRY(status);
    return mgpu_data_placement_check(dataset);
}

static mgpu_status read_binary_accuracy(mgpu_model *model, mgpu_comm *comm, mgpu_scores *scores) {
    MGPU_TRY(mgpu_comm_total_scores(comm, &model->binary_accuracy));
    if (model->binary_accuracy.rows > 0)
        scores->accuracy =
            (double)model->binary_accuracy.correct / (double)model->binary_accuracy.rows;
    return MGPU_OK;
}

static mgpu_status score(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                         mgpu_pass_fn after_pass, void *context, mgpu_scores *scores) {
    const mgpu_term terms[] = {{"the loss", loss},
                               {"whether they count curves", after_pass != NULL}};
    MGPU_TRY(mgpu_comm_agree(dataset->comm, score_shard(model, dataset, loss, after_pass, context),
                             terms, sizeof terms / sizeof *terms));
    MGPU_TRY(mgpu_score_sums_read(&model->evaluation, dataset->comm, (mgpu_row_score)loss, scores));
    if (loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY)
        return read_binary_accuracy(model, dataset->comm, scores);
    if (!mgpu_loss_regresses(loss))
        return MGPU_OK;
    return mgpu_regression_metrics_read(&model->regression_metrics, dataset->comm,
                                        model->owner->standardizer[MGPU_SIDE_TARGETS].deviation,
                                        scores);
}

mgpu_status mgpu_model_score(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                             mgpu_pass_fn after_pass, void *context, mgpu_scores *scores) {
    pthread_mutex_lock(&model->device->predict_lock);
    const mgpu_status status = score(model, dataset, loss, after_pass, context, scores);
    pthread_mutex_unlock(&model->device->predict_lock);
    return status;
}
