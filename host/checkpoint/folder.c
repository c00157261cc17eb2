#include "host/checkpoint/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/rank_folders.h"
#include "host/checkpoint/state.h"
#include "host/core/text.h"
#include "host/formats/json.h"
#include "host/formats/text_file.h"

#define PREFIX "model.ckpt-"
#define SUFFIX ".safetensors"
#define DAMAGED_SUFFIX ".damaged"

typedef struct file_name {
    char text[64];
} file_name;

static file_name name_of(int64_t step, const char *ending) {
    file_name name;
    snprintf(name.text, sizeof name.text, PREFIX "%" PRId64 SUFFIX "%s", step, ending);
    return name;
}

mgpu_status mgpu_folder_path(const char *folder, int64_t step, mgpu_path *path) {
    return mgpu_path_format(path, "%s/%s", folder, name_of(step, "").text);
}

/* The step in a name that starts as a checkpoint's does, else -1. `rest` is what follows. */
static int64_t step_in(const char *name, const char **rest) {
    if (!mgpu_starts_with(name, PREFIX))
        return -1;
    const char *digits = name + strlen(PREFIX), *end = digits;
    const int64_t step = mgpu_take_integer(&end);
    if (step < 0 || end - digits > 18 || (end - digits > 1 && *digits == '0') ||
        !mgpu_starts_with(end, SUFFIX))
        return -1;
    *rest = end + strlen(SUFFIX);
    return step;
}

static int newest_first(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

/* The steps of its checkpoints, newest first and ending in -1. From malloc. Frees the listing. */
static mgpu_status steps_in(mgpu_listing *listing, int64_t **steps) {
    int64_t *list = *steps = malloc(((size_t)listing->count + 1) * sizeof *list);
    size_t count = 0;
    for (int i = 0; list && i < listing->count; i++) {
        const char *rest = "";
        list[count] = step_in(listing->names[i], &rest);
        count += list[count] >= 0 && !*rest;
    }
    mgpu_listing_free(listing);
    if (!list)
        return MGPU_OUT_OF_MEMORY("the list of checkpoints");
    qsort(list, count, sizeof *list, newest_first);
    list[count] = -1;
    return MGPU_OK;
}

static mgpu_status list_steps(const char *folder, int64_t **steps) {
    mgpu_listing listing;
    const mgpu_status status = mgpu_list_folder(folder, &listing);
    MGPU_TRY(status == MGPU_ERROR_NOT_FOUND ? MGPU_OK : status);
    return steps_in(&listing, steps);
}

static mgpu_status list_locked_steps(const mgpu_lock *lock, int64_t **steps) {
    mgpu_listing listing;
    MGPU_TRY(mgpu_lock_check(lock));
    MGPU_TRY(mgpu_directory_list(&lock->folder, &listing));
    return steps_in(&listing, steps);
}

mgpu_status mgpu_folder_newest_step(const char *folder, int64_t *step) {
    int64_t *steps;
    MGPU_TRY(list_steps(folder, &steps));
    *step = steps[0];
    free(steps);
    return MGPU_OK;
}

/* ---- Reading ---- */

mgpu_status mgpu_folder_read_step(const char *folder, int64_t step, mgpu_newest *checkpoint) {
    MGPU_TRY(mgpu_folder_path(folder, step, &checkpoint->path));
    MGPU_TRY(mgpu_checkpoint_read(checkpoint->path.text, &checkpoint->contents));
    if (mgpu_state_step(&checkpoint->contents) == step) {
        checkpoint->step = step;
        return MGPU_OK;
    }
    mgpu_tensors_free(&checkpoint->contents);
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s does not hold the state of training at step %" PRId64,
                     checkpoint->path.text, step);
}

static mgpu_status read_first_whole(const char *folder, const int64_t *steps,
                                    const mgpu_logger *logger, mgpu_newest *newest) {
    int count = 0;
    for (; steps[count] >= 0; count++) {
        const mgpu_status status = mgpu_folder_read_step(folder, steps[count], newest);
        if (status != MGPU_ERROR_DATA)
            return status;
        if (!logger && steps[count + 1] >= 0)
            return MGPU_FAIL(status,
                             "%s; to use an earlier checkpoint, such as that of step %" PRId64
                             ", name its file",
                             mgpu_last_error(), steps[count + 1]);
        if (!logger)
            return status;
        mgpu_log(logger, MGPU_LOG_WARNING, "%s; passing over it", mgpu_last_error());
    }
    if (count == 0)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "every checkpoint in %s is damaged (%d in all); restore one from a backup, or "
                     "clear the folder to start afresh",
                     folder, count);
}

mgpu_status mgpu_folder_read_newest(const char *folder, const mgpu_logger *logger,
                                    mgpu_newest *newest) {
    return mgpu_folder_read_before(folder, INT64_MAX, logger, newest);
}

mgpu_status mgpu_folder_read_before(const char *folder, int64_t step, const mgpu_logger *logger,
                                    mgpu_newest *newest) {
    *newest = (mgpu_newest){.step = -1};
    /* A file that was listed and is gone has given way to a newer one. */
    mgpu_status status = MGPU_ERROR_NOT_FOUND;
    for (int attempt = 0; attempt < 20 && status == MGPU_ERROR_NOT_FOUND; attempt++) {
        int64_t *steps;
        MGPU_TRY(list_steps(folder, &steps));
        const int64_t *earlier = steps;
        while (*earlier >= step)
            earlier++;
        status = read_first_whole(folder, earlier, logger, newest);
        free(steps);
    }
    return status;
}

/* -1 if its run does not validate, or has no best. */
static int64_t best_step_in(const mgpu_tensors *contents) {
    json_t *training = mgpu_checkpoint_json(contents, "training");
    const json_t *validation = json_object_get(training, "validation");
    const int64_t step = json_is_true(json_object_get(validation, "chooses"))
                             ? json_integer_value(json_object_get(validation, "best_step"))
                             : -1;
    json_decref(training);
    return step;
}

mgpu_status mgpu_folder_read_best(const char *folder, mgpu_newest *best, int64_t *newest_step) {
    /* A best that is gone has given way to another, if a newer checkpoint has come meanwhile. */
    for (int64_t before = -1;; before = *newest_step) {
        MGPU_TRY(mgpu_folder_read_newest(folder, NULL, best));
        const int64_t step = best_step_in(&best->contents);
        *newest_step = step < 0 ? -1 : best->step;
        if (step < 0 || step == best->step)
            return MGPU_OK;
        const mgpu_path newest = best->path;
        mgpu_tensors_free(&best->contents);
        const mgpu_status status = mgpu_folder_read_step(folder, step, best);
        if (status == MGPU_OK)
            return MGPU_OK;
        if (status != MGPU_ERROR_NOT_FOUND || *newest_step <= before)
            return MGPU_FAIL(status,
                             "the best checkpoint of %s cannot be read: %s; restore it, or name "
                             "another, such as %s",
                             folder, mgpu_last_error(), newest.text);
    }
}

json_t *mgpu_folder_record(const char *folder) {
    mgpu_path path;
    if (mgpu_path_format(&path, "%s/" MGPU_RUN_RECORD_NAME, folder) != MGPU_OK ||
        !mgpu_is_file(path.text))
        return NULL;
    char *text;
    if (mgpu_text_file_read(path.text, MGPU_MAX_HEADER_BYTES, &text) != MGPU_OK)
        return NULL;
    json_error_t error;
    json_t *record = mgpu_json_parse(text, strlen(text), &error);
    free(text);
    if (json_object_get(record, "status") && json_object_get(record, "executor") &&
        json_object_get(record, "config"))
        return record;
    json_decref(record);
    return NULL;
}

/* ---- Changing ---- */

mgpu_status mgpu_folder_write(const mgpu_lock *lock, int64_t step, mgpu_tensors *contents) {
    MGPU_TRY(mgpu_lock_check(lock));
    return mgpu_checkpoint_write(&lock->folder, name_of(step, "").text, contents);
}

/* Removes the files whose names `chosen` picks. */
static mgpu_status remove_chosen(const mgpu_directory *folder, bool (*chosen)(const char *name),
                                 int64_t *removed) {
    mgpu_listing listing;
    mgpu_status status = mgpu_directory_list(folder, &listing);
    for (int i = 0; status == MGPU_OK && i < listing.count; i++) {
        if (!chosen(listing.names[i]))
            continue;
        status = mgpu_directory_remove(folder, listing.names[i]);
        *removed += status == MGPU_OK;
    }
    mgpu_listing_free(&listing);
    return status;
}

static bool is_temporary(const char *name) {
    const size_t length = mgpu_name_without_temporary(name);
    const char *rest = "";
    if (name[length] == '\0')
        return false;
    if (step_in(name, &rest) >= 0)
        return rest == name + length;
    return length == strlen(MGPU_RUN_RECORD_NAME) &&
           strncmp(name, MGPU_RUN_RECORD_NAME, length) == 0;
}

bool mgpu_is_event_file(const char *name) {
    return mgpu_starts_with(name, "events.out.tfevents.") && mgpu_ends_with(name, ".mgpu");
}

static bool is_ours(const char *name) {
    const char *rest = "";
    const bool checkpoint =
        step_in(name, &rest) >= 0 && (!*rest || strcmp(rest, DAMAGED_SUFFIX) == 0);
    return checkpoint || is_temporary(name) || mgpu_is_event_file(name);
}

static bool is_record(const char *name) {
    return strcmp(name, MGPU_RUN_RECORD_NAME) == 0;
}

bool mgpu_folder_reserves(const char *name) {
    return is_ours(name) || is_record(name) || strcmp(name, MGPU_LOCK_NAME) == 0;
}

static bool is_checkpoint(const char *name) {
    const char *rest = "";
    return step_in(name, &rest) >= 0 && !*rest;
}

mgpu_status mgpu_folder_sweep(const mgpu_lock *lock, const char *current) {
    MGPU_TRY(mgpu_lock_check(lock));
    int64_t removed = 0;
    return mgpu_rank_folders_sweep(&lock->folder, is_checkpoint, current, &removed);
}

static mgpu_status clear_evaluations(const mgpu_directory *folder, int64_t *removed) {
    static const char name[] = "eval";
    struct stat info;
    if (fstatat(folder->descriptor, name, &info, 0) != 0 || !S_ISDIR(info.st_mode))
        return MGPU_OK;
    mgpu_directory evaluations;
    MGPU_TRY(mgpu_directory_open(folder, name, &evaluations));
    const int64_t before = *removed;
    const mgpu_status status = remove_chosen(&evaluations, mgpu_is_event_file, removed);
    mgpu_directory_close(&evaluations);
    if (*removed > before) /* this fails if something else is there */
        unlinkat(folder->descriptor, name, AT_REMOVEDIR);
    return status;
}

mgpu_status mgpu_folder_clear(const mgpu_lock *lock, int64_t *removed) {
    const mgpu_directory *folder = &lock->folder;
    MGPU_TRY(mgpu_lock_check(lock));
    MGPU_TRY(clear_evaluations(folder, removed));
    MGPU_TRY(remove_chosen(folder, is_ours, removed));
    MGPU_TRY(mgpu_rank_folders_sweep(folder, is_checkpoint, "", removed));
    json_t *record = mgpu_folder_record(mgpu_directory_location(folder).text);
    const mgpu_status status = record ? remove_chosen(folder, is_record, removed) : MGPU_OK;
    json_decref(record);
    return status;
}

mgpu_status mgpu_folder_tidy(const mgpu_lock *lock, int64_t step) {
    int64_t *steps, removed = 0;
    MGPU_TRY(list_locked_steps(lock, &steps));
    mgpu_status status = remove_chosen(&lock->folder, is_temporary, &removed);
    for (const int64_t *s = steps; status == MGPU_OK && *s > step; s++)
        status = mgpu_directory_rename(&lock->folder, name_of(*s, "").text,
                                       name_of(*s, DAMAGED_SUFFIX).text);
    free(steps);
    return status;
}

static mgpu_status retire(const mgpu_directory *folder, int64_t step) {
    mgpu_path path;
    MGPU_TRY(mgpu_folder_path(mgpu_directory_location(folder).text, step, &path));
    if (mgpu_checkpoint_is_newer(path.text))
        return MGPU_OK;
    return mgpu_directory_remove(folder, name_of(step, "").text);
}

static mgpu_status note_steps_before(const mgpu_lock *lock, int64_t step, mgpu_buffer *known) {
    int64_t *steps, count = 0;
    MGPU_TRY(list_locked_steps(lock, &steps));
    while (steps[count] >= 0)
        count++;
    while (count-- > 0 && steps[count] < step)
        mgpu_buffer_add(known, &steps[count], sizeof *steps);
    free(steps);
    return MGPU_OK;
}

static mgpu_status note_step(const mgpu_lock *lock, int64_t step, mgpu_buffer *known) {
    if (known->bytes == 0)
        MGPU_TRY(note_steps_before(lock, step, known));
    const size_t count = known->bytes / sizeof step;
    if (count == 0 || ((const int64_t *)known->data)[count - 1] < step)
        mgpu_buffer_add(known, &step, sizeof step);
    if (!known->failed)
        return MGPU_OK;
    mgpu_buffer_free(known);
    return MGPU_OUT_OF_MEMORY("the list of checkpoints");
}

mgpu_status mgpu_folder_retain(const mgpu_lock *lock, int64_t step, int64_t best_step,
                               mgpu_retention *retention) {
    if (retention->keep == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_lock_check(lock));
    MGPU_TRY(note_step(lock, step, &retention->steps));
    int64_t *steps = (int64_t *)retention->steps.data;
    const int64_t count = (int64_t)(retention->steps.bytes / sizeof *steps);
    mgpu_status status = MGPU_OK;
    size_t left = 0;
    for (int64_t i = 0; i < count; i++) {
        const bool kept = i >= count - retention->keep || steps[i] == best_step;
        const mgpu_status removal = kept ? MGPU_OK : retire(&lock->folder, steps[i]);
        if (kept || removal != MGPU_OK)
            steps[left++] = steps[i];
        status = removal == MGPU_OK ? status : removal;
    }
    retention->steps.bytes = left * sizeof *steps;
    return status;
}
