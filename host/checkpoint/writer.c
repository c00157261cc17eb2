#include "host/checkpoint/writer.h"

#include <stdlib.h>

enum { MAX_WAITING = 64, MAX_WAITING_BYTES = 256 << 20 };

typedef struct snapshot {
    mgpu_write_job job;
    int64_t step;
    mgpu_tensors contents;
    mgpu_write_queue *prior;
} snapshot;

static void free_snapshot(mgpu_write_job *job) {
    if (job)
        mgpu_tensors_free(&((snapshot *)job)->contents);
    free(job);
}

static void write_snapshot(void *writer, mgpu_write_job *job) {
    mgpu_writer *w = writer;
    snapshot *s = (snapshot *)job;
    const int64_t step = s->step;
    mgpu_write_queue_wait(s->prior);
    const mgpu_status outcome = mgpu_folder_write(w->lock, step, &s->contents);
    free_snapshot(job);
    const bool good =
        outcome == MGPU_OK && mgpu_folder_retain(w->lock, step, &w->retention) == MGPU_OK;

    pthread_mutex_lock(&w->queue.mutex);
    w->outcome = outcome;
    w->counts = outcome == MGPU_OK
                    ? (mgpu_writer_counts){.saved_step = step}
                    : (mgpu_writer_counts){w->counts.saved_step, w->counts.failures + 1, step};
    if (!good) {
        snprintf(w->failure.text, sizeof w->failure.text, "%s", mgpu_last_error());
        w->unreported = true;
    }
    pthread_mutex_unlock(&w->queue.mutex);
}

mgpu_status mgpu_writer_start(mgpu_writer *w, const mgpu_lock *lock, int64_t keep) {
    *w = (mgpu_writer){.lock = lock, .retention.keep = keep, .counts.saved_step = -1};
    w->queue = (mgpu_write_queue){.write = write_snapshot,
                                  .owner = w,
                                  .max_jobs = MAX_WAITING,
                                  .max_bytes = MAX_WAITING_BYTES};
    return mgpu_write_queue_start(&w->queue);
}

void mgpu_writer_stop(mgpu_writer *w) {
    mgpu_write_queue_stop(&w->queue);
    mgpu_buffer_free(&w->retention.steps);
}

mgpu_status mgpu_writer_submit(mgpu_writer *w, int64_t step, mgpu_tensors *contents,
                               mgpu_write_queue *prior) {
    snapshot *s = malloc(sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("a checkpoint");
    *s = (snapshot){.step = step, .contents = *contents, .prior = prior};
    *contents = (mgpu_tensors){0};
    for (int64_t i = 0; i < s->contents.count; i++)
        s->job.bytes += mgpu_array_bytes(&s->contents.tensors[i].array);
    /* Retention would remove the oldest as soon as those behind it were written. */
    if (w->retention.keep > 0)
        free_snapshot(mgpu_write_queue_take_back(&w->queue, w->retention.keep));
    mgpu_write_queue_add(&w->queue, &s->job);
    return MGPU_OK;
}

mgpu_status mgpu_writer_wait(mgpu_writer *w) {
    mgpu_write_queue_wait(&w->queue); /* the thread is then idle until it is given more */
    if (w->outcome == MGPU_OK)
        return MGPU_OK;
    w->unreported = false;
    return MGPU_FAIL(w->outcome, "%s", w->failure.text);
}

mgpu_writer_counts mgpu_writer_counts_of(mgpu_writer *w) {
    pthread_mutex_lock(&w->queue.mutex);
    const mgpu_writer_counts counts = w->counts;
    pthread_mutex_unlock(&w->queue.mutex);
    return counts;
}

void mgpu_writer_report(mgpu_writer *w, const mgpu_logger *logger) {
    mgpu_path failure;
    pthread_mutex_lock(&w->queue.mutex);
    const bool unreported = w->unreported;
    if (unreported)
        failure = w->failure;
    w->unreported = false;
    pthread_mutex_unlock(&w->queue.mutex);
    if (unreported)
        mgpu_log(logger, MGPU_LOG_WARNING, "%s; earlier checkpoints are kept", failure.text);
}
