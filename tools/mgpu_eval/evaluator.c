#include "tools/mgpu_eval/evaluator.h"

#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/tool_api/runtime.h"
#include "tools/common/output_scores.h"
#include "tools/mgpu_eval/report.h"

/* ---- Data ---- */

static void drop_data(evaluator *e) {
    mgpu_dataset_destroy(e->test_set);
    e->test_set = NULL;
    mgpu_data_free(&e->data);
    json_decref(e->loaded_for);
    e->loaded_for = NULL;
}

/* The options, over what the checkpoint suggests. */
static mgpu_data_request make_request(const evaluator *e) {
    const eval_options *o = &e->options;
    mgpu_data_request request = recorded_request(&e->recorded);
    request.source = (mgpu_data_source){o->data.text, o->test_data.text, NULL};
    request.input_columns = o->input_columns.text;
    request.feature_dims = o->feature_dims.text;
    request.label_columns = o->label_column.text;
    request.ignored_columns = o->ignore_columns.text;
    missing_flags_apply(&o->missing_value, &o->drop_missing, &request.missing);
    request.task = o->task.set ? (mgpu_task)o->task.integer : request.task;
    /* Else --loss mse would put a softmax on one output, whenever its targets are whole numbers. */
    if (request.task == MGPU_TASK_FROM_TARGETS && o->loss.set && o->loss.integer == MGPU_LOSS_MSE &&
        e->recorded.schema.outputs == 1)
        request.task = MGPU_TASK_REGRESS;
    request.seed = o->seed.set ? (uint64_t)o->seed.integer : request.seed;
    request.logger = (mgpu_logger){console_log, e->console};
    loss_shapes_request(&o->loss, &request);
    return request;
}

/* A run that is cleared and started again may want other data from the same files. */
static mgpu_status load_data(evaluator *e, const mgpu_source *source) {
    const mgpu_schema *schema = &e->recorded.schema;
    mgpu_trained_on *trained_on = &e->recorded.trained_on;
    const mgpu_data_request r = make_request(e);
    json_t *wanted =
        json_pack("[i, b, b, b, I, I, I, s, s, o]", (int)r.task, r.binary, r.doubles,
                  r.reads_jacobians, (json_int_t)r.seed, (json_int_t)trained_on->seed,
                  (json_int_t)schema->outputs, trained_on->fingerprint.text,
                  mgpu_digest_text(&trained_on->digest).text, mgpu_schema_to_json(schema));
    if (json_equal(wanted, e->loaded_for)) {
        json_decref(wanted);
        return MGPU_OK;
    }
    drop_data(e);
    e->request = r;
    e->loaded_for = wanted;
    trained_on->draws_sample = e->options.test_sample_size.set;
    trained_on->splits_other_data = e->options.seed.set;
    return recorded_load_test(source, &e->recorded, r, &e->data);
}

mgpu_status evaluator_check_data(const evaluator *e) {
    const eval_options *o = &e->options;
    mgpu_path command;
    mgpu_data_files files;
    MGPU_TRY(data_fetch_command(&command));
    const mgpu_data_source source = {o->data.text, o->test_data.text, command.text};
    return o->data.set ? as_bad_input(mgpu_data_locate(&source, &files)) : MGPU_OK;
}

static mgpu_status make_test_set(evaluator *e, float input_scale) {
    if (e->test_set && input_scale == e->input_scale)
        return MGPU_OK;
    mgpu_dataset_destroy(e->test_set);
    e->test_set = NULL;
    const flag_value *sample_size = &e->options.test_sample_size;
    MGPU_TRY(sample_size_check("test", sample_size, mgpu_split_rows(&e->data.test)));
    mgpu_dataset_options options;
    mgpu_dataset_options_init(&options, sizeof options);
    options.input_scale = e->input_scale = input_scale;
    options.sample_size = sample_size->integer;
    options.seed = e->request.seed;
    options.batch_size = e->options.test_batch_size.integer;
    return mgpu_split_dataset(&e->data.test, e->device, &options, &e->test_set);
}

/* ---- Scoring ---- */

static mgpu_status print_scores(const evaluator *e, const mgpu_source *source,
                                const mgpu_model *model, const mgpu_scores *scores) {
    const mgpu_schema *schema = &e->recorded.schema;
    if (!e->options.watch.integer || e->options.each_output.integer)
        MGPU_TRY(output_scores_print(e->console, schema, model, e->options.each_output.integer));
    char step[32] = "";
    if (source->step >= 0)
        snprintf(step, sizeof step, "step %" PRId64 "  ", source->step);
    console_line(e->console, "%stest loss %#.8g%s%s  (%" PRId64 " rows, %s)", step, scores->loss,
                 console_describe_scores("test ", scores).text,
                 output_scores_worst(schema, model).text, scores->rows, source->path.text);
    return program_flush(e->console);
}

static mgpu_status choose_loss(const evaluator *e, mgpu_loss_kind *loss) {
    *loss = e->recorded.info.loss;
    if (!e->options.loss.set && (e->data.task == e->recorded.task || e->request.binary))
        return MGPU_OK;
    return loss_for_task(&e->options.loss, e->data.task, loss);
}

/* Shapes may leave no choice: several outputs can meet one label a row only as classes, and values
 * are compared with the outputs as they are. One output and whole numbers could be either. */
static mgpu_status require_task(const evaluator *e, const mgpu_source *source) {
    MGPU_REQUIRE(e->request.task != MGPU_TASK_FROM_TARGETS || e->options.loss.set ||
                     e->data.task == MGPU_TASK_REGRESS || e->recorded.schema.outputs > 1,
                 "%s does not record its task, and the targets could be classes or values; give "
                 "--task regress, or --loss sigmoid_cross_ent if its output is a logit",
                 source->path.text);
    return MGPU_OK;
}

static mgpu_status prepare_data(evaluator *e, const mgpu_source *source, mgpu_loss_kind *loss) {
    MGPU_TRY(foreign_check(&e->options.inference.foreign, source));
    mgpu_schema_free(&e->recorded.schema);
    MGPU_TRY(recorded_model_read(source, &e->recorded));
    recorded_data(source, &e->options.data, &e->options.test_data, &e->record);
    MGPU_TRY(load_data(e, source));
    MGPU_TRY(require_task(e, source));
    MGPU_TRY(require_image_shape(&e->data.test.inputs, e->recorded.info.image));
    const eval_options *o = &e->options;
    float scale;
    MGPU_TRY(input_scale_choose(&o->input_scale, e->recorded.info.input_scale, &e->data.test.inputs,
                                !o->data.given && !o->test_data.given, &scale));
    MGPU_TRY(make_test_set(e, scale));
    return choose_loss(e, loss);
}

/* Unless told where, it logs only the newest of our own checkpoints: an older one's step would drop
 * the later ones, and another framework's eval/ is that framework's. */
static bool is_logged(const eval_options *o, const mgpu_source *source) {
    if (o->log_dir.set)
        return *o->log_dir.text != '\0';
    if (source->is_best && source->step != source->newest_step)
        return false;
    return mgpu_is_folder(o->model_dir.text) && mgpu_checkpoint_is_ours(&source->contents);
}

/* Not in the trainer's folder, where TensorBoard would follow only the newer of the two files. A
 * watched folder that is moved or cleared gives way to another run's, which needs its own log. */
static mgpu_status open_event_log(evaluator *e) {
    const eval_options *o = &e->options;
    mgpu_path folder;
    MGPU_TRY(o->log_dir.set ? mgpu_path_format(&folder, "%s", o->log_dir.text)
                            : mgpu_path_format(&folder, "%s/eval", o->model_dir.text));
    if (e->events && (!e->log_folder.open || mgpu_directory_is_at(&e->log_folder, folder.text)))
        return MGPU_OK;
    mgpu_events_destroy(e->events);
    e->events = NULL;
    mgpu_directory_close(&e->log_folder);
    (void)mgpu_directory_make(NULL, folder.text, &e->log_folder); /* the log warns of a failure */
    return mgpu_events_create(e->device, folder.text, NULL, &e->events);
}

/* Each score is a start: a run that was resumed or cleared comes back to steps that are logged. */
static mgpu_status score(evaluator *e, const mgpu_source *source, mgpu_model *model,
                         mgpu_loss_kind loss, mgpu_scores *scores) {
    if (!is_logged(&e->options, source))
        return mgpu_model_evaluate(model, e->test_set, loss, scores);
    MGPU_TRY(mgpu_model_check_fit(model, e->test_set, loss)); /* before the log is touched */
    MGPU_TRY(open_event_log(e));
    MGPU_TRY(output_names_log(e->events, &e->recorded.schema, model));
    const int64_t step = mgpu_max(source->step, 0);
    MGPU_TRY(mgpu_events_start(e->events, step));
    return mgpu_events_evaluate(e->events, step, model, e->test_set, loss,
                                (int)e->options.pr_thresholds.integer, scores);
}

static mgpu_status write_report(const evaluator *e, const mgpu_source *source, mgpu_model *model,
                                mgpu_loss_kind loss, mgpu_scores scores) {
    const scored_rows rows = {model, &e->recorded.schema, &e->data.test, e->request.seed, scores};
    MGPU_TRY(report_write(&e->options, source, &rows, loss));
    console_info(e->console, "wrote %s", e->options.report.text);
    return MGPU_OK;
}

mgpu_status evaluator_score(evaluator *e, const mgpu_source *source) {
    mgpu_loss_kind loss;
    mgpu_model *model;
    mgpu_scores scores;
    MGPU_TRY(prepare_data(e, source, &loss));
    const int64_t batch_size =
        mgpu_min(e->options.test_batch_size.integer, e->data.test.inputs.shape[0]);
    MGPU_TRY(inference_make_model(&e->options.inference, source, e->device, batch_size,
                                  e->input_scale, &model));
    mgpu_status status = score(e, source, model, loss, &scores);
    if (status != MGPU_OK)
        mgpu_set_error("cannot score %s on %s: %s", source->path.text, e->options.data.text,
                       mgpu_last_error());
    else
        status = print_scores(e, source, model, &scores);
    if (status == MGPU_OK && e->options.report.set)
        status = write_report(e, source, model, loss, scores);
    mgpu_model_destroy(model);
    return status;
}

void evaluator_close(evaluator *e) {
    mgpu_events_destroy(e->events);
    mgpu_directory_close(&e->log_folder);
    drop_data(e);
    mgpu_schema_free(&e->recorded.schema);
    json_decref(e->record);
    mgpu_device_destroy(e->device);
}
