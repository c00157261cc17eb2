/* The layered executor: an operation a layer and pass, for any network on any device. */
#include "host/executor/layered.h"

#include "host/core/ranges.h"
#include "host/executor/buffers.h"
#include "host/model/optimizer.h"

/* One batch on its way through the network. */
typedef struct pass {
    const mgpu_plan *plan;
    const mgpu_train_batch *train_batch; /* NULL for inference */
    mgpu_layered_memory *memory;
    mgpu_device *device;
    const mgpu_network *network;
    mgpu_rows inputs;
    mgpu_matrix outputs;
} pass;

static mgpu_chain_fit fit(const mgpu_plan *plan) {
    (void)plan;
    return (mgpu_chain_fit){.preferred = true};
}

/* Shaped as layer i's outputs. */
static mgpu_matrix activations(const pass *p, void *data, int i) {
    const mgpu_layer *layer = &p->network->layers[i];
    return mgpu_matrix_strided(data, p->memory->type, p->outputs.rows, layer->out,
                               mgpu_batch_ld(layer->out, layer->out_image));
}

static mgpu_matrix output_of(const pass *p, int i) {
    if (i == p->network->depth - 1)
        return p->outputs;
    return activations(p, p->train_batch ? p->memory->saved[i].output : p->memory->spare[i % 2], i);
}

static mgpu_matrix pre_activation_of(const pass *p, int i) {
    mgpu_matrix m = output_of(p, i);
    m.data = p->memory->saved[i].pre_activation;
    return m.data && p->train_batch ? m : (mgpu_matrix){0};
}

/* What the gradient of layer i's activation is found from. */
static mgpu_matrix saved_of(const pass *p, int i) {
    return p->memory->saved[i].pre_activation ? pre_activation_of(p, i) : output_of(p, i);
}

/* The gradient by layer i's x w + bias. */
static mgpu_matrix gradient_at(const pass *p, int i) {
    return activations(p, p->memory->spare[i % 2], i);
}

static mgpu_matrix parameter_of(const pass *p, int index, const void *flat, mgpu_dtype type) {
    if (index == MGPU_NO_PARAMETER || !flat)
        return (mgpu_matrix){0};
    return mgpu_parameter_in(&p->network->parameters.list[index], flat, type);
}

static mgpu_matrix gathered_inputs(const pass *p) {
    const mgpu_network *n = p->network;
    return mgpu_matrix_strided(p->memory->input, p->memory->type, p->outputs.rows, n->inputs,
                               mgpu_batch_ld(n->inputs, n->image));
}

/* What all three of a layer's operations get. */
static mgpu_layer_pass pass_at(const pass *p, int i) {
    const mgpu_model *model = p->plan->model;
    const mgpu_layer *layer = &p->network->layers[i];
    return (mgpu_layer_pass){
        .device = p->device,
        .layer = layer,
        .training = p->train_batch != NULL,
        .precision = model->precision,
        .max_rows = p->plan->max_rows,
        .gemm_context = p->memory->gemm_context,
        .x = i > 0              ? mgpu_rows_of(output_of(p, i - 1))
             : p->memory->input ? mgpu_rows_of(gathered_inputs(p))
                                : p->inputs,
        .w = parameter_of(p, layer->kernel,
                          model->weights_bf16 ? model->weights_bf16 : model->weights,
                          p->memory->type),
        .y = output_of(p, i)};
}

static pass start_pass(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs) {
    return (pass){.plan = plan,
                  .memory = plan->state,
                  .device = plan->model->device,
                  .network = &plan->model->network,
                  .inputs = inputs,
                  .outputs = outputs};
}

static pass start_train_batch(const mgpu_plan *plan, const mgpu_train_batch *train_batch) {
    pass p = start_pass(plan, train_batch->inputs, mgpu_layered_outputs(plan, train_batch->rows));
    p.train_batch = train_batch;
    return p;
}

mgpu_matrix mgpu_layered_outputs(const mgpu_plan *plan, int64_t rows) {
    const mgpu_layered_memory *l = plan->state;
    const mgpu_network *network = &plan->model->network;
    return mgpu_matrix_strided(l->saved[network->depth - 1].output, MGPU_F32, rows,
                               network->outputs, mgpu_padded(network->outputs));
}

mgpu_matrix mgpu_layered_output_gradient(const mgpu_plan *plan, int64_t rows) {
    const pass p = start_train_batch(plan, &(mgpu_train_batch){.rows = rows});
    return gradient_at(&p, p.network->depth - 1);
}

mgpu_matrix mgpu_layered_input_gradient(const mgpu_plan *plan, void *memory, int64_t rows) {
    const pass p = start_train_batch(plan, &(mgpu_train_batch){.rows = rows});
    mgpu_matrix gradient = gathered_inputs(&p);
    gradient.data = memory;
    if (!mgpu_image_is_given(p.network->image)) /* the images of one operation have one type */
        gradient.type = MGPU_F32;
    return gradient;
}

static mgpu_status show(const pass *p, mgpu_stage stage, int i, mgpu_matrix result) {
    const mgpu_observer *observer = &p->plan->observer;
    return observer->call ? observer->call(observer->context, stage, i, result) : MGPU_OK;
}

/* ---- Forward ---- */

static mgpu_status forward_layer(const pass *p, int i) {
    const mgpu_model *model = p->plan->model;
    mgpu_layer_pass at = pass_at(p, i);
    at.bias = parameter_of(p, at.layer->bias, model->weights, MGPU_F32).data;
    at.bias_bf16 = parameter_of(p, at.layer->bias, model->weights_bf16, MGPU_BF16).data;
    at.after = mgpu_plan_nonlinearity(p->plan, p->train_batch, i);
    at.pre_activation = pre_activation_of(p, i);
    if (p->train_batch && mgpu_optimizer_trains(p->plan->optimizer, at.layer->kernel))
        at.mask = &p->memory->saved[i].mask; /* a promise that the finite check will see its dw */
    MGPU_TRY(MGPU_IN_RANGE(at.layer->name, at.layer->kind->forward(&at)));
    return show(p, MGPU_STAGE_FORWARD, i, at.y);
}

static mgpu_status forward(const pass *p) {
    if (p->memory->input) {
        const mgpu_gather_args args = {.rows = p->inputs, .batch = gathered_inputs(p)};
        MGPU_TRY(p->device->backend->gather(p->device, &args));
        MGPU_TRY(show(p, MGPU_STAGE_INPUTS, 0, args.batch));
    }
    for (int i = 0; i < p->network->depth; i++)
        MGPU_TRY(forward_layer(p, i));
    return MGPU_OK;
}

mgpu_status mgpu_layered_forward(const mgpu_plan *plan, const mgpu_train_batch *train_batch) {
    const pass p = start_train_batch(plan, train_batch);
    return MGPU_IN_RANGE("forward", forward(&p));
}

mgpu_status mgpu_layered_score(const mgpu_plan *plan, const mgpu_train_batch *train_batch) {
    const pass p = start_train_batch(plan, train_batch);
    const mgpu_loss_args loss = {.score = train_batch->score,
                                 .terms = train_batch->terms,
                                 .outputs = p.outputs,
                                 .targets = train_batch->targets,
                                 .gradient = gradient_at(&p, p.network->depth - 1),
                                 .gradient_scale = mgpu_train_batch_scale(train_batch),
                                 .sums = &train_batch->state->batch,
                                 .accumulate = train_batch->accumulate,
                                 .non_finite = &train_batch->state->non_finite,
                                 .scratch = p.memory->loss_scratch};
    if (plan->own_loss)
        return MGPU_IN_RANGE("loss", mgpu_own_loss_run(plan, &p.memory->own_loss, &loss));
    return MGPU_IN_RANGE("loss", p.device->backend->loss(p.device, &loss));
}

/* ---- Backward ---- */

static mgpu_status undo_output_activation(const pass *p) {
    const int last = p->network->depth - 1;
    const mgpu_layer_pass at = {.device = p->device,
                                .dx = gradient_at(p, last),
                                .before = mgpu_plan_nonlinearity(p->plan, p->train_batch, last),
                                .before_saved = saved_of(p, last)};
    MGPU_TRY(mgpu_layer_undo_before(&at));
    return show(p, MGPU_STAGE_LOSS, last, at.dx);
}

static mgpu_status backward_weights(const pass *p, int i) {
    const mgpu_optimizer *optimizer = p->plan->optimizer;
    mgpu_layer_pass at = pass_at(p, i);
    at.dy = gradient_at(p, i);
    at.dw = parameter_of(p, at.layer->kernel, optimizer->gradients, MGPU_F32);
    if (!mgpu_optimizer_trains(optimizer, at.layer->kernel))
        at.dw.rows = 0;
    if (mgpu_optimizer_trains(optimizer, at.layer->bias))
        at.dbias = parameter_of(p, at.layer->bias, optimizer->gradients, MGPU_F32).data;
    at.accumulate = p->train_batch->accumulate;
    at.finite_check =
        (mgpu_finite_check){&p->train_batch->state->non_finite, p->train_batch->gradient_limit};
    at.scratch = p->memory->scratch;
    MGPU_TRY(at.layer->kind->backward_weights(&at));
    return show(p, MGPU_STAGE_WEIGHT_GRADIENT, i, at.dw);
}

static mgpu_status backward_input(const pass *p, int i, mgpu_matrix input_gradient) {
    mgpu_layer_pass at = pass_at(p, i);
    at.dy = gradient_at(p, i);
    at.dx = i > 0 ? gradient_at(p, i - 1) : input_gradient;
    at.scratch = p->memory->scratch;
    if (i > 0) {
        at.before = mgpu_plan_nonlinearity(p->plan, p->train_batch, i - 1);
        at.before_saved = saved_of(p, i - 1);
        at.mask = &p->memory->saved[i - 1].mask;
    }
    MGPU_TRY(at.layer->kind->backward_input(&at));
    return show(p, MGPU_STAGE_INPUT_GRADIENT, i, at.dx);
}

static mgpu_status backward_layer(const pass *p, int i, int lowest, mgpu_matrix input_gradient) {
    if (mgpu_optimizer_trains_layer(p->plan->optimizer, i))
        MGPU_TRY(backward_weights(p, i));
    return i > lowest || input_gradient.data ? backward_input(p, i, input_gradient) : MGPU_OK;
}

/* Unless the inputs' gradient is wanted, it stops at the lowest layer that is trained. */
static mgpu_status backward(const pass *p, mgpu_matrix input_gradient) {
    int lowest = 0;
    while (!input_gradient.data && !mgpu_optimizer_trains_layer(p->plan->optimizer, lowest))
        lowest++;
    for (int i = p->network->depth - 1; i >= lowest; i--)
        MGPU_TRY(MGPU_IN_RANGE(p->network->layers[i].name,
                               backward_layer(p, i, lowest, input_gradient)));
    return MGPU_OK;
}

mgpu_status mgpu_layered_backward(const mgpu_plan *plan, const mgpu_train_batch *train_batch,
                                  mgpu_matrix input_gradient) {
    const pass p = start_train_batch(plan, train_batch);
    MGPU_TRY(undo_output_activation(&p));
    return MGPU_IN_RANGE("backward", backward(&p, input_gradient));
}

/* ---- The executor ---- */

static mgpu_status predict(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs) {
    const pass p = start_pass(plan, inputs, outputs);
    return MGPU_IN_RANGE("forward", forward(&p));
}

static mgpu_status find_gradients(const mgpu_plan *plan, const mgpu_train_batch *train_batch) {
    MGPU_TRY(mgpu_layered_forward(plan, train_batch));
    MGPU_TRY(mgpu_layered_score(plan, train_batch));
    return mgpu_layered_backward(plan, train_batch, (mgpu_matrix){0});
}

const mgpu_executor_table mgpu_layered = {.id = MGPU_EXECUTOR_LAYERED,
                                          .fit = fit,
                                          .prepare = mgpu_layered_prepare,
                                          .predict = predict,
                                          .find_gradients = find_gradients};
