/* Executors run a network. A plan is the one chosen for a job, with the memory that it needs. */
#ifndef MGPU_HOST_EXECUTOR_PLAN_H
#define MGPU_HOST_EXECUTOR_PLAN_H

#include "host/device/device.h"
#include "host/executor/derivatives/job.h"

typedef struct mgpu_optimizer mgpu_optimizer;
typedef struct mgpu_executor_table mgpu_executor_table;

/* The operations of a step, as the layered executor divides it. */
typedef enum mgpu_stage {
    MGPU_STAGE_INPUTS,
    MGPU_STAGE_FORWARD,
    MGPU_STAGE_LOSS,
    MGPU_STAGE_WEIGHT_GRADIENT,
    MGPU_STAGE_INPUT_GRADIENT,
    MGPU_STAGE_UPDATE
} mgpu_stage;

/* Called after an operation is launched. Later ones may overwrite its result. */
typedef struct mgpu_observer {
    mgpu_status (*call)(void *context, mgpu_stage stage, int node, mgpu_matrix result);
    void *context;
} mgpu_observer;

/* Called once the work that completes the gradients of this node, and of all later ones, is
 * launched. Fused runs of nodes do not call it. */
typedef struct mgpu_gradients_ready {
    mgpu_status (*call)(void *context, int node);
    void *context;
} mgpu_gradients_ready;

typedef struct mgpu_plan {
    /* The job, which the owner fills in. */
    mgpu_device *device;
    const mgpu_network *network;
    mgpu_precision precision;
    float *weights;     /* flat */
    void *weights_bf16; /* the same, rounded; only where bf16 is stored */
    mgpu_executor wanted;
    int64_t max_rows;
    const mgpu_optimizer *optimizer;      /* NULL for inference */
    mgpu_row_score score;                 /* of its batches */
    uint64_t seed;                        /* for dropout */
    int64_t step_offset;                  /* for dropout too: added to the training batch's step */
    mgpu_loss_fn own_loss;                /* optional: takes the place of the score */
    void *user;                           /* for that */
    mgpu_observer observer;               /* optional */
    mgpu_gradients_ready gradients_ready; /* optional */
    const mgpu_derivative_job *derivatives; /* optional */

    const mgpu_executor_table *executor;
    void *state;      /* the executor's host memory, which the plan frees */
    void *scratch;    /* of the fused and resident executors */
    mgpu_chain chain; /* likewise: made once, since that takes a tenth of a one-row call */
    float *member_outputs, *spread; /* of a pass of an ensemble: see mgpu_plan_members */
    /* The executor runs them all, and `predict` writes their outputs side by side. Any other gets
     * one member at a time, as a plan whose flat buffers start with that member's. */
    bool batches_members;
    void **buffers; /* its device memory, likewise */
    int buffer_count;
    int64_t bytes; /* of those buffers */
} mgpu_plan;

/* `find_gradients` writes the optimizer's gradients and the training batch's state->batch. An
 * executor that does whole steps by itself has `train` in its place. */
struct mgpu_executor_table {
    mgpu_executor id;
    bool predicts_any_rows; /* beyond the plan's, as it keeps nothing a row in memory */
    bool has_derivatives;   /* it serves the plans that have such a job, and no others */
    /* Optional. It is passed over for any other job, and so gives no reason for a refusal. */
    bool (*serves)(const mgpu_plan *plan);
    mgpu_chain_fit (*fit)(const mgpu_plan *plan);
    mgpu_status (*prepare)(mgpu_plan *plan, mgpu_chain_fit fit);
    void (*release)(void *state); /* optional: frees what the plan's state points to */
    mgpu_status (*predict)(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs);
    /* An executor that has this in place of `predict` runs all of an ensemble's members, and takes
     * arrays of any type, layout and units. */
    mgpu_status (*predict_all)(const mgpu_plan *plan, const mgpu_prediction *arrays);
    mgpu_status (*find_gradients)(const mgpu_plan *plan, const mgpu_train_batch *train_batch);
    /* Optional: the same for inputs and targets of any type, layout and units. */
    mgpu_status (*find_gradients_of_any)(const mgpu_plan *plan, const mgpu_train_batch *train_batch,
                                         const mgpu_batch_transforms *transforms);
    mgpu_status (*train)(const mgpu_plan *plan, const mgpu_train_batch *train_batch, int64_t steps,
                         int64_t epoch_rows);
    /* For any number of rows, on arrays that the device holds. With a training batch, it reads the
     * gradients by the outputs and derivatives from them, and writes the optimizer's. */
    mgpu_status (*differentiate)(const mgpu_plan *plan, const mgpu_train_batch *train_batch,
                                 const mgpu_prediction *values,
                                 const mgpu_derivative_arrays *derivatives);
};

extern const mgpu_executor_table mgpu_layered, mgpu_tiled, mgpu_fused, mgpu_resident;
extern const mgpu_executor_table mgpu_tiled_training, mgpu_fused_on_any_arrays;
extern const mgpu_executor_table mgpu_tiled_derivatives, mgpu_layered_derivatives;

/* Chooses and prepares the executor. After a failure too, the plan must be released. */
mgpu_status mgpu_plan_make(mgpu_plan *plan);
void mgpu_plan_release(mgpu_plan *plan);

/* Unless the executor has predict_all, the inputs are floats or bytes, the other arrays row-major
 * floats, and the transforms are ignored. */
mgpu_status mgpu_plan_predict(const mgpu_plan *plan, const mgpu_prediction *arrays);

/* The same for just such inputs and outputs. */
mgpu_status mgpu_plan_outputs(const mgpu_plan *plan, mgpu_rows inputs, mgpu_matrix outputs);
mgpu_prediction mgpu_plain_prediction(mgpu_rows inputs, mgpu_matrix outputs);

/* An ensemble's own buffers for those arrays of a prediction. */
mgpu_matrix mgpu_plan_members(const mgpu_plan *plan, int64_t rows);
mgpu_matrix mgpu_plan_spread(const mgpu_plan *plan, int64_t rows);

/* Of every member. `transforms` is NULL for a batch of standardised floats or bytes. Only an
 * executor that has find_gradients_of_any takes another. */
mgpu_status mgpu_plan_find_gradients(const mgpu_plan *plan, const mgpu_train_batch *batch,
                                     const mgpu_batch_transforms *transforms);

/* How many members of an ensemble the layered executor takes through each node together. */
int mgpu_batched_members(const mgpu_device *device, const mgpu_network *network);

static inline mgpu_members mgpu_members_of(const mgpu_network *network) {
    return (mgpu_members){network->members, network->member_floats};
}

/* The same job, not yet prepared, and with neither its callbacks nor its derivatives. */
mgpu_plan mgpu_plan_like(const mgpu_plan *plan);

/* The same plan, with one member's weights at the start of its flat buffers. */
mgpu_plan mgpu_plan_of_member(const mgpu_plan *plan, int member);

/* Whether its work calls the user's functions, and so cannot be recorded. */
bool mgpu_plan_calls_back(const mgpu_plan *plan);

/* For executors: device memory that lasts as long as the plan. */
mgpu_status mgpu_plan_reserve(mgpu_plan *plan, const char *what, int64_t bytes, void **memory);

/* The same with a copy of host memory in it. NULL for no bytes. */
mgpu_status mgpu_plan_upload(mgpu_plan *plan, const void *from, int64_t bytes, void **memory);

/* What follows the node; an elementwise node's activation is part of its expression instead.
 * Dropout applies only with a batch, which is NULL for inference. */
mgpu_nonlinearity mgpu_plan_nonlinearity(const mgpu_plan *plan, const mgpu_train_batch *batch,
                                         const mgpu_node *node);

#endif
