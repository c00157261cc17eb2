/* Optimizers and their learning rates, for a trainer's options or for your own arrays. The update
 * is an operation, and follows the rules of mgpu/ops.h.
 *
 *     mgpu_optimizer_options sgd;
 *     mgpu_optimizer_options_init(&sgd, sizeof sgd);
 *     sgd.kind = MGPU_OPTIMIZER_SGD;
 *     sgd.lr = 0.01;
 *     mgpu_optimizer_arrays arrays = {.count = 1024, .weights = w, .gradients = x};
 *     mgpu_optimizer_update(device, arrays, step, NULL, &sgd);
 */
#ifndef MGPU_OPTIMIZER_H
#define MGPU_OPTIMIZER_H

#include "mgpu/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* With gradient g, update t from 1, m = beta1 m + (1 - beta1) g, v = beta2 v + (1 - beta2) g^2,
 * c1 = 1 - beta1^t and c2 = 1 - beta2^t: */
typedef enum mgpu_optimizer_kind {
    MGPU_OPTIMIZER_SGD = 0,      /* w -= lr g */
    MGPU_OPTIMIZER_MOMENTUM = 1, /* m = momentum m + g; w -= lr m */
    MGPU_OPTIMIZER_ADAM = 2,     /* w -= (lr / c1) m / (sqrt(v / c2) + eps), as PyTorch */
    MGPU_OPTIMIZER_ADAM_TF1 = 3, /* w -= lr (sqrt(c2) / c1) m / (sqrt(v) + eps) */
    MGPU_OPTIMIZER_ADAMW = 4     /* w *= 1 - lr weight_decay, then as MGPU_OPTIMIZER_ADAM */
} mgpu_optimizer_kind;

/* The learning rate of the update that follows `step` earlier ones, once any warm-up is over. With
 * p = (step - warmup_steps) / (decay_steps - warmup_steps), and at most 1: */
typedef enum mgpu_schedule {
    MGPU_SCHEDULE_CONSTANT = 0,
    MGPU_SCHEDULE_STEP = 1,   /* lr decay_factor^floor(step / decay_steps) */
    MGPU_SCHEDULE_COSINE = 2, /* final_lr + (lr - final_lr) (1 + cos(pi p)) / 2 */
    MGPU_SCHEDULE_LINEAR = 3  /* final_lr + (lr - final_lr) (1 - p) */
} mgpu_schedule;

typedef struct mgpu_optimizer_options {
    size_t size;
    mgpu_optimizer_kind kind; /* MGPU_OPTIMIZER_ADAM */
    double lr;                /* 0.001; at least 0 */
    double momentum;          /* 0.9; in [0, 1) */
    double beta1, beta2;      /* 0.9, 0.999; in [0, 1) */
    double eps;               /* 1e-8; above 0 */
    double weight_decay;      /* 0.01; read by MGPU_OPTIMIZER_ADAMW alone */
    mgpu_schedule schedule;   /* MGPU_SCHEDULE_CONSTANT */
    int64_t warmup_steps;     /* 0. Until then the rate is lr (step + 1) / warmup_steps. */
    int64_t decay_steps;      /* 0; every schedule but the constant one needs it */
    double decay_factor;      /* 0.1; in [0, 1] */
    double final_lr;          /* 0; at most lr */
} mgpu_optimizer_options;

/* Arrays of `count` floats. m and v start as zeros; a rule that does not use one accepts NULL. */
typedef struct mgpu_optimizer_arrays {
    int64_t count;
    float *weights;
    const float *gradients;
    float *m, *v;
    void *weights_bf16; /* NULL; else receives the new weights as MGPU_BF16 */
} mgpu_optimizer_arrays;

MGPU_API void mgpu_optimizer_options_init(mgpu_optimizer_options *options, size_t size);

/* The rate of the update that follows `step` earlier ones. NaN if the options are not valid. */
MGPU_API double mgpu_optimizer_learning_rate(const mgpu_optimizer_options *options, int64_t step);

/* One update. `step` counts the updates before this one, so t = step + 1. `step_offset` is NULL,
 * or device memory that is added to `step` when the work runs, so that a graph can be replayed. */
MGPU_API mgpu_status mgpu_optimizer_update(mgpu_device *device, mgpu_optimizer_arrays arrays,
                                           int64_t step, const int64_t *step_offset,
                                           const mgpu_optimizer_options *options);

#ifdef __cplusplus
}
#endif
#endif
