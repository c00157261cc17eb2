/* An optimizer over a network's flat weights: which of them it trains, their gradients, and its
 * slots. */
#ifndef MGPU_HOST_EXECUTOR_OPTIMIZER_H
#define MGPU_HOST_EXECUTOR_OPTIMIZER_H

#include "host/executor/plan.h"
#include "mgpu/trainer.h"

struct mgpu_optimizer {
    mgpu_device *device;
    const mgpu_network *network;
    float *weights;
    void *weights_bf16; /* optional */
    mgpu_optimizer_options rule;
    bool *trainable;    /* a parameter each */
    int64_t begin, end; /* the floats of a flat buffer that span those of the first member */
    float *gradients, *m, *v;
    mgpu_step_policy policy;
    mgpu_step_bounds bounds; /* of a step under way on the caller's arrays; else zeros */
    bool measures;           /* the norm of every gradient, and not just of sums */
    bool is_shared; /* among ranks: the gradients then have MGPU_REDUCE_HEADER_FLOATS before them */
};

/* For the network and weights of `job`, which need not be prepared. `may_sum` allows steps with a
 * load. After a failure too, the optimizer must be released. */
mgpu_status mgpu_optimizer_init(mgpu_optimizer *optimizer, const mgpu_plan *job,
                                const mgpu_trainer_options *options, bool is_shared, bool may_sum);
void mgpu_optimizer_release(mgpu_optimizer *optimizer);

/* `parameter` may be MGPU_NO_PARAMETER. */
static inline bool mgpu_optimizer_trains(const mgpu_optimizer *optimizer, int parameter) {
    return parameter != MGPU_NO_PARAMETER && optimizer->trainable[parameter];
}

static inline bool mgpu_optimizer_trains_node(const mgpu_optimizer *optimizer,
                                              const mgpu_node *node) {
    return mgpu_optimizer_trains(optimizer, node->kernel) ||
           mgpu_optimizer_trains(optimizer, node->bias);
}

/* As `end`, for the last member. */
static inline int64_t mgpu_optimizer_last_end(const mgpu_optimizer *optimizer) {
    return optimizer->end + (optimizer->network->members - 1) * optimizer->network->member_floats;
}

/* The largest gradient that an update can take without overflowing. */
float mgpu_optimizer_gradient_limit(const mgpu_optimizer *optimizer);

/* Updates the weights and ends the step, unless the non-finite flag is set. `added` is NULL if the
 * gradients are a mean already. */
mgpu_status mgpu_optimizer_apply(const mgpu_optimizer *optimizer, mgpu_step_state *state,
                                 const mgpu_step_rows *added, int64_t epoch_rows);

#endif
