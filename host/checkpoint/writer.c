#include "host/checkpoint/writer.h"

#include <stdlib.h>

enum { MAX_WAITING = 64, MAX_WAITING_BYTES = 256 << 20 };

typedef struct snapshot {
    mgpu_write_job job;
    int64_t step, best_step;
    mgpu_tensors contents;
    mgpu_write_queue *prior;
} snapshot;

static void note_outcome(mgpu_writer *w, int64_t step, mgpu_status outcome, bool good) {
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

static void free_snapshot(mgpu_write_job *job) {
    if (job)
        mgpu_tensors_free(&((snapshot *)job)->contents);
    free(job);
}

static bool is_best_of(const mgpu_write_job *later, const mgpu_write_job *earlier) {
    const snapshot *a = (const snapshot *)earlier, *b = (const snapshot *)later;
    return b->best_step == a->step && b->step != a->step;
}

/* Frees the job, unless it is a best that has failed: that is kept for another try. */
static mgpu_status write_and_retain(mgpu_writer *w, mgpu_write_job *job, bool *retained) {
    snapshot *s = (snapshot *)job;
    const int64_t step = s->step, best_step = s->best_step;
    const mgpu_status status = mgpu_folder_write(w->lock, step, &s->contents);
    if (status != MGPU_OK && step == best_step)
        w->unwritten_best = job;
    else
        free_snapshot(job);
    *retained =
        status == MGPU_OK && mgpu_folder_retain(w->lock, step, best_step, &w->retention) == MGPU_OK;
    return status;
}

static mgpu_status write_after_best(mgpu_writer *w, mgpu_write_job *job, bool *retained) {
    mgpu_write_job *best = w->unwritten_best;
    w->unwritten_best = NULL;
    mgpu_status status = MGPU_OK;
    if (best && is_best_of(job, best))
        status = write_and_retain(w, best, retained);
    else
        free_snapshot(best);
    if (status == MGPU_OK)
        return write_and_retain(w, job, retained);
    free_snapshot(job);
    return status;
}

static void write_snapshot(void *writer, mgpu_write_job *job) {
    mgpu_writer *w = writer;
    const int64_t step = ((snapshot *)job)->step;
    mgpu_write_queue_wait(((snapshot *)job)->prior);
    bool good;
    const mgpu_status outcome = write_after_best(w, job, &good);

    note_outcome(w, step, outcome, good);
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
    free_snapshot(w->unwritten_best);
    mgpu_buffer_free(&w->retention.steps);
}

mgpu_status mgpu_writer_submit(mgpu_writer *w, int64_t step, int64_t best_step,
                               mgpu_tensors *contents, mgpu_write_queue *prior) {
    snapshot *s = malloc(sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("a checkpoint");
    *s = (snapshot){.step = step, .best_step = best_step, .contents = *contents, .prior = prior};
    *contents = (mgpu_tensors){0};
    for (int64_t i = 0; i < s->contents.count; i++)
        s->job.bytes += mgpu_array_bytes(&s->contents.tensors[i].array);
    /* Retention would remove the oldest as soon as those behind it were written. */
    if (w->retention.keep > 0)
        free_snapshot(
            mgpu_write_queue_take_back(&w->queue, w->retention.keep, &s->job, is_best_of));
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

void mgpu_writer_note_failure(mgpu_writer *w, int64_t step, mgpu_status failure) {
    mgpu_write_queue_wait(&w->queue);
    note_outcome(w, step, failure, false);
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
