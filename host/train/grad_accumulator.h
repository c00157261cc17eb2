/* Gathers the step under way from a caller's arrays. */
#ifndef MGPU_HOST_TRAIN_GRAD_ACCUMULATOR_H
#define MGPU_HOST_TRAIN_GRAD_ACCUMULATOR_H

#include "host/data/staging_buffer.h"
#include "host/train/stepper.h"

typedef struct mgpu_tape mgpu_tape;

typedef struct mgpu_intake {
    mgpu_stepper *stepper;
    mgpu_port inputs, outputs, targets, row_weights, column_weights;

    /* Each of these is made at first need. */
    mgpu_plan layered; /* for what the stepper's executor cannot do */
    void *row_weight_buffer, *column_weight_buffer, *weight_scratch, *input_gradient;
    mgpu_tape *tapes; /* a list; see tape.h */

    /* The step under way. */
    mgpu_step_load load;
    int64_t rows;       /* that have had their dropout masks */
    bool has_gradients; /* so further ones are added */
    int64_t number;     /* changes whenever a step ends or is dropped */
} mgpu_intake;

/* The arrays of one call, checked. Weights are [n, 1]; what is absent has no columns. */
typedef struct mgpu_offer {
    mgpu_matrix inputs, targets, row_weights, column_weights, input_gradient;
} mgpu_offer;

/* The intake must not move afterwards. One that is all zeros may be released. */
void mgpu_intake_init(mgpu_intake *intake, mgpu_stepper *stepper);
void mgpu_intake_release(mgpu_intake *intake);

mgpu_status mgpu_offer_make(const mgpu_intake *intake, mgpu_matrix inputs, mgpu_matrix targets,
                            const mgpu_step_options *options, mgpu_offer *offer);

/* Waits for the stream if its work could be writing a host array of the offer. */
mgpu_status mgpu_offer_order_reads(const mgpu_intake *intake, const mgpu_offer *offer);

/* Adds rows to the step: at least 1, and at most the batch size. */
mgpu_status mgpu_intake_add(mgpu_intake *intake, const mgpu_offer *offer, int64_t first,
                            int64_t rows);

/* Whether the offer can be a step by itself, with nothing left for the device to add up or weigh;
 * and that step, with its update. */
bool mgpu_intake_is_whole_step(const mgpu_intake *intake, const mgpu_offer *offer);
mgpu_status mgpu_intake_whole_step(mgpu_intake *intake, const mgpu_offer *offer);

/* Starts on another step. */
void mgpu_intake_reset(mgpu_intake *intake);

/* ---- For tape.c ---- */

/* Summed, with no arrays, and with dropout masks that no other rows of this step have. */
mgpu_lesson mgpu_intake_lesson(mgpu_intake *intake, int64_t rows);

mgpu_status mgpu_intake_recast(const mgpu_intake *intake, mgpu_crossing crossing, mgpu_recast *how);

/* For MGPU_INPUTS_IN. The first inputs settle the model's input scale, if it has none yet. */
mgpu_status mgpu_intake_recast_inputs(const mgpu_intake *intake, mgpu_matrix inputs,
                                      mgpu_recast *how);

/* A plan like the stepper's, with the layered executor. After a failure it is all zeros. */
mgpu_status mgpu_intake_plan(const mgpu_intake *intake, mgpu_plan *plan);

/* The backward pass of such a plan. `input_gradient` is the caller's, and may be absent. */
mgpu_status mgpu_intake_backward(mgpu_intake *intake, const mgpu_plan *plan, mgpu_lesson lesson,
                                 mgpu_matrix input_gradient);

#endif
