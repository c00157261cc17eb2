/* A claim is a file that only one start can create, and that names the job's restart count. So it
 * needs no lock, which some cluster file systems lack, and it lapses when the job is requeued. */
#include "tools/mgpu_train/slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/tool_api/checkpoints.h"
#include "tools/datafiles/csv_escape.h"

#define COMMAND_NAME "slurm.json"
#define LATER_RUN "-run"

typedef enum same_run {
    ANOTHER_RUN,
    SAME_TRAINING, /* but for its length, devices, reports, or where the data lies */
    SAME_COMMAND
} same_run;

/* The data's paths do not, as a job may stage its files under a new name at each start. Resuming
 * checks the data itself. */
static bool decides_the_run(const flag *f) {
    return f->name && strcmp(f->name, "test_data") != 0 &&
           (f->role != FLAG_FREE ||
            flag_is_one_of(f, "warm_start_from, warm_start_exclude, var_map, layer_order, "
                              "kernel_layout, ignore_weights"));
}

/* With the digits that a file has. */
static json_t *values_as_stored(const train_options *options) {
    json_t *values = options_to_json(options);
    char *text = json_dumps(values, MGPU_JSON_DIGITS);
    json_decref(values);
    values = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return values;
}

/* The options that were given, and the number of ranks. It leaves out the defaults, which a later
 * release may change. NULL when out of memory. */
static json_t *same_run_command(const train_options *options, int ranks) {
    json_t *command = values_as_stored(options);
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        if (f->name && !flag_value_in(options, f)->given)
            json_object_del(command, f->name);
    json_object_set_new(command, "ranks", json_integer(ranks));
    return command;
}

static same_run same_run_of_commands(const json_t *now, const json_t *before) {
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++) {
        if (!decides_the_run(f))
            continue;
        const json_t *is = json_object_get(now, f->name), *was = json_object_get(before, f->name);
        if ((is || was) && !json_equal(is, was))
            return ANOTHER_RUN;
    }
    return json_equal(now, before) ? SAME_COMMAND : SAME_TRAINING;
}

/* A record shows what became of these, and not that they were left open. */
static bool is_left_open(const train_options *options, const flag *f) {
    return strcmp(f->name, "seed") == 0
               ? !options->seed.set
               : flag_is_one_of(f, "task, loss, input_scale, standardize, missing_value") &&
                     !flag_value_in(options, f)->given;
}

/* For a folder that has only the `config` of its run.json, as those of 0.1 do. */
static same_run same_run_to_record(const train_options *options, const json_t *config) {
    json_t *now = values_as_stored(options);
    bool same = true;
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++) {
        if (!decides_the_run(f) || is_left_open(options, f))
            continue;
        const json_t *was = json_object_get(config, f->name);
        same &= was ? json_equal(json_object_get(now, f->name), was)
                    : !flag_value_in(options, f)->given;
    }
    json_decref(now);
    return same ? SAME_TRAINING : ANOTHER_RUN;
}

static phrase claim_name(long restarts) {
    phrase name;
    snprintf(name.text, sizeof name.text, "slurm.claim-%ld", restarts);
    return name;
}

/* 0, or an errno. */
static int create_claim(slurm_run *run) {
    run->made_parent |= mkdir(RUNS_FOLDER, 0777) == 0;
    const bool made = mkdir(run->folder.text, 0777) == 0;
    run->made_folder |= made;
    if ((!made && errno != EEXIST) ||
        mgpu_directory_open(NULL, run->folder.text, &run->claimed) != MGPU_OK)
        return errno;
    const int descriptor = openat(run->claimed.descriptor, claim_name(slurm_restarts()).text,
                                  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    const int code = descriptor < 0 ? errno : 0;
    if (descriptor < 0)
        mgpu_directory_close(&run->claimed);
    else
        close(descriptor);
    return code;
}

/* `won` is false if another start has claimed the folder since the job last began. */
static mgpu_status claim(slurm_run *run, const train_options *options, bool *won) {
    mgpu_path path;
    MGPU_TRY(mgpu_path_format(&path, "%s/%s", run->folder.text, claim_name(slurm_restarts()).text));
    *won = access(path.text, F_OK) != 0;
    if (!*won || options->dry_run.integer)
        return MGPU_OK;
    /* Another start that is refused may remove the folders that it made, at any moment. */
    int code = ENOENT;
    for (int attempt = 0; attempt < 100 && code == ENOENT; attempt++)
        code = create_claim(run);
    *won = run->claimed.open;
    run->made_folder &= *won;
    MGPU_REQUIRE(*won || code == EEXIST, "cannot write in %s: %s; give a --model-dir",
                 run->folder.text, strerror(code));
    return MGPU_OK;
}

/* NULL if the folder has none. */
static json_t *stored_command(const slurm_run *run) {
    mgpu_path path;
    if (mgpu_path_format(&path, "%s/" COMMAND_NAME, run->folder.text) != MGPU_OK ||
        !mgpu_is_file(path.text))
        return NULL;
    return json_load_file(path.text, 0, NULL);
}

/* False if no run has begun in the folder. */
static bool compare(const slurm_run *run, const train_options *options, same_run *result) {
    json_t *command = stored_command(run);
    json_t *record = command ? NULL : mgpu_folder_record(run->folder.text);
    const bool begun = command || record;
    *result = command  ? same_run_of_commands(run->command, command)
              : record ? same_run_to_record(options, json_object_get(record, "config"))
                       : ANOTHER_RUN;
    json_decref(command);
    json_decref(record);
    return begun;
}

static bool is_of_job(const char *name, const char *first) {
    if (!mgpu_starts_with(name, first))
        return false;
    const char *rest = name + strlen(first);
    return !*rest ||
           (mgpu_starts_with(rest, LATER_RUN) && mgpu_is_plain_integer(rest + strlen(LATER_RUN)));
}

static int in_order_of_number(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Takes the first of the job's folders that is as like as `wanted`, and is free. A command with a
 * fixed seed trains the same model each time, so its folder is always free to it. */
static mgpu_status find_begun(slurm_run *run, const train_options *options, const char *first,
                              const mgpu_listing *runs, same_run wanted, bool *found) {
    for (int i = 0; i < runs->count && !*found; i++) {
        if (!is_of_job(runs->names[i], first))
            continue;
        MGPU_TRY(mgpu_path_format(&run->folder, RUNS_FOLDER "/%s", runs->names[i]));
        same_run like;
        if (!compare(run, options, &like) || like != wanted)
            continue;
        MGPU_TRY(claim(run, options, found));
        *found |= like == SAME_COMMAND && options->seed.set;
    }
    return MGPU_OK;
}

static mgpu_status find_earlier(slurm_run *run, const train_options *options, const char *first,
                                bool *found) {
    if (!mgpu_is_folder(RUNS_FOLDER))
        return MGPU_OK;
    mgpu_listing runs;
    mgpu_status status = mgpu_list_folder(RUNS_FOLDER, &runs);
    if (runs.count > 0)
        qsort(runs.names, (size_t)runs.count, sizeof *runs.names, in_order_of_number);
    if (status == MGPU_OK)
        status = find_begun(run, options, first, &runs, SAME_COMMAND, found);
    if (*found) {
        json_decref(run->command);
        run->command = NULL;
    }
    if (status == MGPU_OK)
        status = find_begun(run, options, first, &runs, SAME_TRAINING, found);
    mgpu_listing_free(&runs);
    return status == MGPU_ERROR_NOT_FOUND ? MGPU_OK : status;
}

mgpu_status slurm_run_choose(slurm_run *run, const train_options *options, int ranks,
                             mgpu_path *name) {
    run->command = same_run_command(options, ranks);
    if (!run->command)
        return MGPU_OUT_OF_MEMORY("the options");
    bool found = false;
    MGPU_TRY(find_earlier(run, options, name->text, &found));
    for (int number = 1; !found; number++) {
        MGPU_TRY(number == 1 ? mgpu_path_format(&run->folder, RUNS_FOLDER "/%s", name->text)
                             : mgpu_path_format(&run->folder, RUNS_FOLDER "/%s" LATER_RUN "%d",
                                                name->text, number));
        same_run like;
        if (!compare(run, options, &like))
            MGPU_TRY(claim(run, options, &found));
    }
    return mgpu_path_format(name, "%s", mgpu_path_base(run->folder.text));
}

/* It is not synced: if a crash loses it, run.json stands in. */
static mgpu_status store_command(const slurm_run *run) {
    const int descriptor = openat(run->claimed.descriptor, COMMAND_NAME,
                                  O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    const bool written =
        descriptor >= 0 && json_dumpfd(run->command, descriptor, MGPU_JSON_DIGITS) == 0;
    const mgpu_status status =
        written ? MGPU_OK : mgpu_directory_refused(&run->claimed, "write", COMMAND_NAME);
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

mgpu_status slurm_run_confirm(slurm_run *run) {
    if (!run->claimed.open)
        return MGPU_OK;
    if (run->command)
        MGPU_TRY(store_command(run));
    if (slurm_is_requeued())
        unlinkat(run->claimed.descriptor, claim_name(slurm_restarts() - 1).text, 0);
    mgpu_directory_close(&run->claimed);
    return MGPU_OK;
}

void slurm_run_release(slurm_run *run) {
    json_decref(run->command);
    if (!run->claimed.open)
        return;
    unlinkat(run->claimed.descriptor, claim_name(slurm_restarts()).text, 0);
    mgpu_directory_close(&run->claimed);
    if (run->made_folder)
        rmdir(run->folder.text);
    if (run->made_parent)
        rmdir(RUNS_FOLDER);
}
