/* The training loop. Its state lives on the device, and the host reads it when a hook is due.
 *
 *     mgpu_trainer_options options;
 *     mgpu_trainer_options_init(&options, sizeof options);
 *     options.batch_size = 128;
 *     mgpu_trainer *trainer;
 *     mgpu_trainer_create(model, data, &options, &trainer);
 *     mgpu_trainer_run(trainer, 5 * mgpu_trainer_progress(trainer)->steps_per_epoch);
 *     mgpu_trainer_destroy(trainer);
 */
#ifndef MGPU_TRAINER_H
#define MGPU_TRAINER_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_trainer mgpu_trainer;

/* What may go with a batch of your own arrays (mgpu/step.h). Each is empty by default.
 * Weights are MGPU_F32 or MGPU_F64, and [n, 1] or [1, n]. */
typedef struct mgpu_step_options {
    size_t size;
    /* The loss is the mean over rows with these weights. A row of weight 0 is ignored, even if it
     * holds NaN. A negative one ends training as a divergence does, even with skip_non_finite. */
    mgpu_matrix row_weights;
    /* Each multiplies an output's term in a row's loss, or with labels the loss of that class.
     * They leave the mean's divisor as it is, and so may have either sign. */
    mgpu_matrix column_weights;
    /* Receives the gradient of each row's weighted loss with respect to its inputs. */
    mgpu_matrix input_gradient;
} mgpu_step_options;

MGPU_API void mgpu_step_options_init(mgpu_step_options *options, size_t size);

/* Gives the batch that follows `step` steps, as mgpu_trainer_step takes it. All three arguments
 * start empty, which is no rows. The arrays may change once the device has read them: host arrays
 * by the next call. To end the run with this batch, ask the trainer to stop. */
typedef mgpu_status (*mgpu_source_fn)(void *user, int64_t step, mgpu_matrix *inputs,
                                      mgpu_matrix *targets, mgpu_step_options *options);

typedef struct mgpu_trainer_options {
    size_t size;
    mgpu_loss_kind loss; /* MGPU_LOSS_CROSS_ENTROPY */
    float huber_delta;   /* 1: where MGPU_LOSS_HUBER turns from quadratic to linear */
    const mgpu_optimizer_options *optimizer; /* NULL: Adam at 0.001. Copied. */
    /* 0: 64 with a data set. With none it is the most rows of one forward pass, and 0 sizes that by
     * memory. */
    int64_t batch_size;
    bool shuffle;  /* true: a new order of all the rows each epoch */
    uint64_t seed; /* 0; for that order and for dropout */
    /* "": train every parameter. Else scopes or whole names, as "mlp/mlp_l1, mlp/mlp_l0/bias";
     * they may leave out the scopes around the layer. One that matches nothing is
     * MGPU_ERROR_ARGUMENT. */
    const char *trainable_scopes;
    double clip_norm; /* 0: off. Else a larger gradient is scaled down to this global norm. */
    /* false; true: a step that is not finite changes no weight or score, and training goes on */
    bool skip_non_finite;
    /* NULL; else it takes the place of `loss` in training, on targets that are values. Evaluations
     * then report `loss`, or MGPU_LOSS_MSE if that takes labels. */
    mgpu_loss_fn own_loss;

    /* Only with no data set, which has its own ranks. */
    mgpu_comm *comm;       /* NULL; else each of these ranks brings its own rows */
    mgpu_source_fn source; /* NULL; else mgpu_trainer_run trains on its batches */

    void *user; /* for own_loss and source */

    /* "": a checkpoint is refused if it was trained with another input_scale, loss, huber_delta,
     * derivative_weight, dropout_keep_prob, number of rows, sample of them, batch_size, shuffle,
     * seed, beta1 or beta2. Else the names of those that may differ, as "rows,batch_size". This
     * trainer's values then hold. mgpu/online.h has two more, "arrays" and "replay". */
    const char *accept_changes;

    /* 0. Else each row of targets goes on with its Jacobian, as mgpu_model_jacobian writes it,
     * unless the model has targets_by_input. A regression's loss then gains this times the mean
     * squared error of all its entries, in the network's units. An entry that is NaN is not known,
     * and has no error. */
    float derivative_weight;
} mgpu_trainer_options;

/* Where training stands. The trainer owns it and keeps it current as of each hook and return. */
typedef struct mgpu_progress {
    int64_t step;            /* steps done, skipped ones included */
    int64_t epoch;           /* whole epochs done */
    int64_t steps_per_epoch; /* known from creation; 0 with no data set, which has no epochs */
    int64_t first_step;      /* where the latest run began */
    int64_t last_step;       /* where it was asked to end */
    double seconds;          /* since that run began */
    double learning_rate;    /* of the latest step, or else of the first */
    int64_t skipped;         /* steps that were not applied */
} mgpu_progress;

/* Bytes of each kind of memory. Slots are the optimizer's state, such as Adam's m and v. Parameters
 * are counted without their padding, and frozen ones have slots too. Activations are the executor's
 * device memory; what it keeps on chip is not counted. */
typedef struct mgpu_sizes {
    int64_t trainable, parameters, optimizer_slots, activations;
} mgpu_sizes;

/* `scores` covers the training batches since this hook's last call, each as it was before its
 * update. A hook runs on the training thread, between steps. It may evaluate the model, read and
 * write parameters, and ask for a stop. Any status but MGPU_OK ends the run with that status. */
typedef mgpu_status (*mgpu_hook_fn)(void *user, const mgpu_progress *progress,
                                    const mgpu_scores *scores);

/* A hook is called once at a step where any of these holds. An interval of 0 is off. */
typedef struct mgpu_hook_options {
    size_t size;
    int64_t every_steps;  /* 0; at multiples of it */
    int64_t every_epochs; /* 0; at the end of multiples of it */
    double every_seconds; /* 0; at the first check that long after its last call */
    bool at_start;        /* false; before a run's first step */
    bool at_end;          /* true; when a run has reached its last step */
    bool at_stop;         /* true; when a request or a signal has stopped it before that */
    /* NULL. With a name of its own, of up to 31 bytes, the hook's running scores are saved in
     * checkpoints, so they span a restart. Add the hook before loading. */
    const char *name;
    void (*release)(void *user); /* NULL; else called when the trainer is destroyed */
} mgpu_hook_options;

enum { MGPU_MAX_HOOKS = 16 };

MGPU_API void mgpu_trainer_options_init(mgpu_trainer_options *options, size_t size);

/* Plans all the memory that training needs. The data set is on the model's device. Or it is NULL,
 * to train on your own arrays (mgpu/step.h) or on a source of batches; that takes one hook, and
 * reserves what each kind of call needs at its first use. */
MGPU_API mgpu_status mgpu_trainer_create(mgpu_model *model, const mgpu_dataset *dataset,
                                         const mgpu_trainer_options *options,
                                         mgpu_trainer **trainer);
MGPU_API void mgpu_trainer_destroy(mgpu_trainer *trainer);

MGPU_API void mgpu_hook_options_init(mgpu_hook_options *options, size_t size);

/* Yours run in the order in which they were added. docs/library.md says when a folder saves. */
MGPU_API mgpu_status mgpu_trainer_add_hook(mgpu_trainer *trainer, mgpu_hook_fn hook, void *user,
                                           const mgpu_hook_options *options);

/* Trains until `last_step` updates are done in all, counting earlier runs, and waits. The bits do
 * not depend on how the steps are divided among runs, or on the hooks. A step whose loss or
 * gradient is not finite, or whose gradient is so large that an update could overflow (above 1e18,
 * or 1e30 / lr), is not applied: unless it is to be skipped, the run ends there with
 * MGPU_ERROR_NON_FINITE, and calls no more hooks.
 *
 * Several ranks start from rank 0's weights, slots and step, and stop or diverge at the same step.
 * Their hooks may differ, but one that makes a collective call must be due at the same steps on
 * all, and so not by time, and one that writes weights must write the same on all, or the
 * run fails at its end. Any other failure leaves the communicator unusable. */
MGPU_API mgpu_status mgpu_trainer_run(mgpu_trainer *trainer, int64_t last_step);

/* Ends the current run, or else the next one, after a whole step and with MGPU_OK. Safe in a
 * signal handler and from any thread. */
MGPU_API void mgpu_trainer_request_stop(mgpu_trainer *trainer);

/* The executor that trains on a full batch or pass. MGPU_EXECUTOR_AUTO for a NULL trainer. */
MGPU_API mgpu_executor mgpu_trainer_executor(const mgpu_trainer *trainer);

/* Both last as long as the trainer. NULL for a NULL trainer. */
MGPU_API const mgpu_progress *mgpu_trainer_progress(const mgpu_trainer *trainer);
MGPU_API const mgpu_sizes *mgpu_trainer_sizes(const mgpu_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
