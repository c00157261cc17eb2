/* Steps that several ranks take together.
 *
 * One all-reduce carries the gradients, the loss, the row count, and each rank's non-finite flag
 * and stop request. So all reach the same stop reason on the device, and from then on no step is
 * applied. Hosts read the state at different steps, as their hooks differ, but all do at each
 * multiple of the sync interval: one that sees the stop reason sooner sends empty steps up to
 * there, and so all have sent the same. */
#ifndef MGPU_HOST_TRAIN_DATA_PARALLEL_H
#define MGPU_HOST_TRAIN_DATA_PARALLEL_H

#include <stdatomic.h>

#include "host/data/shard.h"
#include "host/train/stepper.h"

typedef struct mgpu_data_parallel {
    mgpu_comm *comm; /* NULL: the trainer is alone, and the rest is unused */
    mgpu_stepper *stepper;
    const atomic_bool *stop;
    int64_t sync_interval;

    /* In floats from the start of the gradients: the header, and the end of what is trained. */
    int64_t begin, end;
    int64_t unsent; /* the step under way has sent all from here on */
    int next_layer; /* and has weighed a cut below each layer above this */
    bool bucketed;
    bool is_open;      /* to send the buckets of that step */
    bool asks_to_stop; /* with the next header; never in a caller's own steps */

    mgpu_shard usual;               /* of a full batch */
    mgpu_replayable_step gradients; /* of such a shard */
    int64_t shared_writes; /* the model's count, if the replicas are still alike; -1 at first */
} mgpu_data_parallel;

/* Collective, whatever `status` says of making the trainer so far. Fails on every rank if it has on
 * one, or if their jobs differ. It must not move afterwards, and must be released. */
mgpu_status mgpu_parallel_init(mgpu_data_parallel *parallel, mgpu_comm *comm, mgpu_stepper *stepper,
                               const atomic_bool *stop, mgpu_status status);
void mgpu_parallel_release(mgpu_data_parallel *parallel);

/* Collective. Every rank takes rank 0's counts of steps, and its weights and slots unless nothing
 * but this trainer's runs has changed any rank's since it last did. */
mgpu_status mgpu_parallel_start_run(mgpu_data_parallel *parallel, int64_t last_step,
                                    mgpu_step_state *state);

/* The most steps that may be launched from this one before the host reads the state. */
int64_t mgpu_parallel_stride(const mgpu_data_parallel *parallel, int64_t step);

/* The backward pass that is launched next is the step's last, so its buckets may be sent. */
void mgpu_parallel_open_step(mgpu_data_parallel *parallel);

/* A rank that has sent part of the step cannot take that back, and so abandons the communicator. */
void mgpu_parallel_drop_step(mgpu_data_parallel *parallel);

/* Collective. Sums what is left of the step, and updates. `load` is as for the optimizer. */
mgpu_status mgpu_parallel_close_step(mgpu_data_parallel *parallel, int64_t next_step,
                                     const mgpu_step_load *load);

/* Collective. The steps from *step to `end` of a data set. */
mgpu_status mgpu_parallel_launch(mgpu_data_parallel *parallel, int64_t *step, int64_t end);

/* Collective. Waits for the steps from `first` to `end` of a run to `last_step`. */
mgpu_status mgpu_parallel_read_state(mgpu_data_parallel *parallel, int64_t first, int64_t end,
                                     int64_t last_step, mgpu_step_state *host_state);

#endif
