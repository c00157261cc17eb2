/* An optimizer over a model's flat weights: which of them it trains, their gradients, and its
 * slots. */
#ifndef MGPU_HOST_MODEL_OPTIMIZER_H
#define MGPU_HOST_MODEL_OPTIMIZER_H

#include "host/model/model.h"
#include "mgpu/trainer.h"

struct mgpu_optimizer {
    mgpu_model *model;
    mgpu_optimizer_options rule;
    bool *trainable;    /* a parameter each */
    int64_t begin, end; /* the floats of a flat buffer that span those */
    float *gradients, *m, *v;
    mgpu_step_policy policy;
    bool measures;  /* the norm of every gradient, and not just of sums */
    bool is_shared; /* among ranks: the gradients then have MGPU_REDUCE_HEADER_FLOATS before them */
};

/* `may_sum` allows steps with a load. After a failure too, the optimizer must be released. */
mgpu_status mgpu_optimizer_init(mgpu_optimizer *optimizer, mgpu_model *model,
                                const mgpu_trainer_options *options, bool is_shared, bool may_sum);
void mgpu_optimizer_release(mgpu_optimizer *optimizer);

/* `parameter` may be MGPU_NO_PARAMETER. */
static inline bool mgpu_optimizer_trains(const mgpu_optimizer *optimizer, int parameter) {
    return parameter != MGPU_NO_PARAMETER && optimizer->trainable[parameter];
}

static inline bool mgpu_optimizer_trains_layer(const mgpu_optimizer *optimizer, int i) {
    const mgpu_layer *layer = &optimizer->model->network.layers[i];
    return mgpu_optimizer_trains(optimizer, layer->kernel) ||
           mgpu_optimizer_trains(optimizer, layer->bias);
}

/* The largest gradient that an update can take without overflowing. */
float mgpu_optimizer_gradient_limit(const mgpu_optimizer *optimizer);

/* Updates the weights and ends the step, unless the non-finite flag is set. `load` is NULL if the
 * gradients are a mean already. */
mgpu_status mgpu_optimizer_apply(const mgpu_optimizer *optimizer, mgpu_step_state *state,
                                 const mgpu_step_load *load, int64_t epoch_rows);

#endif
