#include "host/executor/buffers.h"

#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/executor/fused.h"
#include "host/executor/optimizer.h"

static mgpu_status reserve_rows(mgpu_plan *plan, int64_t cols, mgpu_dtype type, void **buffer) {
    const int64_t bytes = mgpu_size_mul(plan->max_rows, mgpu_padded(cols) * mgpu_dtype_size(type));
    return mgpu_plan_reserve(plan, "the activations", bytes, buffer);
}

/* ---- Shared buffers ---- */

/* A value lives from the node that makes it to the last that reads it, and its gradient over the
 * same nodes on the way back. A fused run reads its input until it has written its output. */
static int last_reader(const mgpu_network *n, const mgpu_buffers *b, int node) {
    const int last = n->nodes[node].out->last_use;
    int end = last;
    for (int i = node + 1; i <= last; i++)
        if (n->nodes[i].in[0] == n->nodes[node].out)
            end = (int)mgpu_max(end, b->of[i].fused_end - 1);
    return end;
}

/* The first node from `i` on whose value still lacks a buffer. In inference the last one's is the
 * caller's. */
static int next_without(const mgpu_plan *plan, const mgpu_buffers *b, int i) {
    const int count = plan->network->count;
    while (i < count && (b->of[i].shared || b->of[i].is_in_run))
        i++;
    return i == count - 1 && !plan->optimizer ? count : i;
}

/* Each buffer goes to the first value that has none, and then to each that starts after the one
 * before has ended. In a chain, two buffers take turns. */
static mgpu_status reserve_shared(mgpu_plan *plan, mgpu_buffers *b) {
    const mgpu_network *n = plan->network;
    for (int first; (first = next_without(plan, b, 0)) < n->count;) {
        int64_t widest = 0;
        for (int i = first; i < n->count; i = next_without(plan, b, last_reader(n, b, i) + 1))
            widest = mgpu_max(widest, n->nodes[i].out->cols);
        void *buffer;
        MGPU_TRY(reserve_rows(plan, widest, b->type, &buffer));
        for (int i = first; i < n->count; i = next_without(plan, b, last_reader(n, b, i) + 1))
            b->of[i].shared = buffer;
    }
    return MGPU_OK;
}

/* ---- Fused runs ---- */

static bool is_preferred(mgpu_chain_fit fit) {
    return !fit.why_not && fit.preferred;
}

/* The fused kernels take no gradient from above and pass none below. So in training a run must end
 * the network, and all that feeds it must be frozen. */
static void find_run(const mgpu_plan *plan, mgpu_buffers *b, mgpu_run run, int64_t *scratch_bytes) {
    if (!plan->optimizer) {
        if (!is_preferred(mgpu_fused_fit(plan, run, MGPU_CHAIN_FORWARD)))
            return;
        b->of[run.first].fused_end = run.end;
        for (int i = run.first; i < run.end - 1; i++)
            b->of[i].is_in_run = true;
        return;
    }
    if (run.end < plan->network->count ||
        mgpu_leads_to_weights(b, plan->network->nodes[run.first].in[0]))
        return;
    const mgpu_chain_fit fit = mgpu_fused_fit(plan, run, MGPU_CHAIN_GRADIENTS);
    if (is_preferred(fit)) {
        b->fused_tail = run.first;
        *scratch_bytes = mgpu_max(*scratch_bytes, fit.scratch_bytes);
    }
}

static mgpu_status find_runs(mgpu_plan *plan, mgpu_buffers *b, int64_t *scratch_bytes) {
    const mgpu_network *n = plan->network;
    int64_t widest[2] = {0, 0};
    for (mgpu_run run = {0, 0}; run.end < n->count;) {
        run = mgpu_fusable_run(n, run.end);
        if (run.end - run.first < 2 || run.end - run.first == n->count)
            continue;
        find_run(plan, b, run, scratch_bytes);
        if (b->of[run.first].fused_end || b->fused_tail) {
            widest[0] = mgpu_max(widest[0], n->nodes[run.first].in[0]->cols);
            widest[1] = mgpu_max(widest[1], n->nodes[run.end - 1].out->cols);
        }
    }
    for (int i = 0; i < 2 && b->type == MGPU_BF16 && widest[i] > 0; i++)
        MGPU_TRY(reserve_rows(plan, widest[i], MGPU_F32, &b->fused_floats[i]));
    return MGPU_OK;
}

/* ---- What each node needs ---- */

static mgpu_status ask_node(const mgpu_plan *plan, mgpu_buffers *b, int i) {
    const mgpu_node *node = &plan->network->nodes[i];
    const mgpu_optimizer *optimizer = plan->optimizer;
    b->of[i].leads_to_weights = optimizer && mgpu_optimizer_trains_node(optimizer, node);
    for (int j = 0; j < node->input_count; j++)
        b->of[i].leads_to_weights |= mgpu_leads_to_weights(b, node->in[j]);
    const mgpu_op_job job = {plan->device, plan->precision, plan->max_rows, optimizer != NULL,
                             optimizer && mgpu_optimizer_trains(optimizer, node->kernel)};
    b->of[i].needs.gemm.plain_input = true;
    return node->op->needs ? node->op->needs(node, &job, &b->of[i].needs) : MGPU_OK;
}

static bool needs_plain_input(const mgpu_network *n, const mgpu_buffers *b) {
    bool needs = b->type == MGPU_BF16;
    for (int i = 0; i <= n->values[0].last_use; i++)
        for (int j = 0; j < n->nodes[i].input_count; j++)
            needs |= n->nodes[i].in[j]->number == 0 && b->of[i].needs.gemm.plain_input;
    return needs;
}

static mgpu_status reserve_gemm_workspace(mgpu_plan *plan, mgpu_buffers *b) {
    int64_t bytes = 0;
    for (int i = 0; i < plan->network->count; i++)
        bytes = mgpu_max(bytes, b->of[i].needs.gemm.workspace_bytes);
    b->gemm_context.tf32 = plan->precision == MGPU_PRECISION_TF32;
    b->gemm_context.planned_rows = plan->max_rows;
    return bytes > 0 ? mgpu_plan_reserve(plan, "the products' workspace", bytes,
                                         &b->gemm_context.workspace)
                     : MGPU_OK;
}

/* For the input gradient of the one node that reads node i's value. */
static mgpu_status reserve_mask(mgpu_plan *plan, mgpu_buffers *b, int i) {
    const mgpu_node *node = &plan->network->nodes[i];
    if (node->out->uses != 1 || node->after.activation != MGPU_ACTIVATION_RELU)
        return MGPU_OK;
    const int64_t bytes = b->of[node->out->last_use].needs.gemm.input_mask_bytes;
    return bytes > 0 ? mgpu_plan_reserve(plan, "the ReLU masks", bytes, &b->of[i].mask.bits)
                     : MGPU_OK;
}

static mgpu_status reserve_for_training(mgpu_plan *plan, mgpu_buffers *b, int64_t scratch) {
    const mgpu_network *n = plan->network;
    for (int i = 0; i < n->count; i++) {
        const mgpu_node *node = &n->nodes[i];
        const mgpu_dtype type = i < n->count - 1 ? b->type : MGPU_F32;
        MGPU_TRY(reserve_rows(plan, node->out->cols, type, &b->of[i].output));
        if (mgpu_gradient_needs_input(node->after.activation))
            MGPU_TRY(reserve_rows(plan, node->out->cols, type, &b->of[i].pre_activation));
        MGPU_TRY(reserve_mask(plan, b, i));
        scratch = mgpu_max(scratch, b->of[i].needs.scratch_bytes);
    }
    MGPU_TRY(mgpu_plan_reserve(plan, "the partial weight gradients", scratch, &b->scratch));
    if (plan->own_loss)
        MGPU_TRY(mgpu_own_loss_reserve(plan, &b->own_loss));
    return mgpu_plan_reserve(
        plan, "the loss", plan->device->backend->loss_scratch_size(plan->device), &b->loss_scratch);
}

mgpu_status mgpu_layered_prepare(mgpu_plan *plan, mgpu_chain_fit unused) {
    (void)unused;
    const mgpu_network *n = plan->network;
    mgpu_buffers *b = plan->state = calloc(1, sizeof *b + (size_t)n->count * sizeof *b->of);
    if (!b)
        return MGPU_OUT_OF_MEMORY("the plan");
    b->type = plan->weights_bf16 ? MGPU_BF16 : MGPU_F32;
    for (int i = 0; i < n->count; i++)
        MGPU_TRY(ask_node(plan, b, i));
    int64_t fused_scratch = 0;
    if (plan->wanted != MGPU_EXECUTOR_LAYERED)
        MGPU_TRY(find_runs(plan, b, &fused_scratch));
    if (needs_plain_input(n, b))
        MGPU_TRY(reserve_rows(plan, n->inputs, b->type, &b->input));
    MGPU_TRY(reserve_shared(plan, b));
    MGPU_TRY(reserve_gemm_workspace(plan, b));
    return plan->optimizer ? reserve_for_training(plan, b, fused_scratch) : MGPU_OK;
}
