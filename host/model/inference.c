/* Predicting and evaluating, a pass of at most inference_batch_size rows at a time. */
#include "host/core/sizes.h"
#include "host/data/dataset.h"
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
    for (int64_t first = 0; first < inputs.rows; first += model->inference.max_rows) {
        const mgpu_pass pass = {
            .weights = model->weights,
            .inputs = {.source = inputs, .first = {first}, .scale = input_scale},
            .rows = mgpu_min(model->inference.max_rows, inputs.rows - first)};
        const mgpu_matrix part =
            mgpu_matrix_strided((float *)outputs.data + first * outputs.row_stride, MGPU_F32,
                                pass.rows, outputs.cols, outputs.row_stride);
        MGPU_TRY(mgpu_layered_forward(&model->inference, &pass, part));
    }
    return MGPU_OK;
}

mgpu_status mgpu_model_evaluate(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                                mgpu_scores *scores) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(dataset);
    MGPU_REQUIRE_POINTER(scores);
    MGPU_TRY(mgpu_dataset_check_fit(dataset, model->device, model->network.inputs,
                                    model->network.outputs, loss));
    MGPU_TRY(mgpu_tally_reset(&model->evaluation));
    for (int64_t first = 0; first < dataset->rows; first += model->inference.max_rows) {
        const int64_t rows = mgpu_min(model->inference.max_rows, dataset->rows - first);
        const mgpu_batch batch =
            mgpu_dataset_batch(dataset, NULL, (mgpu_counter){first, NULL}, rows);
        const mgpu_pass pass = {.weights = model->weights, .inputs = batch.inputs, .rows = rows};
        const mgpu_matrix outputs = mgpu_layered_outputs(&model->inference, rows);
        MGPU_TRY(mgpu_layered_forward(&model->inference, &pass, outputs));
        MGPU_TRY(mgpu_tally_add(&model->evaluation, (mgpu_row_score)loss, outputs, batch.targets));
    }
    return mgpu_tally_read(&model->evaluation, (mgpu_row_score)loss, scores);
}
