/* A linear node runs twice: on the values, and then on all their tangents as further rows, with no
 * bias and with zeros for its constants. An elementwise node applies the chain rule. */
#include "host/executor/derivatives/passes.h"

#include "host/core/matrix.h"
#include "host/core/ranges.h"
#include "host/executor/optimizer.h"

typedef mgpu_tangent_pass pass;

static const mgpu_network *primitives_of(const pass *p) {
    return &p->stacks->setup.primitives;
}

static const mgpu_value_stacks *stacks_of(const pass *p, const mgpu_value *value) {
    return &p->stacks->of[value->number];
}

static int channels_of(const pass *p, const mgpu_value *value) {
    return stacks_of(p, value)->has_tangents ? mgpu_channel_count(p->stacks->setup.channels) : 1;
}

/* ---- Where things are ---- */

static mgpu_matrix parameter_of(const pass *p, int index, const float *flat) {
    if (index == MGPU_NO_PARAMETER)
        return (mgpu_matrix){0};
    return mgpu_parameter_in(&primitives_of(p)->parameters.list[index],
                             flat + p->member * p->plan->network->member_floats, MGPU_F32);
}

static mgpu_matrix broadcast(const pass *p, const mgpu_node *constant) {
    const int64_t offset = primitives_of(p)->parameters.list[constant->kernel].offset;
    void *data = mgpu_is_literal(constant, p->plan->network)
                     ? mgpu_in_copy(&p->stacks->setup, 0, offset)
                     : parameter_of(p, constant->kernel, p->plan->weights).data;
    mgpu_matrix m = mgpu_matrix_strided(data, MGPU_F32, p->rows, constant->out->cols, 0);
    m.col_stride = constant->kernel_cols > 1;
    return m;
}

static mgpu_stack stack_at(const pass *p, int value, int64_t start) {
    const int64_t cols = primitives_of(p)->values[value].cols, ld = mgpu_padded(cols);
    return (mgpu_stack){mgpu_matrix_strided(p->stacks->memory + start * p->stacks->pass_rows,
                                            MGPU_F32, p->rows, cols, ld),
                        p->stacks->of[value].has_tangents ? p->rows * ld : 0};
}

mgpu_stack mgpu_pass_values(const pass *p, int value) {
    const mgpu_value_stacks *of = &p->stacks->of[value];
    if (primitives_of(p)->values[value].is_constant)
        return (mgpu_stack){broadcast(p, &primitives_of(p)->nodes[value - 1]), 0};
    return stack_at(p, value, p->stacks->keeps_values ? of->own : of->shared);
}

mgpu_stack mgpu_pass_gradients(const pass *p, int value) {
    return stack_at(p, value, p->stacks->of[value].shared);
}

static mgpu_matrix zeros_like(const pass *p, mgpu_matrix m) {
    const mgpu_derivative_setup *setup = &p->stacks->setup;
    return mgpu_matrix_strided(mgpu_in_copy(setup, 0, setup->zeros), MGPU_F32, m.rows, m.cols, 0);
}

/* Channels [first, end) as one matrix. */
static mgpu_matrix rows_of(const pass *p, mgpu_stack stack, int first, int end) {
    mgpu_matrix m = mgpu_stack_from(stack, first).first;
    m.rows *= end - first;
    return first > 0 && stack.apart == 0 ? zeros_like(p, m) : m;
}

/* What all of a linear node's functions get, for those channels. */
static mgpu_op_call call_at(const pass *p, const mgpu_node *node, int first, int end) {
    mgpu_op_call call = {.device = p->plan->device,
                         .node = node,
                         .training = p->batch != NULL,
                         .max_rows = p->stacks->gemm_context.planned_rows,
                         .gemm_context = p->stacks->gemm_context,
                         .w = parameter_of(p, node->kernel, p->plan->weights),
                         .table = stacks_of(p, node->out)->table,
                         .scratch = p->stacks->scratch};
    for (int j = 0; j < node->input_count; j++)
        call.x[j] = mgpu_rows_of(rows_of(p, mgpu_pass_values(p, node->in[j]->number), first, end));
    return call;
}

static mgpu_chain_rule_args chain_rule_at(const pass *p, const mgpu_node *node,
                                          bool with_tangents) {
    const mgpu_derivative_setup *setup = &p->stacks->setup;
    mgpu_chain_rule_args args = {.instruction = mgpu_instruction_of(node),
                                 .laplacian_weights =
                                     setup->prepare.copy + setup->prepare.laplacian_weights,
                                 .row_weights = p->batch ? p->batch->terms.row_weights : NULL,
                                 .y = mgpu_pass_values(p, node->out->number)};
    if (with_tangents && stacks_of(p, node->out)->has_tangents)
        args.channels = setup->channels;
    for (int j = 0; j < node->input_count; j++)
        args.x[j] = mgpu_pass_values(p, node->in[j]->number);
    return args;
}

/* ---- Forward ---- */

static mgpu_status forward_linear(const pass *p, const mgpu_node *node, int first, int end) {
    mgpu_op_call call = call_at(p, node, first, end);
    call.y = rows_of(p, mgpu_pass_values(p, node->out->number), first, end);
    if (first == 0)
        call.bias = parameter_of(p, node->bias, p->plan->weights).data;
    return first < end ? node->op->forward(&call) : MGPU_OK;
}

static mgpu_status forward_node(const pass *p, const mgpu_node *node, mgpu_forward_part part) {
    if (node->op->is_elementwise) {
        const mgpu_chain_rule_args args = chain_rule_at(p, node, part != MGPU_VALUES_ALONE);
        return p->plan->device->backend->chain_rule(p->plan->device, &args);
    }
    if (part != MGPU_TANGENTS_ALONE)
        MGPU_TRY(forward_linear(p, node, 0, 1));
    return part == MGPU_VALUES_ALONE ? MGPU_OK
                                     : forward_linear(p, node, 1, channels_of(p, node->out));
}

mgpu_status mgpu_pass_forward(const pass *p, mgpu_forward_part part) {
    const mgpu_network *n = primitives_of(p);
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++)
        if (!node->out->is_constant)
            MGPU_TRY(MGPU_IN_RANGE(node->name, forward_node(p, node, part)));
    return MGPU_OK;
}

/* ---- Back to a node's inputs ---- */

static bool needs_gradient(const pass *p, const mgpu_value *value, bool is_reverse) {
    return is_reverse ? stacks_of(p, value)->has_tangents : stacks_of(p, value)->leads_to_weights;
}

/* A value's last reader comes first on the way back, and so writes; the others add. */
static bool adds_to(const mgpu_node *node, int input) {
    bool adds = node->out->number - 1 < node->in[input]->last_use;
    for (int j = 0; j < input; j++)
        adds |= node->in[j] == node->in[input];
    return adds;
}

static mgpu_status back_through_function(const pass *p, const mgpu_node *node, bool is_reverse) {
    mgpu_chain_rule_backward_args args = {.forward = chain_rule_at(p, node, true),
                                          .dy = mgpu_pass_gradients(p, node->out->number),
                                          .is_reverse = is_reverse};
    for (int j = 0; j < node->input_count; j++) {
        if (needs_gradient(p, node->in[j], is_reverse))
            args.dx[j] = mgpu_pass_gradients(p, node->in[j]->number);
        args.accumulate |= (uint32_t)adds_to(node, j) << j;
    }
    return p->plan->device->backend->chain_rule_backward(p->plan->device, &args);
}

static mgpu_status multiply_by_transposed(const pass *p, const mgpu_op_call *call) {
    const mgpu_derivative_setup *setup = &p->stacks->setup;
    const float *w = mgpu_in_copy(setup, p->member, setup->transposed[call->node->out->number - 1]);
    const mgpu_dense_forward_args args = {
        .x = mgpu_rows_of(call->dy),
        .w = mgpu_matrix_strided(w, MGPU_F32, call->dy.cols, call->dx.cols, call->dx.row_stride),
        .y = call->dx,
        .accumulate = call->accumulate,
        .gemm_context.independent_rows = true};
    return call->device->backend->dense_forward(call->device, &args);
}

/* A sum's gradient does not depend on its terms, but its kernel reads them. So it gets zeros. */
static mgpu_status back_through_linear(const pass *p, const mgpu_node *node, int input,
                                       bool is_reverse) {
    const mgpu_value *value = node->in[input];
    const int count = channels_of(p, value) - is_reverse;
    mgpu_op_call call = call_at(p, node, 0, 1);
    call.dy = rows_of(p, mgpu_pass_gradients(p, node->out->number), 0, count);
    call.dx = rows_of(p, mgpu_pass_gradients(p, value->number), 0, count);
    call.x[0].source = zeros_like(p, call.dx);
    call.input = input;
    call.accumulate = adds_to(node, input);
    if (node->op == &mgpu_dense_op && p->stacks->setup.transposed)
        return multiply_by_transposed(p, &call);
    return node->op->backward_input(&call);
}

static mgpu_status back_through(const pass *p, const mgpu_node *node, bool is_reverse) {
    if (node->op->is_elementwise)
        return back_through_function(p, node, is_reverse);
    for (int j = 0; j < node->input_count; j++)
        if (needs_gradient(p, node->in[j], is_reverse))
            MGPU_TRY(back_through_linear(p, node, j, is_reverse));
    return MGPU_OK;
}

mgpu_status mgpu_pass_reverse(const pass *p) {
    const mgpu_network *n = primitives_of(p);
    for (int i = n->count - 1; i >= 0; i--)
        if (needs_gradient(p, n->nodes[i].out, true))
            MGPU_TRY(MGPU_IN_RANGE(n->nodes[i].name, back_through(p, &n->nodes[i], true)));
    return MGPU_OK;
}

/* ---- Back to the weights ---- */

static mgpu_status backward_weights(const pass *p, const mgpu_node *node, int first, int end) {
    const mgpu_optimizer *optimizer = p->plan->optimizer;
    mgpu_op_call call = call_at(p, node, first, end);
    call.dy = rows_of(p, mgpu_pass_gradients(p, node->out->number), first, end);
    call.dw = parameter_of(p, node->kernel, optimizer->gradients);
    if (!mgpu_optimizer_trains(optimizer, node->kernel))
        call.dw.rows = 0;
    if (first == 0 && mgpu_optimizer_trains(optimizer, node->bias))
        call.dbias = parameter_of(p, node->bias, optimizer->gradients).data;
    call.accumulate = p->batch->accumulate || first > 0;
    call.finite_check = (mgpu_finite_check){&p->batch->state->non_finite, p->batch->gradient_limit};
    return first < end && (call.dw.rows > 0 || call.dbias) ? node->op->backward_weights(&call)
                                                           : MGPU_OK;
}

static mgpu_status backward_node(const pass *p, const mgpu_node *node) {
    MGPU_TRY(backward_weights(p, node, 0, 1));
    MGPU_TRY(backward_weights(p, node, 1, channels_of(p, node->out)));
    return back_through(p, node, false);
}

mgpu_status mgpu_pass_backward(const pass *p) {
    const mgpu_network *n = primitives_of(p);
    for (int i = n->count - 1; i >= 0; i--)
        if (needs_gradient(p, n->nodes[i].out, false))
            MGPU_TRY(MGPU_IN_RANGE(n->nodes[i].name, backward_node(p, &n->nodes[i])));
    return MGPU_OK;
}
