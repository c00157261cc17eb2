/* A call that finds derivatives, or takes the gradients by them, on the caller's arrays. */
#ifndef MGPU_HOST_MODEL_DERIVATIVE_CALL_H
#define MGPU_HOST_MODEL_DERIVATIVE_CALL_H

#include "host/core/matrix.h"
#include "host/executor/plan.h"
#include "mgpu/derivatives.h"

/* The first of its arrays are numbered as in mgpu_derivative_arrays. */
enum { MGPU_CALL_OUTPUTS = MGPU_DERIVATIVE_ARRAYS, MGPU_CALL_INPUTS, MGPU_CALL_ARRAYS };

typedef struct mgpu_derivative_call {
    mgpu_derivative_job job;
    mgpu_matrix arrays[MGPU_CALL_ARRAYS];
    const mgpu_train_batch *batch; /* with gradients in the arrays; else NULL */
    mgpu_column_transform in, out;
    int64_t weights_version; /* it differs for other weights; 0 if that is not known */
} mgpu_derivative_call;

/* Fills in the job and the arrays. */
mgpu_status mgpu_derivative_call_from(const mgpu_network *network, mgpu_matrix inputs,
                                      const mgpu_derivatives *given, mgpu_derivative_call *call);

/* Checks them. Those that are written must overlap nothing. */
mgpu_status mgpu_derivative_call_check(const mgpu_network *network, mgpu_derivative_call *call,
                                       bool trains);

/* A list, with a plan for each kind of call so far. A recorded graph may name any, so all stay. */
typedef struct mgpu_derivative_plans mgpu_derivative_plans;

/* A new kind gets a plan like `like`, with about as much memory. */
mgpu_status mgpu_derivative_call_run(mgpu_derivative_plans **plans, const mgpu_plan *like,
                                     const mgpu_derivative_call *call);
void mgpu_derivative_plans_release(mgpu_derivative_plans **plans);

#endif
