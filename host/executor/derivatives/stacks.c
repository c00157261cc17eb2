#include "host/executor/derivatives/stacks.h"

#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/executor/buffers.h"
#include "host/executor/optimizer.h"

static void trace_values(const mgpu_plan *plan, mgpu_stacks *s) {
    const mgpu_network *n = &s->setup.primitives;
    s->of[0].has_tangents = true;
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++) {
        mgpu_value_stacks *out = &s->of[node->out->number];
        out->leads_to_weights = plan->optimizer && !mgpu_is_literal(node, plan->network) &&
                                mgpu_optimizer_trains_node(plan->optimizer, node);
        for (int j = 0; j < node->input_count && node->op != &mgpu_row_max_op; j++) {
            out->has_tangents |= s->of[node->in[j]->number].has_tangents;
            out->leads_to_weights |= s->of[node->in[j]->number].leads_to_weights;
        }
    }
}

static int64_t floats_of(const mgpu_stacks *s, int value, int channels) {
    return mgpu_size_mul(mgpu_padded(s->setup.primitives.values[value].cols),
                         s->of[value].has_tangents ? channels : 1);
}

/* From `floats` on, and returns their end. As in host/executor/buffers.c, a stack goes to the first
 * value that has none, and then to each that is made after the one before was last read. */
static int64_t share_stacks(mgpu_stacks *s, int channels, int64_t floats) {
    const mgpu_network *n = &s->setup.primitives;
    for (int v = 0; v <= n->count; v++)
        s->of[v].shared = n->values[v].is_constant && !s->of[v].leads_to_weights ? 0 : -1;
    for (int first = 0; first <= n->count; first++) {
        int64_t largest = 0;
        for (int v = first; v <= n->count && (v == first || largest > 0); v++) {
            if (s->of[v].shared >= 0)
                continue;
            s->of[v].shared = floats;
            largest = mgpu_max(largest, floats_of(s, v, channels));
            v = n->values[v].last_use + 1;
        }
        floats = mgpu_size_add(floats, largest);
    }
    return floats;
}

/* Returns the floats for each row. */
static int64_t lay_out(const mgpu_plan *plan, mgpu_stacks *s) {
    const mgpu_network *n = &s->setup.primitives;
    const int all = mgpu_channel_count(s->setup.channels);
    const bool predicts_in_reverse = s->setup.is_reverse && !plan->optimizer;
    int64_t floats = 0;
    s->keeps_values = s->setup.is_reverse || plan->optimizer;
    for (int v = 0; s->keeps_values && v <= n->count; v++) {
        s->of[v].own = floats;
        if (!n->values[v].is_constant)
            floats = mgpu_size_add(floats, floats_of(s, v, predicts_in_reverse ? 1 : all));
    }
    return share_stacks(s, predicts_in_reverse ? all - 1 : all, floats);
}

/* By the shapes alone, as a step's bits follow it. With fewer rows in a GEMM, the weights would be
 * read too often. */
static int64_t choose_pass_rows(const mgpu_plan *plan, const mgpu_stacks *s, int64_t row_floats) {
    enum { GEMM_ROWS = 512 };
    const int64_t pass_floats = 2 * plan->device->backend->pass_bytes / (int64_t)sizeof(float);
    const int64_t rows = mgpu_max(mgpu_ceil_div(GEMM_ROWS, mgpu_channel_count(s->setup.channels)),
                                  pass_floats / mgpu_max(1, row_floats));
    return mgpu_min(plan->max_rows, mgpu_floor_power_of_two(rows));
}

/* A prediction takes no workspace, and so no vendor's GEMM, whose bits could follow the place at
 * which the tangents start. */
static mgpu_status ask_nodes(mgpu_plan *plan, mgpu_stacks *s) {
    const mgpu_network *n = &s->setup.primitives;
    mgpu_op_job job = {.device = plan->device,
                       .max_rows = s->pass_rows * mgpu_channel_count(s->setup.channels),
                       .trains = true,
                       .members = 1};
    int64_t scratch = 0, workspace = 0;
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++) {
        mgpu_op_needs needs = {0};
        job.trains_kernel = plan->optimizer && !mgpu_is_literal(node, plan->network) &&
                            mgpu_optimizer_trains(plan->optimizer, node->kernel);
        if (node->op->needs && (plan->optimizer || node->op->fill_table))
            MGPU_TRY(node->op->needs(node, &job, &needs));
        MGPU_TRY(mgpu_make_table(plan, node, &job, needs, &s->of[node->out->number].table));
        scratch = mgpu_max(scratch, needs.scratch_bytes);
        workspace = mgpu_max(workspace, needs.gemm.workspace_bytes);
    }
    s->gemm_context.planned_rows = job.max_rows;
    if (workspace > 0)
        MGPU_TRY(mgpu_plan_reserve(plan, "the products' workspace", workspace,
                                   &s->gemm_context.workspace));
    return mgpu_plan_reserve(plan, "the partial weight gradients", scratch, &s->scratch);
}

static mgpu_status reserve_for_loss(mgpu_plan *plan, mgpu_stacks *s) {
    const int64_t column = s->pass_rows * (int64_t)sizeof(float);
    MGPU_TRY(mgpu_plan_reserve(plan, "the loss",
                               plan->device->backend->loss_scratch_size(plan->device),
                               &s->loss_scratch));
    MGPU_TRY(mgpu_plan_reserve(plan, "the loss", sizeof(mgpu_loss_sums), &s->loss_sums));
    MGPU_TRY(mgpu_plan_reserve(plan, "the loss", column, &s->row_losses));
    return mgpu_plan_reserve(plan, "the loss", column * mgpu_padded(plan->network->outputs),
                             &s->output_gradient);
}

static mgpu_status make_state(mgpu_plan *plan) {
    mgpu_derivative_setup setup;
    mgpu_status status = mgpu_derivative_setup_init(&setup, plan);
    const size_t values = (size_t)setup.primitives.count + 1;
    mgpu_stacks *s = status == MGPU_OK ? calloc(1, sizeof *s + values * sizeof *s->of) : NULL;
    if (!s) {
        mgpu_derivative_setup_release(&setup);
        return status == MGPU_OK ? MGPU_OUT_OF_MEMORY("the plan") : status;
    }
    s->setup = setup;
    plan->state = s;
    return MGPU_OK;
}

mgpu_status mgpu_stacks_prepare(mgpu_plan *plan, mgpu_chain_fit unused) {
    (void)unused;
    MGPU_TRY(make_state(plan));
    mgpu_stacks *s = plan->state;
    trace_values(plan, s);
    MGPU_REQUIRE(s->of[s->setup.primitives.count].has_tangents,
                 "the network's outputs do not depend on its inputs");
    const int64_t row_floats = lay_out(plan, s);
    s->pass_rows = choose_pass_rows(plan, s, row_floats);
    void *memory;
    MGPU_TRY(mgpu_plan_reserve(plan, "the activations and their tangents",
                               mgpu_size_mul(row_floats, s->pass_rows * (int64_t)sizeof(float)),
                               &memory));
    s->memory = memory;
    MGPU_TRY(mgpu_derivative_setup_place(&s->setup, plan, false));
    MGPU_TRY(ask_nodes(plan, s));
    return plan->derivatives->loss_weight > 0 ? reserve_for_loss(plan, s) : MGPU_OK;
}
