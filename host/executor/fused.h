/* Runs of dense nodes that one operation of the back end takes at once. The fused and resident
 * executors serve a network that is one such run, and the layered executor those within another. */
#ifndef MGPU_HOST_EXECUTOR_FUSED_H
#define MGPU_HOST_EXECUTOR_FUSED_H

#include "host/executor/plan.h"

typedef struct mgpu_run {
    int first, end; /* nodes */
} mgpu_run;

/* The longest from `first` whose inner values have no other use, and follow one kind of activation.
 * It has at least that node. */
mgpu_run mgpu_fusable_run(const mgpu_network *network, int first);

/* The back end's answer for such a run of dense nodes. */
mgpu_chain_fit mgpu_fused_fit(const mgpu_plan *plan, mgpu_run run, mgpu_chain_use use);

/* The inputs are floats or bytes, and the outputs floats. */
mgpu_status mgpu_fused_forward(const mgpu_plan *plan, mgpu_run run, mgpu_rows inputs,
                               mgpu_matrix outputs);

/* For a run that ends the network. The batch's inputs are the run's. */
mgpu_status mgpu_fused_gradients(const mgpu_plan *plan, mgpu_run run, const mgpu_train_batch *batch,
                                 void *scratch);

#endif
