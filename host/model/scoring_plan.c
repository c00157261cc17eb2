#include "host/model/scoring_plan.h"

#include "host/network/logits.h"

static mgpu_status plan_logits(mgpu_model *m) {
    MGPU_TRY(mgpu_logits_network(&m->network, &m->logits));
    m->logits_plan = mgpu_plan_like(&m->inference);
    m->logits_plan.network = &m->logits;
    return mgpu_plan_make(&m->logits_plan);
}

mgpu_status mgpu_model_scoring_plan(mgpu_model *m, mgpu_loss_kind loss, const mgpu_plan **plan) {
    bool needs_logits;
    MGPU_TRY(mgpu_logits_are_needed(&m->network, loss, &needs_logits));
    *plan = needs_logits ? &m->logits_plan : &m->inference;
    const mgpu_status status = (*plan)->executor ? MGPU_OK : plan_logits(m);
    if (status != MGPU_OK)
        mgpu_model_release_scoring_plan(m);
    return status;
}

void mgpu_model_release_scoring_plan(mgpu_model *m) {
    mgpu_plan_release(&m->logits_plan);
    m->logits_plan = (mgpu_plan){0};
    mgpu_logits_release(&m->logits);
}
