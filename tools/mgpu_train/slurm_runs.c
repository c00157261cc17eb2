/* A claim is a file that only one start can create, and that names the job's restart count. So it
 * needs no lock, which some cluster file systems lack, and it lapses when the job is requeued. */
#include "tools/mgpu_train/slurm_runs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/checkpoint/folder.h"
#include "host/core/text.h"
#include "host/formats/spreadsheet.h"
#include "tools/mgpu_train/likeness.h"
#include "tools/mgpu_train/slurm.h"

#define COMMAND_NAME "slurm.json"
#define LATER_RUN "-run"

static mgpu_status claim_path(const slurm_run *run, long restarts, mgpu_path *path) {
    return mgpu_path_format(path, "%s/slurm.claim-%ld", run->folder.text, restarts);
}

/* Another start that is refused may remove the folders that it made, at any moment. */
static int create_claim(slurm_run *run, const char *path) {
    int descriptor = -1;
    errno = ENOENT;
    for (int attempt = 0; attempt < 100 && descriptor < 0 && errno == ENOENT; attempt++) {
        run->made_parent |= mkdir(RUNS_FOLDER, 0777) == 0;
        const bool made = mkdir(run->folder.text, 0777) == 0;
        run->made_folder |= made;
        if (made || errno == EEXIST)
            descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    return descriptor;
}

/* `won` is false if another start has claimed the folder since the job last began. */
static mgpu_status claim(slurm_run *run, const train_options *options, bool *won) {
    mgpu_path path;
    MGPU_TRY(claim_path(run, slurm_restarts(), &path));
    *won = access(path.text, F_OK) != 0;
    if (!*won || options->dry_run.integer)
        return MGPU_OK;
    const int descriptor = create_claim(run, path.text);
    *won = run->claimed = descriptor >= 0;
    MGPU_REQUIRE(*won || errno == EEXIST, "cannot write in %s: %s; give a --model-dir",
                 run->folder.text, strerror(errno));
    run->made_folder &= *won;
    if (*won)
        close(descriptor);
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
static bool compare(const slurm_run *run, const train_options *options, likeness *result) {
    json_t *command = stored_command(run);
    json_t *record = command ? NULL : mgpu_folder_record(run->folder.text);
    const bool begun = command || record;
    *result = command  ? likeness_of_commands(run->command, command)
              : record ? likeness_to_record(options, json_object_get(record, "config"))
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
                              const mgpu_listing *runs, likeness wanted, bool *found) {
    for (int i = 0; i < runs->count && !*found; i++) {
        if (!is_of_job(runs->names[i], first))
            continue;
        MGPU_TRY(mgpu_path_format(&run->folder, RUNS_FOLDER "/%s", runs->names[i]));
        likeness like;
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
    run->command = likeness_command(options, ranks);
    if (!run->command)
        return MGPU_OUT_OF_MEMORY("the options");
    bool found = false;
    MGPU_TRY(find_earlier(run, options, name->text, &found));
    for (int number = 1; !found; number++) {
        MGPU_TRY(number == 1 ? mgpu_path_format(&run->folder, RUNS_FOLDER "/%s", name->text)
                             : mgpu_path_format(&run->folder, RUNS_FOLDER "/%s" LATER_RUN "%d",
                                                name->text, number));
        likeness like;
        if (!compare(run, options, &like))
            MGPU_TRY(claim(run, options, &found));
    }
    return mgpu_path_format(name, "%s", mgpu_path_base(run->folder.text));
}

/* The command is not synced: if a crash loses it, run.json stands in. */
mgpu_status slurm_run_confirm(slurm_run *run) {
    if (!run->claimed)
        return MGPU_OK;
    mgpu_path path;
    MGPU_TRY(mgpu_path_format(&path, "%s/" COMMAND_NAME, run->folder.text));
    if (run->command && json_dump_file(run->command, path.text, MGPU_JSON_DIGITS) != 0)
        return mgpu_refused("write", path.text);
    run->claimed = false;
    if (slurm_restarts() > 0 && claim_path(run, slurm_restarts() - 1, &path) == MGPU_OK)
        unlink(path.text);
    return MGPU_OK;
}

void slurm_run_release(slurm_run *run) {
    json_decref(run->command);
    mgpu_path path;
    if (!run->claimed || claim_path(run, slurm_restarts(), &path) != MGPU_OK)
        return;
    unlink(path.text);
    if (run->made_folder)
        rmdir(run->folder.text);
    if (run->made_parent)
        rmdir(RUNS_FOLDER);
}
