/* Convolutions, whose word is conv<filters>k<size>[s<stride>][v]. The v is for valid padding. */
#include <string.h>

#include "host/network/ops/window.h"

static void tidy(mgpu_node *node, const mgpu_window_shape *window, bool is_valid) {
    char stride[16] = "", word[2 * MGPU_WORD_BYTES];
    if (window->stride > 1)
        snprintf(stride, sizeof stride, "s%d", window->stride);
    const int length = snprintf(word, sizeof word, "conv%dk%d%s%s", window->out_channels,
                                window->size, stride, is_valid ? "v" : "");
    memcpy(node->word, word, (size_t)length + 1); /* no longer than it was */
}

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    const char *rest = node->word;
    mgpu_window_shape window = {.stride = 1};
    if (!mgpu_take_number(&rest, "conv", &window.out_channels) ||
        !mgpu_take_number(&rest, "k", &window.size))
        return MGPU_ERROR_NOT_FOUND;
    mgpu_take_number(&rest, "s", &window.stride);
    const bool is_valid = strcmp(rest, "v") == 0;
    if (*rest && !is_valid)
        return MGPU_ERROR_NOT_FOUND;
    tidy(node, &window, is_valid);
    window.pad = is_valid ? 0 : window.size / 2;
    MGPU_TRY(mgpu_window_place(node, network, window));
    MGPU_REQUIRE(is_valid || window.size % 2 == 1,
                 "the layer '%s' has same padding, which needs an odd size; use one, or valid "
                 "padding, as in %sv",
                 node->word, node->word);
    node->kernel_image = (mgpu_image_shape){window.size, window.size, node->window_shape.channels};
    node->kernel_rows = mgpu_image_values(node->kernel_image);
    node->kernel_cols = window.out_channels;
    return MGPU_OK;
}

static mgpu_status needs(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found) {
    const mgpu_conv conv = {node->window_shape, job->precision, job->max_rows, NULL};
    return job->device->backend->spatial->plan_conv(job->device, &conv, job->trains,
                                                    &found->gemm.workspace_bytes);
}

static mgpu_conv conv_of(const mgpu_op_call *p) {
    return (mgpu_conv){p->node->window_shape, p->precision, p->max_rows, p->gemm_context.workspace};
}

static mgpu_status forward(const mgpu_op_call *p) {
    const mgpu_conv_forward_args args = {.conv = conv_of(p),
                                         .x = p->x[0].source,
                                         .w = p->w,
                                         .bias = p->bias,
                                         .after = p->after,
                                         .y = p->y,
                                         .pre_activation = p->pre_activation};
    return p->device->backend->spatial->conv_forward(p->device, &args);
}

static mgpu_status backward_weights(const mgpu_op_call *p) {
    const mgpu_conv_backward_weights_args args = {.conv = conv_of(p),
                                                  .x = p->x[0].source,
                                                  .dy = p->dy,
                                                  .dw = p->dw,
                                                  .dbias = p->dbias,
                                                  .accumulate = p->accumulate,
                                                  .finite_check = p->finite_check};
    return p->device->backend->spatial->conv_backward_weights(p->device, &args);
}

static mgpu_status backward_input(const mgpu_op_call *p) {
    const mgpu_conv_backward_input_args args = {.conv = conv_of(p),
                                                .dy = p->dy,
                                                .w = p->w,
                                                .before = p->before,
                                                .before_saved = p->before_saved,
                                                .dx = p->dx};
    return p->device->backend->spatial->conv_backward_input(p->device, &args);
}

const mgpu_op mgpu_conv_op = {.name = "conv",
                              .tensorboard_op = "Conv2D",
                              .input_count = 1,
                              .fuses_activation_gradient = true,
                              .bias_name = "bias",
                              .takes_activation = true,
                              .needs_working_type = true,
                              .is_in_format_1 = true,
                              .infer = infer,
                              .needs = needs,
                              .forward = forward,
                              .backward_weights = backward_weights,
                              .backward_input = backward_input};
