/* Writes a model folder's checkpoints on a thread of its own. */
#ifndef MGPU_HOST_CHECKPOINT_WRITER_H
#define MGPU_HOST_CHECKPOINT_WRITER_H

#include "host/checkpoint/folder.h"
#include "host/core/write_queue.h"

typedef struct mgpu_writer_counts {
    int64_t saved_step;  /* the latest that it has written; -1: none */
    int64_t failures;    /* of writes since then */
    int64_t failed_step; /* the latest of those */
} mgpu_writer_counts;

typedef struct mgpu_writer {
    const mgpu_lock *lock;
    mgpu_retention retention;       /* whose steps only the thread touches */
    mgpu_write_job *unwritten_best; /* optional, and likewise the thread's: one that failed */
    mgpu_write_queue queue;         /* whose mutex guards the rest */
    mgpu_status outcome;            /* of the latest write */
    mgpu_path failure; /* the message of the latest failure, a failure of retention included */
    bool unreported;
    mgpu_writer_counts counts;
} mgpu_writer;

/* It must not move in between, and the lock must outlive it. `keep` is as in mgpu_retention.
 * Stopping writes what it still holds. */
mgpu_status mgpu_writer_start(mgpu_writer *writer, const mgpu_lock *lock, int64_t keep);
void mgpu_writer_stop(mgpu_writer *writer);

/* Takes over the contents, and leaves them empty. They are written after what `prior`, which is
 * optional, holds by then. It waits only if the disk is so far behind that the snapshots which
 * retention would keep take too much memory.
 *
 * `best_step` is the best that the contents name: this step, an earlier one of the folder's, or -1.
 * They are written only once that is safe, and retention keeps it. */
mgpu_status mgpu_writer_submit(mgpu_writer *writer, int64_t step, int64_t best_step,
                               mgpu_tensors *contents, mgpu_write_queue *prior);

/* Waits until all is written, and gives the outcome of the last one submitted. */
mgpu_status mgpu_writer_wait(mgpu_writer *writer);

/* Counts the failure that the caller has just had, with its message, as a failed write of `step`.
 */
void mgpu_writer_note_failure(mgpu_writer *writer, int64_t step, mgpu_status failure);

mgpu_writer_counts mgpu_writer_counts_of(mgpu_writer *writer);

/* Warns, on the caller's thread, of the latest failure that has not been reported yet. */
void mgpu_writer_report(mgpu_writer *writer, const mgpu_logger *logger);

#endif
