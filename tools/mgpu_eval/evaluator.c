#include "tools/mgpu_eval/evaluator.h"

#include <inttypes.h>
#include <math.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/core/sizes.h"
#include "host/data/dataset.h"
#include "tools/common/recorded.h"

mgpu_status evaluator_open(evaluator *e) {
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = e->options.devices.text;
    options.allow_soft_placement = e->options.allow_soft_placement.integer;
    options.threads = (int)e->options.threads.integer;
    options.memory_fraction = e->options.memory_fraction.real;
    options.memory_limit = e->options.memory_limit.integer;
    options.memory_growth = !e->options.no_memory_growth.integer;
    options.log = console_log;
    options.log_user = e->console;
    const mgpu_status status = mgpu_device_create(&options, &e->device);
    if (status != MGPU_OK)
        mgpu_set_error("--devices %s: %s", options.name, mgpu_last_error());
    return status;
}

/* ---- Data ---- */

static void drop_data(evaluator *e) {
    mgpu_dataset_destroy(e->test_set);
    e->test_set = NULL;
    mgpu_data_free(&e->data);
}

/* The options, over what the checkpoint suggests. */
static mgpu_status load_data(evaluator *e, mgpu_task task, uint64_t seed) {
    const eval_options *o = &e->options;
    task = o->task.set ? (mgpu_task)o->task.integer : task;
    seed = o->seed.set ? (uint64_t)o->seed.integer : seed;
    if (e->data.features > 0 && seed == e->request.seed &&
        (task == e->request.task || task == e->data.task))
        return MGPU_OK;
    drop_data(e);
    e->request = (mgpu_data_request){.source = {o->data.text, o->test_data.text, NULL},
                                     .task = task,
                                     .seed = seed,
                                     .logger = {console_log, e->console}};
    return program_load_data(e->request, &e->data);
}

mgpu_status evaluator_check_data(evaluator *e) {
    return e->options.data.set ? load_data(e, MGPU_TASK_FROM_TARGETS, 0) : MGPU_OK;
}

static mgpu_status make_test_set(evaluator *e, float input_scale) {
    if (e->test_set && input_scale == e->input_scale)
        return MGPU_OK;
    mgpu_dataset_destroy(e->test_set);
    e->test_set = NULL;
    const mgpu_matrix inputs = mgpu_data_matrix(&e->data.test.inputs);
    const flag_value *sample_size = &e->options.test_sample_size;
    MGPU_REQUIRE(sample_size->integer <= inputs.rows,
                 "--test-sample-size cannot be %s; there are only %" PRId64 " rows to draw from",
                 sample_size->text, inputs.rows);
    mgpu_dataset_options options;
    mgpu_dataset_options_init(&options, sizeof options);
    options.input_scale = e->input_scale = input_scale;
    options.sample_size = sample_size->integer;
    options.seed = e->request.seed;
    options.batch_size = e->options.test_batch_size.integer;
    return mgpu_split_dataset(&e->data.test, e->device, &options, &e->test_set);
}

/* ---- The model ---- */

static mgpu_status require_agreement(const char *name, const flag_value *given,
                                     mgpu_activation recorded, const mgpu_source *source) {
    MGPU_REQUIRE(!given->given || given->integer == recorded,
                 "--%s %s contradicts %s, which has %s; drop the option", name, given->text,
                 source->path.text, mgpu_activation_name(recorded));
    return MGPU_OK;
}

/* `info` stays zeroed for another framework's checkpoint. */
static mgpu_status read_info(const eval_options *o, const mgpu_source *source,
                             mgpu_model_info *info) {
    if (!mgpu_checkpoint_is_ours(&source->contents))
        return MGPU_OK;
    mgpu_description d;
    MGPU_TRY(mgpu_description_read(&source->contents, source->path.text, &d));
    *info = d.info;
    MGPU_TRY(require_agreement("activation", &o->activation, d.options.activation, source));
    return require_agreement("output-activation", &o->output_activation,
                             d.options.output_activation, source);
}

static mgpu_status choose_loss(const evaluator *e, mgpu_loss_kind recorded, mgpu_loss_kind *loss) {
    const flag_value *given = &e->options.loss;
    const bool regress = e->data.task == MGPU_TASK_REGRESS;
    MGPU_REQUIRE(!regress || !given->set || given->integer == MGPU_LOSS_MSE,
                 "--loss %s needs classes, but the task is to regress; use --loss mse",
                 given->text);
    const bool squared = (given->set ? given->integer : recorded) != MGPU_LOSS_CROSS_ENTROPY;
    *loss = regress ? MGPU_LOSS_MSE : squared ? MGPU_LOSS_SOFTMAX_MSE : MGPU_LOSS_CROSS_ENTROPY;
    return MGPU_OK;
}

static mgpu_status make_model(const evaluator *e, const mgpu_source *source, mgpu_model **model) {
    const eval_options *o = &e->options;
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.activation = (mgpu_activation)o->activation.integer;
    options.output_activation = (mgpu_activation)o->output_activation.integer;
    options.precision = (mgpu_precision)o->precision.integer;
    options.executor = (mgpu_executor)o->executor.integer;
    options.inference_batch_size =
        mgpu_min(o->test_batch_size.integer, e->data.test.inputs.shape[0]);
    return mgpu_source_make_model(source, e->device, &options, model);
}

/* ---- Scoring ---- */

static mgpu_status report(const evaluator *e, const mgpu_source *source,
                          const mgpu_scores *scores) {
    char step[32] = "", accuracy[32] = "";
    if (source->step >= 0)
        snprintf(step, sizeof step, "step %" PRId64 "  ", source->step);
    if (!isnan(scores->accuracy))
        snprintf(accuracy, sizeof accuracy, "  test accuracy %.4f", scores->accuracy);
    console_line(e->console, "%stest loss %#.8g%s  (%" PRId64 " rows, %s)", step, scores->loss,
                 accuracy, scores->rows, source->path.text);
    return program_flush(e->console);
}

static mgpu_status prepare_data(evaluator *e, const mgpu_source *source, mgpu_loss_kind *loss) {
    mgpu_model_info info = {0};
    MGPU_TRY(read_info(&e->options, source, &info));
    const bool trained = info.input_scale != 0; /* by mgpu, so that the loss is known too */
    const mgpu_task task = info.loss == MGPU_LOSS_MSE ? MGPU_TASK_REGRESS : MGPU_TASK_CLASSIFY;
    MGPU_TRY(recorded_data(source, &e->options.data, &e->options.test_data, &e->record));
    MGPU_TRY(load_data(e, trained ? task : MGPU_TASK_FROM_TARGETS, recorded_seed(source)));
    const flag_value *scale = &e->options.input_scale;
    MGPU_TRY(make_test_set(e, scale->set ? (float)scale->real : info.input_scale));
    return choose_loss(e, info.loss, loss);
}

/* Unless told where, it logs only the newest of our own checkpoints: an older one's step would drop
 * the later ones, and another framework's eval/ is that framework's. */
static bool is_logged(const eval_options *o, const mgpu_source *source) {
    if (o->log_dir.set)
        return *o->log_dir.text != '\0';
    return mgpu_is_folder(o->model_dir.text) && mgpu_checkpoint_is_ours(&source->contents);
}

/* Not in the trainer's folder, where TensorBoard would follow only the newer of the two files. */
static mgpu_status open_event_log(evaluator *e) {
    const eval_options *o = &e->options;
    mgpu_path folder;
    MGPU_TRY(o->log_dir.set ? mgpu_path_format(&folder, "%s", o->log_dir.text)
                            : mgpu_path_format(&folder, "%s/eval", o->model_dir.text));
    return mgpu_events_create(e->device, folder.text, NULL, &e->events);
}

/* Each score is a start: a run that was resumed or cleared comes back to steps that are logged. */
static mgpu_status score(evaluator *e, const mgpu_source *source, mgpu_model *model,
                         mgpu_loss_kind loss, mgpu_scores *scores) {
    if (!is_logged(&e->options, source))
        return mgpu_model_evaluate(model, e->test_set, loss, scores);
    const mgpu_network *network = &model->network; /* a refusal must leave the log as it is */
    MGPU_TRY(
        mgpu_dataset_check_fit(e->test_set, e->device, network->inputs, network->outputs, loss));
    if (!e->events)
        MGPU_TRY(open_event_log(e));
    const int64_t step = mgpu_max(source->step, 0);
    MGPU_TRY(mgpu_events_start(e->events, step));
    return mgpu_events_evaluate(e->events, step, model, e->test_set, loss,
                                (int)e->options.pr_thresholds.integer, scores);
}

mgpu_status evaluator_score(evaluator *e, const mgpu_source *source) {
    mgpu_loss_kind loss;
    mgpu_model *model;
    mgpu_scores scores;
    MGPU_TRY(prepare_data(e, source, &loss));
    MGPU_TRY(make_model(e, source, &model));
    const mgpu_status status = score(e, source, model, loss, &scores);
    if (status != MGPU_OK)
        mgpu_set_error("cannot score %s on %s: %s", source->path.text, e->options.data.text,
                       mgpu_last_error());
    mgpu_model_destroy(model);
    return status == MGPU_OK ? report(e, source, &scores) : status;
}

void evaluator_close(evaluator *e) {
    mgpu_events_destroy(e->events);
    drop_data(e);
    json_decref(e->record);
    mgpu_device_destroy(e->device);
}
