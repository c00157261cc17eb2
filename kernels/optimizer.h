/* The optimizers' per-step arithmetic, shared by both back ends. */
#ifndef MGPU_KERNELS_OPTIMIZER_H
#define MGPU_KERNELS_OPTIMIZER_H

#include <float.h>
#include <math.h>

#include "kernels/ops.h"

/* With these, and g = gain * the gradient, each element's update is, by its number of slots:
 *   0: w -= rate g
 *   1: m = m_keep m + g;  w -= rate m
 *   2: m = m_keep m + m_gain g;  v = v_keep v + v_gain g g;  w = decay w - rate m / (sqrt(v) + eps)
 * PyTorch's Adam takes the last form with its eps multiplied by sqrt(c2). */
typedef struct mgpu_update_factors {
    float gain, rate, decay, eps;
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

/* (1 + cos(pi p)) / 2 for p in [0, 1], as the square of a Taylor series, for the same reason. */
MGPU_INLINE double mgpu_half_cosine(double p) {
    const double x = 1.5707963267948966 * p, xx = x * x;
    double c = 1.0 - xx * (1.0 / (14 * 13)) * (1.0 - xx * (1.0 / (16 * 15)));
    c = 1.0 - xx * (1.0 / (10 * 9)) * (1.0 - xx * (1.0 / (12 * 11)) * c);
    c = 1.0 - xx * (1.0 / (6 * 5)) * (1.0 - xx * (1.0 / (8 * 7)) * c);
    c = 1.0 - xx * (1.0 / (2 * 1)) * (1.0 - xx * (1.0 / (4 * 3)) * c);
    return c * c;
}

MGPU_INLINE double mgpu_learning_rate_at(const mgpu_optimizer_options *rule, int64_t step) {
    const int64_t warmup = rule->warmup_steps;
    if (step < warmup)
        return rule->lr * ((double)(step + 1) / (double)warmup);
    if (rule->schedule == MGPU_SCHEDULE_CONSTANT)
        return rule->lr;
    if (rule->schedule == MGPU_SCHEDULE_STEP)
        return rule->lr * mgpu_power(rule->decay_factor, step / rule->decay_steps);
    if (step >= rule->decay_steps)
        return rule->final_lr;
    const double p = (double)(step - warmup) / (double)(rule->decay_steps - warmup);
    const double left = rule->schedule == MGPU_SCHEDULE_COSINE ? mgpu_half_cosine(p) : 1.0 - p;
    return rule->final_lr + (rule->lr - rule->final_lr) * left;
}

/* A function of the counts alone, so that a restart needs no running products. Skipped steps move
 * the schedule on, but left Adam's averages alone. */
MGPU_INLINE mgpu_update_factors mgpu_update_factors_at(const mgpu_optimizer_options *rule,
                                                       int64_t step, int64_t skipped) {
    const double lr = mgpu_learning_rate_at(rule, step);
    mgpu_update_factors f = {1.0f, (float)lr, 1.0f, 0.0f, (float)rule->momentum, 1.0f, 0.0f, 0.0f};
    if (mgpu_optimizer_slots(rule->kind) < 2)
        return f;
    const double c1 = 1.0 - mgpu_power(rule->beta1, step - skipped + 1);
    const double root_c2 = sqrt(1.0 - mgpu_power(rule->beta2, step - skipped + 1));
    f.rate = (float)(lr * root_c2 / c1);
    f.eps = (float)(rule->kind == MGPU_OPTIMIZER_ADAM_TF1 ? rule->eps : rule->eps * root_c2);
    if (rule->kind == MGPU_OPTIMIZER_ADAMW)
        f.decay = (float)(1.0 - lr * rule->weight_decay);
    f.m_keep = (float)rule->beta1;
    f.m_gain = (float)(1.0 - rule->beta1);
    f.v_keep = (float)rule->beta2;
    f.v_gain = (float)(1.0 - rule->beta2);
    return f;
}

/* The same arrays, from element `at` on. */
MGPU_INLINE mgpu_optimizer_arrays mgpu_arrays_from(mgpu_optimizer_arrays a, int64_t at) {
    a.weights += at;
    a.gradients += at;
    a.m = a.m ? a.m + at : NULL;
    a.v = a.v ? a.v + at : NULL;
    a.weights_bf16 = a.weights_bf16 ? (uint16_t *)a.weights_bf16 + at : NULL;
    return a;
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

/* Counts a step. For one that was applied, the caller also adds its scores to each of the windows,
 * which a GPU does with a thread each. */
MGPU_INLINE void mgpu_step_advance(mgpu_step_state *state, int64_t rows, int64_t epoch_rows) {
    state->step++;
    state->position = mgpu_position_after(state->position, rows, epoch_rows);
}

typedef enum mgpu_update_action { MGPU_APPLY, MGPU_SKIP, MGPU_HALT } mgpu_update_action;

/* What an update operation is to do. It follows from the state, so all who read that agree. */
typedef struct mgpu_update_decision {
    mgpu_update_action action;
    mgpu_update_factors factors;
    mgpu_loss_sums scores; /* with a loss that gives the weighted mean when divided by the rows */
} mgpu_update_decision;

/* Of the step under way, which the state counts for each member. */
MGPU_INLINE int64_t mgpu_step_batch_rows(const mgpu_update_args *args) {
    const int64_t counted = args->state->batch.rows;
    return args->members.count > 1 ? counted / args->members.count : counted;
}

/* What the gradients are to be divided by; 0 for nothing. */
MGPU_INLINE double mgpu_step_weight(const mgpu_update_args *args) {
    return args->policy.summed ? args->state->weights.loss + (double)args->policy.added.plain_rows
                               : 0.0;
}

typedef struct mgpu_gradient_gain {
    double gain;
    bool is_finite; /* so an update can take the gradients */
} mgpu_gradient_gain;

/* Of one member. `squares` is the total of its own, if the policy has any. */
MGPU_INLINE mgpu_gradient_gain mgpu_find_gain(const mgpu_update_args *args, double squares) {
    const mgpu_step_policy *policy = &args->policy;
    const double weight = mgpu_step_weight(args);
    mgpu_gradient_gain r = {weight != 0 ? 1.0 / weight : 1.0, true};
    double norm = policy->squares ? r.gain * sqrt(squares) : 0.0;
    if (policy->clip_norm > 0 && norm > policy->clip_norm && isfinite(norm)) {
        r.gain *= policy->clip_norm / norm;
        norm = policy->clip_norm;
    }
    r.is_finite =
        r.gain > 0 && r.gain <= FLT_MAX && (!policy->squares || norm <= policy->norm_limit);
    return r;
}

/* The same, from its partial sums in order. */
MGPU_INLINE mgpu_gradient_gain mgpu_member_gain(const mgpu_update_args *args, int member) {
    const mgpu_step_policy *policy = &args->policy;
    double squares = 0;
    for (int i = 0; policy->squares && i < policy->parts; i++)
        squares += policy->squares[member * policy->parts + i];
    return mgpu_find_gain(args, squares);
}

/* The gain is one member's, and `is_finite` speaks for them all. */
MGPU_INLINE mgpu_update_decision mgpu_decide_update(const mgpu_update_args *args,
                                                    mgpu_gradient_gain scaling) {
    const mgpu_step_state *state = args->state;
    const mgpu_step_policy *policy = &args->policy;
    mgpu_update_decision r = {MGPU_APPLY,
                              mgpu_update_factors_at(&args->rule, mgpu_counter_read(args->step),
                                                     state ? state->skipped : 0),
                              {0.0, 0, 0}};
    if (!state)
        return r;
    r.scores = state->batch;
    const double weight = mgpu_step_weight(args);
    if (weight != 0)
        r.scores.loss *= (double)mgpu_step_batch_rows(args) / weight;
    const bool good = !state->non_finite && scaling.is_finite;
    const bool empty = policy->summed && weight == 0 && !policy->added.given && !state->given;
    r.factors.gain = good ? (float)scaling.gain : 0.0f;
    const bool may_skip = policy->skips && !mgpu_has_negative_weight(state);
    r.action = state->stop_reason != MGPU_RUNNING || (!good && !may_skip) ? MGPU_HALT
               : !good || empty                                           ? MGPU_SKIP
                                                                          : MGPU_APPLY;
    return r;
}

/* Once nothing more will read the state for this step. */
MGPU_INLINE void mgpu_step_close(const mgpu_update_args *args, mgpu_update_action action) {
    mgpu_step_state *state = args->state;
    if (action != MGPU_HALT) /* or else the host may have to name the cause */
        state->weights.loss = 0.0;
    state->given = 0;
    state->non_finite = action == MGPU_HALT;
    state->skipped += action == MGPU_SKIP;
    if (action != MGPU_HALT)
        mgpu_step_advance(state, mgpu_step_batch_rows(args), args->epoch_rows);
    else if (state->stop_reason == MGPU_RUNNING)
        state->stop_reason = MGPU_DIVERGED;
}

#endif
