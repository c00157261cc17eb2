/* A thread that writes a model folder's checkpoints, so that training need not wait for the disk.
 */
#ifndef MGPU_HOST_CHECKPOINT_WRITER_H
#define MGPU_HOST_CHECKPOINT_WRITER_H

#include "host/core/lock.h"
#include "host/formats/tensors.h"

typedef struct mgpu_writer mgpu_writer;

/* The lock must outlive it. `keep` is as in mgpu_retention. */
mgpu_status mgpu_writer_start(const mgpu_lock *lock, int64_t keep, mgpu_writer **writer);

/* Writes what it still holds. */
void mgpu_writer_stop(mgpu_writer *writer);

/* What must be on disk before a checkpoint is. `wait` is optional, and any thread may call it. */
typedef struct mgpu_prior_writes {
    void (*wait)(void *context);
    void *context;
} mgpu_prior_writes;

static inline void mgpu_prior_writes_wait(mgpu_prior_writes prior) {
    if (prior.wait)
        prior.wait(prior.context);
}

/* Takes over the contents, and leaves them empty. It waits only if the disk is so far behind that
 * the snapshots which retention would keep take too much memory. */
void mgpu_writer_submit(mgpu_writer *writer, int64_t step, mgpu_tensors *contents,
                        mgpu_prior_writes prior);

/* Waits until all is written, and gives the outcome of the last one submitted. */
mgpu_status mgpu_writer_wait(mgpu_writer *writer);

typedef struct mgpu_writer_counts {
    int64_t saved_step;  /* the latest that it has written; -1: none */
    int64_t failures;    /* of writes since then */
    int64_t failed_step; /* the latest of those */
} mgpu_writer_counts;

mgpu_writer_counts mgpu_writer_counts_of(mgpu_writer *writer);

/* Warns, on the caller's thread, of the latest failure that has not been told yet. */
void mgpu_writer_report(mgpu_writer *writer, const mgpu_logger *logger);

#endif
