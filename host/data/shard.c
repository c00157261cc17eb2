#include "host/data/shard.h"

#include <stdlib.h>

#include "host/comm/agree.h"
#include "host/comm/comm.h"
#include "host/core/sizes.h"

mgpu_status mgpu_shard_init(mgpu_dataset *d, mgpu_comm *comm, mgpu_status status) {
    if (status == MGPU_OK && mgpu_comm_describe(comm)->device != d->device)
        status =
            MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                      "the data set and its communicator were made on different device handles");
    if (status == MGPU_OK &&
        !(d->rank_rows = calloc((size_t)mgpu_comm_size(comm), sizeof(int64_t))))
        status = MGPU_OUT_OF_MEMORY("the ranks' row counts");
    if (status != MGPU_OK)
        return mgpu_comm_agree(comm, status, NULL, 0), status;
    const mgpu_term terms[] = {{"the data set's same_rows", d->same_rows},
                               {"the data set's rows", d->same_rows ? d->rows : 0},
                               {"the data set's features", d->inputs.cols},
                               {"the data set's targets", d->targets.cols}};
    MGPU_TRY(mgpu_comm_agree(comm, MGPU_OK, terms, sizeof terms / sizeof *terms));
    d->comm = comm;
    MGPU_TRY(mgpu_comm_gather(comm, &d->rows, d->rank_rows, sizeof d->rows));
    MGPU_REQUIRE(mgpu_shard_epoch_rows(d) > 0, "the data set is empty: no rank has any rows");
    return MGPU_OK;
}

int64_t mgpu_shard_epoch_rows(const mgpu_dataset *d) {
    int64_t most = d->rows;
    for (int rank = 0; d->comm && rank < mgpu_comm_size(d->comm); rank++)
        most = mgpu_max(most, d->rank_rows[rank]);
    return most;
}

/* Where that rank's part of `count` things begins. The first ranks take what is left over. */
static int64_t part_start(const mgpu_dataset *d, int64_t count, int rank) {
    const int ranks = mgpu_comm_size(d->comm);
    return count / ranks * rank + mgpu_min(count % ranks, rank);
}

static int64_t rows_from(int64_t place, int64_t rows, int64_t batch_size) {
    return mgpu_max(0, mgpu_min(batch_size, rows - place));
}

mgpu_shard mgpu_shard_of_batch(const mgpu_dataset *d, int64_t batch_size, int64_t place) {
    const int rank = mgpu_comm_rank(d->comm);
    const int64_t rows = rows_from(place, d->rows, batch_size);
    if (!d->comm || d->same_rows) {
        /* A short batch is cut where a full one is, so a rank always streams the same slice. */
        const int64_t begin = part_start(d, batch_size, rank),
                      end = part_start(d, batch_size, rank + 1);
        return (mgpu_shard){begin, rows_from(begin, rows, end - begin), begin, rows};
    }
    mgpu_shard shard = {.rows = rows};
    for (int other = 0; other < mgpu_comm_size(d->comm); other++) {
        if (other == rank)
            shard.first_row = shard.total;
        shard.total += rows_from(place, d->rank_rows[other], batch_size);
    }
    return shard;
}

mgpu_row_range mgpu_shard_of_evaluation(const mgpu_dataset *d, int64_t max_pass_rows) {
    if (!d->comm || !d->same_rows)
        return (mgpu_row_range){0, d->rows, max_pass_rows};
    /* As many passes for each rank, and as few as will do. */
    const int64_t each = mgpu_max(1, mgpu_ceil_div(d->rows, mgpu_comm_size(d->comm)));
    const int64_t passes = mgpu_ceil_div(each, max_pass_rows),
                  pass_rows = mgpu_ceil_div(each, passes);
    const int64_t begin = mgpu_comm_rank(d->comm) * passes * pass_rows;
    return (mgpu_row_range){begin, mgpu_min(begin + passes * pass_rows, d->rows), pass_rows};
}
