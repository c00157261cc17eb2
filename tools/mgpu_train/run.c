#include "tools/mgpu_train/run.h"

#include <inttypes.h>
#include <string.h>

#include "host/checkpoint/checkpoint.h"
#include "host/train/run_record.h"
#include "tools/mgpu_train/commit.h"

typedef struct model_name {
    char text[256];
} model_name;

/* "784-64-10". That of a very deep network is cut short. */
static model_name name_model(const mgpu_model *model) {
    model_name name;
    snprintf(name.text, sizeof name.text, "%" PRId64, mgpu_model_parameter(model, 0)->rows);
    const mgpu_parameter_info *info;
    for (int i = 0; (info = mgpu_model_parameter(model, i)); i++) {
        const size_t used = strlen(name.text);
        if (info->rank == 2)
            snprintf(name.text + used, sizeof name.text - used, "-%" PRId64, info->cols);
    }
    return name;
}

/* The record borrows `model` and the job's texts, and its `config` is the caller's to release. */
static mgpu_run_record describe_run(const job *j, const char *model) {
    const train_options *o = &j->options;
    const int64_t steps_per_epoch = mgpu_trainer_progress(j->trainer)->steps_per_epoch;
    return (mgpu_run_record){
        .run_name = o->run_name.text,
        .dataset = o->data.text,
        .model = model,
        .train_procedure = options_optimizer_name(o),
        .run_file = j->program.text,
        .commit = o->commit.text,
        .device = j->device_info.name,
        .executor = mgpu_executor_name(mgpu_trainer_executor(j->trainer)),
        .rng_seed = o->seed.integer,
        .epochs = (double)j->last_step / (double)steps_per_epoch,
        .train_batch_size = o->batch_size.integer,
        .test_batch_size = o->test_batch_size.integer,
        .eval_interval = o->eval_steps.set ? o->eval_steps.integer : steps_per_epoch,
        .config = options_to_json(o),
    };
}

static mgpu_status claim_folder(const char *folder, mgpu_run_record *record) {
    if (mgpu_make_folders(folder) != MGPU_OK)
        return MGPU_FAIL(MGPU_ERROR_ARGUMENT, "%s; give another --model-dir", mgpu_last_error());
    const mgpu_status status = mgpu_run_record_start(record, folder);
    /* Another job may have taken the folder while this one loaded its data. */
    if (status != MGPU_OK)
        MGPU_TRY(run_folder_require_unused(folder));
    return status;
}

static double mebibytes(int64_t bytes) {
    return (double)bytes / (1 << 20);
}

static void announce(const job *j, const mgpu_run_record *record) {
    const mgpu_sizes *sizes = mgpu_trainer_sizes(j->trainer);
    console_line(j->console,
                 "MiB: trainable %.3f, all variables %.3f, optimizer slots %.3f, activations %.3f",
                 mebibytes(sizes->trainable), mebibytes(sizes->parameters),
                 mebibytes(sizes->optimizer_slots), mebibytes(sizes->activations));
    console_line(j->console, "device %s; %s executor, %s",
                 console_describe_device(&j->device_info).text, record->executor,
                 j->options.precision.text);
    console_line(j->console, "training %s to %s: %s, %" PRId64 " steps, seed %" PRId64,
                 record->model, j->data.task == MGPU_TASK_REGRESS ? "regress" : "classify",
                 record->train_procedure, j->last_step, record->rng_seed);
}

static mgpu_status train_and_save(job *j) {
    const mgpu_progress *progress = mgpu_trainer_progress(j->trainer);
    MGPU_TRY(mgpu_trainer_run(j->trainer, j->last_step));
    const mgpu_model_description description = {&j->model_options,
                                                (float)j->options.input_scale.real, j->loss};
    mgpu_path path;
    const mgpu_status status = mgpu_checkpoint_save(
        j->model, &description, j->options.model_dir.text, progress->step, &path);
    if (status != MGPU_OK)
        mgpu_set_error("training finished, but the weights are not saved: %s", mgpu_last_error());
    else if (!j->options.quiet.integer)
        console_line(j->console, "trained in %.2f s; saved %s", progress->seconds, path.text);
    return status;
}

/* `outcome` is how the run ended. Its message survives a failure to record it. */
static mgpu_status close_record(const job *j, mgpu_run_record *record, mgpu_status outcome) {
    char error[MGPU_PATH_BYTES];
    snprintf(error, sizeof error, "%s",
             outcome == MGPU_OK ? "the weights are saved" : mgpu_last_error());
    record->step = mgpu_trainer_progress(j->trainer)->step;
    record->train_loss = j->reports.train.loss;
    record->test_loss = j->reports.test.loss;
    record->test_accuracy = j->reports.test.accuracy;
    if (mgpu_run_record_end(record, j->options.model_dir.text, outcome == MGPU_OK ? NULL : error) !=
        MGPU_OK)
        return MGPU_FAIL(MGPU_ERROR_IO, "%s; the run record is out of date: %s", error,
                         mgpu_last_error());
    return outcome;
}

mgpu_status run_job(job *j) {
    const model_name model = name_model(j->model);
    mgpu_run_record record = describe_run(j, model.text);
    if (!record.config)
        return MGPU_OUT_OF_MEMORY("the run record");
    commit_id head;
    if (!record.commit && commit_find(&head))
        record.commit = head.text;

    mgpu_status status = claim_folder(j->options.model_dir.text, &record);
    if (status == MGPU_OK) {
        if (!j->options.quiet.integer)
            announce(j, &record);
        status = close_record(j, &record, train_and_save(j));
    }
    json_decref(record.config);
    return status;
}
