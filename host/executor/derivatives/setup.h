/* What both executors of derivatives start from: the network's primitives, the table of units, and
 * the *copy*. That is a second flat buffer for each member, with what derivatives need beside the
 * weights. The parameters that the primitives have beyond the network's lie in it. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_SETUP_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_SETUP_H

#include "host/executor/derivatives/primitives.h"
#include "host/executor/plan.h"

typedef struct mgpu_derivative_setup {
    mgpu_network primitives;
    mgpu_channels channels;
    bool is_reverse;
    int32_t *order; /* the input that each direction follows in forward mode: the chosen first */

    /* Offsets of parameters. */
    int64_t zeros;       /* enough for any bias; a 1 and a -1 come just before them */
    int64_t *transposed; /* each dense node's kernel, as [outputs, padded inputs]; or NULL */

    int64_t copy_begin; /* the offset at which the copy starts: 0 if it has the weights too */
    mgpu_prepare_derivatives_args prepare;
} mgpu_derivative_setup;

/* On the host. After a failure too, it must be released; so may all zeros. */
mgpu_status mgpu_derivative_setup_init(mgpu_derivative_setup *setup, const mgpu_plan *plan);
void mgpu_derivative_setup_release(mgpu_derivative_setup *setup);

/* Gives it its device memory, which is the plan's. */
mgpu_status mgpu_derivative_setup_place(mgpu_derivative_setup *setup, mgpu_plan *plan,
                                        bool with_weights);

/* Launches what brings the units and the copy up to date. */
mgpu_status mgpu_derivative_setup_refresh(const mgpu_derivative_setup *setup, const mgpu_plan *plan,
                                          const mgpu_prediction *units);

static inline float *mgpu_in_copy(const mgpu_derivative_setup *s, int member, int64_t offset) {
    return s->prepare.copy + member * s->prepare.copy_floats + (offset - s->copy_begin);
}

/* How the channels of a value lie in one of the caller's arrays, as in mgpu_convert_channels_args,
 * and where the units of its columns and of its channels start. */
typedef struct mgpu_slice {
    int64_t channel_step, col_step;
    int32_t column_units, channel_units;
    bool is_ordered;
} mgpu_slice;

mgpu_slice mgpu_slice_of(const mgpu_derivative_setup *setup, const mgpu_derivative_job *job,
                         mgpu_derivative_array array);

#endif
