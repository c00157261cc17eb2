/* What a model holds. The rest of host/ includes model.h. */
#ifndef MGPU_HOST_MODEL_MODEL_STATE_H
#define MGPU_HOST_MODEL_MODEL_STATE_H

#include "host/data/staging_buffer.h"
#include "host/model/derivative_call.h"
#include "host/model/regression_metrics.h"
#include "host/model/score_sums.h"
#include "host/model/section_buffers.h"
#include "host/ops/names.h"
#include "mgpu/standardize.h"

/* Kept by a model that owns its variables. */
typedef struct mgpu_family {
    mgpu_model *next; /* in a ring of those that were made beside each other */
    int users;        /* the model itself, and its instances, until each is destroyed */
    int instances;    /* so far */
} mgpu_family;

/* See integrity.h. */
typedef struct mgpu_integrity {
    int parallel_trainers;      /* that have a communicator */
    int cuts_seen;              /* the device's cut_collectives, when `spoilt` was last updated */
    bool spoilt;                /* until the weights are replaced as a whole */
    const int64_t *stop_reason; /* device memory, while a caller takes its own steps; else NULL */
} mgpu_integrity;

/* Of one side. The arrays never move, so a graph that names them sees their latest values. */
typedef struct mgpu_standardizer {
    double *mean;                /* device memory; NULL unless the side is standardised */
    double *deviation, *inverse; /* likewise, and they follow it */
    bool known;
    bool resumed; /* they came with a trainer's checkpoint, which has no observations */
    mgpu_column_moments observed;
} mgpu_standardizer;

/* See derivative_targets.h. Each part is reserved at first need. */
typedef struct mgpu_jacobian_targets {
    void *table, *rows; /* device memory */
    mgpu_score_sums sums;
} mgpu_jacobian_targets;

/* See bounds.h. */
typedef struct mgpu_input_bounds {
    uint64_t *table;   /* device memory, which never moves */
    bool are_missing;  /* the weights were trained elsewhere, and the table is empty */
    bool are_replaced; /* since the ranks last took rank 0's */
} mgpu_input_bounds;

struct mgpu_model {
    mgpu_device *device;
    mgpu_model *owner; /* of the variables: itself, unless it is an instance */
    int number;        /* 0 for the owner, and 1, 2, ... for its instances */

    /* An instance has copies of these, which point to the owner's memory. */
    mgpu_network network;
    mgpu_precision precision;
    mgpu_executor executor; /* as asked for */
    float *weights;         /* flat */
    void *weights_bf16;     /* the same, rounded; only where bf16 is stored */

    /* These are used only in the owner. */
    mgpu_model_info info;
    bool classifies;     /* it has been trained on labels, which the default loss does not prove */
    bool scale_is_given; /* by the caller, and so for inputs of any type */
    mgpu_standardizer standardizer[MGPU_SIDES];
    mgpu_input_bounds bounds;
    void *live_table; /* device memory, once mgpu_model_live_weights has been called */
    int64_t writes;   /* to the weights, slots or statistics; a run of training is one */
    int64_t updates;  /* that the host has launched; a replayed graph is not counted */
    mgpu_integrity integrity;
    mgpu_family family;

    int64_t rows_asked_for; /* inference_batch_size, which may be 0 */
    mgpu_plan inference;
    mgpu_network logits; /* these two are zeros until a loss needs them: see scoring_plan.h */
    mgpu_plan logits_plan;
    void *logit_constants; /* device memory of that plan, for an ensemble */
    mgpu_derivative_plans *derivative_plans;
    mgpu_jacobian_targets jacobian_targets;
    float *outputs; /* of one pass */
    mgpu_staging_buffer stagings[MGPU_SIDES], weight_staging;
    mgpu_section_buffer *section_buffers;
    mgpu_score_sums evaluation;
    mgpu_regression_metrics regression_metrics;
    mgpu_output_scores *output_scores; /* from malloc; NULL until an evaluation needs them */
    bool has_output_scores;
};

#endif
