#include "host/executor/plan.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/matrix.h"

/* The first that can serve a job, and prefers to, gets it. */
static const mgpu_executor_table *const executors[] = {&mgpu_resident,
                                                       &mgpu_fused_on_any_arrays,
                                                       &mgpu_tiled,
                                                       &mgpu_fused,
                                                       &mgpu_tiled_training,
                                                       &mgpu_layered,
                                                       &mgpu_tiled_derivatives,
                                                       &mgpu_layered_derivatives};

const char *mgpu_executor_name(mgpu_executor executor) {
    static const char *const names[] = {"auto", "layered", "fused", "resident"};
    return (size_t)executor < sizeof names / sizeof *names ? names[executor] : NULL;
}

static mgpu_matrix floats_in(const float *data, int64_t rows, int64_t cols) {
    return mgpu_matrix_strided(data, MGPU_F32, rows, cols, mgpu_padded(cols));
}

mgpu_matrix mgpu_plan_members(const mgpu_plan *plan, int64_t rows) {
    return floats_in(plan->member_outputs, rows, plan->network->members * plan->network->outputs);
}

mgpu_matrix mgpu_plan_spread(const mgpu_plan *plan, int64_t rows) {
    return floats_in(plan->spread, rows, plan->network->outputs);
}

static mgpu_status reserve_floats(mgpu_plan *plan, mgpu_matrix shape, float **data) {
    void *memory;
    MGPU_TRY(mgpu_plan_reserve(plan, "the members' outputs",
                               mgpu_size_mul(shape.rows, shape.row_stride * (int64_t)sizeof(float)),
                               &memory));
    *data = memory;
    return MGPU_OK;
}

static mgpu_status reserve_for_members(mgpu_plan *plan) {
    const bool predicts = !plan->optimizer || plan->observer.call;
    if (plan->network->members == 1 || !predicts || plan->derivatives)
        return MGPU_OK;
    MGPU_TRY(reserve_floats(plan, mgpu_plan_members(plan, plan->max_rows), &plan->member_outputs));
    return reserve_floats(plan, mgpu_plan_spread(plan, plan->max_rows), &plan->spread);
}

mgpu_status mgpu_plan_make(mgpu_plan *plan) {
    const bool cannot_serve = plan->wanted == MGPU_EXECUTOR_RESIDENT && !plan->optimizer;
    const mgpu_executor wanted = cannot_serve ? MGPU_EXECUTOR_AUTO : plan->wanted;
    mgpu_chain_fit fit = {.why_not = "it has no loss on derivatives"};
    for (size_t i = 0; i < sizeof executors / sizeof executors[0]; i++) {
        if (wanted != MGPU_EXECUTOR_AUTO && wanted != executors[i]->id)
            continue;
        if (executors[i]->has_derivatives != (plan->derivatives != NULL))
            continue;
        if (executors[i]->serves && !executors[i]->serves(plan))
            continue;
        fit = executors[i]->fit(plan);
        if (!fit.why_not && (fit.preferred || wanted != MGPU_EXECUTOR_AUTO)) {
            plan->executor = executors[i];
            MGPU_TRY(reserve_for_members(plan));
            return plan->executor->prepare(plan, fit);
        }
    }
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     "the %s executor cannot %s this model on %s: %s; use auto or layered",
                     mgpu_executor_name(wanted), plan->optimizer ? "train" : "run",
                     plan->device->info.name, fit.why_not);
}

mgpu_plan mgpu_plan_of_member(const mgpu_plan *plan, int member) {
    const int64_t offset = member * plan->network->member_floats;
    mgpu_plan own = *plan;
    own.seed = mgpu_member_seed(plan->seed, member);
    own.chain.weights = own.weights += offset;
    if (own.weights_bf16)
        own.chain.weights_bf16 = own.weights_bf16 = (uint16_t *)own.weights_bf16 + offset;
    return own;
}

static mgpu_status predict_member_by_member(const mgpu_plan *plan, mgpu_rows inputs,
                                            mgpu_matrix all) {
    const int64_t cols = plan->network->outputs;
    for (int member = 0; member < plan->network->members; member++) {
        const mgpu_plan own = mgpu_plan_of_member(plan, member);
        MGPU_TRY(
            plan->executor->predict(&own, inputs, mgpu_matrix_columns(all, member * cols, cols)));
    }
    return MGPU_OK;
}

static mgpu_status predict_ensemble(const mgpu_plan *plan, const mgpu_prediction *p) {
    const mgpu_combine_members_args args = {
        p->members.data ? p->members : mgpu_plan_members(plan, p->outputs.rows), p->outputs,
        p->spread};
    MGPU_TRY(plan->batches_members ? plan->executor->predict(plan, p->inputs, args.members)
                                   : predict_member_by_member(plan, p->inputs, args.members));
    return plan->device->backend->combine_members(plan->device, &args);
}

/* Images would take every member's memory at once, and save few of the launches. */
int mgpu_batched_members(const mgpu_device *device, const mgpu_network *network) {
    bool batches = device->backend->batches_members && !network->calls_back;
    for (int i = 0; i < network->count; i++)
        batches &= network->nodes[i].window_shape.size == 0;
    return batches ? network->members : 1;
}

mgpu_status mgpu_plan_predict(const mgpu_plan *plan, const mgpu_prediction *arrays) {
    if (plan->executor->predict_all)
        return plan->executor->predict_all(plan, arrays);
    return plan->network->members > 1
               ? predict_ensemble(plan, arrays)
               : plan->executor->predict(plan, arrays->inputs, arrays->outputs);
}

mgpu_prediction mgpu_plain_prediction(mgpu_rows inputs, mgpu_matrix outputs) {
    return (mgpu_prediction){
        .inputs = inputs, .in.scale = inputs.scale, .out.scale = 1, .outputs = outputs};
}

mgpu_status mgpu_plan_outputs(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs) {
    const mgpu_prediction arrays = mgpu_plain_prediction(inputs, outputs);
    return mgpu_plan_predict(plan, &arrays);
}

mgpu_plan mgpu_plan_like(const mgpu_plan *plan) {
    mgpu_plan like = {0};
    memcpy(&like, plan, offsetof(mgpu_plan, observer)); /* the job's fields come first */
    return like;
}

bool mgpu_plan_calls_back(const mgpu_plan *plan) {
    return plan->own_loss || plan->network->calls_back;
}

void mgpu_plan_release(mgpu_plan *plan) {
    for (int i = 0; i < plan->buffer_count; i++)
        mgpu_device_free(plan->device, plan->buffers[i]);
    free(plan->buffers);
    if (plan->state && plan->executor->release)
        plan->executor->release(plan->state);
    free(plan->state);
}

mgpu_status mgpu_plan_reserve(mgpu_plan *plan, const char *what, int64_t bytes, void **memory) {
    void **buffers = realloc(plan->buffers, (size_t)(plan->buffer_count + 1) * sizeof *buffers);
    if (!buffers)
        return MGPU_OUT_OF_MEMORY("the plan");
    plan->buffers = buffers;
    MGPU_TRY(mgpu_device_reserve(plan->device, what, bytes, memory));
    buffers[plan->buffer_count++] = *memory;
    plan->bytes += bytes;
    return MGPU_OK;
}

mgpu_status mgpu_plan_upload(mgpu_plan *plan, const void *from, int64_t bytes, void **memory) {
    *memory = NULL;
    if (bytes == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_plan_reserve(plan, "the executor's tables", bytes, memory));
    return mgpu_device_copy(plan->device, *memory, from, bytes);
}

mgpu_nonlinearity mgpu_plan_nonlinearity(const mgpu_plan *plan, const mgpu_train_batch *batch,
                                         const mgpu_node *node) {
    mgpu_nonlinearity f = node->after;
    if (node->op->is_elementwise)
        return (mgpu_nonlinearity){0};
    if (!batch)
        return (mgpu_nonlinearity){.activation = f.activation, .alpha = f.alpha};
    f.first_row = batch->first_row;
    f.seed = plan->seed;
    f.step = (mgpu_counter){plan->step_offset, &batch->state->step};
    return f;
}
