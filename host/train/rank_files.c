#include "host/train/rank_files.h"

#include <stdlib.h>
#include <unistd.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/rank_folders.h"
#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/crc32c.h"
#include "host/train/kept_arrays.h"
#include "host/train/kept_by_ranks.h"
#include "host/train/snapshot.h"
#include "host/train/trainer.h"

static mgpu_comm *comm_of(const mgpu_trainer *t) {
    return t->stepper.comm;
}

static bool is_first(const mgpu_trainer *t) {
    return mgpu_comm_rank(comm_of(t)) == 0;
}

static mgpu_status together(const mgpu_trainer *t, mgpu_status mine) {
    return mgpu_comm_agree(comm_of(t), mine, NULL, 0);
}

mgpu_status mgpu_rank_files_agree(const mgpu_trainer *t, mgpu_status mine) {
    const mgpu_term terms[] = {
        {"whether they keep arrays", mgpu_kept_has(&t->kept, MGPU_KEPT_CALLERS)},
        {"whether they have a replay buffer", mgpu_kept_has(&t->kept, MGPU_KEPT_REPLAY)}};
    return mgpu_comm_agree(comm_of(t), mine, terms, sizeof terms / sizeof *terms);
}

static mgpu_status broadcast_path(const mgpu_trainer *t, mgpu_path *path) {
    int64_t bytes = (int64_t)strlen(path->text) + 1;
    MGPU_TRY(mgpu_comm_combine(comm_of(t), &bytes, 1, sizeof bytes, NULL));
    return mgpu_comm_combine(comm_of(t), path->text, bytes, 1, NULL);
}

/* From the root, since the ranks' working folders may differ. */
static mgpu_status path_beside(const char *path, const char *name, mgpu_path *beside) {
    mgpu_path above;
    MGPU_TRY(mgpu_path_folder(path, &above));
    char *whole = realpath(above.text, NULL);
    const mgpu_status status = whole ? mgpu_path_format(beside, "%s/%s", whole, name)
                                     : mgpu_refused("find the folder", above.text);
    free(whole);
    return status;
}

/* ---- Writing ---- */

static uint32_t checksum_of(const mgpu_tensors *own) {
    const char *bounds = mgpu_tensors_metadata(own, MGPU_BOUNDS_KEY);
    uint32_t crc = bounds ? mgpu_crc32c(0, bounds, (int64_t)strlen(bounds)) : 0;
    for (const mgpu_tensor *t = own->tensors; t < own->tensors + own->count; t++) {
        crc = mgpu_crc32c(crc, t->name, (int64_t)strlen(t->name) + 1);
        crc = mgpu_crc32c(crc, t->array.data, mgpu_array_bytes(&t->array));
    }
    return crc;
}

static void chain_checksums(void *total, const void *item) {
    *(uint32_t *)total = mgpu_crc32c(*(uint32_t *)total * 2654435761u, item, sizeof(uint32_t));
}

static mgpu_status take_own(const mgpu_trainer *t, mgpu_tensors *own) {
    MGPU_TRY(mgpu_kept_save(t, own));
    return mgpu_bounds_add(t->stepper.model, NULL, own);
}

static mgpu_status write_own(const mgpu_trainer *t, const char *folder, mgpu_tensors *own) {
    mgpu_path file;
    MGPU_TRY(mgpu_rank_file_path(folder, mgpu_comm_rank(comm_of(t)), &file));
    if (mgpu_checkpoint_write(NULL, file.text, own) == MGPU_OK)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_IO, "%s%s", mgpu_last_error(),
                     mgpu_is_folder(folder) ? "" : "; every rank must see rank 0's folder");
}

/* It must reach the disk before the checkpoint that names it. */
static mgpu_status make_folder(const char *path, uint32_t checksum, mgpu_path *folder) {
    mgpu_path name, above;
    MGPU_TRY(mgpu_rank_folder_path(mgpu_path_base(path), checksum, &name));
    MGPU_TRY(path_beside(path, name.text, folder));
    MGPU_TRY(mgpu_make_folders(folder->text));
    MGPU_TRY(mgpu_path_folder(folder->text, &above));
    mgpu_directory parent;
    MGPU_TRY(mgpu_directory_open(NULL, above.text, &parent));
    (void)fsync(parent.descriptor); /* which some file systems do not offer */
    mgpu_directory_close(&parent);
    return MGPU_OK;
}

static mgpu_status write_all(const mgpu_trainer *t, const char *path, mgpu_tensors *own,
                             mgpu_path *folder) {
    MGPU_TRY(mgpu_rank_files_agree(t, take_own(t, own)));
    uint32_t checksum = checksum_of(own);
    MGPU_TRY(mgpu_comm_combine(comm_of(t), &checksum, 1, sizeof checksum, chain_checksums));
    MGPU_TRY(together(t, is_first(t) ? make_folder(path, checksum, folder) : MGPU_OK));
    MGPU_TRY(broadcast_path(t, folder));
    return together(t, write_own(t, folder->text, own));
}

mgpu_status mgpu_rank_files_write(const mgpu_trainer *t, const char *path, mgpu_tensors *contents,
                                  mgpu_path *folder) {
    mgpu_tensors own = {0};
    mgpu_path whole = {""};
    const mgpu_status status = write_all(t, path, &own, &whole);
    mgpu_tensors_free(&own);
    MGPU_TRY(status);
    MGPU_TRY(mgpu_path_format(folder, "%s", mgpu_path_base(whole.text)));
    /* clang-format off */
    json_t *ranks = json_pack("{s:i, s:s, s:b, s:b}",
        "count", mgpu_comm_size(comm_of(t)),
        "folder", folder->text,
        mgpu_kept_kind_name(MGPU_KEPT_CALLERS), mgpu_kept_has(&t->kept, MGPU_KEPT_CALLERS),
        mgpu_kept_kind_name(MGPU_KEPT_REPLAY), mgpu_kept_has(&t->kept, MGPU_KEPT_REPLAY));
    /* clang-format on */
    MGPU_REQUIRE(ranks, "the name of a checkpoint with ranks' files must be UTF-8, unlike %s",
                 folder->text);
    return together(t, mgpu_checkpoint_set_json(contents, MGPU_RANKS_KEY, ranks));
}

/* The old rank folder goes only once the new checkpoint is safe, and may then be left. */
static mgpu_status commit(const mgpu_trainer *t, const char *path, mgpu_tensors *contents,
                          const char *folder) {
    mgpu_write_queue_wait(mgpu_trainer_prior_writes(t));
    MGPU_TRY(mgpu_checkpoint_write(NULL, path, contents));
    mgpu_path above;
    mgpu_directory parent = {0};
    int64_t removed = 0;
    if (mgpu_path_folder(path, &above) != MGPU_OK ||
        mgpu_directory_open(NULL, above.text, &parent) != MGPU_OK ||
        mgpu_rank_folders_sweep(&parent, NULL, folder, &removed) != MGPU_OK)
        mgpu_log(&t->stepper.device->logger, MGPU_LOG_WARNING, "%s", mgpu_last_error());
    mgpu_directory_close(&parent);
    return mgpu_model_check_saved(t->stepper.model, path);
}

static mgpu_status save(mgpu_trainer *t, const char *path, mgpu_tensors *contents) {
    MGPU_TRY(mgpu_comm_wait(comm_of(t)));
    MGPU_TRY(together(t, is_first(t) ? mgpu_make_folders_for(path) : MGPU_OK));
    MGPU_TRY(mgpu_snapshot_take_together(t, comm_of(t), contents));
    mgpu_path folder;
    MGPU_TRY(mgpu_rank_files_write(t, path, contents, &folder));
    return together(t, is_first(t) ? commit(t, path, contents, folder.text) : MGPU_OK);
}

mgpu_status mgpu_rank_files_save(mgpu_trainer *t, const char *path) {
    mgpu_tensors contents = {0};
    const mgpu_status status = save(t, path, &contents);
    mgpu_tensors_free(&contents);
    return status;
}

/* ---- Reading ---- */

static mgpu_status locate(const char *path, const char *name, mgpu_path *folder) {
    if (!name || !mgpu_is_rank_folder_name(name))
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is damaged: it names no folder of its ranks", path);
    return path_beside(path, name, folder);
}

/* It stays "" unless the checkpoint has a file for each of these ranks. */
static mgpu_status find_folder(const mgpu_trainer *t, const mgpu_tensors *contents,
                               const char *path, mgpu_path *folder) {
    MGPU_TRY(mgpu_kept_by_ranks_check(t, contents, path));
    json_t *ranks = mgpu_checkpoint_json(contents, MGPU_RANKS_KEY);
    const mgpu_status status =
        mgpu_rank_count_in(ranks) == mgpu_comm_size(comm_of(t))
            ? locate(path, json_string_value(json_object_get(ranks, "folder")), folder)
            : MGPU_OK;
    json_decref(ranks);
    return status;
}

/* A file that is missing is damage too. */
static mgpu_status read_own(const mgpu_trainer *t, const char *folder, mgpu_tensors *own) {
    if (!*folder)
        return mgpu_kept_check(t, own, "the checkpoint");
    mgpu_path file;
    MGPU_TRY(mgpu_rank_file_path(folder, mgpu_comm_rank(comm_of(t)), &file));
    const mgpu_status status = mgpu_checkpoint_read(file.text, own);
    MGPU_TRY(status == MGPU_ERROR_NOT_FOUND ? MGPU_ERROR_DATA : status);
    return mgpu_kept_check(t, own, file.text);
}

/* All ranks get one status, even if they fail in different ways. */
static mgpu_status read_all(const mgpu_trainer *t, const mgpu_tensors *contents, const char *path,
                            mgpu_tensors *own) {
    mgpu_path folder = {""};
    MGPU_TRY(together(t, is_first(t) ? find_folder(t, contents, path, &folder) : MGPU_OK));
    MGPU_TRY(broadcast_path(t, &folder));
    mgpu_status status = together(t, read_own(t, folder.text, own));
    MGPU_TRY(mgpu_comm_combine(comm_of(t), &status, 1, sizeof status, NULL));
    return status;
}

static mgpu_status restore_own(mgpu_trainer *t, const mgpu_tensors *own) {
    MGPU_TRY(mgpu_kept_restore(t, own));
    if (own->count == 0)
        return MGPU_OK;
    mgpu_model *model = t->stepper.model;
    const mgpu_input_bounds shared = model->bounds;
    MGPU_TRY(mgpu_bounds_restore_saved(model, own, "a rank's file"));
    model->bounds = shared; /* whose table now holds what this rank knew of */
    return MGPU_OK;
}

static mgpu_status restore_all(mgpu_trainer *t, const mgpu_tensors *contents, const char *path,
                               const mgpu_tensors *own) {
    MGPU_TRY(together(t, is_first(t) ? mgpu_snapshot_restore(t, contents, path) : MGPU_OK));
    t->state_stale = true; /* so that every rank ends its run, even at the same step */
    MGPU_TRY(mgpu_trainer_sync_start(t, 0));
    MGPU_TRY(mgpu_comm_broadcast_text(comm_of(t), &t->note));
    return together(t, restore_own(t, own));
}

mgpu_status mgpu_rank_files_load(mgpu_trainer *t, const char *path) {
    MGPU_REQUIRE(!mgpu_trainer_is_busy(t), "a hook cannot load a checkpoint into its own trainer");
    mgpu_tensors contents = {0}, own = {0};
    mgpu_status status =
        mgpu_rank_files_agree(t, is_first(t) ? mgpu_checkpoint_read(path, &contents) : MGPU_OK);
    if (status == MGPU_OK)
        status = read_all(t, &contents, path, &own);
    if (status == MGPU_OK)
        status = restore_all(t, &contents, path, &own);
    mgpu_tensors_free(&own);
    mgpu_tensors_free(&contents);
    return status;
}

/* `is_damaged` tells of the ranks' files. */
static mgpu_status resume_before(mgpu_trainer *t, const char *folder, int64_t before,
                                 mgpu_newest *newest, bool *is_damaged) {
    const mgpu_logger *logger = &t->stepper.device->logger;
    MGPU_TRY(together(t, is_first(t) ? mgpu_folder_read_before(folder, before, logger, newest)
                                     : MGPU_OK));
    MGPU_TRY(mgpu_comm_combine(comm_of(t), &newest->step, 1, sizeof newest->step, NULL));
    if (newest->step < 0)
        return MGPU_OK;
    mgpu_tensors own = {0};
    mgpu_status status = read_all(t, &newest->contents, newest->path.text, &own);
    *is_damaged = status == MGPU_ERROR_DATA;
    if (status == MGPU_OK)
        status = restore_all(t, &newest->contents, newest->path.text, &own);
    mgpu_tensors_free(&own);
    if (is_first(t) && *is_damaged)
        mgpu_log(logger, MGPU_LOG_WARNING, "%s; passing over %s", mgpu_last_error(),
                 newest->path.text);
    else if (is_first(t) && status == MGPU_OK)
        mgpu_log(logger, MGPU_LOG_INFO, "resuming from %s", newest->path.text);
    return status;
}

mgpu_status mgpu_rank_files_resume(mgpu_trainer *t, const char *folder, int64_t *step) {
    for (int64_t before = INT64_MAX;; before = *step) {
        mgpu_newest newest = {.step = -1};
        bool is_damaged = false;
        const mgpu_status status = resume_before(t, folder, before, &newest, &is_damaged);
        mgpu_tensors_free(&newest.contents);
        *step = newest.step;
        if (status == MGPU_OK && *step < 0 && before < INT64_MAX)
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "every checkpoint in %s lacks a rank's file, or has a damaged one; "
                             "restore one from a backup, or clear the folder to start afresh",
                             folder);
        if (!is_damaged)
            return status;
    }
}
