/* The public operations that reduce each row: softmax, argmax and the losses. */
#include "host/core/options.h"
#include "host/ops/checks.h"

static const mgpu_loss_options defaults = {.size = sizeof defaults, .huber_delta = 1};

void mgpu_loss_options_init(mgpu_loss_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

mgpu_status mgpu_softmax(mgpu_device *device, mgpu_matrix x, mgpu_matrix y) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_matrix_check("x", &x, MGPU_ROLE_PLAIN));
    MGPU_TRY(mgpu_matrix_check_shape("y", &y, MGPU_ROLE_PLAIN, x.rows, x.cols));
    return device->backend->softmax(device, &(mgpu_softmax_args){x, y});
}

mgpu_status mgpu_argmax(mgpu_device *device, mgpu_matrix x, int64_t *index) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_matrix_check("x", &x, MGPU_ROLE_PLAIN));
    if (x.rows == 0)
        return MGPU_OK;
    MGPU_REQUIRE_POINTER(index);
    MGPU_REQUIRE(x.cols > 0, "x has no columns, so its rows have no maximum");
    return device->backend->argmax(device, &(mgpu_argmax_args){x, index});
}

mgpu_status mgpu_loss_scratch_size(const mgpu_device *device, int64_t *bytes) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(bytes);
    *bytes = device->backend->loss_scratch_size(device);
    return MGPU_OK;
}

static mgpu_status check_loss(mgpu_device *device, mgpu_matrix *outputs, mgpu_matrix *targets,
                              mgpu_loss_options *o) {
    MGPU_TRY(mgpu_loss_kind_check(o->kind));
    MGPU_TRY(mgpu_huber_delta_check(o->huber_delta));
    MGPU_TRY(mgpu_matrix_check("outputs", outputs, MGPU_ROLE_PLAIN));
    MGPU_REQUIRE(outputs->cols > 0, "outputs has no columns, so its rows have no loss");
    MGPU_TRY(mgpu_matrix_check_shape("targets", targets, MGPU_ROLE_TARGETS,
                                     o->row_index ? targets->rows : outputs->rows, targets->cols));
    MGPU_REQUIRE(targets->rows > 0 || outputs->rows == 0,
                 "targets has no rows for row_index to choose from");
    MGPU_TRY(mgpu_targets_check((mgpu_row_score)o->kind, *targets, outputs->cols));
    if (!mgpu_matrix_is_absent(o->gradient))
        MGPU_TRY(mgpu_operand_check(device, "gradient", &o->gradient, MGPU_ROLE_ACTIVATIONS,
                                    outputs->rows, outputs->cols));
    MGPU_REQUIRE(o->gradient.type == MGPU_F32 || !o->gradient.data ||
                     o->gradient.data != outputs->data,
                 "gradient is MGPU_BF16, so it cannot take the place of outputs");
    return mgpu_count_check("total_rows", o->total_rows);
}

mgpu_status mgpu_loss(mgpu_device *device, mgpu_matrix outputs, mgpu_matrix targets,
                      mgpu_loss_sums *sums, const mgpu_loss_options *options) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(sums);
    mgpu_loss_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_loss_options"));
    MGPU_TRY(check_loss(device, &outputs, &targets, &o));
    MGPU_TRY(
        mgpu_scratch_check(o.scratch, o.scratch_bytes, device->backend->loss_scratch_size(device)));
    MGPU_TRY(mgpu_reach_check(device, "sums", sums));
    MGPU_TRY(mgpu_reach_check(device, "column_weights", o.column_weights));
    if (outputs.rows > 0) /* or it may point anywhere */
        MGPU_TRY(mgpu_reach_check(device, "row_weights", o.row_weights));
    const int64_t total_rows = o.total_rows > 0 ? o.total_rows : outputs.rows;
    const mgpu_loss_args args = {.score = (mgpu_row_score)o.kind,
                                 .terms = {o.huber_delta, o.row_weights, o.column_weights},
                                 .outputs = outputs,
                                 .targets = {.source = targets, .index = o.row_index, .scale = 1},
                                 .gradient = o.gradient,
                                 .gradient_scale = total_rows > 0 ? 1 / (float)total_rows : 0,
                                 .row_losses = o.row_losses,
                                 .sums = sums,
                                 .accumulate = o.accumulate,
                                 .scratch = o.scratch};
    return device->backend->loss(device, &args);
}
