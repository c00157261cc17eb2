/* Making a trainer, and destroying it. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/comm/agree.h"
#include "host/core/options.h"
#include "host/ops/checks.h"
#include "host/train/replicas.h"
#include "host/train/resume_check.h"
#include "host/train/saved_forward.h"
#include "host/train/user_steps.h"

static const mgpu_trainer_options defaults = {.size = sizeof defaults,
                                              .huber_delta = 1,
                                              .shuffle = true,
                                              .trainable_scopes = "",
                                              .accept_changes = ""};

void mgpu_trainer_options_init(mgpu_trainer_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status check_derivatives(const mgpu_model *model, const mgpu_dataset *dataset,
                                     const mgpu_trainer_options *o) {
    MGPU_REQUIRE(o->derivative_weight >= 0 && isfinite(o->derivative_weight),
                 "derivative_weight is %g, but must be finite and not negative",
                 (double)o->derivative_weight);
    if (o->derivative_weight == 0)
        return MGPU_OK;
    MGPU_REQUIRE(!o->own_loss, "derivative_weight cannot go with a loss of your own; give its "
                               "gradients to mgpu_trainer_backward_derivatives");
    MGPU_REQUIRE(mgpu_loss_regresses(o->loss),
                 "derivative_weight is for a regression, but the loss is %s",
                 mgpu_loss_name(o->loss));
    MGPU_TRY(mgpu_derivative_job_check(&(mgpu_derivative_job){.has_jacobian = true},
                                       &model->network, true));
    return dataset ? mgpu_jacobian_targets_check(model, dataset->targets) : MGPU_OK;
}

static mgpu_status check(const mgpu_model *model, const mgpu_dataset *dataset,
                         const mgpu_trainer_options *o) {
    MGPU_REQUIRE(o->batch_size >= 0,
                 "batch_size is %" PRId64 ", but must be a number of rows, or 0 for the default",
                 o->batch_size);
    MGPU_TRY(mgpu_huber_delta_check(o->huber_delta));
    MGPU_REQUIRE(model->owner == model, "an instance has no trainer of its own; give its model");
    MGPU_TRY(mgpu_loss_kind_check(o->loss));
    MGPU_TRY(check_derivatives(model, dataset, o));
    if (dataset) {
        MGPU_REQUIRE(!o->comm && !o->source, "comm and source are for a trainer with no data set; "
                                             "give a data set its ranks as you make it");
        MGPU_TRY(mgpu_model_check_fit_of(model, dataset, o->loss, o->derivative_weight > 0));
        MGPU_TRY(mgpu_model_check_scale(model, dataset));
    }
    MGPU_REQUIRE(!o->comm || mgpu_comm_describe(o->comm)->device == model->device,
                 "the communicator and the model were made on different device handles");
    return mgpu_model_check_loss(model, o->loss);
}

static mgpu_status make_alone(mgpu_trainer *t, mgpu_model *model, const mgpu_dataset *dataset,
                              const mgpu_trainer_options *o) {
    MGPU_TRY(check(model, dataset, o));
    MGPU_TRY(mgpu_resume_accept(o->accept_changes, &t->accepted_changes));
    MGPU_TRY(mgpu_stepper_init(&t->stepper, model, dataset, o));
    mgpu_validator_init(&t->validator, &t->stepper);
    t->source = o->source;
    return dataset ? MGPU_OK : mgpu_user_steps_init(t);
}

static mgpu_status make(mgpu_trainer *t, mgpu_model *model, const mgpu_dataset *dataset,
                        const mgpu_trainer_options *options) {
    mgpu_trainer_options o = defaults;
    mgpu_status status = mgpu_options_read(&o, options, "mgpu_trainer_options");
    if (o.own_loss && mgpu_score_takes_labels((mgpu_row_score)o.loss))
        o.loss = MGPU_LOSS_MSE;
    if (status == MGPU_OK)
        status = make_alone(t, model, dataset, &o);
    if (status != MGPU_OK) /* the other ranks hear of it as they compare their jobs */
        return mgpu_comm_agree(dataset ? dataset->comm : o.comm, status, NULL, 0);
    MGPU_TRY(mgpu_replicas_check_jobs(&t->stepper));
    if (dataset) {
        MGPU_TRY(mgpu_model_complete_statistics(model, dataset));
        MGPU_TRY(mgpu_bounds_of_dataset(model, dataset, t->stepper.new_bounds));
        model->classifies = mgpu_score_takes_labels((mgpu_row_score)o.loss);
        mgpu_model_take_scale(model, dataset);
    }
    model->info.huber_delta = o.huber_delta;
    model->info.derivative_weight = o.derivative_weight;
    model->info.loss = o.loss;
    return MGPU_OK;
}

mgpu_status mgpu_trainer_create(mgpu_model *model, const mgpu_dataset *dataset,
                                const mgpu_trainer_options *options, mgpu_trainer **trainer) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(trainer);
    mgpu_trainer *t = calloc(1, sizeof *t);
    if (!t)
        return MGPU_OUT_OF_MEMORY("a trainer");
    const mgpu_status status = make(t, model, dataset, options);
    if (status != MGPU_OK) {
        mgpu_trainer_destroy(t);
        return status;
    }
    t->progress.steps_per_epoch = dataset ? t->stepper.steps_per_epoch : 0;
    mgpu_trainer_note_step(t, 0);
    t->sizes = mgpu_stepper_sizes(&t->stepper);
    t->stride = mgpu_stepper_least_stride(&t->stepper);
    *trainer = t;
    return MGPU_OK;
}

void mgpu_trainer_destroy(mgpu_trainer *trainer) {
    if (!trainer)
        return;
    mgpu_hooks_release(&trainer->hooks);
    mgpu_user_steps_release(trainer);
    mgpu_saved_forwards_release(&trainer->accumulator);
    mgpu_stepper_release(&trainer->stepper);
    free(trainer->accepted_changes);
    free(trainer->note);
    free(trainer);
}
