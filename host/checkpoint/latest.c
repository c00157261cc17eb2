/* The public calls on a model folder that need no trainer. */
#include <math.h>
#include <string.h>

#include "host/checkpoint/folder.h"
#include "host/core/clock.h"
#include "host/core/lock.h"
#include "host/formats/tensorflow/state.h"
#include "mgpu/checkpoint.h"
#include "mgpu/signals.h"

static const double poll_seconds = 1;

static mgpu_status find_latest(const char *folder, mgpu_path *latest) {
    int64_t step;
    MGPU_TRY(mgpu_folder_newest_step(folder, &step));
    return step >= 0 ? mgpu_folder_path(folder, step, latest) : mgpu_tf_latest(folder, latest);
}

mgpu_status mgpu_checkpoint_latest(const char *folder, char *path) {
    return mgpu_checkpoint_wait(folder, NULL, 0, path);
}

mgpu_status mgpu_checkpoint_best(const char *folder, char *path) {
    MGPU_REQUIRE_POINTER(folder);
    MGPU_REQUIRE_POINTER(path);
    mgpu_newest best;
    int64_t newest_step;
    MGPU_TRY(mgpu_folder_read_best(folder, &best, &newest_step));
    mgpu_tensors_free(&best.contents);
    if (best.step < 0)
        return mgpu_checkpoint_latest(folder, path);
    snprintf(path, MGPU_PATH_BYTES, "%s", best.path.text);
    return MGPU_OK;
}

/* Names are compared without their folders, which may have moved. */
mgpu_status mgpu_checkpoint_wait(const char *folder, const char *last_seen, double timeout,
                                 char *path) {
    MGPU_REQUIRE_POINTER(folder);
    MGPU_REQUIRE_POINTER(path);
    MGPU_REQUIRE(!isnan(timeout), "the timeout is NaN; give seconds, or -1 for no limit");
    const char *seen = mgpu_path_base(last_seen ? last_seen : "");
    const double deadline = timeout < 0 ? INFINITY : mgpu_seconds() + timeout;
    for (;;) {
        mgpu_path latest;
        MGPU_TRY(find_latest(folder, &latest));
        const bool is_new = *latest.text && strcmp(mgpu_path_base(latest.text), seen) != 0;
        const double left = fmin(deadline - mgpu_seconds(), poll_seconds);
        if (is_new || left <= 0 || mgpu_signals_caught()) {
            snprintf(path, MGPU_PATH_BYTES, "%s", is_new ? latest.text : "");
            return MGPU_OK;
        }
        mgpu_sleep(left);
    }
}

mgpu_status mgpu_checkpoint_clear(const char *folder, int64_t *removed) {
    MGPU_REQUIRE_POINTER(folder);
    int64_t count = 0;
    mgpu_status status = MGPU_OK;
    if (mgpu_is_folder(folder)) {
        mgpu_lock lock = {0};
        MGPU_TRY(mgpu_lock_take(&lock, folder, &mgpu_default_logger));
        status = mgpu_folder_clear(&lock, &count);
        mgpu_lock_release(&lock);
    }
    if (removed)
        *removed = count;
    return status;
}
