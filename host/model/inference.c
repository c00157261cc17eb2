/* Predicting and evaluating, a pass of at most inference_batch_size rows at a time. */
#include "host/comm/agree.h"
#include "host/core/sizes.h"
#include "host/data/feed.h"
#include "host/data/residence.h"
#include "host/data/share.h"
#include "host/device/op_checks.h"
#include "host/model/model.h"

mgpu_status mgpu_model_predict(mgpu_model *model, mgpu_matrix inputs, float input_scale,
                               mgpu_matrix outputs) {
    MGPU_REQUIRE_POINTER(model);
    const mgpu_network *network = &model->network;
    MGPU_TRY(
        mgpu_matrix_check_shape("inputs", &inputs, MGPU_ROLE_INPUTS, inputs.rows, network->inputs));
    MGPU_TRY(mgpu_matrix_check_shape("outputs", &outputs, MGPU_ROLE_PLAIN, inputs.rows,
                                     network->outputs));
    MGPU_TRY(mgpu_scale_check(input_scale));
    if (inputs.rows == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_reach_check(model->device, "inputs", inputs.data));
    MGPU_TRY(mgpu_reach_check(model->device, "outputs", outputs.data));
    const float scale =
        mgpu_scale_or_usual(input_scale != 0 ? input_scale : model->info.input_scale, inputs.type);
    const int64_t at_once =
        model->inference.executor->predicts_any_rows ? inputs.rows : model->inference.max_rows;
    for (int64_t first = 0; first < inputs.rows; first += at_once) {
        const mgpu_rows rows = {.source = inputs, .first = {first, NULL}, .scale = scale};
        mgpu_matrix part = outputs;
        part.data = (float *)outputs.data + first * outputs.row_stride;
        part.rows = mgpu_min(at_once, inputs.rows - first);
        MGPU_TRY(model->inference.executor->predict(&model->inference, rows, part));
    }
    return MGPU_OK;
}

static mgpu_status score_pass(mgpu_model *model, mgpu_feed *feed, int64_t first,
                              mgpu_loss_kind loss, mgpu_pass_fn after_pass, void *context) {
    int64_t rows = mgpu_min(feed->options.batch_size, feed->dataset->rows - first);
    MGPU_TRY(mgpu_feed_reach(feed, 0, first, rows, &rows));
    const mgpu_batch batch =
        mgpu_feed_batch(feed, (mgpu_counter){mgpu_feed_position(feed, first), NULL}, rows);
    const int64_t cols = model->network.outputs;
    const mgpu_matrix outputs =
        mgpu_matrix_strided(model->outputs, MGPU_F32, rows, cols, mgpu_padded(cols));
    MGPU_TRY(model->inference.executor->predict(&model->inference, batch.inputs, outputs));
    MGPU_TRY(mgpu_tally_add(&model->evaluation, (mgpu_row_score)loss, outputs, batch.targets));
    return after_pass ? after_pass(context, mgpu_feed_labels(feed, batch.targets.first.value, rows),
                                   outputs)
                      : MGPU_OK;
}

mgpu_status mgpu_model_evaluate(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                                mgpu_scores *scores) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(dataset);
    MGPU_REQUIRE_POINTER(scores);
    return mgpu_model_score(model, dataset, loss, NULL, NULL, scores);
}

static mgpu_status score_share(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                               mgpu_pass_fn after_pass, void *context) {
    MGPU_TRY(mgpu_dataset_check_fit(dataset, model->device, model->network.inputs,
                                    model->network.outputs, loss));
    MGPU_TRY(mgpu_tally_reset(&model->evaluation));
    const mgpu_stretch mine = mgpu_share_of_evaluation(dataset, model->inference.max_rows);
    mgpu_feed feed;
    mgpu_status status =
        mgpu_feed_init(&feed, dataset, (mgpu_feed_options){.batch_size = mine.pass_rows});
    for (int64_t first = mine.begin; status == MGPU_OK && first < mine.end; first += mine.pass_rows)
        status = score_pass(model, &feed, first, loss, after_pass, context);
    mgpu_feed_release(&feed);
    MGPU_TRY(status);
    return mgpu_residence_check(dataset);
}

mgpu_status mgpu_model_score(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                             mgpu_pass_fn after_pass, void *context, mgpu_scores *scores) {
    const mgpu_term terms[] = {
        {"the loss", loss},
        {"whether they count curves", after_pass != NULL},
        /* which decides where the rows are cut */
        {"the model's inference_batch_size", dataset->same_rows ? model->inference.max_rows : 0}};
    MGPU_TRY(mgpu_comm_agree(dataset->comm, score_share(model, dataset, loss, after_pass, context),
                             terms, sizeof terms / sizeof *terms));
    return mgpu_tally_read(&model->evaluation, dataset->comm, (mgpu_row_score)loss, scores);
}
