/* The public operations that treat each element alone: activations, gathering, initial weights and
 * optimizer updates. */
#include <math.h>

#include "host/core/options.h"
#include "host/ops/checks.h"
#include "kernels/optimizer.h"
#include "kernels/random.h"

void mgpu_activation_options_init(mgpu_activation_options *options, size_t size) {
    static const mgpu_activation_options defaults = {
        .size = sizeof defaults, .leaky_slope = 0.01f, .dropout_keep_prob = 1, .alpha = 1};
    mgpu_options_init(options, size, &defaults);
}

mgpu_status mgpu_activation_forward(mgpu_device *device, mgpu_matrix x, const float *bias,
                                    mgpu_matrix y, const mgpu_activation_options *options) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_operand_check(device, "x", &x, MGPU_ROLE_ACTIVATIONS, x.rows, x.cols));
    MGPU_TRY(mgpu_operand_check(device, "y", &y, MGPU_ROLE_ACTIVATIONS, x.rows, x.cols));
    mgpu_activation_forward_args args = {.x = x, .bias = bias, .y = y};
    MGPU_TRY(mgpu_nonlinearity_from(options, &args.after));
    return device->backend->activation_forward(device, &args);
}

mgpu_status mgpu_activation_backward(mgpu_device *device, mgpu_matrix saved, mgpu_matrix dy,
                                     mgpu_matrix dx, const mgpu_activation_options *options) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_operand_check(device, "dy", &dy, MGPU_ROLE_ACTIVATIONS, dy.rows, dy.cols));
    MGPU_TRY(mgpu_operand_check(device, "dx", &dx, MGPU_ROLE_ACTIVATIONS, dy.rows, dy.cols));
    mgpu_activation_backward_args args = {.dy = dy, .dx = dx};
    MGPU_TRY(mgpu_nonlinearity_from(options, &args.before));
    if (args.before.activation != MGPU_ACTIVATION_NONE) {
        args.y = saved;
        MGPU_TRY(
            mgpu_operand_check(device, "saved", &args.y, MGPU_ROLE_ACTIVATIONS, dy.rows, dy.cols));
    }
    return device->backend->activation_backward(device, &args);
}

mgpu_status mgpu_gather_rows(mgpu_device *device, mgpu_matrix source, const int64_t *row_index,
                             float scale, float fill, mgpu_matrix batch) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_matrix_check("source", &source, MGPU_ROLE_INPUTS));
    MGPU_TRY(mgpu_operand_check(device, "batch", &batch, MGPU_ROLE_ACTIVATIONS, batch.rows,
                                source.cols));
    MGPU_REQUIRE(isfinite(scale), "scale is %g, but must be finite", (double)scale);
    const mgpu_gather_args args = {.rows = {.source = source, .index = row_index, .scale = scale},
                                   .fill = fill,
                                   .batch = batch};
    return device->backend->gather(device, &args);
}

mgpu_status mgpu_glorot_uniform(mgpu_device *device, mgpu_matrix w, uint64_t seed, int layer) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_matrix_check("w", &w, MGPU_ROLE_WEIGHTS));
    MGPU_REQUIRE(layer >= 0 && layer <= MGPU_MAX_LAYER_ID, "layer is %d, but must be from 0 to %d",
                 layer, MGPU_MAX_LAYER_ID);
    if (w.rows == 0 || w.cols == 0)
        return MGPU_OK;
    const float limit = (float)sqrt(6 / ((double)w.rows + (double)w.cols));
    return device->backend->glorot(device, &(mgpu_glorot_args){w, limit, seed, (uint32_t)layer});
}

static mgpu_status check_array(const char *name, const float *array, int64_t count) {
    mgpu_matrix row = mgpu_matrix_packed(array, MGPU_F32, 1, count);
    return mgpu_matrix_check(name, &row, MGPU_ROLE_PLAIN);
}

mgpu_status mgpu_optimizer_update(mgpu_device *device, mgpu_optimizer_arrays arrays, int64_t step,
                                  const int64_t *step_offset,
                                  const mgpu_optimizer_options *options) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_count_check("step", step));
    MGPU_TRY(mgpu_count_check("count", arrays.count));
    mgpu_update_args args = {.arrays = arrays, .step = {step, step_offset}};
    MGPU_TRY(mgpu_optimizer_rule_from(options, &args.rule));
    const int slots = mgpu_optimizer_slots(args.rule.kind);
    MGPU_TRY(check_array("weights", arrays.weights, arrays.count));
    MGPU_TRY(check_array("gradients", arrays.gradients, arrays.count));
    MGPU_TRY(check_array("the slot m", arrays.m, slots >= 1 ? arrays.count : 0));
    MGPU_TRY(check_array("the slot v", arrays.v, slots >= 2 ? arrays.count : 0));
    mgpu_matrix copy = mgpu_matrix_packed(arrays.weights_bf16, MGPU_BF16, 1, arrays.count);
    if (copy.data)
        MGPU_TRY(
            mgpu_operand_check(device, "weights_bf16", &copy, MGPU_ROLE_ACTIVATIONS, 1, copy.cols));
    return device->backend->update(device, &args);
}
