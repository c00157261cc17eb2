/* An optimizer's options, and their checks. */
#include <float.h>
#include <inttypes.h>

#include "host/core/options.h"
#include "host/ops/checks.h"
#include "host/ops/names.h"
#include "kernels/optimizer.h"

void mgpu_optimizer_options_init(mgpu_optimizer_options *options, size_t size) {
    static const mgpu_optimizer_options defaults = {.size = sizeof defaults,
                                                    .kind = MGPU_OPTIMIZER_ADAM,
                                                    .lr = 0.001,
                                                    .momentum = 0.9,
                                                    .beta1 = 0.9,
                                                    .beta2 = 0.999,
                                                    .eps = 1e-8,
                                                    .weight_decay = 0.01,
                                                    .decay_factor = 0.1};
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status check_decay_rate(const char *name, double value) {
    MGPU_REQUIRE(value >= 0 && value < 1, "%s is %g, but must be at least 0 and below 1", name,
                 value);
    return MGPU_OK;
}

static mgpu_status check_range(const char *name, double value, double least) {
    MGPU_REQUIRE(value >= least && value <= FLT_MAX, "%s is %g, but must be from %g to %g", name,
                 value, least, (double)FLT_MAX);
    return MGPU_OK;
}

static mgpu_status check_schedule(const mgpu_optimizer_options *rule) {
    MGPU_REQUIRE(mgpu_schedule_name(rule->schedule), "unknown schedule %d", (int)rule->schedule);
    MGPU_REQUIRE(rule->warmup_steps >= 0, "warmup_steps is negative (%" PRId64 ")",
                 rule->warmup_steps);
    MGPU_REQUIRE(rule->decay_steps >= 0, "decay_steps is negative (%" PRId64 ")",
                 rule->decay_steps);
    MGPU_REQUIRE(rule->decay_factor >= 0 && rule->decay_factor <= 1,
                 "decay_factor is %g, but must be from 0 to 1", rule->decay_factor);
    MGPU_REQUIRE(rule->final_lr >= 0 && rule->final_lr <= rule->lr,
                 "final_lr is %g, but must be from 0 to lr (%g)", rule->final_lr, rule->lr);
    const int64_t before = rule->schedule == MGPU_SCHEDULE_STEP ? 0 : rule->warmup_steps;
    MGPU_REQUIRE(rule->schedule == MGPU_SCHEDULE_CONSTANT || rule->decay_steps > before,
                 "decay_steps is %" PRId64 ", but the %s schedule needs more than %" PRId64 "%s",
                 rule->decay_steps, mgpu_schedule_name(rule->schedule), before,
                 before > 0 ? ", which the warm-up takes" : "");
    return MGPU_OK;
}

mgpu_status mgpu_optimizer_rule_from(const mgpu_optimizer_options *options,
                                     mgpu_optimizer_options *rule) {
    mgpu_optimizer_options_init(rule, sizeof *rule);
    MGPU_TRY(mgpu_options_read(rule, options, "mgpu_optimizer_options"));
    MGPU_REQUIRE(rule->kind >= MGPU_OPTIMIZER_SGD && rule->kind <= MGPU_OPTIMIZER_ADAMW,
                 "unknown optimizer kind %d", (int)rule->kind);
    MGPU_TRY(check_range("lr", rule->lr, 0));
    MGPU_TRY(check_decay_rate("momentum", rule->momentum));
    MGPU_TRY(check_decay_rate("beta1", rule->beta1));
    MGPU_TRY(check_decay_rate("beta2", rule->beta2));
    /* Below this, eps sqrt(c2) could round to 0, and a zero gradient would give 0 / 0. */
    MGPU_TRY(check_range("eps", rule->eps, 1e-28));
    MGPU_TRY(check_range("weight_decay", rule->weight_decay, 0));
    MGPU_REQUIRE(rule->kind != MGPU_OPTIMIZER_ADAMW || rule->lr * rule->weight_decay <= 2,
                 "lr %g times weight_decay %g is above 2, so the decay would grow the weights",
                 rule->lr, rule->weight_decay);
    return check_schedule(rule);
}

double mgpu_optimizer_learning_rate(const mgpu_optimizer_options *options, int64_t step) {
    mgpu_optimizer_options rule;
    const bool valid = mgpu_optimizer_rule_from(options, &rule) == MGPU_OK && step >= 0;
    return valid ? mgpu_learning_rate_at(&rule, step) : NAN;
}
