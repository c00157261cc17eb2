/* A thread that does slow writes in order, so that training need not wait for the disk. */
#ifndef MGPU_HOST_CORE_WRITE_QUEUE_H
#define MGPU_HOST_CORE_WRITE_QUEUE_H

#include <stdbool.h>
#include <stdint.h>

#include "host/core/thread.h"

/* The first member of the owner's own struct. */
typedef struct mgpu_write_job {
    struct mgpu_write_job *next;
    int64_t bytes; /* that it holds */
} mgpu_write_job;

typedef struct mgpu_write_queue {
    /* The owner sets these four, and zeroes the rest. */
    void (*write)(void *owner, mgpu_write_job *job); /* on the thread; it frees the job */
    void *owner;
    int64_t max_jobs, max_bytes; /* that may wait. One always may, whatever its size. */

    bool started;
    pthread_t thread;
    pthread_mutex_t mutex; /* guards the rest, and may guard the owner's results */
    pthread_cond_t changed;
    mgpu_write_job *first, *last;
    int64_t jobs, bytes; /* that wait */
    int64_t added, done;
    bool closing;
} mgpu_write_queue;

/* The queue must not move in between. Stopping writes what it still holds, if it has started. */
mgpu_status mgpu_write_queue_start(mgpu_write_queue *queue);
void mgpu_write_queue_stop(mgpu_write_queue *queue);

/* Waits while the queue is full. */
void mgpu_write_queue_add(mgpu_write_queue *queue, mgpu_write_job *job);

/* Takes back the oldest job that waits, if at least `jobs` do, which is 1 or more. Else NULL, and
 * also if the job after it `needs` it. That is `coming` if no other waits. */
mgpu_write_job *mgpu_write_queue_take_back(mgpu_write_queue *queue, int64_t jobs,
                                           const mgpu_write_job *coming,
                                           bool (*needs)(const mgpu_write_job *later,
                                                         const mgpu_write_job *earlier));

/* Waits for the jobs that have been added so far. For any thread; `queue` may be NULL. */
void mgpu_write_queue_wait(mgpu_write_queue *queue);

#endif
