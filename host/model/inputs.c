#include "host/model/inputs.h"

#include <inttypes.h>

#include "host/data/dataset.h"
#include "host/model/derivative_targets.h"
#include "host/model/standardizer.h"
#include "host/ops/checks.h"

mgpu_status mgpu_model_scale_for(const mgpu_model *model, mgpu_matrix inputs, float *scale) {
    const mgpu_model *owner = model->owner;
    *scale = mgpu_scale_or_usual(owner->info.input_scale, inputs.type);
    if (inputs.rows == 0 || owner->scale_is_given ||
        !mgpu_scale_is_for_other_type(*scale, inputs.type))
        return MGPU_OK;
    MGPU_REQUIRE(
        inputs.type == MGPU_U8,
        "the model multiplies its inputs by 1/255, as for bytes, but these are floats; make "
        "or load it with an input_scale of 1 if they are scaled already, or of 1/255 if "
        "they run from 0 to 255");
    return MGPU_FAIL(
        MGPU_ERROR_ARGUMENT,
        "the model takes its inputs unscaled, as for floats, but these are bytes; make "
        "or load it with an input_scale of 1/255 if it was trained on values from 0 to "
        "1, or of 1 if on values from 0 to 255");
}

mgpu_status mgpu_model_fix_scale(const mgpu_model *model, mgpu_matrix inputs, float *scale) {
    MGPU_TRY(mgpu_model_scale_for(model, inputs, scale));
    if (model->owner->info.input_scale == 0 && inputs.rows > 0)
        model->owner->info.input_scale = *scale;
    return MGPU_OK;
}

mgpu_status mgpu_model_check_scale(const mgpu_model *model, const mgpu_dataset *dataset) {
    const float scale = model->owner->info.input_scale;
    MGPU_REQUIRE(scale == 0 || dataset->scale_is_given || scale == dataset->input_scale,
                 "the model multiplies its inputs by %g, but the data set has its default of %g; "
                 "give the data set whichever input_scale is right for its values",
                 (double)scale, (double)dataset->input_scale);
    return MGPU_OK;
}

void mgpu_model_take_scale(mgpu_model *model, const mgpu_dataset *dataset) {
    model->scale_is_given =
        (model->scale_is_given && model->info.input_scale == dataset->input_scale) ||
        mgpu_scale_is_for_other_type(dataset->input_scale, dataset->inputs.type);
    model->info.input_scale = dataset->input_scale;
}

mgpu_status mgpu_model_check_inputs(const mgpu_model *model, const mgpu_dataset *dataset) {
    MGPU_REQUIRE(dataset->device == model->device,
                 "the data set and the model were made on different device handles (%s and %s)",
                 dataset->device->info.name, model->device->info.name);
    MGPU_REQUIRE(dataset->inputs.cols == model->network.inputs,
                 "the data set has %" PRId64 " features a row, but the model takes %" PRId64,
                 dataset->inputs.cols, model->network.inputs);
    return MGPU_OK;
}

mgpu_status mgpu_model_check_fit(const mgpu_model *model, const mgpu_dataset *dataset,
                                 mgpu_loss_kind loss) {
    return mgpu_model_check_fit_of(model, dataset, loss, model->owner->info.derivative_weight > 0);
}

mgpu_status mgpu_model_check_fit_of(const mgpu_model *model, const mgpu_dataset *dataset,
                                    mgpu_loss_kind loss, bool may_have_jacobians) {
    const int64_t outputs = model->network.outputs;
    MGPU_TRY(mgpu_model_check_inputs(model, dataset));
    MGPU_TRY(mgpu_loss_kind_check(loss));
    const mgpu_matrix targets = may_have_jacobians && mgpu_loss_regresses(loss)
                                    ? mgpu_without_jacobians(model, dataset->targets)
                                    : dataset->targets;
    MGPU_TRY(mgpu_targets_check((mgpu_row_score)loss, targets, outputs));
    if (dataset->top_label >= outputs)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "row %" PRId64 " has the label %" PRId64
                         ", but the model's classes are 0 to %" PRId64,
                         dataset->top_label_row, dataset->top_label, outputs - 1);
    return MGPU_OK;
}
