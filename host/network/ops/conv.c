/* Convolutions, whose word is conv<filters>k<size>[s<stride>][v]. The v is for valid padding. */
#include <string.h>

#include "host/network/ops/window.h"

static void tidy(mgpu_layer *layer, const mgpu_window_shape *window, bool is_valid) {
    char stride[16] = "", word[2 * MGPU_LAYER_WORD_BYTES];
    if (window->stride > 1)
        snprintf(stride, sizeof stride, "s%d", window->stride);
    const int length = snprintf(word, sizeof word, "conv%dk%d%s%s", window->out_channels,
                                window->size, stride, is_valid ? "v" : "");
    memcpy(layer->word, word, (size_t)length + 1); /* no longer than it was */
}

static mgpu_status parse(mgpu_layer *layer, const mgpu_model_options *options) {
    (void)options;
    const char *rest = layer->word;
    mgpu_window_shape window = {.stride = 1};
    if (!mgpu_take_number(&rest, "conv", &window.out_channels) ||
        !mgpu_take_number(&rest, "k", &window.size))
        return MGPU_ERROR_NOT_FOUND;
    mgpu_take_number(&rest, "s", &window.stride);
    const bool is_valid = strcmp(rest, "v") == 0;
    if (*rest && !is_valid)
        return MGPU_ERROR_NOT_FOUND;
    tidy(layer, &window, is_valid);
    window.pad = is_valid ? 0 : window.size / 2;
    MGPU_TRY(mgpu_window_place(layer, window));
    MGPU_REQUIRE(is_valid || window.size % 2 == 1,
                 "the layer '%s' has same padding, which needs an odd size; use one, or valid "
                 "padding, as in %sv",
                 layer->word, layer->word);
    layer->kernel_image =
        (mgpu_image_shape){window.size, window.size, layer->window_shape.channels};
    layer->kernel_rows = mgpu_image_values(layer->kernel_image);
    layer->kernel_cols = window.out_channels;
    return MGPU_OK;
}

static mgpu_status needs(const mgpu_layer *layer, const mgpu_layer_job *job,
                         mgpu_layer_needs *found) {
    const mgpu_conv conv = {layer->window_shape, job->precision, job->max_rows, NULL};
    found->gemm_context.plain_input = true;
    return job->device->backend->spatial->plan_conv(job->device, &conv, job->trains,
                                                    &found->gemm_context.workspace_bytes);
}

static mgpu_conv conv_of(const mgpu_layer_pass *p) {
    return (mgpu_conv){p->layer->window_shape, p->precision, p->max_rows,
                       p->gemm_context.workspace};
}

static mgpu_status forward(const mgpu_layer_pass *p) {
    const mgpu_conv_forward_args args = {.conv = conv_of(p),
                                         .x = p->x.source,
                                         .w = p->w,
                                         .bias = p->bias,
                                         .after = p->after,
                                         .y = p->y,
                                         .pre_activation = p->pre_activation};
    return p->device->backend->spatial->conv_forward(p->device, &args);
}

static mgpu_status backward_weights(const mgpu_layer_pass *p) {
    const mgpu_conv_backward_weights_args args = {.conv = conv_of(p),
                                                  .x = p->x.source,
                                                  .dy = p->dy,
                                                  .dw = p->dw,
                                                  .dbias = p->dbias,
                                                  .accumulate = p->accumulate,
                                                  .finite_check = p->finite_check};
    return p->device->backend->spatial->conv_backward_weights(p->device, &args);
}

static mgpu_status backward_input(const mgpu_layer_pass *p) {
    const mgpu_conv_backward_input_args args = {.conv = conv_of(p),
                                                .dy = p->dy,
                                                .w = p->w,
                                                .before = p->before,
                                                .before_saved = p->before_saved,
                                                .dx = p->dx};
    return p->device->backend->spatial->conv_backward_input(p->device, &args);
}

const mgpu_layer_kind mgpu_conv_layer = {.name = "conv",
                                         .op = "Conv2D",
                                         .has_bias = true,
                                         .parse = parse,
                                         .needs = needs,
                                         .forward = forward,
                                         .backward_weights = backward_weights,
                                         .backward_input = backward_input};
