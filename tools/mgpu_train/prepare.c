#include "tools/mgpu_train/prepare.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/tool_api/runtime.h"
#include "mgpu/checkpoint.h"
#include "tools/common/choices.h"
#include "tools/common/data.h"
#include "tools/mgpu_train/check_ranks.h"
#include "tools/mgpu_train/checkpoint_note.h"
#include "tools/mgpu_train/data_options.h"
#include "tools/mgpu_train/device_objects.h"
#include "tools/mgpu_train/devices.h"
#include "tools/mgpu_train/footprint.h"
#include "tools/mgpu_train/parse_options.h"
#include "tools/mgpu_train/results_file.h"
#include "tools/mgpu_train/shared_files.h"

static void on_log(void *user, mgpu_log_level level, const char *message) {
    job *j = user;
    if (level == MGPU_LOG_INFO && j->options.log_device_placement.integer)
        console_line(j->console, "%s", message);
    else
        console_log(j->console, level, message);
}

static mgpu_status open_device(job *j) {
    phrase name;
    MGPU_TRY(devices_pick(j->options.devices.text, j->world, &name));
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = name.text;
    options.allow_soft_placement = j->options.allow_soft_placement.integer;
    options.log_placement = j->options.log_device_placement.integer;
    options.threads = (int)j->options.threads.integer;
    if (options.threads == 0 && !getenv("OMP_NUM_THREADS"))
        options.threads = j->world->cores;
    options.io_threads = (int)j->options.io_threads.integer;
    options.memory_fraction = j->options.memory_fraction.real;
    options.memory_limit = j->options.memory_limit.integer;
    options.memory_growth = !j->options.no_memory_growth.integer || j->options.dry_run.integer;
    options.log = on_log;
    options.log_user = j;
    const mgpu_status status = mgpu_device_create(&options, &j->device);
    if (status != MGPU_OK)
        mgpu_set_error("--devices %s: %s", j->options.devices.text, mgpu_last_error());
    j->device_info = mgpu_device_describe(j->device);
    return status;
}

static mgpu_status list_devices(job *j) {
    void *names;
    const int bytes = sizeof j->device_info->name;
    const mgpu_status status = world_gather(j->world, j->device_info->name, bytes, &names);
    j->devices = json_array();
    for (int rank = 0; status == MGPU_OK && rank < j->world->ranks.count; rank++)
        json_array_append_new(j->devices, json_string((char *)names + (int64_t)rank * bytes));
    free(names);
    return status;
}

static mgpu_status join_ranks(job *j) {
    const world *w = j->world;
    MGPU_TRY(list_devices(j));
    return w->ranks.count > 1 ? mgpu_comm_create(j->device, &w->ranks, &w->comm_options, &j->comm)
                              : MGPU_OK;
}

/* ---- Data ---- */

static mgpu_data_request request_of(job *j) {
    const train_options *o = &j->options;
    mgpu_data_request request = {
        .source = {o->data.text, o->test_data.text, NULL},
        .input_columns = o->input_columns.text,
        .feature_dims = o->feature_dims.text,
        .label_columns = o->label_column.text,
        .ignored_columns = o->ignore_columns.text,
        .task = o->task.set ? (mgpu_task)o->task.integer : MGPU_TASK_FROM_TARGETS,
        .earlier_schema = json_object_get(j->start_point.note, "schema"),
        .doubles = o->standardize.integer,
        .chooses_standardizing = !o->standardize.set,
        .seed = (uint64_t)o->seed.integer,
        .holds_out_last = o->hold_out.integer == HOLD_OUT_LAST,
        .reads_jacobians = !o->derivative_weight.set || (float)o->derivative_weight.real > 0,
        .logger = {on_log, j},
    };
    missing_flags_apply(&o->missing_value, &o->drop_missing, &request.missing);
    request.binary = j->is_binary;
    loss_shapes_request(&o->loss, &request);
    return request;
}

static mgpu_status read_data(job *j) {
    return data_load(request_of(j), NULL, NULL, &j->data);
}

/* Only the labels show that a network's one sigmoid is to classify, which changes how they are
 * read.
 */
static mgpu_status read_data_for_network(job *j) {
    MGPU_TRY(read_data(j));
    if (j->options.loss.set || !file_network_is_binary(&j->file_network, &j->data))
        return MGPU_OK;
    mgpu_data_free(&j->data);
    j->is_binary = true;
    return read_data(j);
}

/* The threads of a process share one copy. */
static mgpu_status load_data(job *j) {
    train_options *o = &j->options;
    j->borrows_data = j->world->one_process && !world_leads(j->world);
    MGPU_TRY(
        world_agree_after_reading(j->world, j->borrows_data ? MGPU_OK : read_data_for_network(j)));
    if (j->world->one_process)
        MGPU_TRY(world_broadcast(j->world, &j->data, sizeof j->data));
    if (j->file_network.description)
        MGPU_TRY(world_broadcast(j->world, &j->is_binary, sizeof j->is_binary));
    if (j->is_binary)
        o->loss = (flag_value){.set = true, .integer = MGPU_LOSS_SIGMOID_CROSS_ENTROPY};
    TOGETHER(file_network_fit(&j->file_network, &j->data, o));
    o->task = (flag_value){.set = true, .integer = j->data.task};
    data_options_take_from_data(o, &j->data);
    return world_agree(j->world, data_options_weigh_derivatives(o, &j->data));
}

static mgpu_status set_validation_apart(job *j) {
    MGPU_TRY(world_agree_after_reading(
        j->world, j->borrows_data
                      ? MGPU_OK
                      : validation_set_make(&j->validation, &j->options, request_of(j), &j->data)));
    return j->world->one_process ? world_broadcast(j->world, &j->validation, sizeof j->validation)
                                 : MGPU_OK;
}

static bool have_same_inputs(const mgpu_digest *a, const mgpu_digest *b) {
    return a->rows == b->rows && a->inputs == b->inputs;
}

/* For a copy of a set; shared_files_check has compared the files themselves. */
static mgpu_status require_validation_apart(const job *j) {
    const data_digests *d = &j->digests;
    const bool is_test = have_same_inputs(&d->validation, &d->test);
    MGPU_REQUIRE(
        d->validation.rows == 0 || !(is_test || have_same_inputs(&d->validation, &d->train)),
        "--validation-data %s gives the rows of the %s set, and a choice made on those would "
        "flatter the model; give other rows, or --validation-fraction",
        j->options.validation_data.text, is_test ? "test" : "training");
    return MGPU_OK;
}

/* Only a checkpoint or another rank has a use for them. */
static mgpu_status digest_data(job *j) {
    const bool doubles = j->options.standardize.integer;
    if (!j->borrows_data && (!j->options.dry_run.integer || j->world->ranks.count > 1))
        j->digests = (data_digests){
            mgpu_digest_of(&j->data.train, doubles), mgpu_digest_of(&j->data.test, doubles),
            j->options.validation_data.set ? mgpu_digest_of(&j->validation.rows, doubles)
                                           : (mgpu_digest){0}};
    return j->world->one_process ? world_broadcast(j->world, &j->digests, sizeof j->digests)
                                 : MGPU_OK;
}

static mgpu_status choose_loss(job *j) {
    flag_value *loss = &j->options.loss;
    MGPU_TRY(loss_for_task(loss, j->data.task, &j->loss));
    if (!loss->set)
        *loss = (flag_value){.set = true, .integer = j->loss};
    return MGPU_OK;
}

/* ---- The start ---- */

static mgpu_status choose_last_step(job *j) {
    const train_options *o = &j->options;
    const int64_t rows = o->train_sample_size.set ? o->train_sample_size.integer
                                                  : mgpu_split_rows(&j->validation.training_rows);
    const int64_t steps_per_epoch = mgpu_ceil_div(rows, o->batch_size.integer);
    j->last_step =
        o->steps.set ? o->steps.integer : mgpu_size_mul(o->epochs.integer, steps_per_epoch);
    MGPU_REQUIRE(j->last_step < MGPU_SIZE_OVERFLOW, "--%s %s is too many to count; give fewer",
                 o->steps.set ? "steps" : "epochs", o->steps.set ? o->steps.text : o->epochs.text);
    return MGPU_OK;
}

static mgpu_status choose_decay_steps(job *j) {
    const train_options *o = &j->options;
    const int64_t warmup = o->warmup_steps.integer;
    j->decay_steps = o->decay_steps.set ? o->decay_steps.integer : 0;
    if (!o->final_lr.set ||
        o->lr_schedule.integer == SCHEDULE_PLATEAU) /* the schedule has no end */
        return MGPU_OK;
    if (!o->decay_steps.set)
        j->decay_steps = j->last_step > 0 ? j->last_step : mgpu_size_add(warmup, 1);
    MGPU_REQUIRE(j->decay_steps > warmup,
                 "--warmup-steps %s leaves no step for --lr-schedule %s, which ends at step "
                 "%" PRId64 "; give fewer, or more --decay-steps",
                 o->warmup_steps.text, o->lr_schedule.text, j->decay_steps);
    return MGPU_OK;
}

static mgpu_status leave_note(job *j) {
    char *text = json_dumps(j->note, MGPU_JSON_DIGITS);
    if (!text)
        return MGPU_OUT_OF_MEMORY("the options");
    const mgpu_status status = mgpu_trainer_set_note(j->trainer, text);
    free(text);
    return status;
}

/* The reports come first, so that their running scores are restored too. */
static mgpu_status go_to_start(job *j) {
    j->reports = (reports){.console = j->console,
                           .options = &j->options,
                           .schema = &j->data.schema,
                           .model = j->model,
                           .events = j->events,
                           .test_set = j->test_set,
                           .loss = j->loss};
    MGPU_TRY(reports_attach(&j->reports, j->trainer));
    j->config = options_to_json(&j->options);
    /* A longer run moves the schedule's end. The note is to show that, and the record to allow it.
     */
    train_options noted = j->options;
    noted.decay_steps = (flag_value){.set = j->decay_steps > 0, .integer = j->decay_steps};
    j->note = note_make(&noted, &j->data, &j->digests, j->start_point.adopted);
    if (!j->config || !j->note)
        return MGPU_OUT_OF_MEMORY("the options");
    if (world_leads(j->world))
        MGPU_TRY(start_point_restore(&j->start_point, j->model, j->trainer, j->note, j->last_step));
    reports_resume(&j->reports, j->trainer, start_point_record(&j->start_point));
    return leave_note(j);
}

/* Rank 0 alone looks at the files. */
static mgpu_status find_start_point(job *j) {
    MGPU_TRY(program_path(&j->program));
    MGPU_TRY(run_folder_choose(&j->folder, &j->options, j->world));
    j->start_point =
        (start_point){.console = j->console, .options = &j->options, .schema = &j->data.schema};
    if (!world_leads(j->world))
        return MGPU_OK;
    MGPU_TRY(results_file_check(&j->options));
    MGPU_TRY(shared_files_check(&j->options));
    MGPU_TRY(start_point_find(&j->start_point));
    MGPU_TRY(file_network_find(&j->file_network, &j->start_point));
    return data_options_inherit(&j->start_point);
}

mgpu_status job_prepare(job *j) {
    const train_options *o = &j->options;
    TOGETHER(find_start_point(j));
    MGPU_TRY(ranks_follow_leader(j->world, &j->options, j->start_point.adopted));
    MGPU_TRY(file_network_share(&j->file_network, j->world));
    TOGETHER(file_network_apply(&j->file_network, &j->options));
    TOGETHER(open_device(j));
    MGPU_TRY(load_data(j));
    TOGETHER(choose_loss(j));
    MGPU_TRY(set_validation_apart(j));
    MGPU_TRY(digest_data(j));
    TOGETHER(require_validation_apart(j));
    MGPU_TRY(ranks_require_same(j->world, o, &j->digests));
    TOGETHER(choose_last_step(j));
    TOGETHER(choose_decay_steps(j));
    TOGETHER(join_ranks(j));
    MGPU_TRY(footprint_plan(j));
    TOGETHER(o->dry_run.integer ? mgpu_dry_run_begin(j->device) : footprint_check(j));
    MGPU_TRY(objects_make(j));
    if (o->dry_run.integer)
        return MGPU_OK;
    TOGETHER(go_to_start(j));
    return world_agree(j->world, slurm_run_confirm(&j->folder.in_job));
}

void job_destroy(job *j) {
    objects_destroy(j);
    mgpu_dry_run_end(j->device);
    mgpu_comm_destroy(j->comm);
    if (!j->borrows_data) {
        validation_set_free(&j->validation);
        mgpu_data_free(&j->data);
    }
    reports_release(&j->reports);
    mgpu_device_destroy(j->device);
    json_decref(j->file_network.description);
    json_decref(j->devices);
    json_decref(j->config);
    json_decref(j->note);
    start_point_release(&j->start_point);
    slurm_run_release(&j->folder.in_job);
    options_release(&j->options);
}
