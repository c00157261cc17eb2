/* Validation: choosing when to stop, when to lower the learning rate and which checkpoint to keep,
 * on rows that are neither trained nor tested on. docs/validation.md has the rules.
 *
 *     mgpu_validation_options options;
 *     mgpu_validation_options_init(&options, sizeof options);
 *     options.patience = 10;
 *     options.plateau_patience = 3;
 *     mgpu_trainer_add_validation(trainer, validation_set, &options);
 *     mgpu_trainer_use_folder(trainer, "runs/chosen", NULL);
 *     mgpu_trainer_run(trainer, 1000); // or until the patience runs out
 *     mgpu_model *best;
 *     mgpu_model_load(device, "runs/chosen", NULL, &best);
 *
 * Checkpoints hold all of its state, so a run that resumes has the bits of an unbroken one. */
#ifndef MGPU_VALIDATION_H
#define MGPU_VALIDATION_H

#include "mgpu/trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Both patiences count validations in a row that bring no improvement. */
typedef struct mgpu_validation_options {
    size_t size;
    int64_t every_steps; /* 0: after each epoch. Else at multiples of it. */
    int64_t patience;    /* 0: off. Else the run ends after so many. */
    /* 0: off. Else the learning rate is multiplied by plateau_factor after so many, and again after
     * as many more. That goes with any schedule. */
    int64_t plateau_patience;
    double plateau_factor; /* 0.1; above 0 and below 1 */
    double min_lr;         /* 0: plateaus take the optimizer's lr no lower than this */
    /* 0: the fraction by which a loss must be below that of the last improvement, to be one. The
     * best checkpoint is that of the lowest loss, however small the margin. */
    double min_improvement;
} mgpu_validation_options;

/* The trainer owns it, and keeps it current. */
typedef struct mgpu_validation {
    int64_t step;      /* of the latest validation; -1 before the first */
    int64_t best_step; /* -1 until a loss is finite */
    double best_loss;
    int64_t since_improvement; /* validations */
    double lr_factor;          /* by which plateaus have lowered the learning rate; 1 at first */
    bool out_of_patience;      /* so a run takes no further step */
    /* Of the latest validation. Only the loss is there after a load, or if you gave it. */
    mgpu_scores scores;
} mgpu_validation;

MGPU_API void mgpu_validation_options_init(mgpu_validation_options *options, size_t size);

/* Evaluates the data set with the trainer's loss, before the other hooks of a step, and takes one
 * hook. The data set must outlive the trainer. If it is NULL, you give the losses yourself. Call it
 * once, before loading a checkpoint. Collective.
 *
 * When the patience runs out, mgpu_trainer_run ends as if that were its last step, which the
 * progress then shows. A loop of your own steps should look at `out_of_patience`. A run's last
 * step is validated even between intervals, but then only competes for the best checkpoint.
 *
 * A model folder saves each new best, and never removes the current one. mgpu_model_load, a warm
 * start and the tools take it from there. The trainer's own model keeps the newest weights. */
MGPU_API mgpu_status mgpu_trainer_add_validation(mgpu_trainer *trainer, const mgpu_dataset *dataset,
                                                 const mgpu_validation_options *options);

/* Gives the loss of the current weights, where the validation has no data set: any measure that is
 * better when lower, such as a solver's error. Call it from a hook or between steps. A second loss
 * for one step is ignored. Collective, and rank 0's loss counts. Waits. */
MGPU_API mgpu_status mgpu_trainer_validate(mgpu_trainer *trainer, double loss);

/* It lasts as long as the trainer. NULL for a trainer that has no validation. */
MGPU_API const mgpu_validation *mgpu_trainer_validation(const mgpu_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
