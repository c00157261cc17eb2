#include "host/model/scoring_plan.h"

#include "host/network/logits.h"

/* The slots of the expression that turns probabilities into logits. The bounds keep those finite
 * where a probability has been rounded to 0 or 1. */
enum { PROBABILITY, LEAST, ONE, LEAST_REST, OPERANDS };
static const float logit_constants[OPERANDS] = {
    [LEAST] = FLT_MIN, [ONE] = 1, [LEAST_REST] = 0x1p-25f};

static mgpu_status plan_logits(mgpu_model *m) {
    MGPU_TRY(mgpu_logits_network(&m->network, &m->logits));
    m->logits_plan = mgpu_plan_like(&m->inference);
    m->logits_plan.network = &m->logits;
    if (m->network.members == 1)
        return mgpu_plan_make(&m->logits_plan);
    MGPU_TRY(mgpu_plan_reserve(&m->logits_plan, "the loss", sizeof logit_constants,
                               &m->logit_constants));
    return mgpu_device_copy(m->device, m->logit_constants, logit_constants, sizeof logit_constants);
}

mgpu_status mgpu_model_scoring_plan(mgpu_model *m, mgpu_loss_kind loss, const mgpu_plan **plan) {
    bool needs_logits;
    MGPU_TRY(mgpu_logits_are_needed(&m->network, loss, &needs_logits));
    *plan = needs_logits ? &m->logits_plan : &m->inference;
    const mgpu_status status = (*plan)->network ? MGPU_OK : plan_logits(m);
    if (status != MGPU_OK)
        mgpu_model_release_scoring_plan(m);
    return status;
}

/* Returns the slot of its result. */
static uint8_t append(mgpu_expression *e, mgpu_function function, int count, int a, int b) {
    e->code[e->length++] = (mgpu_instruction){.function = (uint8_t)function,
                                              .count = (uint8_t)count,
                                              .arguments = {(uint8_t)a, (uint8_t)b}};
    return (uint8_t)(mgpu_expression_slots(e) - 1);
}

static uint8_t append_bounded_log(mgpu_expression *e, int slot, int least) {
    return append(e, MGPU_FUNCTION_log, 1, append(e, MGPU_FUNCTION_max, 2, slot, least), 0);
}

static mgpu_status take_logits(const mgpu_model *m, mgpu_matrix outputs) {
    mgpu_map_args args = {.expression.operands = OPERANDS, .x = {outputs}, .y = outputs};
    for (int i = LEAST; i < OPERANDS; i++) {
        args.x[i] = outputs;
        args.x[i].data = (float *)m->logit_constants + i;
        args.x[i].row_stride = args.x[i].col_stride = 0;
    }
    mgpu_expression *e = &args.expression;
    const int own = append_bounded_log(e, PROBABILITY, LEAST);
    if (mgpu_network_ending(&m->network) == MGPU_ENDS_IN_SIGMOID) {
        const int rest = append(e, MGPU_FUNCTION_sub, 2, ONE, PROBABILITY);
        append(e, MGPU_FUNCTION_sub, 2, own, append_bounded_log(e, rest, LEAST_REST));
    }
    return m->device->backend->map(m->device, &args);
}

mgpu_status mgpu_model_scoring_outputs(const mgpu_model *m, const mgpu_plan *plan, mgpu_rows inputs,
                                       mgpu_matrix outputs) {
    if (plan->executor)
        return mgpu_plan_outputs(plan, inputs, outputs);
    MGPU_TRY(mgpu_plan_outputs(&m->inference, inputs, outputs));
    return mgpu_gives_probabilities(&m->network) ? take_logits(m, outputs) : MGPU_OK;
}

void mgpu_model_release_scoring_plan(mgpu_model *m) {
    mgpu_plan_release(&m->logits_plan);
    m->logits_plan = (mgpu_plan){0};
    mgpu_logits_release(&m->logits);
}
