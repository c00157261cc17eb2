/* A batch reader gives a device the batches of a data set, in each epoch's order.
 *
 * A place counts rows of that order from 0. A position says where the device finds a place: it is
 * the place modulo the period. The period is the data set's rows, unless that is streamed or
 * converted, and the device has only a part of it at a time. So whoever counts positions on the
 * device wraps them at the period, and goes back to 0 after an epoch's last batch. */
#ifndef MGPU_HOST_DATA_BATCH_READER_H
#define MGPU_HOST_DATA_BATCH_READER_H

#include "host/data/dataset.h"

typedef struct mgpu_batch_reader_options {
    int64_t batch_size; /* at least 1; batches start at the places that are multiples of it */
    bool shuffle;       /* else every epoch has the data set's own order */
    uint64_t seed;
    /* Of each batch, only the rows from `skipped_before` up to batch_size - `skipped_after` will be
     * read, so no others need be streamed. A short batch ends early, and has the same offsets. */
    int64_t skipped_before, skipped_after;
    /* False: batches have the data set's own types. True: they are as the dense kernels need them,
     * and transformed. Both scales must be set, the inputs' to the data set's. */
    bool for_network;
    mgpu_column_transform inputs, targets;
} mgpu_batch_reader_options;

typedef struct mgpu_batch_reader {
    const mgpu_dataset *dataset;
    mgpu_batch_reader_options options;
    int64_t period;        /* at least 1 */
    int64_t ordered_epoch; /* the one last reached; -1 at first */
    int64_t *order;        /* device memory; NULL without shuffling, and when streaming */
    mgpu_stream_loader *stream_loader; /* NULL unless streaming */
    int64_t window_end;                /* the place after those that it last loaded */
    mgpu_matrix inputs, targets; /* converted, by position; with no data if there is no need */
} mgpu_batch_reader;

/* The data set may have no rows. The batch reader must not move afterwards. After a failure too, it
 * must be released; so may one that is all zeros. */
mgpu_status mgpu_batch_reader_init(mgpu_batch_reader *reader, const mgpu_dataset *dataset,
                                   mgpu_batch_reader_options options);
void mgpu_batch_reader_release(mgpu_batch_reader *reader);

/* Lets the work that the device is given next read that epoch's places from `first`, where a batch
 * starts. `reached` is how many: all `count` of them, or else one or more whole batches. They stay
 * readable until the next call for this data set, by any batch reader. It may not be recorded. */
mgpu_status mgpu_batch_reader_reach(mgpu_batch_reader *reader, int64_t epoch, int64_t first,
                                    int64_t count, int64_t *reached);

/* Does the host's part of reaching the places that come next. Call it before waiting for the
 * device, which would otherwise then have to wait for the host. */
mgpu_status mgpu_batch_reader_read_ahead(const mgpu_batch_reader *reader);

static inline int64_t mgpu_batch_reader_position(const mgpu_batch_reader *reader, int64_t place) {
    return place % reader->period;
}

/* Whether one epoch's batches can follow another's with no mgpu_batch_reader_reach between. */
bool mgpu_batch_reader_repeats(const mgpu_batch_reader *reader);

/* `rows` rows from a position, all within one batch. The descriptor's pointers never change, so it
 * can be recorded. At a position that was not reached it reads other rows, but no stray memory. */
mgpu_batch mgpu_batch_reader_batch(const mgpu_batch_reader *reader, mgpu_counter position,
                                   int64_t rows);

/* The same rows' targets as a plain matrix. Only for labels, without shuffling, and not
 * `for_network`. */
mgpu_matrix mgpu_batch_reader_labels(const mgpu_batch_reader *reader, int64_t position,
                                     int64_t rows);

#endif
