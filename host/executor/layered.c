/* The layered executor: a launch a node and pass, for any network on any device. Runs of nodes that
 * the back end can fuse take one launch. */
#include "host/executor/layered.h"

#include "host/core/matrix.h"
#include "host/core/ranges.h"
#include "host/executor/buffers.h"
#include "host/executor/fused.h"
#include "host/executor/optimizer.h"

/* One batch on its way through the network. */
typedef struct pass {
    const mgpu_plan *plan;
    const mgpu_train_batch *batch; /* NULL for inference */
    mgpu_buffers *buffers;
    const mgpu_node *nodes;
    int last;        /* node */
    int member;      /* of those in the buffers */
    bool is_stacked; /* all their rows go through the node as one batch */
    mgpu_rows inputs;
    /* Of the first member. The others' lie beside it in inference, and below it in training. */
    mgpu_matrix outputs;
    mgpu_matrix input_gradient; /* optional */
} pass;

static pass start_pass(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs) {
    return (pass){.plan = plan,
                  .buffers = plan->state,
                  .nodes = plan->network->nodes,
                  .last = plan->network->count - 1,
                  .inputs = inputs,
                  .outputs = outputs};
}

static pass start_training(const mgpu_plan *plan, const mgpu_train_batch *batch) {
    pass p = start_pass(plan, batch->inputs, mgpu_layered_outputs(plan, batch->rows));
    p.batch = batch;
    return p;
}

/* ---- Where things are ---- */

static mgpu_matrix parameter_of(const pass *p, int index, const void *flat, mgpu_dtype type) {
    if (index == MGPU_NO_PARAMETER || !flat)
        return (mgpu_matrix){0};
    const mgpu_network *n = p->plan->network;
    return mgpu_parameter_in(&n->parameters.list[mgpu_member_parameter(n, p->member, index)], flat,
                             type);
}

/* The member's rows of a buffer that is shaped as node i's value. */
static mgpu_matrix rows_in(const pass *p, int i, const void *buffer, mgpu_dtype type) {
    const int64_t rows = p->outputs.rows * (p->is_stacked ? p->buffers->members : 1);
    const mgpu_matrix first = mgpu_value_in(p->nodes[i].out, buffer, type, rows);
    return p->member == 0 ? first : mgpu_matrix_rows(first, p->member * rows, rows);
}

static bool lie_side_by_side(const pass *p, int i) {
    return i == p->last && !p->batch;
}

static mgpu_matrix output_of(const pass *p, int i) {
    const mgpu_node_buffers *of = &p->buffers->of[i];
    if (lie_side_by_side(p, i))
        return mgpu_matrix_columns(p->outputs, p->member * p->outputs.cols, p->outputs.cols);
    return rows_in(p, i, p->batch ? of->output : of->shared, of->type);
}

static mgpu_matrix broadcast(const pass *p, const mgpu_node *constant) {
    mgpu_matrix m = parameter_of(p, constant->kernel, p->plan->weights, MGPU_F32);
    m.rows = p->outputs.rows, m.row_stride = 0;
    m.cols = constant->out->cols, m.col_stride = constant->kernel_cols > 1;
    return m;
}

static mgpu_rows rows_of(const pass *p, const mgpu_value *value) {
    const mgpu_buffers *b = p->buffers;
    if (value->is_constant)
        return mgpu_rows_of(broadcast(p, &p->nodes[value->number - 1]));
    if (value->number > 0)
        return mgpu_rows_of(output_of(p, value->number - 1));
    return b->input ? mgpu_rows_of(mgpu_value_in(value, b->input, b->input_type, p->outputs.rows))
                    : p->inputs;
}

static mgpu_matrix pre_activation_of(const pass *p, int i) {
    const mgpu_node_buffers *of = &p->buffers->of[i];
    return of->pre_activation && p->batch ? rows_in(p, i, of->pre_activation, of->type)
                                          : (mgpu_matrix){0};
}

/* What the gradient of node i's activation is found from. */
static mgpu_matrix saved_of(const pass *p, int i) {
    return p->buffers->of[i].pre_activation ? pre_activation_of(p, i) : output_of(p, i);
}

/* The gradient by node i's value, and once its activation is undone, by what went into that. */
static mgpu_matrix gradient_at(const pass *p, int i) {
    return rows_in(p, i, p->buffers->of[i].shared, p->buffers->type);
}

static mgpu_matrix gradient_of(const pass *p, const mgpu_value *value) {
    return value->number > 0 ? gradient_at(p, value->number - 1) : p->input_gradient;
}

mgpu_matrix mgpu_layered_outputs(const mgpu_plan *plan, int64_t rows) {
    const mgpu_buffers *b = plan->state;
    return mgpu_value_in(mgpu_network_last(plan->network)->out,
                         b->of[plan->network->count - 1].output, MGPU_F32, rows);
}

mgpu_matrix mgpu_layered_output_gradient(const mgpu_plan *plan, int64_t rows) {
    const pass p = start_training(plan, &(mgpu_train_batch){.rows = rows});
    return gradient_at(&p, p.last);
}

/* It is fp32, except that cuDNN needs a convolution's gradients in the type of its images. */
mgpu_matrix mgpu_layered_input_gradient(const mgpu_plan *plan, void *memory, int64_t rows) {
    const mgpu_buffers *b = plan->state;
    const mgpu_value *input = plan->network->values;
    return mgpu_value_in(input, memory, mgpu_image_is_given(input->image) ? b->type : MGPU_F32,
                         rows);
}

static mgpu_nonlinearity nonlinearity_of(const pass *p, int i) {
    mgpu_nonlinearity f = mgpu_plan_nonlinearity(p->plan, p->batch, &p->nodes[i]);
    f.seed = mgpu_member_seed(f.seed, p->member);
    return f;
}

/* ---- Ensembles ---- */

/* A dense node takes all the members in one launch. */
static bool batches_members(const pass *p, const mgpu_node *node) {
    return p->buffers->members > 1 && node->op == &mgpu_dense_op && !node->in[0]->is_constant;
}

static mgpu_member_batch batch_of_members(const pass *p, int i) {
    const mgpu_matrix y = output_of(p, i);
    return (mgpu_member_batch){.count = p->buffers->members,
                               .x_rows = p->nodes[i].in[0]->number > 0 ? y.rows : 0,
                               .weights = p->plan->network->member_floats,
                               .y = lie_side_by_side(p, i) ? y.cols : y.rows * y.row_stride};
}

/* So does an expression whose operands all have one member's rows after another's. */
static bool stacks_members(const pass *p, int i) {
    const mgpu_elementwise_run *run = &p->buffers->of[i].elementwise;
    bool stacks = p->buffers->members > 1 && run->expression.length > 0 && !lie_side_by_side(p, i);
    for (int j = 0; stacks && j < run->expression.operands; j++)
        stacks = run->operands[j]->number > 0 && !run->operands[j]->is_constant;
    return stacks;
}

typedef mgpu_status (*node_work)(const pass *p, int i);

static mgpu_status for_each_member(const pass *p, int i, node_work work) {
    for (pass own = *p; own.member < p->buffers->members; own.member++)
        MGPU_TRY(work(&own, i));
    return MGPU_OK;
}

static mgpu_status for_stacked_members(const pass *p, int i, node_work work) {
    pass all = *p;
    all.is_stacked = true;
    return work(&all, i);
}

static mgpu_status for_all_members(const pass *p, int i, node_work work) {
    return batches_members(p, &p->nodes[i]) ? work(p, i) : for_each_member(p, i, work);
}

/* ---- Calling a node ---- */

/* What all three of a node's functions get. */
static mgpu_op_call call_at(const pass *p, int i) {
    const mgpu_plan *plan = p->plan;
    const mgpu_node *node = &p->nodes[i];
    const bool rounds = plan->weights_bf16 && !node->op->vector_name;
    mgpu_op_call call = {.device = plan->device,
                         .node = node,
                         .training = p->batch != NULL,
                         .precision = plan->precision,
                         .max_rows = plan->max_rows,
                         .gemm_context = p->buffers->gemm_context,
                         .w = rounds ? parameter_of(p, node->kernel, plan->weights_bf16, MGPU_BF16)
                                     : parameter_of(p, node->kernel, plan->weights, MGPU_F32),
                         .table = p->buffers->of[i].table,
                         .y = output_of(p, i),
                         .scratch = p->buffers->scratch};
    for (int j = 0; j < node->input_count; j++)
        call.x[j] = rows_of(p, node->in[j]);
    if (batches_members(p, node))
        call.members = batch_of_members(p, i);
    return call;
}

static mgpu_status show(const pass *p, mgpu_stage stage, int i, mgpu_matrix result) {
    const mgpu_observer *observer = &p->plan->observer;
    return observer->call ? observer->call(observer->context, stage, i, result) : MGPU_OK;
}

/* ---- Forward ---- */

static mgpu_status forward_expression(const pass *p, const mgpu_elementwise_run *run) {
    mgpu_map_args args = {.expression = run->expression,
                          .row_weights = p->batch ? p->batch->terms.row_weights : NULL,
                          .y = output_of(p, run->last)};
    for (int j = 0; j < run->expression.operands; j++)
        args.x[j] = rows_of(p, run->operands[j]).source;
    mgpu_device *device = p->plan->device;
    MGPU_TRY(MGPU_IN_RANGE(p->nodes[run->last].name, device->backend->map(device, &args)));
    return show(p, MGPU_STAGE_FORWARD, run->last, args.y);
}

/* See mgpu_node_is_encoding. Where another GEMM has its input rounded already, it stays so. */
static void multiply_in_fp32(const pass *p, mgpu_op_call *call) {
    if (call->node->in[0]->number == 0)
        call->x[0] = p->inputs;
    if (call->x[0].source.type == MGPU_BF16)
        return;
    call->w = parameter_of(p, call->node->kernel, p->plan->weights, MGPU_F32);
    call->gemm_context = (mgpu_gemm_context){0};
}

static mgpu_status forward_node(const pass *p, int i) {
    const mgpu_node *node = &p->nodes[i];
    if (!mgpu_is_stored(p->buffers, node->out))
        return MGPU_OK;
    if (node->op->is_elementwise)
        return forward_expression(p, &p->buffers->of[i].elementwise);
    mgpu_op_call call = call_at(p, i);
    if (mgpu_node_is_encoding(node))
        multiply_in_fp32(p, &call);
    call.bias = parameter_of(p, node->bias, p->plan->weights, MGPU_F32).data;
    call.bias_bf16 = parameter_of(p, node->bias, p->plan->weights_bf16, MGPU_BF16).data;
    call.after = nonlinearity_of(p, i);
    call.pre_activation = pre_activation_of(p, i);
    /* With a mask, cuBLASLt's ReLU may hide a NaN. It still shows in this kernel's gradient. */
    if (p->batch && mgpu_optimizer_trains(p->plan->optimizer, node->kernel))
        call.mask = &p->buffers->of[i].mask;
    MGPU_TRY(MGPU_IN_RANGE(node->name, node->op->forward(&call)));
    return show(p, MGPU_STAGE_FORWARD, i, call.y);
}

/* The rows' weights are those of one member. */
static mgpu_status forward_members(const pass *p, int i) {
    return stacks_members(p, i) && !(p->batch && p->batch->terms.row_weights)
               ? for_stacked_members(p, i, forward_node)
               : for_all_members(p, i, forward_node);
}

static mgpu_status convert(const pass *p, mgpu_matrix from, mgpu_matrix to) {
    const mgpu_convert_args args = {.from = from, .how.scale = 1, .to = to};
    return p->plan->device->backend->convert(p->plan->device, &args);
}

/* The fused kernels read the network's inputs where they lie, but no bf16. */
static mgpu_status fused_input(const pass *p, int first, mgpu_rows *rows) {
    const mgpu_value *value = p->nodes[first].in[0];
    *rows = value->number == 0 ? p->inputs : rows_of(p, value);
    const mgpu_matrix from = rows->source;
    if (from.type != MGPU_BF16)
        return MGPU_OK;
    rows->source = mgpu_value_in(value, p->buffers->fused_floats[0], MGPU_F32, from.rows);
    return convert(p, from, rows->source);
}

static mgpu_status forward_run(const pass *p, mgpu_run run) {
    mgpu_rows x;
    MGPU_TRY(fused_input(p, run.first, &x));
    const mgpu_matrix y = output_of(p, run.end - 1);
    if (y.type == MGPU_F32)
        return mgpu_fused_forward(p->plan, run, x, y);
    const mgpu_matrix floats =
        mgpu_value_in(p->nodes[run.end - 1].out, p->buffers->fused_floats[1], MGPU_F32, y.rows);
    MGPU_TRY(mgpu_fused_forward(p->plan, run, x, floats));
    return convert(p, floats, y);
}

/* The nodes before `end`. */
static mgpu_status forward(const pass *p, int end) {
    if (p->buffers->input) {
        const mgpu_gather_args args = {.rows = p->inputs,
                                       .batch = rows_of(p, p->plan->network->values).source};
        MGPU_TRY(p->plan->device->backend->gather(p->plan->device, &args));
        MGPU_TRY(show(p, MGPU_STAGE_INPUTS, 0, args.batch));
    }
    for (int i = 0; i < end;) {
        const mgpu_run run = {i, p->buffers->of[i].fused_end};
        MGPU_TRY(run.end ? forward_run(p, run) : forward_members(p, i));
        i = run.end ? run.end : i + 1;
    }
    return MGPU_OK;
}

mgpu_status mgpu_layered_forward(const mgpu_plan *plan, const mgpu_train_batch *batch) {
    const pass p = start_training(plan, batch);
    return MGPU_IN_RANGE("forward", forward(&p, p.last + 1));
}

static mgpu_loss_args loss_of(const pass *p, int last) {
    const mgpu_train_batch *batch = p->batch;
    return (mgpu_loss_args){.score = batch->score,
                            .terms = batch->terms,
                            .outputs = output_of(p, last),
                            .targets = batch->targets,
                            .gradient = gradient_at(p, last),
                            .gradient_scale = mgpu_train_batch_scale(batch),
                            .sums = &batch->state->batch,
                            .accumulate = batch->accumulate || p->member > 0,
                            .non_finite = &batch->state->non_finite,
                            .scratch = p->buffers->loss_scratch};
}

static mgpu_status run_own_loss(const pass *p, int last) {
    const mgpu_loss_args loss = loss_of(p, last);
    return mgpu_own_loss_run(p->plan, &p->buffers->own_loss, &loss);
}

mgpu_status mgpu_layered_score(const mgpu_plan *plan, const mgpu_train_batch *batch) {
    const pass p = start_training(plan, batch);
    if (plan->own_loss)
        return MGPU_IN_RANGE("loss", for_each_member(&p, p.last, run_own_loss));
    mgpu_loss_args loss = loss_of(&p, p.last);
    loss.members = p.buffers->members;
    return MGPU_IN_RANGE("loss", plan->device->backend->loss(plan->device, &loss));
}

/* ---- Backward ---- */

static bool needs_gradient(const pass *p, const mgpu_value *value) {
    return (p->input_gradient.data && !value->is_constant) ||
           mgpu_leads_to_weights(p->buffers, value);
}

/* A value's only reader undoes its activation, if it can. Several readers add their gradients up
 * first. */
static bool is_undone_by_reader(const pass *p, const mgpu_value *value) {
    return value->number > 0 && value->uses == 1 &&
           p->nodes[value->last_use].op->fuses_activation_gradient;
}

static mgpu_status undo_activation(const pass *p, int i) {
    const mgpu_activation_backward_args args = {.y = saved_of(p, i),
                                                .dy = gradient_at(p, i),
                                                .before = nonlinearity_of(p, i),
                                                .dx = gradient_at(p, i)};
    if (args.before.activation == MGPU_ACTIVATION_NONE && !args.before.dropout)
        return MGPU_OK;
    return p->plan->device->backend->activation_backward(p->plan->device, &args);
}

/* Each member has dropout masks of its own. */
static mgpu_status undo_activations(const pass *p, int i) {
    return p->nodes[i].after.dropout ? for_each_member(p, i, undo_activation)
                                     : for_stacked_members(p, i, undo_activation);
}

static mgpu_status backward_weights(const pass *p, int i) {
    const mgpu_optimizer *optimizer = p->plan->optimizer;
    const mgpu_node *node = &p->nodes[i];
    mgpu_op_call call = call_at(p, i);
    call.dy = gradient_at(p, i);
    call.dw = parameter_of(p, node->kernel, optimizer->gradients, MGPU_F32);
    if (!mgpu_optimizer_trains(optimizer, node->kernel))
        call.dw.rows = 0;
    if (mgpu_optimizer_trains(optimizer, node->bias))
        call.dbias = parameter_of(p, node->bias, optimizer->gradients, MGPU_F32).data;
    call.accumulate = p->batch->accumulate;
    call.finite_check = (mgpu_finite_check){&p->batch->state->non_finite, p->batch->gradient_limit};
    MGPU_TRY(node->op->backward_weights(&call));
    const mgpu_gradients_ready *ready = &p->plan->gradients_ready;
    if (ready->call)
        MGPU_TRY(ready->call(ready->context, i));
    return show(p, MGPU_STAGE_WEIGHT_GRADIENT, i, call.dw);
}

/* A value's last reader comes first on the way back, and so writes; the others add. */
static mgpu_status backward_input(const pass *p, int i, int input) {
    const mgpu_node *node = &p->nodes[i];
    const mgpu_value *value = node->in[input];
    const int maker = value->number - 1;
    mgpu_op_call call = call_at(p, i);
    call.dy = gradient_at(p, i);
    call.dx = gradient_of(p, value);
    call.input = input;
    call.accumulate = i < value->last_use;
    for (int j = 0; j < input; j++)
        call.accumulate |= node->in[j] == value;
    if (is_undone_by_reader(p, value)) {
        call.before = nonlinearity_of(p, maker);
        call.before_saved = saved_of(p, maker);
        call.mask = &p->buffers->of[maker].mask;
    }
    MGPU_TRY(node->op->backward_input(&call));
    return input + 1 == node->input_count ? show(p, MGPU_STAGE_INPUT_GRADIENT, i, call.dx)
                                          : MGPU_OK;
}

static mgpu_status backward_expression(const pass *p, const mgpu_elementwise_run *run) {
    mgpu_map_backward_args args = {.expression = run->expression, .dy = gradient_at(p, run->last)};
    for (int j = 0; j < run->expression.operands; j++) {
        const mgpu_value *value = run->operands[j];
        args.x[j] = rows_of(p, value).source;
        if (needs_gradient(p, value))
            args.dx[j] = gradient_of(p, value);
        args.accumulate |= (uint32_t)(value->last_use > run->last) << j;
    }
    if (mgpu_slots_with_gradients(&args) == 0)
        return MGPU_OK;
    MGPU_TRY(p->plan->device->backend->map_backward(p->plan->device, &args));
    return show(p, MGPU_STAGE_INPUT_GRADIENT, run->last, args.dx[0]);
}

static mgpu_status backward_node(const pass *p, int i) {
    const mgpu_node *node = &p->nodes[i];
    if (node->op->is_elementwise)
        return backward_expression(p, &p->buffers->of[i].elementwise);
    if (mgpu_optimizer_trains_node(p->plan->optimizer, node))
        MGPU_TRY(backward_weights(p, i));
    for (int j = 0; j < node->input_count; j++)
        if (needs_gradient(p, node->in[j]))
            MGPU_TRY(backward_input(p, i, j));
    return MGPU_OK;
}

static mgpu_status backward_members(const pass *p, int i) {
    if (p->buffers->of[i].is_in_run)
        return MGPU_OK;
    if (i < p->last && !is_undone_by_reader(p, p->nodes[i].out))
        MGPU_TRY(undo_activations(p, i));
    return stacks_members(p, i) ? for_stacked_members(p, i, backward_node)
                                : for_all_members(p, i, backward_node);
}

static mgpu_status backward(const pass *p) {
    for (int i = p->last; i >= 0; i--)
        if (needs_gradient(p, p->nodes[i].out))
            MGPU_TRY(MGPU_IN_RANGE(p->nodes[i].name, backward_members(p, i)));
    return MGPU_OK;
}

mgpu_status mgpu_layered_backward(const mgpu_plan *plan, const mgpu_train_batch *batch,
                                  mgpu_matrix input_gradient) {
    pass p = start_training(plan, batch);
    p.input_gradient = input_gradient;
    MGPU_TRY(undo_activations(&p, p.last));
    MGPU_TRY(show(&p, MGPU_STAGE_LOSS, p.last, gradient_at(&p, p.last)));
    return MGPU_IN_RANGE("backward", backward(&p));
}

/* ---- The executor ---- */

static mgpu_chain_fit fit(const mgpu_plan *plan) {
    (void)plan;
    return (mgpu_chain_fit){.preferred = true};
}

static mgpu_status predict(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs) {
    const pass p =
        start_pass(plan, inputs, mgpu_matrix_columns(outputs, 0, plan->network->outputs));
    return MGPU_IN_RANGE("forward", forward(&p, p.last + 1));
}

static mgpu_status find_gradients_of_tail(const pass *p) {
    const mgpu_run tail = {p->buffers->fused_tail, p->last + 1};
    mgpu_train_batch batch = *p->batch;
    MGPU_TRY(MGPU_IN_RANGE("forward", forward(p, tail.first)));
    MGPU_TRY(fused_input(p, tail.first, &batch.inputs));
    return mgpu_fused_gradients(p->plan, tail, &batch, p->buffers->scratch);
}

static mgpu_status find_gradients(const mgpu_plan *plan, const mgpu_train_batch *batch) {
    const pass p = start_training(plan, batch);
    if (p.buffers->fused_tail)
        return find_gradients_of_tail(&p);
    MGPU_TRY(mgpu_layered_forward(plan, batch));
    MGPU_TRY(mgpu_layered_score(plan, batch));
    return mgpu_layered_backward(plan, batch, (mgpu_matrix){0});
}

const mgpu_executor_table mgpu_layered = {.id = MGPU_EXECUTOR_LAYERED,
                                          .fit = fit,
                                          .prepare = mgpu_layered_prepare,
                                          .predict = predict,
                                          .find_gradients = find_gradients};
