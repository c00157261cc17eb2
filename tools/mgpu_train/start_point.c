#include "tools/mgpu_train/start_point.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "host/core/image.h"
#include "host/tool_api/runtime.h"
#include "mgpu/load.h"
#include "tools/common/inference.h"
#include "tools/common/source.h"
#include "tools/mgpu_train/checkpoint_note.h"
#include "tools/mgpu_train/parse_options.h"
#include "tools/mgpu_train/slurm.h"

static const char *folder_of(const start_point *o) {
    return o->options->model_dir.text;
}

static mgpu_logger logger_of(const start_point *o) {
    return (mgpu_logger){console_log, o->console};
}

static mgpu_status lock_folder(start_point *o) {
    const mgpu_logger logger = logger_of(o);
    if (mgpu_make_folders(folder_of(o)) != MGPU_OK)
        return MGPU_FAIL(MGPU_ERROR_ARGUMENT, "%s; give another --model-dir", mgpu_last_error());
    return mgpu_lock_take(&o->lock, folder_of(o), &logger) == MGPU_OK ? MGPU_OK
                                                                      : MGPU_ERROR_ARGUMENT;
}

/* "" if the record has no such text. */
static const char *recorded(const start_point *o, const char *key) {
    return mgpu_json_string_at(o->record, key);
}

static int64_t recorded_step(const start_point *o) {
    return json_integer_value(json_object_get(o->record, "step"));
}

/* ---- Finding ---- */

static mgpu_status read_record(start_point *o) {
    o->record = mgpu_folder_record(folder_of(o));
    mgpu_path path;
    MGPU_TRY(mgpu_path_format(&path, "%s/" MGPU_RUN_RECORD_NAME, folder_of(o)));
    MGPU_REQUIRE(o->record || access(path.text, F_OK) != 0,
                 "%s is not a record of mgpu's, and would be overwritten; move it, or give another "
                 "--model-dir",
                 path.text);
    return MGPU_OK;
}

static mgpu_status read_newest(start_point *o) {
    const mgpu_logger logger = logger_of(o);
    MGPU_TRY(mgpu_folder_read_newest(folder_of(o), &logger, &o->newest));
    o->note = mgpu_checkpoint_json(&o->newest.contents, "note");
    note_bring_up_to_date(o->note);
    return MGPU_OK;
}

static void forget_newest(start_point *o) {
    mgpu_tensors_free(&o->newest.contents);
    json_decref(o->note);
    o->note = NULL;
    o->newest.step = -1;
}

/* A job may be requeued before it has cleared away what another job left. */
static bool is_of_another_job(const start_point *o) {
    const char *job = recorded(o, "slurm_job");
    return *job && slurm_job() && strcmp(job, slurm_job()) != 0;
}

static mgpu_status read_unless_cleared(start_point *o) {
    const bool asked = o->options->clear_model.integer;
    if (!asked || slurm_is_requeued())
        MGPU_TRY(read_newest(o));
    o->clears = asked && (o->newest.step < 0 || is_of_another_job(o));
    if (o->clears)
        forget_newest(o);
    else if (asked)
        console_info(o->console,
                     "this Slurm job was requeued, so it resumes in spite of --clear-model");
    return MGPU_OK;
}

static mgpu_status keep_earlier_choices(start_point *o) {
    const json_t *seed = json_object_get(json_object_get(o->note, "config"), "seed");
    /* Only a drawn seed has no text. */
    if (!o->options->seed.text && json_is_integer(seed))
        o->options->seed.integer = json_integer_value(seed);
    if (!o->options->run_name.given && *recorded(o, "run_name"))
        o->options->run_name.text = recorded(o, "run_name");
    o->adopted = json_incref(json_object_get(o->note, "adopted"));
    return options_adopt(o->options, o->adopted);
}

/* Our own export for TensorFlow tells its function too. */
static mgpu_status adopt_description(const mgpu_source *source, json_t *adopted) {
    mgpu_description d;
    MGPU_TRY(mgpu_source_recorded(source, &d));
    const mgpu_model_options *m = &d.options;
    const bool leaks = m->activation == MGPU_ACTIVATION_LEAKY_RELU ||
                       m->output_activation == MGPU_ACTIVATION_LEAKY_RELU;
    /* clang-format off */
    json_t *values = json_pack("{s:s, s:s, s:o*, s:o*}",
        "activation", mgpu_activation_name(m->activation),
        "output_activation", mgpu_activation_name(m->output_activation),
        "leaky_slope", leaks ? json_real(m->leaky_slope) : NULL,
        "input_scale", d.info.input_scale != 0 ? json_real(d.info.input_scale) : NULL);
    /* clang-format on */
    const bool added = json_object_update(adopted, values) == 0;
    json_decref(values);
    return added ? MGPU_OK : MGPU_OUT_OF_MEMORY("the options");
}

/* TensorFlow's checkpoint tells the widths and the optimizer, where the user has not. */
static mgpu_status find_tf_run(start_point *o) {
    const mgpu_tf_run *run = &o->tf_run;
    MGPU_TRY(as_bad_input(mgpu_tf_run_read(folder_of(o), LAYER_HINTS_IN(o->options), &o->tf_run)));
    if (!run->found)
        return MGPU_OK;
    const flag_value *optimizer = &o->options->optimizer;
    const char *theirs = mgpu_optimizer_name(run->optimizer);
    MGPU_REQUIRE(
        optimizer->given || !run->strange_slot,
        "%s has slots such as %s, of an optimizer that mgpu lacks; give --optimizer to carry "
        "on with another",
        run->source.path.text, run->strange_slot);
    MGPU_REQUIRE(!optimizer->given || run->optimizer == MGPU_OPTIMIZER_SGD ||
                     run->optimizer == optimizer->integer,
                 "--optimizer %s contradicts %s, which was trained with %s; give that, or use "
                 "--warm-start-from with a new --model-dir",
                 optimizer->text, run->source.path.text, theirs);
    o->adopted = json_pack("{s:s, s:s?}", "layers", run->widths.hidden, "optimizer",
                           optimizer->given ? NULL : theirs);
    if (!o->adopted)
        return MGPU_OUT_OF_MEMORY("the options");
    if (run->source.provenance)
        MGPU_TRY(adopt_description(&run->source, o->adopted));
    o->tf_run.allow_zero_slots = optimizer->given;
    return options_adopt(o->options, o->adopted);
}

/* A run that failed or was killed before its first checkpoint has lost nothing. A record of 0.1
 * does not say whether there was one. */
static mgpu_status require_no_lost_steps(const start_point *o) {
    const json_t *saved = json_object_get(o->record, "saved_step");
    const int64_t step = saved ? json_integer_value(saved) : recorded_step(o);
    MGPU_REQUIRE(o->clears || step <= 0,
                 "the run in %s had reached step %" PRId64
                 ", but its checkpoints are gone; restore one, or start afresh with --clear-model "
                 "or another --model-dir",
                 folder_of(o), step);
    return MGPU_OK;
}

static mgpu_status look_in_folder(start_point *o) {
    o->newest.step = -1;
    if (access(folder_of(o), F_OK) != 0)
        return MGPU_OK;
    MGPU_REQUIRE(mgpu_is_folder(folder_of(o)), "%s is not a folder; give another --model-dir",
                 folder_of(o));
    MGPU_TRY(lock_folder(o));
    MGPU_TRY(read_record(o));
    MGPU_TRY(read_unless_cleared(o));
    if (o->newest.step >= 0)
        return keep_earlier_choices(o);
    MGPU_TRY(require_no_lost_steps(o));
    return find_tf_run(o);
}

mgpu_status start_point_find(start_point *o) {
    MGPU_TRY(look_in_folder(o));
    const flag_value *warm = &o->options->warm_start_from;
    if (o->newest.step >= 0 || o->tf_run.found || !warm->set)
        return MGPU_OK;
    MGPU_TRY(as_bad_input(source_read(warm->text, LAYER_HINTS_IN(o->options), &o->warm)));
    const mgpu_logger logger = logger_of(o);
    mgpu_source_log_choice(&o->warm, &logger);
    return MGPU_OK;
}

/* ---- Restoring ---- */

static mgpu_status require_not_past(const char *path, int64_t step, int64_t last_step) {
    MGPU_REQUIRE(step <= last_step,
                 "%s is at step %" PRId64 ", past the %" PRId64
                 " that --steps or --epochs ask for; "
                 "give more, or score it with mgpu_eval",
                 path, step, last_step);
    return MGPU_OK;
}

static mgpu_status resume(start_point *o, mgpu_trainer *trainer, const json_t *note,
                          int64_t last_step) {
    const char *path = o->newest.path.text;
    MGPU_TRY(note_require_agreement(o->note, note, path));
    MGPU_TRY(require_not_past(path, o->newest.step, last_step));
    if (o->newest.step == last_step)
        MGPU_TRY(note_require_no_change(o->note, note, path, "--steps or --epochs"));
    MGPU_TRY(mgpu_snapshot_restore(trainer, &o->newest.contents, path));
    mgpu_tensors_free(&o->newest.contents);
    const mgpu_validation *validation = mgpu_trainer_validation(trainer);
    o->is_out_of_patience = validation && validation->out_of_patience;
    if (start_point_is_finished(o, last_step))
        MGPU_TRY(note_require_no_change(o->note, note, path, "--patience"));
    else
        console_info(o->console, "resuming from %s", path);
    note_print_changes(o->note, note, o->console);
    return MGPU_OK;
}

static mgpu_status carry_on(start_point *o, mgpu_trainer *trainer, int64_t last_step) {
    MGPU_TRY(require_not_past(o->tf_run.source.path.text, o->tf_run.source.step, last_step));
    MGPU_TRY(mgpu_alignment_require_same(&o->tf_run.source, o->schema));
    MGPU_TRY(mgpu_snapshot_carry_on(trainer, &o->tf_run));
    mgpu_tf_run_free(&o->tf_run);
    return MGPU_OK;
}

/* With no step to take, the run stores the file's function under our description, as a load does.
 */
static mgpu_status check_conversion(const train_options *o, const mgpu_source *source) {
    const mgpu_activation named =
        o->activation.given ? (mgpu_activation)o->activation.integer : MGPU_ACTIVATION_DEFAULT;
    const bool layers_name_theirs = strchr(o->layers.text, ':') != NULL;
    return source->provenance || layers_name_theirs
               ? MGPU_OK
               : mgpu_layers_check_activation(&source->layers, named);
}

static mgpu_status warm_start(start_point *start, mgpu_model *model, bool converts) {
    const train_options *o = start->options;
    mgpu_warm_start_options options;
    mgpu_warm_start_options_init(&options, sizeof options);
    if (o->warm_start_exclude.set)
        options.exclude = o->warm_start_exclude.text;
    if (o->var_map.set)
        options.var_map = o->var_map.text;
    options.ignore_missing = o->ignore_missing_vars.integer;
    options.reshape = o->reshape_variables.integer;
    options.allow_other_function = o->allow_other_function.integer;
    mgpu_status status = mgpu_source_warm_start(&start->warm, model, &options, start->schema);
    if (status == MGPU_OK && converts)
        status = check_conversion(o, &start->warm);
    mgpu_source_free(&start->warm);
    return as_bad_input(status);
}

/* PyTorch's order would pass for images that are 3 pixels high. A resumed run has been through
 * this. */
static mgpu_status check_channels(const train_options *o, const mgpu_model *model) {
    const mgpu_image_shape image = mgpu_model_describe(model)->image;
    MGPU_REQUIRE(image.height > 4 || image.channels <= 4 || o->channels_last.integer,
                 "the images would be taken as %s (height x width x channels); if their channels "
                 "come first, save them with the channels last, and else give --channels-last",
                 mgpu_image_text_of(image).text);
    return MGPU_OK;
}

static mgpu_status start_afresh(start_point *o, mgpu_model *model, int64_t last_step) {
    const train_options *options = o->options;
    MGPU_TRY(check_channels(options, model));
    if (options->warm_start_from.set)
        return warm_start(o, model, last_step == 0);
    const mgpu_layer_hints hints = LAYER_HINTS_IN(options);
    MGPU_REQUIRE(!(hints.order && *hints.order) && !(hints.ignored && *hints.ignored) &&
                     hints.layout == MGPU_KERNEL_LAYOUT_AUTO,
                 "--layer-order, --kernel-layout and --ignore-weights have no effect without "
                 "--warm-start-from, or a checkpoint of TensorFlow's in --model-dir");
    return MGPU_OK;
}

mgpu_status start_point_restore(start_point *o, mgpu_model *model, mgpu_trainer *trainer,
                                const json_t *note, int64_t last_step) {
    const flag_value *warm = &o->options->warm_start_from;
    if (o->newest.step < 0 && !o->tf_run.found)
        return start_afresh(o, model, last_step);
    if (warm->set)
        console_info(o->console, "%s has a checkpoint of its own, so %s is not read", folder_of(o),
                     warm->text);
    return o->tf_run.found ? carry_on(o, trainer, last_step) : resume(o, trainer, note, last_step);
}

const json_t *start_point_record(const start_point *o) {
    return recorded_step(o) == o->newest.step ? o->record : NULL;
}

bool start_point_is_finished(const start_point *o, int64_t last_step) {
    return (o->newest.step == last_step || o->is_out_of_patience) &&
           recorded_step(o) == o->newest.step && strcmp(recorded(o, "status"), "finished") == 0;
}

/* ---- Claiming ---- */

static mgpu_status lock_new_folder(start_point *o) {
    MGPU_TRY(lock_folder(o));
    int64_t step;
    MGPU_TRY(mgpu_folder_newest_step(folder_of(o), &step));
    MGPU_REQUIRE(step < 0,
                 "%s was in use by another trainer while this one started; run the command again, "
                 "or use another folder",
                 folder_of(o));
    return MGPU_OK;
}

static mgpu_status clear(const start_point *o) {
    int64_t removed = 0;
    MGPU_TRY(mgpu_folder_clear(&o->lock, &removed));
    console_info(o->console, "cleared %s: removed %" PRId64 " of mgpu's files", folder_of(o),
                 removed);
    return MGPU_OK;
}

mgpu_status start_point_claim(start_point *o, mgpu_trainer *trainer) {
    if (!o->lock.folder.open)
        MGPU_TRY(lock_new_folder(o));
    if (o->clears)
        MGPU_TRY(clear(o));
    mgpu_checkpoint_options options;
    mgpu_checkpoint_options_init(&options, sizeof options);
    options.every_steps = o->options->checkpoint_steps.integer;
    options.every_seconds = o->options->checkpoint_secs.real;
    options.keep = o->options->keep_checkpoint_max.integer;
    return mgpu_checkpoint_hook_attach(trainer, &o->lock, o->newest.step, &options);
}

void start_point_release(start_point *o) {
    forget_newest(o);
    mgpu_tf_run_free(&o->tf_run);
    mgpu_source_free(&o->warm);
    json_decref(o->record);
    json_decref(o->adopted);
    mgpu_lock_release(&o->lock);
}
