#include "host/ops/checks.h"

#include <inttypes.h>
#include <math.h>

#include "host/core/options.h"
#include "host/ops/names.h"
#include "kernels/random.h"

mgpu_status mgpu_nonlinearity_from(const mgpu_activation_options *options, mgpu_nonlinearity *f) {
    mgpu_activation_options o;
    mgpu_activation_options_init(&o, sizeof o);
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_activation_options"));
    MGPU_REQUIRE(mgpu_activation_name(o.activation), "unknown activation %d", (int)o.activation);
    MGPU_REQUIRE(o.leaky_slope >= 0 && o.leaky_slope <= 1,
                 "leaky_slope is %g, but must be from 0 to 1", (double)o.leaky_slope);
    MGPU_REQUIRE(o.alpha > 0 && isnormal(o.alpha), "alpha is %g, but must be above 0 and finite",
                 (double)o.alpha);
    const double keep_below = (double)o.dropout_keep_prob * 4294967296.0;
    MGPU_REQUIRE(keep_below >= 1 && o.dropout_keep_prob <= 1,
                 "dropout_keep_prob is %g, but must be in (0, 1]", (double)o.dropout_keep_prob);
    MGPU_REQUIRE(o.layer >= 0 && o.layer <= MGPU_MAX_LAYER_ID,
                 "layer is %d, but must be from 0 to %d", o.layer, MGPU_MAX_LAYER_ID);
    MGPU_TRY(mgpu_count_check("step", o.step));
    MGPU_TRY(mgpu_count_check("first_row", o.first_row));
    const bool dropout = o.dropout_keep_prob < 1;
    *f = (mgpu_nonlinearity){.activation = o.activation,
                             .alpha = o.activation == MGPU_ACTIVATION_LEAKY_RELU ? o.leaky_slope
                                      : mgpu_activation_has_alpha(o.activation)  ? o.alpha
                                                                                 : 0,
                             .dropout = dropout,
                             .keep_below = dropout ? (uint32_t)keep_below : 0,
                             .keep_prob = o.dropout_keep_prob,
                             .keep_scale = 1 / o.dropout_keep_prob,
                             .layer = (uint32_t)o.layer,
                             .seed = o.seed,
                             .step = {o.step, o.step_offset},
                             .first_row = o.first_row};
    return MGPU_OK;
}

mgpu_status mgpu_precision_check(mgpu_device *device, mgpu_precision precision) {
    static const char *const names[] = {"fp32", "tf32", "bf16"};
    MGPU_REQUIRE((size_t)precision < sizeof names / sizeof *names, "unknown precision %d",
                 (int)precision);
    const char *why = device->backend->lacks_precision(device, precision);
    if (why)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "%s (%s) has no %s: %s; use fp32",
                         device->info.name, device->info.product, names[precision], why);
    return MGPU_OK;
}

mgpu_status mgpu_operand_check(mgpu_device *device, const char *name, mgpu_matrix *matrix,
                               mgpu_matrix_role role, int64_t rows, int64_t cols) {
    MGPU_TRY(mgpu_matrix_check_shape(name, matrix, role, rows, cols));
    if (matrix->type != MGPU_BF16)
        return MGPU_OK;
    if (!device->backend->stores_bf16)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s is MGPU_BF16, but %s has no bf16 arrays: they need a GPU of compute "
                         "capability 8.0 or more; use MGPU_F32",
                         name, device->info.name);
    return mgpu_precision_check(device, MGPU_PRECISION_BF16);
}

mgpu_status mgpu_loss_kind_check(mgpu_loss_kind kind) {
    MGPU_REQUIRE(mgpu_loss_name(kind), "unknown loss kind %d", (int)kind);
    return MGPU_OK;
}

mgpu_status mgpu_huber_delta_check(float delta) {
    MGPU_REQUIRE(delta > 0 && isfinite(delta), "huber_delta is %g, but must be above 0 and finite",
                 (double)delta);
    return MGPU_OK;
}

mgpu_status mgpu_targets_check(mgpu_row_score score, mgpu_matrix targets, int64_t outputs) {
    const bool labels = mgpu_score_takes_labels(score);
    const bool values = targets.type == MGPU_F32 || targets.type == MGPU_F64;
    MGPU_REQUIRE(labels != values, "the targets are %s, but the loss %s needs %s",
                 values ? "values" : "labels", mgpu_loss_name((mgpu_loss_kind)score),
                 labels ? "MGPU_U8 or MGPU_I32 labels" : "values, such as MGPU_F32");
    const int64_t cols = labels ? 1 : outputs;
    MGPU_REQUIRE(targets.cols == cols, "the targets have %" PRId64 " columns, but need %" PRId64,
                 targets.cols, cols);
    return MGPU_OK;
}

mgpu_status mgpu_scale_check(float scale) {
    MGPU_REQUIRE(isfinite(scale), "input_scale is %g, but must be finite", (double)scale);
    return MGPU_OK;
}

float mgpu_scale_or_usual(float scale, mgpu_dtype type) {
    return scale != 0 ? scale : type == MGPU_U8 ? 1.0f / 255 : 1;
}

mgpu_status mgpu_reach_check(mgpu_device *device, const char *name, const void *memory) {
    if (!memory)
        return MGPU_OK;
    mgpu_location location;
    MGPU_TRY(device->backend->locate(device, memory, &location));
    MGPU_REQUIRE(location.reached,
                 "%s is %s memory, which %s cannot reach: use mgpu_device_alloc and "
                 "mgpu_device_copy",
                 name, location.host_reads ? "host" : "another GPU's", device->info.name);
    return MGPU_OK;
}

mgpu_status mgpu_scratch_check(const void *scratch, int64_t bytes, int64_t needed) {
    MGPU_TRY(mgpu_count_check("scratch_bytes", bytes));
    MGPU_REQUIRE(!scratch || bytes >= needed,
                 "scratch_bytes is %" PRId64 ", but this call needs %" PRId64, bytes, needed);
    MGPU_REQUIRE((uintptr_t)scratch % 16 == 0, "scratch is at %p, but must be aligned to 16 bytes",
                 scratch);
    return MGPU_OK;
}
