/* The all-reduce of a step that several ranks take together.
 *
 * One all-reduce carries the gradients, the loss, the row count, and each rank's non-finite flag
 * and stop request. So all reach the same stop reason on the device, and from then on no step is
 * applied. Hosts read the state at different steps, as their hooks differ, but all do at each
 * multiple of the sync interval: one that sees the stop reason sooner sends empty steps up to
 * there, and so all have sent the same. */
#ifndef MGPU_HOST_TRAIN_DATA_PARALLEL_H
#define MGPU_HOST_TRAIN_DATA_PARALLEL_H

#include "host/comm/comm.h"
#include "host/executor/optimizer.h"

typedef struct mgpu_data_parallel {
    mgpu_comm *comm; /* NULL: the trainer is alone, and nothing is sent */
    const mgpu_optimizer *optimizer;
    int64_t sync_interval;
    bool bucketed; /* large gradients are sent in parts, during the backward pass */

    /* The step under way. */
    bool is_open;      /* its buckets may be sent */
    int64_t unsent;    /* it has sent the gradients from this float on */
    int64_t cut;       /* where the lowest bucket that has been found starts */
    int next_node;     /* the highest that has not been tried as the start of a bucket */
    bool asks_to_stop; /* in its header; never in a caller's own steps */
} mgpu_data_parallel;

/* Gives `plan` a callback if there are buckets, so `parallel` must not move afterwards. `rows` are
 * those of all the ranks in a step, or 0 if the caller brings the batches. */
void mgpu_parallel_init(mgpu_data_parallel *parallel, mgpu_comm *comm, mgpu_plan *plan,
                        int64_t rows);

/* The backward pass that is launched next is the step's last, so its buckets may be sent. */
void mgpu_parallel_open_step(mgpu_data_parallel *parallel);

/* Before each backward pass of an open step that may be recorded, as that repeats the pass. */
void mgpu_parallel_rewind_cuts(mgpu_data_parallel *parallel);

/* A rank that has sent part of the step cannot take that back, and so abandons the communicator. */
void mgpu_parallel_drop_step(mgpu_data_parallel *parallel);

/* Collective. Sums what is left of the step, and gives `state` the totals of all the ranks. */
mgpu_status mgpu_parallel_all_reduce(mgpu_data_parallel *parallel, mgpu_step_state *state,
                                     mgpu_step_rows added, int64_t next_position);

#endif
