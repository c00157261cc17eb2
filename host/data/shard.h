/* Which rows of a data set's batches are this rank's. Without a communicator, all are. */
#ifndef MGPU_HOST_DATA_SHARD_H
#define MGPU_HOST_DATA_SHARD_H

#include "host/data/dataset.h"

/* Of a data set with a communicator, once it is made or has failed with `status`. Collective. */
mgpu_status mgpu_shard_init(mgpu_dataset *dataset, mgpu_comm *comm, mgpu_status status);

/* The most rows that any rank has. They make an epoch. */
int64_t mgpu_shard_epoch_rows(const mgpu_dataset *dataset);

typedef struct mgpu_shard {
    int64_t skipped;   /* rows between the batch's place in this rank's order and the rank's own */
    int64_t rows;      /* may be 0 */
    int64_t first_row; /* where they stand in the batch of all the ranks */
    int64_t total;     /* that batch's rows */
} mgpu_shard;

/* Of the batch that starts at `place`, a multiple of `batch_size`. */
mgpu_shard mgpu_shard_of_batch(const mgpu_dataset *dataset, int64_t batch_size, int64_t place);

/* The places that this rank scores, in passes of `pass_rows` from `begin`. */
typedef struct mgpu_row_range {
    int64_t begin, end, pass_rows;
} mgpu_row_range;

mgpu_row_range mgpu_shard_of_evaluation(const mgpu_dataset *dataset, int64_t max_pass_rows);

#endif
