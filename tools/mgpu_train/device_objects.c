#include "tools/mgpu_train/device_objects.h"

#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/tool_api/runtime.h"
#include "tools/common/choices.h"
#include "tools/common/data.h"
#include "tools/common/output_scores.h"

/* A batch larger than its data set would only take more memory. */
static int64_t rows_a_batch(const flag_value *batch_size, const mgpu_split *split) {
    return mgpu_min(batch_size->integer, mgpu_split_rows(split));
}

static mgpu_status make_dataset(job *j, const mgpu_split *split, const flag_value *sample_size,
                                mgpu_dataset **dataset) {
    const train_options *o = &j->options;
    const bool for_training = dataset == &j->train_set;
    MGPU_TRY(
        sample_size_check(for_training ? "train" : "test", sample_size, mgpu_split_rows(split)));
    mgpu_dataset_options options;
    mgpu_dataset_options_init(&options, sizeof options);
    options.input_scale = (float)o->input_scale.real;
    options.sample_size = sample_size->integer;
    options.seed = (uint64_t)o->seed.integer;
    options.always_stream = j->streaming >= (for_training ? STREAM_BOTH : STREAM_TEST_SET);
    options.batch_size = rows_a_batch(for_training ? &o->batch_size : &o->test_batch_size, split);
    options.comm = j->comm;
    options.same_rows = true;
    return mgpu_split_dataset(split, j->device, &options, dataset);
}

static mgpu_status make_model(job *j) {
    const train_options *o = &j->options;
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = o->layers.text;
    options.image = image_shape_of(&j->data.train.inputs);
    if (o->activation.given) /* else ReLU, which says nothing of another framework's weights */
        options.activation = (mgpu_activation)o->activation.integer;
    options.output_activation = (mgpu_activation)o->output_activation.integer;
    options.leaky_slope = (float)o->leaky_slope.real;
    options.standardize_inputs = o->standardize.integer == MGPU_STANDARDIZE_ALL;
    /* An output function, or the loss's sigmoid, has a range that the targets are to stay in. */
    options.standardize_targets =
        o->standardize.integer && j->data.task == MGPU_TASK_REGRESS &&
        j->loss != MGPU_LOSS_SIGMOID_CROSS_ENTROPY &&
        (options.output_activation == MGPU_ACTIVATION_NONE || j->file_network.description);
    options.dropout_keep_prob = (float)o->dropout_keep_prob.real;
    options.members = (int)o->members.integer;
    options.scope = o->scope.text;
    options.seed = (uint64_t)o->seed.integer;
    options.precision = (mgpu_precision)o->precision.integer;
    options.executor = (mgpu_executor)o->executor.integer;
    options.inference_batch_size = rows_a_batch(&o->test_batch_size, &j->data.test);
    if (j->file_network.description)
        return file_network_make_model(&j->file_network, j->device, options, &j->model);
    MGPU_TRY(mgpu_model_create(j->device, j->data.schema.inputs, j->data.schema.outputs, &options,
                               &j->model));
    MGPU_REQUIRE(
        options.dropout_keep_prob == 1 || mgpu_model_outline_of(j->model).has_dropout,
        "--dropout-keep-prob %s has no effect without hidden dense layers; drop it, or end "
        "--layers with a width",
        o->dropout_keep_prob.text);
    return MGPU_OK;
}

static mgpu_status make_trainer(job *j) {
    const train_options *o = &j->options;
    mgpu_optimizer_options optimizer;
    mgpu_optimizer_options_init(&optimizer, sizeof optimizer);
    optimizer.kind = (mgpu_optimizer_kind)o->optimizer.integer;
    optimizer.lr = o->lr.real;
    optimizer.momentum = o->momentum.real;
    optimizer.beta1 = o->beta1.real;
    optimizer.beta2 = o->beta2.real;
    optimizer.eps = o->eps.real;
    optimizer.weight_decay = o->weight_decay.real;
    if (o->lr_schedule.integer != SCHEDULE_PLATEAU)
        optimizer.schedule = (mgpu_schedule)o->lr_schedule.integer;
    optimizer.warmup_steps = o->warmup_steps.integer;
    optimizer.decay_steps = j->decay_steps;
    optimizer.decay_factor = o->decay_factor.real;
    optimizer.final_lr = o->final_lr.set ? o->final_lr.real : 0;

    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = j->loss;
    options.huber_delta = (float)o->huber_delta.real;
    options.derivative_weight = (float)o->derivative_weight.real;
    options.clip_norm = o->clip_norm.real;
    options.optimizer = &optimizer;
    options.batch_size = rows_a_batch(&o->batch_size, &j->validation.training_rows);
    options.shuffle = !o->no_shuffle.integer;
    options.seed = (uint64_t)o->seed.integer;
    options.trainable_scopes = o->trainable_scopes.text;
    return mgpu_trainer_create(j->model, j->train_set, &options, &j->trainer);
}

static mgpu_status add_validation(job *j) {
    const train_options *o = &j->options;
    mgpu_validation_options options;
    mgpu_validation_options_init(&options, sizeof options);
    options.every_steps = o->validation_steps.integer;
    options.patience = o->patience.integer;
    options.min_improvement = o->min_improvement.real;
    if (o->lr_schedule.integer == SCHEDULE_PLATEAU) {
        options.plateau_patience = o->plateau_patience.integer;
        options.plateau_factor = o->decay_factor.real;
        options.min_lr = o->final_lr.real;
    }
    return mgpu_trainer_add_validation(j->trainer, j->validation_set, &options);
}

/* The options that decide the result, and not where it is computed or how it is reported. */
static bool is_hparam(const flag *f) {
    return f->role != FLAG_FREE || flag_is_one_of(f, "data, epochs, steps");
}

/* Says whether the option has a value. A seed may have more digits than a double. */
static bool describe(const char *name, const json_t *value, phrase *digits, mgpu_hparam *hparam) {
    const char *text = json_string_value(value);
    if (json_integer_value(value) > (json_int_t)1 << 53) {
        snprintf(digits->text, sizeof digits->text, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(value));
        text = digits->text;
    }
    if (text)
        *hparam = (mgpu_hparam){name, MGPU_HPARAM_TEXT, 0, text};
    else if (json_is_boolean(value))
        *hparam = (mgpu_hparam){name, MGPU_HPARAM_BOOL, json_is_true(value), NULL};
    else
        *hparam = (mgpu_hparam){name, MGPU_HPARAM_NUMBER, json_number_value(value), NULL};
    return text ? *text != '\0' : json_is_boolean(value) || json_is_number(value);
}

static mgpu_status write_hparams(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)p, (void)scores;
    const job *j = user;
    mgpu_hparam *list = calloc(options_table.count, sizeof *list);
    phrase *digits = calloc(options_table.count, sizeof *digits);
    int count = 0;
    for (size_t i = 0; list && digits && i < options_table.count; i++) {
        const flag *f = &options_table.flags[i];
        if (is_hparam(f))
            count +=
                describe(f->name, json_object_get(j->config, f->name), &digits[i], &list[count]);
    }
    const mgpu_status status = list && digits ? mgpu_events_hparams(j->events, list, count)
                                              : MGPU_OUT_OF_MEMORY("the options");
    free(digits);
    free(list);
    return status;
}

/* Unless summaries and traces are both off. No file is written until the run starts. */
static mgpu_status event_log_attach(job *j) {
    const train_options *o = &j->options;
    mgpu_summary_options options;
    mgpu_summary_options_init(&options, sizeof options);
    options.every_steps = o->summary_steps.integer;
    options.trace_steps = o->trace_steps.integer;
    options.image = shown_shape_of(&j->data.train.inputs);
    if (options.every_steps == 0 && options.trace_steps == 0)
        return MGPU_OK;
    mgpu_events_options log;
    mgpu_events_options_init(&log, sizeof log);
    log.comm = j->comm;
    MGPU_TRY(mgpu_events_create(j->device, o->model_dir.text, &log, &j->events));
    MGPU_TRY(output_names_log(j->events, &j->data.schema, j->model));
    MGPU_TRY(mgpu_trainer_add_summaries(j->trainer, j->events, &options));
    mgpu_hook_options when;
    mgpu_hook_options_init(&when, sizeof when);
    when.at_start = true;
    when.at_end = when.at_stop = false;
    return mgpu_trainer_add_hook(j->trainer, write_hparams, j, &when);
}

mgpu_status objects_make(job *j) {
    const train_options *o = &j->options;
    const bool validates = validation_set_exists(&j->validation);
    TOGETHER(make_dataset(j, &j->validation.training_rows, &o->train_sample_size, &j->train_set));
    TOGETHER(make_dataset(j, &j->data.test, &o->test_sample_size, &j->test_set));
    if (validates)
        TOGETHER(make_dataset(j, &j->validation.rows, &(flag_value){0}, &j->validation_set));
    TOGETHER(make_model(j));
    TOGETHER(make_trainer(j));
    if (validates)
        TOGETHER(add_validation(j));
    return world_agree(j->world, event_log_attach(j));
}

void objects_destroy(job *j) {
    mgpu_trainer_destroy(j->trainer);
    mgpu_events_destroy(j->events);
    mgpu_model_destroy(j->model);
    mgpu_dataset_destroy(j->validation_set);
    mgpu_dataset_destroy(j->test_set);
    mgpu_dataset_destroy(j->train_set);
    j->trainer = NULL;
    j->events = NULL;
    j->model = NULL;
    j->train_set = j->test_set = j->validation_set = NULL;
}
