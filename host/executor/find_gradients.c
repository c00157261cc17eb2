/* A plan's gradients: in one go, or a member of an ensemble at a time. */
#include "host/executor/optimizer.h"

static mgpu_status run_executor(const mgpu_plan *plan, const mgpu_train_batch *batch,
                                const mgpu_batch_transforms *transforms) {
    return transforms ? plan->executor->find_gradients_of_any(plan, batch, transforms)
                      : plan->executor->find_gradients(plan, batch);
}

/* A later member must add its scores to the state's. An executor then adds to the gradients too, so
 * those start from zeros. */
static mgpu_status find_member_gradients(const mgpu_plan *plan, int member, mgpu_train_batch batch,
                                         const mgpu_batch_transforms *transforms) {
    mgpu_optimizer optimizer = *plan->optimizer;
    optimizer.gradients += member * plan->network->member_floats;
    mgpu_plan own = mgpu_plan_of_member(plan, member);
    own.optimizer = &optimizer;
    if (member > 0 && !batch.accumulate)
        MGPU_TRY(plan->device->backend->clear(plan->device, optimizer.gradients + optimizer.begin,
                                              (optimizer.end - optimizer.begin) *
                                                  (int64_t)sizeof(float)));
    batch.accumulate |= member > 0;
    return run_executor(&own, &batch, transforms);
}

mgpu_status mgpu_plan_find_gradients(const mgpu_plan *plan, const mgpu_train_batch *batch,
                                     const mgpu_batch_transforms *transforms) {
    if (plan->network->members == 1 || plan->batches_members)
        return run_executor(plan, batch, transforms);
    for (int member = 0; member < plan->network->members; member++)
        MGPU_TRY(find_member_gradients(plan, member, *batch, transforms));
    return MGPU_OK;
}
