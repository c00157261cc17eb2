#include "host/summary/event_writer.h"

#include <stdlib.h>

enum { MAX_WAITING_BYTES = 64 << 20 };

typedef struct entries_job {
    mgpu_write_job job;
    mgpu_entries entries;
} entries_job;

static void write_entries(void *writer, mgpu_write_job *job) {
    mgpu_event_writer *w = writer;
    mgpu_entries *entries = &((entries_job *)job)->entries;
    mgpu_buffer records = {0};
    mgpu_entries_encode(entries, w->limits, &records);
    (void)mgpu_log_file_write(&w->file); /* an old backlog, which may make room for these */
    const bool kept = mgpu_entries_count(entries) == 0 || mgpu_log_file_add(&w->file, &records);
    const mgpu_status status = mgpu_log_file_write(&w->file);
    mgpu_buffer_free(&records);
    mgpu_entries_free(entries);
    free(job);

    pthread_mutex_lock(&w->queue.mutex);
    w->behind = status != MGPU_OK;
    w->lost |= !kept;
    if (w->behind || !kept)
        snprintf(w->reason, sizeof w->reason, "%s",
                 w->behind ? mgpu_last_error() : "out of host memory");
    pthread_mutex_unlock(&w->queue.mutex);
}

mgpu_status mgpu_event_writer_start(mgpu_event_writer *w, const char *folder) {
    w->queue = (mgpu_write_queue){
        .write = write_entries, .owner = w, .max_jobs = INT64_MAX, .max_bytes = MAX_WAITING_BYTES};
    MGPU_TRY(mgpu_histogram_limits(NULL, w->limits));
    mgpu_status status = mgpu_log_file_init(&w->file, folder);
    if (status == MGPU_OK)
        status = mgpu_write_queue_start(&w->queue);
    if (status != MGPU_OK)
        mgpu_log_file_close(&w->file);
    return status;
}

void mgpu_event_writer_stop(mgpu_event_writer *w) {
    mgpu_write_queue_stop(&w->queue);
    if (w->queue.started)
        mgpu_log_file_close(&w->file);
}

mgpu_status mgpu_event_writer_submit(mgpu_event_writer *w, mgpu_entries *e) {
    entries_job *job = malloc(sizeof *job);
    if (!job)
        return MGPU_OUT_OF_MEMORY("the event log");
    const size_t bytes = sizeof *job + e->list.capacity + e->texts.capacity + e->results.capacity;
    *job = (entries_job){.job.bytes = (int64_t)bytes, .entries = *e};
    *e = (mgpu_entries){0};
    mgpu_write_queue_add(&w->queue, &job->job);
    return MGPU_OK;
}

void mgpu_event_writer_keep_within(mgpu_event_writer *w, const mgpu_directory *folder) {
    mgpu_write_queue_wait(&w->queue); /* the thread is then idle until it is given more */
    mgpu_log_file_keep_within(&w->file, folder);
}

mgpu_status mgpu_event_writer_check(mgpu_event_writer *w) {
    pthread_mutex_lock(&w->queue.mutex);
    const mgpu_status status =
        w->behind || w->lost
            ? MGPU_FAIL(MGPU_ERROR_IO, "the event log is incomplete: %s", w->reason)
            : MGPU_OK;
    pthread_mutex_unlock(&w->queue.mutex);
    return status;
}
