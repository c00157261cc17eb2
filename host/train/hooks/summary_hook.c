/* The hooks that write a trainer's event log. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/summary/curves.h"
#include "host/summary/events.h"
#include "host/train/hooks/checkpoint_hook.h"
#include "host/train/hooks/tracer.h"
#include "host/train/trainer.h"

enum {
    MAX_ROWS = 1024, /* of a batch: enough for a histogram, and little memory beside a huge one's */
    MAX_TILES = 64,
    MAX_MONTAGE_VALUES = 1 << 20
};

static const mgpu_summary_options defaults = {
    .size = sizeof defaults, .every_steps = 150, .pr_thresholds = 127};

typedef struct summaries {
    mgpu_stepper *stepper;
    mgpu_events *events;
    mgpu_summary_options options; /* its collection is our copy */
    mgpu_scratch_step scratch_step;
    mgpu_tracer tracer;
    int64_t tiles;     /* the most in a montage; 0 if there are none */
    void *pictures;    /* device memory: that many rows of inputs, as floats */
    int64_t at_step;   /* that the activations are for; -1 while they are not wanted */
    int64_t rows;      /* of that batch */
    int next_layer;    /* the first whose activations have yet to be written */
    int64_t rate_step; /* where the latest rate ended */
    double rate_seconds;
} summaries;

void mgpu_summary_options_init(mgpu_summary_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_model *model_of(const summaries *s) {
    return s->stepper->model;
}

/* ---- The network ---- */

/* Of an ensemble, those of its first member. */
static mgpu_status write_activations(void *context, mgpu_stage stage, int layer, mgpu_matrix y) {
    summaries *s = context;
    if (stage != MGPU_STAGE_FORWARD || s->at_step < 0 || layer < s->next_layer)
        return MGPU_OK;
    s->next_layer = layer + 1;
    y.rows = mgpu_min(y.rows, s->rows);
    return mgpu_events_layer(s->events, model_of(s)->network.nodes[layer].name, s->at_step, y);
}

/* Likewise: the members are much alike, and each would add as many launches and bytes again. */
static mgpu_status write_parameters(const summaries *s, int64_t step) {
    const mgpu_parameters *parameters = &model_of(s)->network.parameters;
    for (int i = 0; i < parameters->count / model_of(s)->network.members; i++) {
        const mgpu_parameter *p = &parameters->list[i];
        if (p->info.fixed) /* it never changes, and a clip's bound may be infinite */
            continue;
        MGPU_TRY(mgpu_events_histogram(s->events, p->name, step,
                                       mgpu_parameter_in(p, model_of(s)->weights, MGPU_F32)));
        if (!s->stepper->optimizer.trainable[i] || !s->stepper->dataset)
            continue;
        mgpu_tag tag;
        snprintf(tag.text, sizeof tag.text, "%s/gradient", p->name);
        MGPU_TRY(mgpu_events_histogram(
            s->events, tag.text, step,
            mgpu_parameter_in(p, s->scratch_step.optimizer.gradients, MGPU_F32)));
    }
    return MGPU_OK;
}

/* The grid that shows most of the images, and is at most three times as wide as high. */
static mgpu_status write_montage(const summaries *s, const char *tag, int64_t step,
                                 mgpu_matrix images, mgpu_image_shape shape) {
    const int64_t count = mgpu_min(images.rows, s->tiles);
    const int64_t square = (int64_t)sqrt((double)count);
    int64_t high = square, wide = count / square;
    for (int64_t down = square - 1; down >= 1 && count / down <= 3 * down; down--)
        if (count / down * down > high * wide)
            high = down, wide = count / down;
    return mgpu_events_montage(s->events, tag, step, images, shape, high, wide);
}

/* An image for each unit or filter of the first layer. */
static mgpu_status write_first_kernel(const summaries *s, int64_t step) {
    const mgpu_network *network = &model_of(s)->network;
    const mgpu_node *first = network->nodes;
    const mgpu_image_shape shape =
        mgpu_image_is_given(first->kernel_image) ? first->kernel_image : s->options.image;
    if (!mgpu_op_multiplies(first->op) || shape.channels != s->options.image.channels)
        return MGPU_OK;
    const mgpu_parameter *kernel = &network->parameters.list[first->kernel];
    const mgpu_matrix weights = mgpu_parameter_in(kernel, model_of(s)->weights, MGPU_F32);
    return write_montage(s, kernel->name, step, mgpu_matrix_transposed(weights), shape);
}

static mgpu_status write_montages(const summaries *s, int64_t step, mgpu_batch batch) {
    const mgpu_network *network = &model_of(s)->network;
    const mgpu_gather_args inputs = {.rows = batch.inputs,
                                     .batch = mgpu_matrix_packed(s->pictures, MGPU_F32,
                                                                 mgpu_min(batch.rows, s->tiles),
                                                                 network->inputs)};
    MGPU_TRY(s->stepper->device->backend->gather(s->stepper->device, &inputs));
    MGPU_TRY(write_montage(s, "inputs", step, inputs.batch, s->options.image));
    return write_first_kernel(s, step);
}

/* Montages are most of the log's bytes and of its thread's time, and TensorBoard keeps only ten a
 * tag. So each doubling of a run gets eight, once it has more summaries than that. */
static bool are_montages_due(const summaries *s, const mgpu_progress *p) {
    const int64_t number = p->step / s->options.every_steps;
    int64_t interval = 1;
    while (number / interval >= 16)
        interval *= 2;
    return s->tiles > 0 && (number % interval == 0 || p->step == p->last_step);
}

/* The weights as they are, and what they make of the next batch. */
static mgpu_status write_network(summaries *s, const mgpu_progress *p) {
    const int64_t step = p->step;
    if (!s->stepper->dataset) /* so there is no next batch to look at */
        return write_parameters(s, step);
    mgpu_batch batch;
    MGPU_TRY(mgpu_stepper_peek(s->stepper, step, &batch));
    if (batch.rows == 0) /* the other ranks have them all */
        return MGPU_OK;
    batch.rows = mgpu_min(batch.rows, MAX_ROWS);
    s->at_step = step;
    s->rows = batch.rows;
    s->next_layer = 0;
    MGPU_TRY(mgpu_scratch_step_outputs(&s->scratch_step, batch));
    s->at_step = -1;
    MGPU_TRY(mgpu_scratch_step_gradients(&s->scratch_step, batch, step));
    MGPU_TRY(write_parameters(s, step));
    return are_montages_due(s, p) ? write_montages(s, step, batch) : MGPU_OK;
}

/* ---- The hooks ---- */

static mgpu_status write_scalars(summaries *s, const mgpu_progress *p, const mgpu_scores *scores) {
    const double seconds = p->seconds - s->rate_seconds;
    if (scores->rows > 0) {
        MGPU_TRY(mgpu_events_scalar(s->events, "train/loss", p->step, scores->loss));
        MGPU_TRY(mgpu_events_scalar(s->events, "learning_rate", p->step, p->learning_rate));
    }
    if (!isnan(scores->accuracy))
        MGPU_TRY(mgpu_events_scalar(s->events, "train/accuracy", p->step, scores->accuracy));
    if (p->step > s->rate_step && seconds > 0)
        MGPU_TRY(mgpu_events_scalar(s->events, "global_step/sec", p->step,
                                    (double)(p->step - s->rate_step) / seconds));
    s->rate_step = p->step;
    s->rate_seconds = p->seconds;
    const char *collection = s->options.collection;
    return collection ? mgpu_events_write_collection(s->events, collection, p->step) : MGPU_OK;
}

static mgpu_status on_summary(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    summaries *s = user;
    if (p->step == p->first_step) /* a run of no steps */
        return MGPU_OK;
    MGPU_TRY(write_network(s, p));
    MGPU_TRY(write_scalars(s, p, scores));
    return mgpu_events_commit(s->events);
}

/* A later start's step was logged, if it was due, before its checkpoint was saved. */
static mgpu_status on_start(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    summaries *s = user;
    s->rate_step = p->step;
    s->rate_seconds = p->seconds;
    MGPU_TRY(mgpu_events_start(s->events, p->step == 0 ? 0 : p->step + 1));
    MGPU_TRY(
        mgpu_events_graph(s->events, &s->stepper->optimizer, (mgpu_loss_kind)s->stepper->score));
    if (p->step == 0 && s->options.every_steps > 0)
        MGPU_TRY(write_network(s, p));
    if (p->step < p->last_step && s->options.trace_steps > 0)
        MGPU_TRY(mgpu_tracer_write(&s->tracer, s->events, p->step + 1));
    return mgpu_events_commit(s->events);
}

static mgpu_status on_trace(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    summaries *s = user;
    const bool is_traced = p->step == p->first_step + 1;
    return is_traced ? MGPU_OK : mgpu_tracer_write(&s->tracer, s->events, p->step);
}

static mgpu_status on_evaluation(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    const summaries *s = user;
    return mgpu_events_evaluate(s->events, p->step, model_of(s), s->options.test_set,
                                (mgpu_loss_kind)s->stepper->score, s->options.pr_thresholds, NULL);
}

static void release(void *user) {
    summaries *s = user;
    mgpu_tracer_release(&s->tracer);
    mgpu_scratch_step_release(&s->scratch_step);
    free((char *)s->options.collection);
    free(s);
}

/* A stop adds no point, so a run that is resumed leaves the log of an unbroken one. */
static mgpu_status add_hooks(summaries *s, mgpu_trainer *trainer) {
    const mgpu_summary_options *o = &s->options;
    mgpu_hook_options never;
    mgpu_hook_options_init(&never, sizeof never);
    never.at_end = never.at_stop = false;
    mgpu_hook_options start = never, summary = never, trace = never, evaluation = never;
    start.at_start = true;
    start.release = release;
    summary.every_steps = o->every_steps;
    summary.at_end = true;
    summary.name = "summaries";
    trace.every_steps = o->trace_steps;
    evaluation.every_steps = o->eval_steps;
    evaluation.every_epochs = o->eval_steps == 0;
    evaluation.at_end = true;

    MGPU_TRY(mgpu_trainer_add_hook(trainer, on_start, s, &start));
    if (o->every_steps > 0)
        MGPU_TRY(mgpu_trainer_add_hook(trainer, on_summary, s, &summary));
    if (o->trace_steps > 0)
        MGPU_TRY(mgpu_trainer_add_hook(trainer, on_trace, s, &trace));
    return o->test_set ? mgpu_trainer_add_hook(trainer, on_evaluation, s, &evaluation) : MGPU_OK;
}

/* ---- Attaching ---- */

static mgpu_status check(const mgpu_stepper *stepper, const mgpu_summary_options *o) {
    const mgpu_network *network = &stepper->model->network;
    MGPU_REQUIRE(o->every_steps >= 0 && o->trace_steps >= 0 && o->eval_steps >= 0,
                 "every_steps (%" PRId64 "), trace_steps (%" PRId64 ") and eval_steps (%" PRId64
                 ") must not be negative",
                 o->every_steps, o->trace_steps, o->eval_steps);
    MGPU_REQUIRE(stepper->dataset || o->trace_steps == 0,
                 "trace_steps needs a trainer with a data set, whose next batch it times");
    if (mgpu_image_is_given(o->image))
        MGPU_TRY(mgpu_image_check("the inputs", o->image, network->inputs));
    if (o->pr_thresholds != 0 && mgpu_thresholds_check(o->pr_thresholds) != MGPU_OK)
        return MGPU_FAIL(MGPU_ERROR_ARGUMENT, "pr_thresholds: %s", mgpu_last_error());
    if (!o->test_set)
        return MGPU_OK;
    MGPU_TRY(mgpu_model_check_scale(stepper->model, o->test_set));
    return mgpu_model_check_fit(stepper->model, o->test_set, (mgpu_loss_kind)stepper->score);
}

static mgpu_status name_outputs(mgpu_events *events, const char *list, int64_t outputs) {
    mgpu_text names[MGPU_MAX_TAGGED_OUTPUTS];
    int64_t count = 0;
    for (mgpu_text name; mgpu_next_item(&list, &name); count++)
        if (count < MGPU_MAX_TAGGED_OUTPUTS)
            names[count] = name;
    MGPU_REQUIRE(count == outputs,
                 "output_names has %" PRId64 " names, but the model has %" PRId64 " outputs", count,
                 outputs);
    return mgpu_events_name_outputs(events, names, count);
}

/* Large images get fewer tiles, and one beyond the limit by itself gets no montage. */
static mgpu_status plan(summaries *s) {
    if (s->options.trace_steps > 0)
        MGPU_TRY(mgpu_tracer_init(&s->tracer, s->stepper));
    if (s->options.every_steps == 0 || !s->stepper->dataset)
        return MGPU_OK;
    MGPU_TRY(mgpu_scratch_step_init(&s->scratch_step, s->stepper,
                                    mgpu_min(s->stepper->plan.max_rows, MAX_ROWS), false,
                                    (mgpu_observer){write_activations, s}));
    if (!mgpu_image_is_given(s->options.image))
        return MGPU_OK;
    const int64_t inputs = model_of(s)->network.inputs;
    s->tiles = mgpu_min(MAX_TILES, MAX_MONTAGE_VALUES / inputs);
    return mgpu_plan_reserve(&s->scratch_step.plan, "the montage of the inputs",
                             s->tiles * inputs * (int64_t)sizeof(float), &s->pictures);
}

mgpu_status mgpu_trainer_add_summaries(mgpu_trainer *trainer, mgpu_events *events,
                                       const mgpu_summary_options *options) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(events);
    mgpu_summary_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_summary_options"));
    MGPU_TRY(mgpu_events_device_check(events, trainer->stepper.device));
    MGPU_TRY(check(&trainer->stepper, &o));
    if (o.output_names)
        MGPU_TRY(name_outputs(events, o.output_names, trainer->stepper.model->network.outputs));
    if (events->is_silent)
        o.every_steps = o.trace_steps = 0;
    summaries *s = malloc(sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("the summaries");
    *s = (summaries){.stepper = &trainer->stepper, .events = events, .options = o};
    s->options.collection = o.collection ? strdup(o.collection) : NULL;
    const int hooks_before = trainer->hooks.count;
    mgpu_status status =
        o.collection && !s->options.collection ? MGPU_OUT_OF_MEMORY("the summaries") : plan(s);
    if (status == MGPU_OK)
        status = add_hooks(s, trainer);
    if (status != MGPU_OK) {
        trainer->hooks.count = hooks_before;
        release(s);
        return status;
    }
    trainer->events = events;
    if (mgpu_checkpoint_hook_lock(trainer))
        mgpu_event_writer_keep_within(&events->writer, &mgpu_checkpoint_hook_lock(trainer)->folder);
    return MGPU_OK;
}
