#include "host/train/user_batch.h"

#include "host/core/options.h"
#include "host/ops/checks.h"

static const mgpu_step_options defaults = {.size = sizeof defaults};

void mgpu_step_options_init(mgpu_step_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status check_weights(const char *name, mgpu_matrix *weights, int64_t count) {
    if (mgpu_matrix_is_absent(*weights))
        return MGPU_OK;
    if (weights->rows == 1 && weights->cols != 1)
        *weights = mgpu_matrix_transposed(*weights);
    return mgpu_matrix_check_shape(name, weights, MGPU_ROLE_REALS, count, 1);
}

static mgpu_status check_column_weights(const mgpu_stepper *s, mgpu_matrix *weights) {
    MGPU_TRY(check_weights("column_weights", weights, s->model->network.outputs));
    MGPU_REQUIRE(weights->cols == 0 || !s->plan.own_loss,
                 "column_weights cannot go with a loss of your own, which must apply them itself");
    return MGPU_OK;
}

mgpu_status mgpu_user_batch_make_replayed(const mgpu_stepper *s, const mgpu_step_options *options,
                                          mgpu_user_batch *batch) {
    mgpu_step_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_step_options"));
    MGPU_REQUIRE(
        mgpu_matrix_is_absent(o.row_weights) && mgpu_matrix_is_absent(o.input_gradient),
        "replayed rows take no row_weights, as they have their own, and no input_gradient");
    *batch = (mgpu_user_batch){.column_weights = o.column_weights, .is_replayed = true};
    return check_column_weights(s, &batch->column_weights);
}

mgpu_status mgpu_user_batch_make(const mgpu_stepper *s, mgpu_matrix inputs, mgpu_matrix targets,
                                 const mgpu_step_options *options, mgpu_user_batch *given) {
    const mgpu_network *network = &s->model->network;
    mgpu_step_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_step_options"));
    *given = (mgpu_user_batch){0};
    if (mgpu_matrix_is_absent(inputs) && mgpu_matrix_is_absent(targets))
        return MGPU_OK;
    const int64_t rows = inputs.rows;
    MGPU_TRY(mgpu_matrix_check_shape("inputs", &inputs, MGPU_ROLE_GIVEN, rows, network->inputs));
    MGPU_TRY(
        mgpu_matrix_check_shape("targets", &targets, MGPU_ROLE_GIVEN_TARGETS, rows, targets.cols));
    const bool has_jacobians = s->plan.derivatives != NULL;
    MGPU_TRY(has_jacobians ? mgpu_jacobian_targets_check(s->model, targets)
                           : mgpu_targets_check(s->score, targets, network->outputs));
    MGPU_REQUIRE(!has_jacobians || mgpu_matrix_is_absent(o.input_gradient),
                 "input_gradient cannot go with a derivative_weight");
    float scale;
    MGPU_TRY(mgpu_model_scale_for(s->model, inputs, &scale));
    MGPU_TRY(check_weights("row_weights", &o.row_weights, rows));
    MGPU_TRY(check_column_weights(s, &o.column_weights));
    MGPU_REQUIRE(network->members == 1 || mgpu_matrix_is_absent(o.input_gradient),
                 "an ensemble gives no input_gradient, as each member has a loss of its own");
    if (!mgpu_matrix_is_absent(o.input_gradient))
        MGPU_TRY(mgpu_matrix_check_shape("input_gradient", &o.input_gradient, MGPU_ROLE_RESULTS,
                                         rows, network->inputs));
    *given = (mgpu_user_batch){inputs,           targets,          o.row_weights,
                               o.column_weights, o.input_gradient, false};
    return MGPU_OK;
}

mgpu_status mgpu_user_batch_order_reads(const mgpu_stepper *s, const mgpu_user_batch *b) {
    const mgpu_matrix arrays[] = {b->inputs, b->targets, b->row_weights, b->column_weights};
    return mgpu_device_order_reads(s->device, arrays, sizeof arrays / sizeof *arrays);
}
