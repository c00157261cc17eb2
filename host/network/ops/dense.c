/* Dense layers, whose word is their width. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/network/layer.h"

static mgpu_status parse(mgpu_layer *layer, const mgpu_model_options *options) {
    (void)options;
    const long long width = strtoll(layer->word, NULL, 10);
    /* The limit lets any class fit an MGPU_I32 label. */
    if (layer->word[strspn(layer->word, "0123456789")] != '\0' || width < 1 || width > INT32_MAX)
        return MGPU_ERROR_NOT_FOUND;
    snprintf(layer->word, sizeof layer->word, "%lld", width); /* with no leading zeros */
    layer->kernel_rows = layer->in;
    layer->kernel_cols = layer->out = width;
    return MGPU_OK;
}

static mgpu_status needs(const mgpu_layer *layer, const mgpu_layer_job *job,
                         mgpu_layer_needs *found) {
    const mgpu_backend *backend = job->device->backend;
    *found = (mgpu_layer_needs){
        backend->dense_needs(job->device, job->max_rows, layer->in, layer->out,
                             job->precision == MGPU_PRECISION_TF32),
        backend->dense_scratch_size(job->device, job->max_rows, job->trains_kernel ? layer->in : 0,
                                    layer->out)};
    return MGPU_OK;
}

static mgpu_status forward(const mgpu_layer_pass *p) {
    const mgpu_dense_forward_args args = {.x = p->x,
                                          .w = p->w,
                                          .bias = p->bias,
                                          .after = p->after,
                                          .y = p->y,
                                          .pre_activation = p->pre_activation,
                                          .gemm_context = p->gemm_context,
                                          .bias_bf16 = p->bias_bf16,
                                          .mask = p->mask};
    return p->device->backend->dense_forward(p->device, &args);
}

static mgpu_status backward_weights(const mgpu_layer_pass *p) {
    mgpu_dense_backward_weights_args args = {.x = p->x,
                                             .dy = p->dy,
                                             .dw = p->dw,
                                             .dbias = p->dbias,
                                             .accumulate = p->accumulate,
                                             .finite_check = p->finite_check,
                                             .scratch = p->scratch,
                                             .gemm_context = p->gemm_context};
    args.x.source.cols = p->dw.rows;
    return p->device->backend->dense_backward_weights(p->device, &args);
}

static mgpu_status backward_input(const mgpu_layer_pass *p) {
    const mgpu_dense_backward_input_args args = {.dy = p->dy,
                                                 .w = p->w,
                                                 .before = p->before,
                                                 .x = p->before_saved,
                                                 .dx = p->dx,
                                                 .gemm_context = p->gemm_context,
                                                 .mask = p->mask};
    return p->device->backend->dense_backward_input(p->device, &args);
}

const mgpu_layer_kind mgpu_dense_layer = {.name = "dense",
                                          .op = "Dense",
                                          .has_bias = true,
                                          .has_dropout = true,
                                          .parse = parse,
                                          .needs = needs,
                                          .forward = forward,
                                          .backward_weights = backward_weights,
                                          .backward_input = backward_input};
