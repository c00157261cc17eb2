/* What a trainer makes of its validation losses: the best step, the plateaus and the patience. */
#ifndef MGPU_HOST_TRAIN_VALIDATOR_H
#define MGPU_HOST_TRAIN_VALIDATOR_H

#include "host/formats/json.h"
#include "host/train/stepper.h"
#include "mgpu/validation.h"

/* What checkpoints hold, and ranks share. */
typedef struct mgpu_validation_state {
    int64_t rows;      /* of the validation set; 0 if the caller gives the losses */
    int64_t step;      /* of the latest validation; -1: none */
    int64_t best_step; /* -1: none */
    double loss, best_loss;
    double improved_loss; /* at the latest improvement; infinite before the first */
    int64_t since_improvement;
    int64_t on_plateau; /* the same, but it starts again when the rate falls */
    double lr_factor;
} mgpu_validation_state;

typedef struct mgpu_validator {
    /* Without it, the state only passes from one checkpoint to the next. */
    bool is_added;
    int hook;
    const mgpu_dataset *dataset; /* optional */
    int64_t rows;
    mgpu_validation_options options;
    mgpu_optimizer_options rule; /* the optimizer's, before any plateau */
    mgpu_validation_state state;
    int64_t changes; /* to that by a validation */
    mgpu_validation shown;
} mgpu_validator;

void mgpu_validator_init(mgpu_validator *v, const mgpu_stepper *stepper);

/* Takes the first loss of a step. Unless it `counts`, it only competes for the best. */
void mgpu_validator_take(mgpu_validator *v, int64_t step, double loss, bool counts);

/* Brings the stepper's learning rate, and `shown`, in line with the state. */
void mgpu_validator_apply(mgpu_validator *v, mgpu_stepper *stepper);

/* For a best whose checkpoint is gone. After -1, the next finite loss is the best. Training is
 * unaffected. */
void mgpu_validator_set_best(mgpu_validator *v, int64_t step, double loss);

/* Adds "validation" to a checkpoint's "training", if there has been one. False if out of memory. */
bool mgpu_validator_write(const mgpu_validator *v, json_t *training);

/* Reads it back, from a checkpoint of that step. If there is none, it is a new state. */
mgpu_status mgpu_validation_state_read(const json_t *training, int64_t step, const char *path,
                                       mgpu_validation_state *state);

/* For losses that do not compare with the earlier ones: all but the rate starts again. */
void mgpu_validation_state_restart(mgpu_validation_state *state);

/* Losses on another number of rows do not compare, so such a state is refused. If the trainer's
 * `accepted` changes name "rows", it restarts. */
mgpu_status mgpu_validation_state_fit(mgpu_validation_state *state, int64_t rows,
                                      const char *accepted);

#endif
