#include "host/executor/buffers.h"

#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/executor/fused.h"
#include "host/executor/optimizer.h"

static int64_t row_bytes_of(int64_t cols, mgpu_dtype type) {
    return mgpu_padded(cols) * mgpu_dtype_size(type);
}

static mgpu_status reserve_rows(mgpu_plan *plan, int64_t cols, mgpu_dtype type, void **buffer) {
    const int64_t bytes = mgpu_size_mul(plan->max_rows, row_bytes_of(cols, type));
    return mgpu_plan_reserve(plan, "the activations", bytes, buffer);
}

/* ---- Shared buffers ---- */

/* A value lives from the node that makes it to the last that reads it, and its gradient over the
 * same nodes on the way back. A run reads its inputs until it has written its output. */
static void find_last_reads(const mgpu_network *n, mgpu_buffers *b) {
    for (int i = 0; i < n->count; i++) {
        int launch = (int)mgpu_max(i, b->of[i].fused_end - 1);
        while (n->nodes[i].op->is_elementwise && b->of[launch].elementwise.expression.length == 0)
            launch++;
        b->of[i].last_read = i;
        for (int j = 0; j < n->nodes[i].input_count; j++) {
            const int maker = n->nodes[i].in[j]->number - 1;
            if (maker >= 0)
                b->of[maker].last_read = (int)mgpu_max(b->of[maker].last_read, launch);
        }
    }
}

/* In inference the last node's buffer is the caller's. A constant needs one only for its gradient.
 */
static bool lacks_buffer(const mgpu_plan *plan, const mgpu_buffers *b, int i) {
    const mgpu_value *value = plan->network->nodes[i].out;
    if (b->of[i].shared || (i == plan->network->count - 1 && !plan->optimizer))
        return false;
    return value->is_constant ? b->of[i].leads_to_weights : mgpu_is_stored(b, value);
}

static int next_without(const mgpu_plan *plan, const mgpu_buffers *b, int i) {
    while (i < plan->network->count && !lacks_buffer(plan, b, i))
        i++;
    return i;
}

/* A plan that is observed both predicts and trains. */
static mgpu_dtype shared_type(const mgpu_plan *plan, const mgpu_buffers *b, int i) {
    return !plan->optimizer ? b->of[i].type : plan->observer.call ? MGPU_F32 : b->type;
}

/* Each buffer goes to the first value that has none, and then to each that starts after the one
 * before has ended. In a chain, two buffers take turns. */
static mgpu_status reserve_shared(mgpu_plan *plan, mgpu_buffers *b) {
    const mgpu_network *n = plan->network;
    find_last_reads(n, b);
    for (int first; (first = next_without(plan, b, 0)) < n->count;) {
        int64_t row_bytes = 0;
        for (int i = first; i < n->count; i = next_without(plan, b, b->of[i].last_read + 1))
            row_bytes =
                mgpu_max(row_bytes, row_bytes_of(n->nodes[i].out->cols, shared_type(plan, b, i)));
        void *buffer;
        MGPU_TRY(mgpu_plan_reserve(plan, "the activations",
                                   mgpu_size_mul(plan->max_rows, b->members * row_bytes), &buffer));
        for (int i = first; i < n->count; i = next_without(plan, b, b->of[i].last_read + 1))
            b->of[i].shared = buffer;
    }
    return MGPU_OK;
}

/* ---- Types ---- */

/* A value is rounded to bf16 only where a GEMM or cuDNN needs that. So a logarithm of the inputs,
 * or a norm of a layer's outputs, sees all their digits. */
static void choose_types(const mgpu_network *n, mgpu_buffers *b) {
    b->input_type = MGPU_F32;
    for (int i = 0; i < n->count; i++) {
        const mgpu_node *node = &n->nodes[i];
        b->of[i].type = node->window_shape.size > 0 ? b->type : MGPU_F32;
        if (!node->op->needs_working_type || mgpu_node_is_encoding(node))
            continue;
        const int maker = node->in[0]->number - 1;
        *(maker < 0 ? &b->input_type : &b->of[maker].type) = b->type;
    }
}

/* ---- Runs of elementwise nodes ---- */

static void find_elementwise_runs(const mgpu_network *n, mgpu_buffers *b) {
    for (int i = 0; i < n->count; i++) {
        if (!n->nodes[i].op->is_elementwise)
            continue;
        const mgpu_elementwise_run run = mgpu_longest_elementwise_run(n, i);
        for (; i < run.last; i++)
            b->of[i].is_in_run = n->nodes[i].op->is_elementwise;
        b->of[i].elementwise = run;
    }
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

mgpu_status mgpu_make_table(mgpu_plan *plan, const mgpu_node *node, const mgpu_op_job *job,
                            mgpu_op_needs needs, void **table) {
    if (needs.table_entries == 0)
        return MGPU_OK;
    int32_t *entries = calloc((size_t)needs.table_entries, sizeof *entries);
    if (!entries)
        return MGPU_OUT_OF_MEMORY("the plan");
    node->op->fill_table(node, job, entries);
    const mgpu_status status =
        mgpu_plan_upload(plan, entries, needs.table_entries * (int64_t)sizeof *entries, table);
    free(entries);
    return status;
}

static mgpu_status ask_node(mgpu_plan *plan, mgpu_buffers *b, int i) {
    const mgpu_node *node = &plan->network->nodes[i];
    const mgpu_optimizer *optimizer = plan->optimizer;
    b->of[i].leads_to_weights = optimizer && mgpu_optimizer_trains_node(optimizer, node);
    for (int j = 0; j < node->input_count; j++)
        b->of[i].leads_to_weights |= mgpu_leads_to_weights(b, node->in[j]);
    const mgpu_op_job job = {plan->device,
                             plan->precision,
                             plan->max_rows,
                             optimizer != NULL,
                             optimizer && mgpu_optimizer_trains(optimizer, node->kernel),
                             b->members};
    b->of[i].needs.gemm.plain_input = true;
    MGPU_TRY(node->op->needs ? node->op->needs(node, &job, &b->of[i].needs) : MGPU_OK);
    if (b->members > 1 && node->op == &mgpu_dense_op) /* no vendor's library takes the batch */
        b->of[i].needs.gemm = (mgpu_dense_needs){0};
    return mgpu_make_table(plan, node, &job, b->of[i].needs, &b->of[i].table);
}

static bool needs_plain_input(const mgpu_network *n, const mgpu_buffers *b) {
    bool needs = b->input_type == MGPU_BF16;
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
    b->gemm_context.bf16 = plan->precision == MGPU_PRECISION_BF16 && b->type == MGPU_F32;
    b->gemm_context.planned_rows = plan->max_rows;
    return bytes > 0 ? mgpu_plan_reserve(plan, "the products' workspace", bytes,
                                         &b->gemm_context.workspace)
                     : MGPU_OK;
}

/* For the input gradient of the one node that reads node i's value. */
static mgpu_status reserve_mask(mgpu_plan *plan, mgpu_buffers *b, int i) {
    const mgpu_node *node = &plan->network->nodes[i];
    if (node->out->uses != 1 || node->op->is_elementwise ||
        node->after.activation != MGPU_ACTIVATION_RELU)
        return MGPU_OK;
    const int64_t bytes = b->of[node->out->last_use].needs.gemm.input_mask_bytes;
    return bytes > 0 ? mgpu_plan_reserve(plan, "the ReLU masks", bytes, &b->of[i].mask.bits)
                     : MGPU_OK;
}

static mgpu_status reserve_for_training(mgpu_plan *plan, mgpu_buffers *b, int64_t scratch) {
    const mgpu_network *n = plan->network;
    for (int i = 0; i < n->count; i++) {
        const mgpu_node *node = &n->nodes[i];
        const mgpu_dtype type = b->of[i].type;
        const int64_t cols = b->members * mgpu_padded(node->out->cols);
        if (mgpu_is_stored(b, node->out))
            MGPU_TRY(reserve_rows(plan, cols, type, &b->of[i].output));
        if (mgpu_gradient_needs_input(mgpu_plan_nonlinearity(plan, NULL, node).activation))
            MGPU_TRY(reserve_rows(plan, cols, type, &b->of[i].pre_activation));
        MGPU_TRY(reserve_mask(plan, b, i));
        scratch = mgpu_max(scratch, b->of[i].needs.scratch_bytes);
    }
    MGPU_TRY(mgpu_plan_reserve(plan, "the partial weight gradients", scratch, &b->scratch));
    if (plan->own_loss)
        MGPU_TRY(mgpu_own_loss_reserve(plan, &b->own_loss));
    return mgpu_plan_reserve(plan, "the loss",
                             b->members * plan->device->backend->loss_scratch_size(plan->device),
                             &b->loss_scratch);
}

/* In training, beyond this many multiply-adds a member's pass takes far longer than its launches.
 * It is then better off alone: with a vendor's GEMMs, and in one member's memory. */
static int members_together(const mgpu_plan *plan) {
    const int64_t work = mgpu_size_mul(plan->max_rows, plan->network->member_floats);
    return plan->optimizer && work > (int64_t)1 << 33
               ? 1
               : mgpu_batched_members(plan->device, plan->network);
}

mgpu_status mgpu_layered_prepare(mgpu_plan *plan, mgpu_chain_fit unused) {
    (void)unused;
    const mgpu_network *n = plan->network;
    mgpu_buffers *b = plan->state = calloc(1, sizeof *b + (size_t)n->count * sizeof *b->of);
    if (!b)
        return MGPU_OUT_OF_MEMORY("the plan");
    b->type = plan->weights_bf16 ? MGPU_BF16 : MGPU_F32;
    b->members = members_together(plan);
    plan->batches_members = b->members > 1;
    for (int i = 0; i < n->count; i++)
        MGPU_TRY(ask_node(plan, b, i));
    choose_types(n, b);
    find_elementwise_runs(n, b);
    int64_t fused_scratch = 0;
    if (plan->wanted != MGPU_EXECUTOR_LAYERED && b->members == 1)
        MGPU_TRY(find_runs(plan, b, &fused_scratch));
    if (needs_plain_input(n, b))
        MGPU_TRY(reserve_rows(plan, n->inputs, b->input_type, &b->input));
    MGPU_TRY(reserve_shared(plan, b));
    MGPU_TRY(reserve_gemm_workspace(plan, b));
    return plan->optimizer ? reserve_for_training(plan, b, fused_scratch) : MGPU_OK;
}
