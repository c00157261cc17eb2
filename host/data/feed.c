#include "host/data/feed.h"

#include "host/core/sizes.h"
#include "kernels/random.h"

mgpu_status mgpu_feed_init(mgpu_feed *feed, const mgpu_dataset *dataset,
                           mgpu_feed_options options) {
    *feed = (mgpu_feed){.dataset = dataset,
                        .options = options,
                        .period = mgpu_max(dataset->rows, 1),
                        .ordered_epoch = -1};
    if (!options.shuffle || dataset->rows == 0)
        return MGPU_OK;
    void *order;
    MGPU_TRY(mgpu_device_reserve(dataset->device, "the order of the rows",
                                 mgpu_size_mul(dataset->rows, sizeof *feed->order), &order));
    feed->order = order;
    return MGPU_OK;
}

void mgpu_feed_release(mgpu_feed *feed) {
    if (feed->dataset)
        mgpu_device_free(feed->dataset->device, feed->order);
}

static mgpu_status order_epoch(mgpu_feed *feed, int64_t epoch) {
    if (!feed->order || feed->ordered_epoch == epoch)
        return MGPU_OK;
    const mgpu_dataset *d = feed->dataset;
    const mgpu_shuffle_args args = {.order = feed->order,
                                    .count = d->rows,
                                    .population = d->rows,
                                    .source = d->sample,
                                    .key = mgpu_order_key(feed->options.seed, epoch)};
    MGPU_TRY(d->device->backend->shuffle(d->device, &args));
    feed->ordered_epoch = epoch;
    return MGPU_OK;
}

mgpu_status mgpu_feed_reach(mgpu_feed *feed, int64_t epoch, int64_t first, int64_t count,
                            int64_t *reached) {
    (void)first;
    *reached = count;
    return order_epoch(feed, epoch);
}

bool mgpu_feed_repeats(const mgpu_feed *feed) {
    return !feed->order;
}

mgpu_batch mgpu_feed_batch(const mgpu_feed *feed, mgpu_counter position, int64_t rows) {
    const mgpu_dataset *d = feed->dataset;
    const int64_t *index = feed->order ? feed->order : d->sample;
    return (mgpu_batch){.inputs = {d->inputs, index, position, d->input_scale},
                        .targets = {d->targets, index, position, 1},
                        .rows = rows};
}
