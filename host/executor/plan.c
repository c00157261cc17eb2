#include "host/executor/plan.h"

#include <stdlib.h>
#include <string.h>

/* The first that can serve a job, and prefers to, gets it. */
static const mgpu_executor_table *const executors[] = {&mgpu_resident, &mgpu_fused, &mgpu_layered};

const char *mgpu_executor_name(mgpu_executor executor) {
    static const char *const names[] = {"auto", "layered", "fused", "resident"};
    return (size_t)executor < sizeof names / sizeof *names ? names[executor] : NULL;
}

mgpu_status mgpu_plan_make(mgpu_plan *plan) {
    const bool cannot_serve = plan->wanted == MGPU_EXECUTOR_RESIDENT && !plan->optimizer;
    const mgpu_executor wanted = cannot_serve ? MGPU_EXECUTOR_AUTO : plan->wanted;
    mgpu_chain_fit fit = {0};
    for (size_t i = 0; i < sizeof executors / sizeof executors[0]; i++) {
        if (wanted != MGPU_EXECUTOR_AUTO && wanted != executors[i]->id)
            continue;
        fit = executors[i]->fit(plan);
        if (!fit.why_not && (fit.preferred || wanted != MGPU_EXECUTOR_AUTO)) {
            plan->executor = executors[i];
            return plan->executor->prepare(plan, fit);
        }
    }
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     "the %s executor cannot %s this model on %s: %s; use auto or layered",
                     mgpu_executor_name(wanted), plan->optimizer ? "train" : "run",
                     plan->device->info.name, fit.why_not);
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
