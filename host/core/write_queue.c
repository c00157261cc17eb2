#include "host/core/write_queue.h"

static mgpu_write_job *take_oldest(mgpu_write_queue *q) {
    mgpu_write_job *job = q->first;
    q->first = job->next;
    q->jobs--;
    q->bytes -= job->bytes;
    pthread_cond_broadcast(&q->changed);
    return job;
}

static void *work(void *queue) {
    mgpu_write_queue *q = queue;
    pthread_mutex_lock(&q->mutex);
    while (q->first || !q->closing) {
        if (!q->first) {
            pthread_cond_wait(&q->changed, &q->mutex);
            continue;
        }
        mgpu_write_job *job = take_oldest(q);
        pthread_mutex_unlock(&q->mutex);
        q->write(q->owner, job);
        pthread_mutex_lock(&q->mutex);
        q->done++;
        pthread_cond_broadcast(&q->changed);
    }
    pthread_mutex_unlock(&q->mutex);
    return NULL;
}

mgpu_status mgpu_write_queue_start(mgpu_write_queue *q) {
    q->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    q->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    MGPU_TRY(mgpu_thread_start(&q->thread, work, q));
    q->started = true;
    return MGPU_OK;
}

void mgpu_write_queue_stop(mgpu_write_queue *q) {
    if (!q->started)
        return;
    pthread_mutex_lock(&q->mutex);
    q->closing = true;
    pthread_cond_broadcast(&q->changed);
    pthread_mutex_unlock(&q->mutex);
    pthread_join(q->thread, NULL);
}

void mgpu_write_queue_add(mgpu_write_queue *q, mgpu_write_job *job) {
    pthread_mutex_lock(&q->mutex);
    while (q->first && (q->jobs == q->max_jobs || q->bytes + job->bytes > q->max_bytes))
        pthread_cond_wait(&q->changed, &q->mutex);
    job->next = NULL;
    *(q->first ? &q->last->next : &q->first) = job;
    q->last = job;
    q->jobs++;
    q->bytes += job->bytes;
    q->added++;
    pthread_mutex_unlock(&q->mutex);
    pthread_cond_broadcast(&q->changed);
}

mgpu_write_job *mgpu_write_queue_take_back(mgpu_write_queue *q, int64_t jobs,
                                           const mgpu_write_job *coming,
                                           bool (*needs)(const mgpu_write_job *later,
                                                         const mgpu_write_job *earlier)) {
    pthread_mutex_lock(&q->mutex);
    const bool is_spare =
        q->jobs >= jobs && !needs(q->first->next ? q->first->next : coming, q->first);
    mgpu_write_job *job = is_spare ? take_oldest(q) : NULL;
    q->done += job != NULL;
    pthread_mutex_unlock(&q->mutex);
    return job;
}

void mgpu_write_queue_wait(mgpu_write_queue *q) {
    if (!q)
        return;
    pthread_mutex_lock(&q->mutex);
    for (const int64_t added = q->added; q->done < added;)
        pthread_cond_wait(&q->changed, &q->mutex);
    pthread_mutex_unlock(&q->mutex);
}
