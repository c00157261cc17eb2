#include "host/executor/fused.h"

#include "host/core/ranges.h"
#include "host/executor/optimizer.h"

/* The kernels have one activation and dropout for all the inner values, draw a mask from the first
 * key plus a layer's place, and apply no dropout at the end. */
static bool continues(const mgpu_node *first, const mgpu_node *last, const mgpu_node *next) {
    return last->op == &mgpu_dense_op && next->op == &mgpu_dense_op && next->in[0] == last->out &&
           last->out->uses == 1 && (!last->after.dropout || next->key == last->key + 1) &&
           last->after.activation == first->after.activation &&
           last->after.alpha == first->after.alpha &&
           last->after.keep_prob == first->after.keep_prob && !mgpu_node_is_encoding(last) &&
           !mgpu_node_is_encoding(next);
}

mgpu_run mgpu_fusable_run(const mgpu_network *n, int first) {
    int end = first + 1;
    while (end < n->count && continues(&n->nodes[first], &n->nodes[end - 1], &n->nodes[end]))
        end++;
    return (mgpu_run){first, end};
}

/* `batch` is NULL for inference. */
static mgpu_chain chain_of(const mgpu_plan *plan, mgpu_run run, const mgpu_train_batch *batch) {
    const mgpu_node *nodes = plan->network->nodes + run.first;
    const mgpu_parameter *list = plan->network->parameters.list;
    const bool *trainable = plan->optimizer ? plan->optimizer->trainable : NULL;
    const int64_t offset = nodes->offset; /* the chain's flat buffers start with its own part */
    uint16_t *rounded = plan->weights_bf16;
    mgpu_chain chain = {.depth = run.end - run.first,
                        .hidden = mgpu_plan_nonlinearity(plan, batch, nodes),
                        .output = nodes[run.end - run.first - 1].after.activation,
                        .output_alpha = nodes[run.end - run.first - 1].after.alpha,
                        .score = plan->score,
                        .is_inner = run.first > 0,
                        .precision = plan->precision,
                        .weights = plan->weights + offset,
                        .weights_bf16 = rounded ? rounded + offset : NULL};
    if (plan->optimizer)
        chain.members = mgpu_members_of(plan->network);
    for (int i = 0; i < chain.depth; i++) {
        const mgpu_node *node = &nodes[i];
        chain.layers[i] =
            (mgpu_chain_layer){.in = (int32_t)node->kernel_rows,
                               .out = (int32_t)node->kernel_cols,
                               .ld = (int32_t)list[node->kernel].ld,
                               .kernel = (int32_t)(list[node->kernel].offset - offset),
                               .bias = (int32_t)(list[node->bias].offset - offset),
                               .trains_kernel = trainable && trainable[node->kernel],
                               .trains_bias = trainable && trainable[node->bias]};
    }
    return chain;
}

mgpu_chain_fit mgpu_fused_fit(const mgpu_plan *plan, mgpu_run run, mgpu_chain_use use) {
    if (plan->own_loss)
        return (mgpu_chain_fit){.why_not = "it takes only mgpu's own losses"};
    if (use != MGPU_CHAIN_FORWARD && plan->network->nodes[run.end - 1].after.dropout)
        return (mgpu_chain_fit){.why_not = "it has no dropout after the last layer"};
    if (run.end - run.first > MGPU_MAX_CHAIN_DEPTH)
        return (mgpu_chain_fit){.why_not = "it takes at most 32 layers"};
    if (plan->network->parameters.floats > INT32_MAX)
        return (mgpu_chain_fit){.why_not = "the model is far too large"};
    const mgpu_chain chain = chain_of(plan, run, NULL);
    return plan->device->backend->fit_chain(plan->device, &chain, use, plan->max_rows);
}

static mgpu_status forward(const mgpu_plan *plan, mgpu_run run, const mgpu_prediction *p) {
    const mgpu_chain_forward_args args = {plan->chain.depth ? plan->chain
                                                            : chain_of(plan, run, NULL),
                                          p->inputs, p->outputs, p->in, p->out};
    return MGPU_IN_RANGE("fused forward",
                         plan->device->backend->chain_forward(plan->device, &args));
}

mgpu_status mgpu_fused_forward(const mgpu_plan *plan, mgpu_run run, mgpu_rows inputs,
                               mgpu_matrix outputs) {
    const mgpu_prediction arrays = mgpu_plain_prediction(inputs, outputs);
    return forward(plan, run, &arrays);
}

mgpu_status mgpu_fused_gradients(const mgpu_plan *plan, mgpu_run run, const mgpu_train_batch *batch,
                                 void *scratch) {
    float *gradients = plan->optimizer->gradients + plan->network->nodes[run.first].offset;
    const mgpu_chain_gradients_args args = {chain_of(plan, run, batch), *batch, gradients, scratch};
    return MGPU_IN_RANGE("fused gradients",
                         plan->device->backend->chain_gradients(plan->device, &args));
}

/* ---- The executors ---- */

static mgpu_run whole(const mgpu_plan *plan) {
    return (mgpu_run){0, plan->network->count};
}

static mgpu_chain_fit fit_whole(const mgpu_plan *plan, mgpu_chain_use use) {
    if (!plan->network->is_dense)
        return (mgpu_chain_fit){.why_not = "it takes only dense layers"};
    if (mgpu_fusable_run(plan->network, 0).end < plan->network->count ||
        plan->network->nodes->key != 0)
        return (mgpu_chain_fit){.why_not = "it takes one chain, with one kind of activation"};
    return mgpu_fused_fit(plan, whole(plan), use);
}

/* A back end that trains by tile programs takes those for all but training in bf16. Any other also
 * has chains that are too wide for a tile program. */
static bool serves_fused(const mgpu_plan *plan) {
    if (plan->device->backend->fit_tile_training)
        return plan->optimizer && plan->precision == MGPU_PRECISION_BF16;
    return plan->optimizer || plan->network->is_dense;
}

static mgpu_chain_fit fit_fused(const mgpu_plan *plan) {
    return fit_whole(plan, plan->optimizer ? MGPU_CHAIN_GRADIENTS : MGPU_CHAIN_FORWARD);
}

static bool serves_any_arrays(const mgpu_plan *plan) {
    return plan->device->backend->chains_take_any_arrays && !plan->optimizer &&
           plan->network->members == 1;
}

static mgpu_chain_fit fit_resident(const mgpu_plan *plan) {
    if (plan->optimizer && plan->optimizer->is_shared)
        return (mgpu_chain_fit){.why_not = "it serves one rank alone"};
    if (plan->optimizer && (plan->optimizer->measures || plan->optimizer->policy.skips))
        return (mgpu_chain_fit){.why_not = "it neither clips gradients nor skips steps"};
    return plan->optimizer ? fit_whole(plan, MGPU_CHAIN_TRAIN)
                           : (mgpu_chain_fit){.why_not = "it only trains"};
}

static mgpu_status prepare(mgpu_plan *plan, mgpu_chain_fit fit) {
    plan->chain = chain_of(plan, whole(plan), NULL);
    plan->batches_members = plan->optimizer && plan->device->backend->batches_members;
    return fit.scratch_bytes == 0 ? MGPU_OK
                                  : mgpu_plan_reserve(plan, "the partial weight gradients",
                                                      fit.scratch_bytes, &plan->scratch);
}

static mgpu_status predict(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs) {
    return mgpu_fused_forward(plan, whole(plan), inputs, outputs);
}

static mgpu_status predict_all(const mgpu_plan *plan, const mgpu_prediction *arrays) {
    return forward(plan, whole(plan), arrays);
}

static mgpu_status find_gradients(const mgpu_plan *plan, const mgpu_train_batch *batch) {
    return mgpu_fused_gradients(plan, whole(plan), batch, plan->scratch);
}

static mgpu_status train(const mgpu_plan *plan, const mgpu_train_batch *batch, int64_t steps,
                         int64_t epoch_rows) {
    const mgpu_chain_train_args args = {.chain = chain_of(plan, whole(plan), batch),
                                        .train_batch = *batch,
                                        .rule = plan->optimizer->rule,
                                        .m = plan->optimizer->m,
                                        .v = plan->optimizer->v,
                                        .steps = steps,
                                        .epoch_rows = epoch_rows,
                                        .bounds = plan->optimizer->bounds,
                                        .scratch = plan->scratch};
    return MGPU_IN_RANGE("resident steps", plan->device->backend->chain_train(plan->device, &args));
}

const mgpu_executor_table mgpu_fused = {.id = MGPU_EXECUTOR_FUSED,
                                        .predicts_any_rows = true,
                                        .serves = serves_fused,
                                        .fit = fit_fused,
                                        .prepare = prepare,
                                        .predict = predict,
                                        .find_gradients = find_gradients};

const mgpu_executor_table mgpu_fused_on_any_arrays = {.id = MGPU_EXECUTOR_FUSED,
                                                      .predicts_any_rows = true,
                                                      .serves = serves_any_arrays,
                                                      .fit = fit_fused,
                                                      .prepare = prepare,
                                                      .predict_all = predict_all};

const mgpu_executor_table mgpu_resident = {
    .id = MGPU_EXECUTOR_RESIDENT, .fit = fit_resident, .prepare = prepare, .train = train};
