#include "host/summary/event_writer.h"

#include <stdlib.h>

#include "host/core/thread.h"
#include "host/summary/log_file.h"

enum { MAX_QUEUED_BYTES = 64 << 20 };

typedef struct parcel {
    struct parcel *next;
    mgpu_entries entries;
} parcel;

struct mgpu_event_writer {
    pthread_t thread;
    mgpu_log_file file; /* these two are the thread's alone */
    double limits[MGPU_DEFAULT_BUCKETS];

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t has_work, has_progress;
    parcel *first, **end;
    size_t queued_bytes;
    int64_t given, done; /* parcels */
    bool closing, behind, lost;
    char reason[MGPU_PATH_BYTES + 256]; /* of the latest refusal */
};

static size_t weight_of(const parcel *p) {
    const mgpu_entries *e = &p->entries;
    return sizeof *p + e->list.capacity + e->texts.capacity + e->results.capacity;
}

/* NULL when there will be no more. */
static parcel *take(mgpu_event_writer *s) {
    pthread_mutex_lock(&s->mutex);
    while (!s->first && !s->closing)
        pthread_cond_wait(&s->has_work, &s->mutex);
    parcel *p = s->first;
    if (p && !(s->first = p->next))
        s->end = &s->first;
    pthread_mutex_unlock(&s->mutex);
    return p;
}

static void deliver(mgpu_event_writer *s, const parcel *p) {
    mgpu_buffer records = {0};
    mgpu_entries_encode(&p->entries, s->limits, &records);
    (void)mgpu_log_file_write(&s->file); /* an old backlog, which may make room for these */
    const bool kept = mgpu_entries_count(&p->entries) == 0 || mgpu_log_file_add(&s->file, &records);
    const mgpu_status status = mgpu_log_file_write(&s->file);
    mgpu_buffer_free(&records);

    pthread_mutex_lock(&s->mutex);
    s->behind = status != MGPU_OK;
    s->lost |= !kept;
    if (s->behind || !kept)
        snprintf(s->reason, sizeof s->reason, "%s",
                 s->behind ? mgpu_last_error() : "out of host memory");
    s->queued_bytes -= weight_of(p);
    s->done++;
    pthread_cond_broadcast(&s->has_progress);
    pthread_mutex_unlock(&s->mutex);
}

static void *work(void *event_writer) {
    for (parcel *p; (p = take(event_writer));) {
        deliver(event_writer, p);
        mgpu_entries_free(&p->entries);
        free(p);
    }
    return NULL;
}

static mgpu_status start(mgpu_event_writer *s, const char *folder) {
    MGPU_TRY(mgpu_log_file_init(&s->file, folder));
    MGPU_TRY(mgpu_histogram_limits(NULL, s->limits));
    return mgpu_thread_start(&s->thread, work, s);
}

mgpu_status mgpu_event_writer_create(const char *folder, mgpu_event_writer **event_writer) {
    mgpu_event_writer *s = malloc(sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("an event log");
    *s = (mgpu_event_writer){.mutex = PTHREAD_MUTEX_INITIALIZER,
                             .has_work = PTHREAD_COND_INITIALIZER,
                             .has_progress = PTHREAD_COND_INITIALIZER,
                             .end = &s->first};
    const mgpu_status status = start(s, folder);
    if (status == MGPU_OK) {
        *event_writer = s;
    } else {
        mgpu_log_file_close(&s->file);
        free(s);
    }
    return status;
}

void mgpu_event_writer_destroy(mgpu_event_writer *s) {
    if (!s)
        return;
    pthread_mutex_lock(&s->mutex);
    s->closing = true;
    pthread_cond_signal(&s->has_work);
    pthread_mutex_unlock(&s->mutex);
    pthread_join(s->thread, NULL);
    mgpu_log_file_close(&s->file);
    free(s);
}

mgpu_status mgpu_event_writer_give(mgpu_event_writer *s, mgpu_entries *entries) {
    parcel *p = malloc(sizeof *p);
    if (!p)
        return MGPU_OUT_OF_MEMORY("the event log");
    *p = (parcel){.entries = *entries};
    *entries = (mgpu_entries){0};
    pthread_mutex_lock(&s->mutex);
    while (s->queued_bytes > MAX_QUEUED_BYTES)
        pthread_cond_wait(&s->has_progress, &s->mutex);
    s->queued_bytes += weight_of(p);
    s->given++;
    *s->end = p;
    s->end = &p->next;
    pthread_mutex_unlock(&s->mutex);
    pthread_cond_signal(&s->has_work);
    return MGPU_OK;
}

void mgpu_event_writer_wait(mgpu_event_writer *s) {
    pthread_mutex_lock(&s->mutex);
    for (const int64_t given = s->given; s->done < given;)
        pthread_cond_wait(&s->has_progress, &s->mutex);
    pthread_mutex_unlock(&s->mutex);
}

void mgpu_event_writer_keep_within(mgpu_event_writer *s, const mgpu_directory *folder) {
    mgpu_event_writer_wait(s); /* the thread then leaves the file alone until it is given more */
    mgpu_log_file_keep_within(&s->file, folder);
}

mgpu_status mgpu_event_writer_check(mgpu_event_writer *s) {
    pthread_mutex_lock(&s->mutex);
    const mgpu_status status =
        s->behind || s->lost
            ? MGPU_FAIL(MGPU_ERROR_IO, "the event log is incomplete: %s", s->reason)
            : MGPU_OK;
    pthread_mutex_unlock(&s->mutex);
    return status;
}
