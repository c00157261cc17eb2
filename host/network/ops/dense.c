/* Dense layers, whose word is their width. */
#include <stdio.h>

#include "host/core/text.h"
#include "host/network/node.h"

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    (void)network;
    const long long width = mgpu_parse_integer(node->word);
    /* The limit lets any class fit an MGPU_I32 label. */
    if (width < 1 || width > INT32_MAX)
        return MGPU_ERROR_NOT_FOUND;
    snprintf(node->word, sizeof node->word, "%lld", width); /* with no leading zeros */
    node->kernel_rows = node->in[0]->cols;
    node->kernel_cols = node->out->cols = width;
    return MGPU_OK;
}

/* The last node may write a prediction straight into the caller's array. A vendor's algorithm would
 * then follow that array's alignment, and the bits with it. */
static bool may_use_workspace(const mgpu_node *node, bool trains) {
    return trains || node->out->uses > 0;
}

static mgpu_status needs(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found) {
    const mgpu_backend *backend = job->device->backend;
    const mgpu_dense_job layer = {.rows = job->max_rows,
                                  .in = node->in[0]->cols,
                                  .out = node->out->cols,
                                  .precision = job->precision,
                                  .independent_rows = !job->trains,
                                  .has_activation = node->after.activation != MGPU_ACTIVATION_NONE};
    *found = (mgpu_op_needs){
        .scratch_bytes = backend->dense_scratch_size(job->device, job->members * job->max_rows,
                                                     job->trains_kernel ? layer.in : 0, layer.out)};
    if (may_use_workspace(node, job->trains))
        found->gemm = backend->dense_needs(job->device, layer);
    return MGPU_OK;
}

static mgpu_status forward(const mgpu_op_call *p) {
    mgpu_dense_forward_args args = {.x = p->x[0],
                                    .w = p->w,
                                    .bias = p->bias,
                                    .after = p->after,
                                    .y = p->y,
                                    .pre_activation = p->pre_activation,
                                    .gemm_context = p->gemm_context,
                                    .bias_bf16 = p->bias_bf16,
                                    .mask = p->mask,
                                    .members = p->members};
    args.gemm_context.independent_rows = !p->training;
    if (!may_use_workspace(p->node, p->training))
        args.gemm_context.workspace = NULL;
    return p->device->backend->dense_forward(p->device, &args);
}

static mgpu_status backward_weights(const mgpu_op_call *p) {
    mgpu_dense_backward_weights_args args = {.x = p->x[0],
                                             .dy = p->dy,
                                             .dw = p->dw,
                                             .dbias = p->dbias,
                                             .accumulate = p->accumulate,
                                             .finite_check = p->finite_check,
                                             .scratch = p->scratch,
                                             .gemm_context = p->gemm_context,
                                             .members = p->members};
    args.x.source.cols = p->dw.rows;
    return p->device->backend->dense_backward_weights(p->device, &args);
}

static mgpu_status backward_input(const mgpu_op_call *p) {
    const mgpu_dense_backward_input_args args = {.dy = p->dy,
                                                 .w = p->w,
                                                 .before = p->before,
                                                 .x = p->before_saved,
                                                 .dx = p->dx,
                                                 .accumulate = p->accumulate,
                                                 .gemm_context = p->gemm_context,
                                                 .mask = p->mask,
                                                 .members = p->members};
    return p->device->backend->dense_backward_input(p->device, &args);
}

const mgpu_op mgpu_dense_op = {.name = "dense",
                               .tensorboard_op = "Dense",
                               .input_count = 1,
                               .fuses_activation_gradient = true,
                               .accumulates_dx = true,
                               .bias_name = "bias",
                               .takes_activation = true,
                               .needs_working_type = true,
                               .is_in_format_1 = true,
                               .has_dropout = true,
                               .infer = infer,
                               .needs = needs,
                               .forward = forward,
                               .backward_weights = backward_weights,
                               .backward_input = backward_input};
