#include "host/train/hooks/validation_hook.h"

#include <inttypes.h>
#include <math.h>

#include "host/checkpoint/folder.h"
#include "host/checkpoint/state.h"
#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/crc32c.h"
#include "host/core/options.h"
#include "host/summary/curves.h"
#include "host/train/hooks/checkpoint_hook.h"
#include "host/train/replicas.h"
#include "host/train/trainer.h"
#include "mgpu/step.h"

static const mgpu_validation_options defaults = {.size = sizeof defaults, .plateau_factor = 0.1};

void mgpu_validation_options_init(mgpu_validation_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

const mgpu_validation *mgpu_trainer_validation(const mgpu_trainer *trainer) {
    return trainer && trainer->validator.is_added ? &trainer->validator.shown : NULL;
}

/* ---- A validation ---- */

/* Ranks that each score a data set of their own would otherwise part ways. */
static mgpu_status take_scores(mgpu_trainer *t, mgpu_scores scores, bool counts) {
    mgpu_validator *v = &t->validator;
    const int64_t step = t->progress.step, last_step = t->progress.last_step;
    MGPU_TRY(mgpu_comm_combine(t->stepper.comm, &scores, 1, sizeof scores, NULL));
    mgpu_validator_take(v, step, scores.loss, counts);
    v->shown.step = step;
    v->shown.scores = scores;
    mgpu_trainer_follow_validator(t);
    if (t->progress.last_step != last_step) /* as before any run's last hooks */
        MGPU_TRY(mgpu_replicas_end_run(&t->stepper));
    if (t->events)
        MGPU_TRY(mgpu_events_scores(t->events, "validation", step, &v->shown.scores,
                                    v->dataset ? t->stepper.model : NULL));
    return mgpu_checkpoint_hook_save_validation(t);
}

/* A last step between intervals does not count, so that a run which is extended trains as an
 * unbroken one does. */
static mgpu_status validate(void *user, const mgpu_progress *p, const mgpu_scores *training) {
    (void)training;
    mgpu_trainer *t = user;
    const mgpu_validator *v = &t->validator;
    const int64_t interval =
        v->options.every_steps > 0 ? v->options.every_steps : p->steps_per_epoch;
    mgpu_scores scores;
    MGPU_TRY(mgpu_model_evaluate(t->stepper.model, v->dataset, (mgpu_loss_kind)t->stepper.score,
                                 &scores));
    return take_scores(t, scores, p->step > 0 && p->step % interval == 0);
}

mgpu_status mgpu_trainer_validate(mgpu_trainer *trainer, double loss) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE(trainer->validator.is_added && !trainer->validator.dataset,
                 "the trainer takes no losses of yours; call mgpu_trainer_add_validation with no "
                 "data set first");
    MGPU_REQUIRE(trainer->calls_hooks || !mgpu_trainer_is_busy(trainer),
                 "a validation loss can be given by a hook or between steps, but not during one");
    if (trainer->phase == MGPU_BETWEEN_USER_CALLS ||
        (trainer->phase == MGPU_IDLE && trainer->has_captured_step))
        MGPU_TRY(mgpu_trainer_wait(trainer, NULL));
    const mgpu_status status = take_scores(trainer, (mgpu_scores){loss, NAN, 0, NAN, NAN}, true);
    /* Between runs it has waited for the disk, perhaps on rank 0 alone. */
    return trainer->phase == MGPU_IDLE ? mgpu_comm_agree(trainer->stepper.comm, status, NULL, 0)
                                       : status;
}

/* ---- Adding it ---- */

static mgpu_status check_options(const mgpu_validation_options *o) {
    MGPU_REQUIRE(o->every_steps >= 0 && o->patience >= 0 && o->plateau_patience >= 0,
                 "every_steps (%" PRId64 "), patience (%" PRId64 ") and plateau_patience (%" PRId64
                 ") must not be negative",
                 o->every_steps, o->patience, o->plateau_patience);
    MGPU_REQUIRE(isgreater(o->plateau_factor, 0) && o->plateau_factor < 1,
                 "plateau_factor is %g, but must be above 0 and below 1", o->plateau_factor);
    MGPU_REQUIRE(isfinite(o->min_lr) && o->min_lr >= 0,
                 "min_lr is %g, but must be finite and at least 0", o->min_lr);
    MGPU_REQUIRE(isgreaterequal(o->min_improvement, 0) && o->min_improvement < 1,
                 "min_improvement is %g, but must be a fraction from 0 to below 1",
                 o->min_improvement);
    return MGPU_OK;
}

static mgpu_status check(const mgpu_trainer *t, const mgpu_dataset *dataset,
                         const mgpu_validation_options *o) {
    const mgpu_stepper *s = &t->stepper;
    MGPU_TRY(check_options(o));
    MGPU_REQUIRE(!t->validator.is_added, "the trainer has a validation already");
    MGPU_REQUIRE(
        !mgpu_trainer_is_busy(t) && t->hooks.count < MGPU_MAX_HOOKS,
        "a validation needs one of the trainer's %d hooks, and cannot be added during a run",
        MGPU_MAX_HOOKS);
    MGPU_REQUIRE(
        dataset || o->every_steps == 0,
        "every_steps has no effect without a data set, as you then give each loss yourself");
    MGPU_REQUIRE(!t->has_captured_step || o->plateau_patience == 0,
                 "plateau_patience cannot change the learning rate of the step that was captured "
                 "in a graph; use a schedule");
    if (!dataset)
        return MGPU_OK;
    MGPU_REQUIRE(dataset != s->dataset, "the validation set is the training set; give other rows");
    MGPU_REQUIRE(s->dataset || o->every_steps > 0,
                 "a trainer with no data set has no epochs; set the validation's every_steps");
    MGPU_REQUIRE(!s->plan.own_loss,
                 "a data set cannot be scored with the trainer's own_loss; give no data set, and "
                 "call mgpu_trainer_validate with your loss");
    MGPU_TRY(mgpu_model_check_fit(s->model, dataset, (mgpu_loss_kind)s->score));
    return mgpu_model_check_scale(s->model, dataset);
}

/* Those of all the ranks, if it is sharded. */
static int64_t rows_of(const mgpu_dataset *d) {
    if (!d || !d->comm || d->same_rows)
        return d ? d->rows : 0;
    int64_t rows = 0;
    for (int rank = 0; rank < mgpu_comm_size(d->comm); rank++)
        rows += d->rank_rows[rank];
    return rows;
}

static mgpu_status agree(const mgpu_trainer *t, mgpu_status mine, const mgpu_dataset *dataset,
                         const mgpu_validation_options *o) {
    const double rates[] = {o->plateau_factor, o->min_lr, o->min_improvement};
    const mgpu_term terms[] = {
        {"whether they have a validation set", dataset != NULL},
        {"the validation's every_steps", o->every_steps},
        {"patience", o->patience},
        {"plateau_patience", o->plateau_patience},
        {"plateau_factor, min_lr or min_improvement", mgpu_crc32c(0, rates, sizeof rates)}};
    return mgpu_comm_agree(t->stepper.comm, mine, terms, sizeof terms / sizeof *terms);
}

mgpu_status mgpu_trainer_add_validation(mgpu_trainer *trainer, const mgpu_dataset *dataset,
                                        const mgpu_validation_options *options) {
    MGPU_REQUIRE_POINTER(trainer);
    mgpu_validator v = trainer->validator;
    v.options = defaults;
    v.dataset = dataset;
    v.rows = rows_of(dataset);
    v.hook = trainer->hooks.count;
    v.is_added = true;
    mgpu_status status = mgpu_options_read(&v.options, options, "mgpu_validation_options");
    if (status == MGPU_OK)
        status = check(trainer, dataset, &v.options);
    if (status == MGPU_OK && mgpu_comm_rank(trainer->stepper.comm) == 0) /* whose state counts */
        status = mgpu_validation_state_fit(&v.state, v.rows, trainer->accepted_changes);
    MGPU_TRY(agree(trainer, status, dataset, &v.options));
    const mgpu_hook_options when = {.size = sizeof when,
                                    .every_steps = v.options.every_steps,
                                    .every_epochs = dataset && v.options.every_steps == 0,
                                    .at_end = dataset != NULL};
    MGPU_TRY(mgpu_trainer_add_hook(trainer, validate, trainer, &when));
    trainer->validator = v;
    mgpu_trainer_follow_validator(trainer);
    return MGPU_OK;
}

/* ---- The best weights ---- */

static mgpu_status read_best_weights(mgpu_trainer *t) {
    mgpu_newest best;
    MGPU_TRY(
        mgpu_folder_read_step(mgpu_directory_location(&mgpu_checkpoint_hook_lock(t)->folder).text,
                              t->validator.state.best_step, &best));
    const mgpu_status status =
        mgpu_state_restore(t->stepper.model, NULL, &best.contents, best.path.text);
    mgpu_tensors_free(&best.contents);
    return status;
}

mgpu_status mgpu_trainer_take_best_weights(mgpu_trainer *trainer) {
    mgpu_comm *comm = trainer->stepper.comm;
    MGPU_TRY(mgpu_comm_agree(comm, mgpu_comm_rank(comm) == 0 ? read_best_weights(trainer) : MGPU_OK,
                             NULL, 0));
    return mgpu_trainer_sync_start(trainer, 0);
}
