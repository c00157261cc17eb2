/* What a plan for derivatives is asked for. docs/architecture.md explains how they are found. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_JOB_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_JOB_H

#include "host/network/network.h"

typedef enum mgpu_product { MGPU_NO_PRODUCT, MGPU_JVP, MGPU_VJP } mgpu_product;

/* A job with a product has nothing else. */
typedef struct mgpu_derivative_job {
    mgpu_product product;
    bool has_jacobian, has_seconds, has_laplacian;
    bool by_input;         /* as in mgpu_derivatives */
    int chosen;            /* inputs, for the second derivatives */
    const int *along;      /* which they are; NULL for the first `chosen` */
    float loss_weight;     /* of the Jacobian's mean squared error, in a trainer's own loss */
    bool has_same_weights; /* as at the plan's last call, so it need not copy them again */
} mgpu_derivative_job;

/* Reverse mode takes a pass for each output, and forward mode one for each input. */
static inline bool mgpu_is_reverse(const mgpu_derivative_job *job, const mgpu_network *n) {
    return job->product == MGPU_VJP ||
           (job->has_jacobian && job->chosen == 0 && n->outputs < n->inputs);
}

static inline mgpu_channels mgpu_channels_for(const mgpu_derivative_job *job,
                                              const mgpu_network *n) {
    const int64_t directions = job->product != MGPU_NO_PRODUCT ? 1
                               : mgpu_is_reverse(job, n)       ? n->outputs
                               : job->has_jacobian             ? n->inputs
                                                               : job->chosen;
    return (mgpu_channels){(int32_t)directions, job->chosen, job->has_seconds, job->has_laplacian};
}

/* Refuses, by name, what has no such derivatives or cannot be trained on them. */
mgpu_status mgpu_derivative_job_check(const mgpu_derivative_job *job, const mgpu_network *network,
                                      bool trains);

#endif
