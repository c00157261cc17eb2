#include "host/executor/buffers.h"

#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/model/optimizer.h"

static mgpu_status reserve_rows(mgpu_plan *plan, int64_t cols, mgpu_dtype type, void **buffer) {
    const int64_t bytes = mgpu_size_mul(plan->max_rows, mgpu_padded(cols) * mgpu_dtype_size(type));
    return mgpu_plan_reserve(plan, "the activations", bytes, buffer);
}

static mgpu_status reserve_spares(mgpu_plan *plan, mgpu_layered_memory *l) {
    const mgpu_network *network = &plan->model->network;
    const int users = plan->optimizer ? network->depth : network->depth - 1;
    for (int turn = 0; turn < 2 && turn < users; turn++) {
        int64_t widest = 0;
        for (int i = turn; i < users; i += 2)
            widest = mgpu_max(widest, network->layers[i].out);
        MGPU_TRY(reserve_rows(plan, widest, l->type, &l->spare[turn]));
    }
    return MGPU_OK;
}

static mgpu_status find_needs(const mgpu_plan *plan, int i, mgpu_layer_needs *needs) {
    const mgpu_model *model = plan->model;
    const mgpu_layer *layer = &model->network.layers[i];
    const mgpu_layer_job job = {
        model->device, model->precision, plan->max_rows, plan->optimizer != NULL,
        plan->optimizer && mgpu_optimizer_trains(plan->optimizer, layer->kernel)};
    return layer->kind->needs(layer, &job, needs);
}

static mgpu_status reserve_gemm_workspace(mgpu_plan *plan, mgpu_layered_memory *l) {
    int64_t bytes = 0;
    for (int i = 0; i < plan->model->network.depth; i++)
        bytes = mgpu_max(bytes, l->saved[i].needs.gemm_context.workspace_bytes);
    l->gemm_context.tf32 = plan->model->precision == MGPU_PRECISION_TF32;
    l->gemm_context.planned_rows = plan->max_rows;
    return bytes > 0 ? mgpu_plan_reserve(plan, "the products' workspace", bytes,
                                         &l->gemm_context.workspace)
                     : MGPU_OK;
}

/* For the input gradient of the layer above layer i. */
static mgpu_status reserve_mask(mgpu_plan *plan, mgpu_layered_memory *l, int i) {
    const mgpu_network *network = &plan->model->network;
    if (i == network->depth - 1 || network->layers[i].after.activation != MGPU_ACTIVATION_RELU)
        return MGPU_OK;
    const int64_t bytes = l->saved[i + 1].needs.gemm_context.input_mask_bytes;
    return bytes > 0 ? mgpu_plan_reserve(plan, "the ReLU masks", bytes, &l->saved[i].mask.bits)
                     : MGPU_OK;
}

static mgpu_status reserve_for_training(mgpu_plan *plan, mgpu_layered_memory *l) {
    const mgpu_network *network = &plan->model->network;
    const mgpu_device *device = plan->model->device;
    int64_t scratch = 0;
    for (int i = 0; i < network->depth; i++) {
        const mgpu_layer *layer = &network->layers[i];
        const mgpu_dtype type = i < network->depth - 1 ? l->type : MGPU_F32;
        MGPU_TRY(reserve_rows(plan, layer->out, type, &l->saved[i].output));
        if (mgpu_gradient_needs_input(layer->after.activation))
            MGPU_TRY(reserve_rows(plan, layer->out, type, &l->saved[i].pre_activation));
        MGPU_TRY(reserve_mask(plan, l, i));
        scratch = mgpu_max(scratch, l->saved[i].needs.scratch_bytes);
    }
    MGPU_TRY(mgpu_plan_reserve(plan, "the partial weight gradients", scratch, &l->scratch));
    if (plan->own_loss)
        MGPU_TRY(mgpu_own_loss_reserve(plan, &l->own_loss));
    return mgpu_plan_reserve(plan, "the loss", device->backend->loss_scratch_size(device),
                             &l->loss_scratch);
}

mgpu_status mgpu_layered_prepare(mgpu_plan *plan, mgpu_chain_fit unused) {
    (void)unused;
    const mgpu_network *network = &plan->model->network;
    mgpu_layered_memory *l = plan->state =
        calloc(1, sizeof *l + (size_t)network->depth * sizeof(mgpu_saved_layer));
    if (!l)
        return MGPU_OUT_OF_MEMORY("the plan");
    for (int i = 0; i < network->depth; i++)
        MGPU_TRY(find_needs(plan, i, &l->saved[i].needs));
    l->type = plan->model->weights_bf16 ? MGPU_BF16 : MGPU_F32;
    if (l->type == MGPU_BF16 || l->saved[0].needs.gemm_context.plain_input)
        MGPU_TRY(reserve_rows(plan, network->inputs, l->type, &l->input));
    MGPU_TRY(reserve_spares(plan, l));
    MGPU_TRY(reserve_gemm_workspace(plan, l));
    return plan->optimizer ? reserve_for_training(plan, l) : MGPU_OK;
}
