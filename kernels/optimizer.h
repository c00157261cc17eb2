/* The optimizers' per-step arithmetic, shared by both back ends. */
#ifndef MGPU_KERNELS_OPTIMIZER_H
#define MGPU_KERNELS_OPTIMIZER_H

#include <math.h>

#include "kernels/ops.h"

/* With these, each element's update is, by its number of slots:
 *   0: w -= rate g
 *   1: m = m_keep m + g;  w -= rate m
 *   2: m = m_keep m + m_gain g;  v = v_keep v + v_gain g g;  w = decay w - rate m / (sqrt(v) + eps)
 * PyTorch's Adam takes the last form with its eps multiplied by sqrt(c2). */
typedef struct mgpu_update_factors {
    float rate, decay, eps;
    float m_keep, m_gain, v_keep, v_gain;
} mgpu_update_factors;

MGPU_INLINE int mgpu_optimizer_slots(mgpu_optimizer_kind kind) {
    return kind == MGPU_OPTIMIZER_SGD ? 0 : kind == MGPU_OPTIMIZER_MOMENTUM ? 1 : 2;
}

/* By squaring: unlike pow(), that rounds alike on every device and with every C library. */
MGPU_INLINE double mgpu_power(double base, int64_t exponent) {
    double power = 1.0;
    for (; exponent > 0; exponent >>= 1) {
        if (exponent & 1)
            power *= base;
        base *= base;
    }
    return power;
}

/* A function of the step alone, so that a restart needs no running products. */
MGPU_INLINE mgpu_update_factors mgpu_update_factors_at(const mgpu_optimizer_options *rule,
                                                       int64_t step) {
    mgpu_update_factors f = {(float)rule->lr, 1.0f, 0.0f, (float)rule->momentum, 1.0f, 0.0f, 0.0f};
    if (mgpu_optimizer_slots(rule->kind) < 2)
        return f;
    const double c1 = 1.0 - mgpu_power(rule->beta1, step + 1);
    const double root_c2 = sqrt(1.0 - mgpu_power(rule->beta2, step + 1));
    f.rate = (float)(rule->lr * root_c2 / c1);
    f.eps = (float)(rule->kind == MGPU_OPTIMIZER_ADAM_TF1 ? rule->eps : rule->eps * root_c2);
    if (rule->kind == MGPU_OPTIMIZER_ADAMW)
        f.decay = (float)(1.0 - rule->lr * rule->weight_decay);
    f.m_keep = (float)rule->beta1;
    f.m_gain = (float)(1.0 - rule->beta1);
    f.v_keep = (float)rule->beta2;
    f.v_gain = (float)(1.0 - rule->beta2);
    return f;
}

MGPU_INLINE void mgpu_sums_add(mgpu_loss_sums *total, mgpu_loss_sums part) {
    total->loss += part.loss;
    total->correct += part.correct;
    total->rows += part.rows;
}

/* Where the batch after one of `rows` rows starts. */
MGPU_INLINE int64_t mgpu_position_after(int64_t position, int64_t rows, int64_t epoch_rows) {
    return position + rows < epoch_rows ? position + rows : 0;
}

/* Ends a step that was applied. The caller also adds state->batch to each of the windows, which a
 * GPU does with a thread each. */
MGPU_INLINE void mgpu_step_advance(mgpu_step_state *state, int64_t epoch_rows) {
    state->step++;
    state->position = mgpu_position_after(state->position, state->batch.rows, epoch_rows);
}

#endif
