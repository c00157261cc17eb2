/* The fused and resident executors, which hand the whole network to one operation of the back end.
 * The back end says which networks it can take. */
#include <stdlib.h>

#include "host/core/ranges.h"
#include "host/model/optimizer.h"

typedef struct chained {
    mgpu_chain chain;
    void *scratch;
} chained;

static mgpu_chain describe(const mgpu_plan *plan) {
    const mgpu_model *model = plan->model;
    const mgpu_network *network = &model->network;
    const bool *trainable = plan->optimizer ? plan->optimizer->trainable : NULL;
    mgpu_chain chain = {.depth = network->depth,
                        .hidden = mgpu_plan_nonlinearity(plan, NULL, 0),
                        .output = network->layers[network->depth - 1].after.activation,
                        .score = plan->score,
                        .precision = model->precision,
                        .weights = model->weights,
                        .weights_bf16 = model->weights_bf16};
    for (int i = 0; i < network->depth; i++) {
        const mgpu_layer *layer = &network->layers[i];
        const mgpu_parameter *list = network->parameters.list;
        chain.layers[i] = (mgpu_chain_layer){.in = (int32_t)layer->in,
                                             .out = (int32_t)layer->out,
                                             .ld = (int32_t)list[layer->kernel].ld,
                                             .kernel = (int32_t)list[layer->kernel].offset,
                                             .bias = (int32_t)list[layer->bias].offset,
                                             .trains_kernel = trainable && trainable[layer->kernel],
                                             .trains_bias = trainable && trainable[layer->bias]};
    }
    return chain;
}

static mgpu_chain_fit fit_for(const mgpu_plan *plan, mgpu_chain_use use) {
    const mgpu_network *network = &plan->model->network;
    if (!network->is_dense || plan->own_loss)
        return (mgpu_chain_fit){.why_not = "it takes only dense layers and mgpu's own losses"};
    if (network->depth > MGPU_MAX_CHAIN_DEPTH)
        return (mgpu_chain_fit){.why_not = "it takes at most 32 layers"};
    if (network->parameters.floats > INT32_MAX)
        return (mgpu_chain_fit){.why_not = "the model is far too large"};
    const mgpu_chain chain = describe(plan);
    mgpu_device *device = plan->model->device;
    return device->backend->fit_chain(device, &chain, use, plan->max_rows);
}

static mgpu_chain_fit fit_fused(const mgpu_plan *plan) {
    return fit_for(plan, plan->optimizer ? MGPU_CHAIN_GRADIENTS : MGPU_CHAIN_FORWARD);
}

static mgpu_chain_fit fit_resident(const mgpu_plan *plan) {
    if (plan->optimizer && plan->optimizer->is_shared)
        return (mgpu_chain_fit){.why_not = "it serves one rank alone"};
    if (plan->optimizer && (plan->optimizer->measures || plan->optimizer->policy.skips))
        return (mgpu_chain_fit){.why_not = "it neither clips gradients nor skips steps"};
    return plan->optimizer ? fit_for(plan, MGPU_CHAIN_TRAIN)
                           : (mgpu_chain_fit){.why_not = "it only trains"};
}

static mgpu_status prepare(mgpu_plan *plan, mgpu_chain_fit fit) {
    chained *c = plan->state = calloc(1, sizeof *c);
    if (!c)
        return MGPU_OUT_OF_MEMORY("the plan");
    c->chain = describe(plan);
    if (fit.scratch_bytes == 0)
        return MGPU_OK;
    return mgpu_plan_reserve(plan, "the partial weight gradients", fit.scratch_bytes, &c->scratch);
}

static mgpu_status predict(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs) {
    const chained *c = plan->state;
    const mgpu_chain_forward_args args = {.chain = c->chain, .inputs = inputs, .outputs = outputs};
    mgpu_device *device = plan->model->device;
    return MGPU_IN_RANGE("fused forward", device->backend->chain_forward(device, &args));
}

static mgpu_status find_gradients(const mgpu_plan *plan, const mgpu_train_batch *train_batch) {
    const chained *c = plan->state;
    mgpu_chain_gradients_args args = {.chain = c->chain,
                                      .train_batch = *train_batch,
                                      .gradients = plan->optimizer->gradients,
                                      .scratch = c->scratch};
    args.chain.hidden = mgpu_plan_nonlinearity(plan, train_batch, 0);
    mgpu_device *device = plan->model->device;
    return MGPU_IN_RANGE("fused gradients", device->backend->chain_gradients(device, &args));
}

static mgpu_status train(const mgpu_plan *plan, const mgpu_train_batch *train_batch, int64_t steps,
                         int64_t epoch_rows) {
    const chained *c = plan->state;
    mgpu_chain_train_args args = {.chain = c->chain,
                                  .train_batch = *train_batch,
                                  .rule = plan->optimizer->rule,
                                  .m = plan->optimizer->m,
                                  .v = plan->optimizer->v,
                                  .steps = steps,
                                  .epoch_rows = epoch_rows,
                                  .scratch = c->scratch};
    args.chain.hidden = mgpu_plan_nonlinearity(plan, train_batch, 0);
    mgpu_device *device = plan->model->device;
    return MGPU_IN_RANGE("resident steps", device->backend->chain_train(device, &args));
}

const mgpu_executor_table mgpu_fused = {.id = MGPU_EXECUTOR_FUSED,
                                        .predicts_any_rows = true,
                                        .fit = fit_fused,
                                        .prepare = prepare,
                                        .predict = predict,
                                        .find_gradients = find_gradients};

const mgpu_executor_table mgpu_resident = {
    .id = MGPU_EXECUTOR_RESIDENT, .fit = fit_resident, .prepare = prepare, .train = train};
