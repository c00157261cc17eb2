#include "tools/mgpu_eval/watch.h"

#include <math.h>
#include <sys/stat.h>

#include "host/core/clock.h"
#include "host/core/lock.h"
#include "host/tool_api/checkpoints.h"
#include "mgpu/checkpoint.h"
#include "mgpu/signals.h"

static const double poll_seconds = 1;

/* A checkpoint's file as it is now. The name would not do: a run that is resumed or cleared writes
 * a step again, and a copy in progress grows. All zeros: there is none. */
typedef struct stamp {
    int64_t inode, bytes, seconds, nanoseconds;
} stamp;

typedef struct watcher {
    evaluator *e;
    const char *folder;
    mgpu_logger logger;
    stamp seen, scored; /* they differ if the newest was damaged */
    double idle_since;
    bool has_waited;
    char trouble[256]; /* the start of the latest warning, which is not repeated */
} watcher;

static stamp stamp_of(const char *path) {
    mgpu_path index;
    struct stat info;
    if (stat(path, &info) != 0 &&
        (mgpu_path_format(&index, "%s.index", path) != MGPU_OK || stat(index.text, &info) != 0))
        return (stamp){0};
    return (stamp){(int64_t)info.st_ino, info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
}

static bool same(stamp a, stamp b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

/* A trainer that extends a run has the lock while it loads its data, long before it says so. */
static bool has_finished(const char *folder) {
    json_t *record = mgpu_folder_record(folder);
    const char *status = json_string_value(json_object_get(record, "status"));
    const bool finished = status && strcmp(status, "finished") == 0;
    json_decref(record);
    return finished && !mgpu_lock_is_held(folder);
}

/* What is damaged, gone or unreadable now may be well at the next look. */
static mgpu_status tolerate(watcher *w, mgpu_status status) {
    if (status != MGPU_ERROR_DATA && status != MGPU_ERROR_NOT_FOUND && status != MGPU_ERROR_IO)
        return status;
    if (strncmp(w->trouble, mgpu_last_error(), sizeof w->trouble - 1) != 0)
        mgpu_log(&w->logger, MGPU_LOG_WARNING, "%s; still watching", mgpu_last_error());
    snprintf(w->trouble, sizeof w->trouble, "%.*s", (int)sizeof w->trouble - 1, mgpu_last_error());
    return MGPU_OK;
}

/* The source may be older than `latest`, if that is damaged, or newer, if that has been retired. */
static mgpu_status score(watcher *w, const mgpu_source *source, const char *latest) {
    const stamp now =
        strcmp(source->path.text, latest) == 0 ? w->seen : stamp_of(source->path.text);
    if (same(now, w->scored) && now.bytes > 0)
        return MGPU_OK;
    console *c = w->e->console;
    c->quiet = c->quiet || w->scored.bytes > 0; /* the layers and the matches are told once */
    MGPU_TRY(evaluator_score(w->e, source));
    c->quiet = w->e->options.quiet.integer;
    w->scored = now;
    w->idle_since = mgpu_seconds();
    return MGPU_OK;
}

static mgpu_status look(watcher *w) {
    char latest[MGPU_PATH_BYTES];
    mgpu_status status = mgpu_checkpoint_latest(w->folder, latest);
    if (status != MGPU_OK || !*latest)
        return tolerate(w, status);
    const stamp now = stamp_of(latest);
    if (same(now, w->seen) && now.bytes > 0)
        return MGPU_OK;
    w->seen = now;
    mgpu_source source;
    status = mgpu_source_read_whole(w->folder, LAYER_HINTS_IN(&w->e->options.inference.foreign),
                                    &w->logger, &source);
    if (status == MGPU_ERROR_IO || status == MGPU_ERROR_NOT_FOUND)
        w->seen = (stamp){0}; /* no fault of the file's, so it is tried again */
    status = status == MGPU_OK ? score(w, &source, latest) : tolerate(w, status);
    mgpu_source_free(&source);
    return status;
}

static mgpu_status end_with_run(const watcher *w) {
    if (w->scored.bytes == 0 || !same(w->seen, w->scored))
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "the run in %s has finished, but its last checkpoint cannot be read; run "
                         "mgpu_train again to rewrite it",
                         w->folder);
    mgpu_log(&w->logger, MGPU_LOG_INFO, "%s",
             w->has_waited
                 ? "the run has finished"
                 : "the run had already finished; to watch more of it, start mgpu_train first");
    return MGPU_OK;
}

static mgpu_status end_with_timeout(const watcher *w) {
    const bool any = w->scored.bytes > 0;
    mgpu_log(&w->logger, any ? MGPU_LOG_INFO : MGPU_LOG_WARNING, "no %scheckpoint in %s after %s s",
             any ? "new " : "", w->folder, w->e->options.timeout.text);
    return MGPU_OK;
}

mgpu_status watch_folder(evaluator *e) {
    const eval_options *o = &e->options;
    mgpu_path prefix;
    MGPU_REQUIRE(mgpu_is_folder(o->model_dir.text) ||
                     (!mgpu_is_file(o->model_dir.text) &&
                      !mgpu_tf_bundle_prefix(o->model_dir.text, &prefix)),
                 "--watch needs a model folder, and %s is one checkpoint; give its folder",
                 o->model_dir.text);
    MGPU_TRY(evaluator_check_data(e));
    watcher w = {e, o->model_dir.text, {console_log, e->console}, .idle_since = mgpu_seconds()};
    mgpu_log(&w.logger, MGPU_LOG_INFO, "watching %s", w.folder);
    while (!mgpu_signals_caught() && e->console->write_error == 0) {
        /* Before the look, since a run saves its last checkpoint before it records its end. */
        const bool finished = has_finished(w.folder);
        MGPU_TRY(look(&w));
        if (finished && has_finished(w.folder))
            return end_with_run(&w);
        const double left =
            o->timeout.set ? w.idle_since + o->timeout.real - mgpu_seconds() : INFINITY;
        if (left <= 0)
            return end_with_timeout(&w);
        w.has_waited = true;
        mgpu_sleep(fmin(left, poll_seconds));
    }
    return MGPU_OK;
}
