/* Max pooling, whose word is pool<size>[s<stride>]. Unless given, the stride is the size. */
#include <string.h>

#include "host/network/ops/window.h"

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    const char *rest = node->word;
    mgpu_window_shape window = {.out_channels = node->in[0]->image.channels};
    if (!mgpu_take_number(&rest, "pool", &window.size))
        return MGPU_ERROR_NOT_FOUND;
    window.stride = window.size;
    mgpu_take_number(&rest, "s", &window.stride);
    if (*rest)
        return MGPU_ERROR_NOT_FOUND;
    if (window.stride == window.size)
        snprintf(node->word, sizeof node->word, "pool%d", window.size);
    else
        snprintf(node->word, sizeof node->word, "pool%ds%d", window.size, window.stride);
    return mgpu_window_place(node, network, window);
}

static mgpu_status needs(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found) {
    (void)found;
    return job->device->backend->spatial->plan_pool(job->device, &node->window_shape,
                                                    job->max_rows);
}

static mgpu_status forward(const mgpu_op_call *p) {
    const mgpu_pool_forward_args args = {p->node->window_shape, p->x[0].source, p->y};
    return p->device->backend->spatial->pool_forward(p->device, &args);
}

static mgpu_status backward_input(const mgpu_op_call *p) {
    const mgpu_pool_backward_args args = {.window_shape = p->node->window_shape,
                                          .x = p->x[0].source,
                                          .y = p->y,
                                          .dy = p->dy,
                                          .before = p->before,
                                          .before_saved = p->before_saved,
                                          .dx = p->dx};
    return p->device->backend->spatial->pool_backward(p->device, &args);
}

const mgpu_op mgpu_pool_op = {.name = "pool",
                              .tensorboard_op = "MaxPool",
                              .input_count = 1,
                              .fuses_activation_gradient = true,
                              .needs_working_type = true,
                              .is_in_format_1 = true,
                              .infer = infer,
                              .needs = needs,
                              .forward = forward,
                              .backward_input = backward_input};
