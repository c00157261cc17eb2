#include "host/checkpoint/writer.h"

#include <stdlib.h>
#include <string.h>

#include "host/checkpoint/folder.h"
#include "host/core/thread.h"

/* What may wait behind the snapshot that is being written. One always may, whatever its size. */
enum { MAX_WAITING = 64, MAX_WAITING_BYTES = 256 << 20 };

typedef struct snapshot {
    int64_t step, bytes;
    mgpu_tensors contents;
    mgpu_prior_writes prior;
} snapshot;

struct mgpu_writer {
    const mgpu_lock *lock;
    mgpu_retention retention; /* whose steps only the thread touches */
    pthread_t thread;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    snapshot waiting[MAX_WAITING]; /* oldest first */
    int count;
    int64_t bytes;
    bool busy, closing;
    mgpu_status outcome; /* of the latest write */
    mgpu_path failure;   /* the message of the latest failure, a failure of retention included */
    bool untold;
    mgpu_writer_counts counts;
};

static snapshot take_oldest(mgpu_writer *w) {
    const snapshot oldest = w->waiting[0];
    memmove(w->waiting, w->waiting + 1, (size_t)--w->count * sizeof oldest);
    w->bytes -= oldest.bytes;
    return oldest;
}

static mgpu_status write_snapshot(const mgpu_writer *w, snapshot *s) {
    mgpu_prior_writes_wait(s->prior);
    return mgpu_folder_write(w->lock, s->step, &s->contents);
}

/* Called, and returns, with the mutex held. */
static void write_oldest(mgpu_writer *w) {
    snapshot s = take_oldest(w);
    w->busy = true;
    pthread_cond_broadcast(&w->changed);
    pthread_mutex_unlock(&w->mutex);

    const mgpu_status outcome = write_snapshot(w, &s);
    mgpu_tensors_free(&s.contents);
    const bool good =
        outcome == MGPU_OK && mgpu_folder_retain(w->lock, s.step, &w->retention) == MGPU_OK;

    pthread_mutex_lock(&w->mutex);
    w->busy = false;
    w->outcome = outcome;
    w->counts = outcome == MGPU_OK
                    ? (mgpu_writer_counts){.saved_step = s.step}
                    : (mgpu_writer_counts){w->counts.saved_step, w->counts.failures + 1, s.step};
    if (!good) {
        snprintf(w->failure.text, sizeof w->failure.text, "%s", mgpu_last_error());
        w->untold = true;
    }
    pthread_cond_broadcast(&w->changed);
}

static void *work(void *writer) {
    mgpu_writer *w = writer;
    pthread_mutex_lock(&w->mutex);
    while (w->count > 0 || !w->closing) {
        if (w->count > 0)
            write_oldest(w);
        else
            pthread_cond_wait(&w->changed, &w->mutex);
    }
    pthread_mutex_unlock(&w->mutex);
    return NULL;
}

mgpu_status mgpu_writer_start(const mgpu_lock *lock, int64_t keep, mgpu_writer **writer) {
    mgpu_writer *w = malloc(sizeof *w);
    if (!w)
        return MGPU_OUT_OF_MEMORY("the checkpoint writer");
    *w = (mgpu_writer){.lock = lock,
                       .retention.keep = keep,
                       .counts.saved_step = -1,
                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    const mgpu_status status = mgpu_thread_start(&w->thread, work, w);
    if (status == MGPU_OK)
        *writer = w;
    else
        free(w);
    return status;
}

void mgpu_writer_stop(mgpu_writer *w) {
    if (!w)
        return;
    pthread_mutex_lock(&w->mutex);
    w->closing = true;
    pthread_cond_broadcast(&w->changed);
    pthread_mutex_unlock(&w->mutex);
    pthread_join(w->thread, NULL);
    mgpu_buffer_free(&w->retention.steps);
    free(w);
}

void mgpu_writer_submit(mgpu_writer *w, int64_t step, mgpu_tensors *contents,
                        mgpu_prior_writes prior) {
    snapshot s = {.step = step, .contents = *contents, .prior = prior};
    *contents = (mgpu_tensors){0};
    for (int64_t i = 0; i < s.contents.count; i++)
        s.bytes += mgpu_array_bytes(&s.contents.tensors[i].array);

    pthread_mutex_lock(&w->mutex);
    /* Retention would remove this one as soon as those behind it were written. */
    if (w->retention.keep > 0 && w->count >= w->retention.keep) {
        snapshot passed = take_oldest(w);
        mgpu_tensors_free(&passed.contents);
    }
    while (w->count == MAX_WAITING || (w->count > 0 && w->bytes + s.bytes > MAX_WAITING_BYTES))
        pthread_cond_wait(&w->changed, &w->mutex);
    w->waiting[w->count++] = s;
    w->bytes += s.bytes;
    pthread_cond_broadcast(&w->changed);
    pthread_mutex_unlock(&w->mutex);
}

mgpu_status mgpu_writer_wait(mgpu_writer *w) {
    pthread_mutex_lock(&w->mutex);
    while (w->count > 0 || w->busy)
        pthread_cond_wait(&w->changed, &w->mutex);
    const mgpu_status outcome = w->outcome;
    if (outcome != MGPU_OK) {
        mgpu_set_error("%s", w->failure.text);
        w->untold = false;
    }
    pthread_mutex_unlock(&w->mutex);
    return outcome;
}

mgpu_writer_counts mgpu_writer_counts_of(mgpu_writer *w) {
    pthread_mutex_lock(&w->mutex);
    const mgpu_writer_counts counts = w->counts;
    pthread_mutex_unlock(&w->mutex);
    return counts;
}

void mgpu_writer_report(mgpu_writer *w, const mgpu_logger *logger) {
    mgpu_path failure;
    pthread_mutex_lock(&w->mutex);
    const bool untold = w->untold;
    if (untold)
        failure = w->failure;
    w->untold = false;
    pthread_mutex_unlock(&w->mutex);
    if (untold)
        mgpu_log(logger, MGPU_LOG_WARNING, "%s; earlier checkpoints are kept", failure.text);
}
