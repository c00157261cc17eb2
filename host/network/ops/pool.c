/* Max pooling, whose word is pool<size>[s<stride>]. Unless given, the stride is the size. */
#include <string.h>

#include "host/network/ops/window.h"

static mgpu_status parse(mgpu_layer *layer, const mgpu_model_options *options) {
    (void)options;
    const char *rest = layer->word;
    mgpu_window_shape window = {.out_channels = layer->in_image.channels};
    if (!mgpu_take_number(&rest, "pool", &window.size))
        return MGPU_ERROR_NOT_FOUND;
    window.stride = window.size;
    mgpu_take_number(&rest, "s", &window.stride);
    if (*rest)
        return MGPU_ERROR_NOT_FOUND;
    if (window.stride == window.size)
        snprintf(layer->word, sizeof layer->word, "pool%d", window.size);
    else
        snprintf(layer->word, sizeof layer->word, "pool%ds%d", window.size, window.stride);
    return mgpu_window_place(layer, window);
}

static mgpu_status needs(const mgpu_layer *layer, const mgpu_layer_job *job,
                         mgpu_layer_needs *found) {
    found->gemm_context.plain_input = true;
    return job->device->backend->spatial->plan_pool(job->device, &layer->window_shape,
                                                    job->max_rows);
}

static mgpu_status forward(const mgpu_layer_pass *p) {
    const mgpu_pool_forward_args args = {p->layer->window_shape, p->x.source, p->y};
    return p->device->backend->spatial->pool_forward(p->device, &args);
}

static mgpu_status backward_input(const mgpu_layer_pass *p) {
    const mgpu_pool_backward_args args = {.window_shape = p->layer->window_shape,
                                          .x = p->x.source,
                                          .y = p->y,
                                          .dy = p->dy,
                                          .before = p->before,
                                          .before_saved = p->before_saved,
                                          .dx = p->dx};
    return p->device->backend->spatial->pool_backward(p->device, &args);
}

const mgpu_layer_kind mgpu_pool_layer = {.name = "pool",
                                         .op = "MaxPool",
                                         .parse = parse,
                                         .needs = needs,
                                         .forward = forward,
                                         .backward_input = backward_input};
