#include "host/data/batch_reader.h"

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/data/data_placement.h"
#include "host/data/staging_buffer.h"
#include "host/data/stream_loader.h"
#include "kernels/random.h"

/* ---- A data set on the device ---- */

static mgpu_status reserve_order(mgpu_feed *feed) {
    const mgpu_dataset *d = feed->dataset;
    if (!feed->options.shuffle || d->streams || d->rows == 0)
        return MGPU_OK;
    void *order = NULL;
    const mgpu_status status = mgpu_device_reserve(
        d->device, "the order of the rows", mgpu_size_mul(d->rows, sizeof *feed->order), &order);
    if (d->streams) { /* it gave way to its own order, and so needs none */
        mgpu_device_free(d->device, order);
        return MGPU_OK;
    }
    feed->order = order;
    return status;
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

/* ---- One that is streamed ---- */

/* To whole batches, unless there is room for all the rows. */
static void limit_period(mgpu_feed *feed, int64_t room) {
    if (room < feed->period)
        feed->period = room / feed->options.batch_size * feed->options.batch_size;
}

/* The data set's conveyor serves all its feeds in turn, unless a batch is too large for it. */
static mgpu_status find_conveyor(mgpu_feed *feed) {
    const mgpu_dataset *d = feed->dataset;
    const int64_t batch_size = mgpu_min(feed->options.batch_size, d->rows);
    if (d->conveyor && mgpu_conveyor_inputs(d->conveyor).rows >= batch_size)
        feed->conveyor = d->conveyor;
    else
        MGPU_TRY(mgpu_conveyor_create(d, mgpu_conveyor_rows_for(d, batch_size), &feed->conveyor));
    limit_period(feed, mgpu_conveyor_inputs(feed->conveyor).rows);
    return MGPU_OK;
}

static mgpu_window window_at(const mgpu_feed *feed, int64_t epoch, int64_t place) {
    const mgpu_feed_options *o = &feed->options;
    const int64_t first = place - mgpu_feed_position(feed, place);
    return (mgpu_window){.first = first,
                         .rows = mgpu_min(feed->period, feed->dataset->rows - first),
                         .batch_size = o->batch_size,
                         .begin = o->skipped_before,
                         .end = o->batch_size - o->skipped_after,
                         .shuffled = o->shuffle,
                         .key = mgpu_order_key(o->seed, epoch)};
}

mgpu_status mgpu_feed_read_ahead(const mgpu_feed *feed) {
    if (!feed->conveyor || feed->ordered_epoch < 0)
        return MGPU_OK;
    const bool wraps = feed->window_end == feed->dataset->rows;
    return mgpu_conveyor_gather(
        feed->conveyor, window_at(feed, feed->ordered_epoch + wraps, wraps ? 0 : feed->window_end));
}

/* In the data set's own types. Without a conveyor, the position is the place. */
static mgpu_batch stored_batch(const mgpu_feed *feed, mgpu_counter position, int64_t rows) {
    const mgpu_dataset *d = feed->dataset;
    const mgpu_conveyor *c = feed->conveyor;
    const int64_t *index = feed->order ? feed->order : d->sample;
    return (mgpu_batch){
        .inputs = {c ? mgpu_conveyor_inputs(c) : d->inputs, index, position, d->input_scale},
        .targets = {c ? mgpu_conveyor_targets(c) : d->targets, index, position, 1},
        .rows = rows};
}

/* ---- One that is converted ---- */

static bool needs_converting(const mgpu_feed *feed) {
    const mgpu_dataset *d = feed->dataset;
    const mgpu_feed_options *o = &feed->options;
    return o->for_network && d->rows > 0 &&
           !(mgpu_recast_is_free(d->inputs.type, o->inputs) &&
             mgpu_recast_is_free(d->targets.type, o->targets));
}

/* Steps behind a latched one may read rows that were never converted, so those are zeros. */
static mgpu_status reserve_side(const mgpu_feed *feed, mgpu_matrix *side) {
    side->rows = feed->period;
    return mgpu_device_reserve_zeros(feed->dataset->device, "the rows that are converted",
                                     mgpu_matrix_span(*side), &side->data);
}

/* A step reads both sides through one index, so both are converted if either must be. */
static mgpu_status reserve_converted(mgpu_feed *feed) {
    const mgpu_dataset *d = feed->dataset;
    const int64_t ld = mgpu_round_up(d->inputs.cols, 4);
    feed->inputs = mgpu_matrix_strided(NULL, MGPU_F32, 0, d->inputs.cols, ld);
    feed->targets = mgpu_matrix_packed(
        NULL, mgpu_dtype_is_label(d->targets.type) ? MGPU_I32 : MGPU_F32, 0, d->targets.cols);
    limit_period(feed, mgpu_window_rows(d, feed->options.batch_size,
                                        (ld + d->targets.cols) * (int64_t)sizeof(float)));
    MGPU_TRY(reserve_side(feed, &feed->inputs));
    return reserve_side(feed, &feed->targets);
}

static mgpu_status convert_places(const mgpu_feed *feed, int64_t first, int64_t count) {
    mgpu_device *device = feed->dataset->device;
    const int64_t position = mgpu_feed_position(feed, first);
    const mgpu_batch from =
        stored_batch(feed, (mgpu_counter){feed->conveyor ? position : first, NULL}, count);
    MGPU_TRY(mgpu_rows_convert(device, from.inputs, feed->options.inputs,
                               mgpu_matrix_rows(feed->inputs, position, count)));
    return mgpu_rows_convert(device, from.targets, feed->options.targets,
                             mgpu_matrix_rows(feed->targets, position, count));
}

/* Nothing is kept from call to call, so new statistics apply at once. Where batches are short, the
 * rows of other ranks cost less than the launches that would leave them out. */
static mgpu_status convert(const mgpu_feed *feed, int64_t first, int64_t count) {
    enum { LAUNCH_VALUES = 1 << 18 };
    const mgpu_feed_options *o = &feed->options;
    const int64_t skipped = o->skipped_before + o->skipped_after, end = first + count;
    if (skipped * feed->inputs.cols < LAUNCH_VALUES)
        return convert_places(feed, first, count);
    for (int64_t place = first + o->skipped_before; place < end; place += o->batch_size)
        MGPU_TRY(convert_places(feed, place, mgpu_min(o->batch_size - skipped, end - place)));
    return MGPU_OK;
}

/* ---- Any ---- */

mgpu_status mgpu_feed_init(mgpu_feed *feed, const mgpu_dataset *dataset,
                           mgpu_feed_options options) {
    *feed = (mgpu_feed){.dataset = dataset,
                        .options = options,
                        .period = mgpu_max(dataset->rows, 1),
                        .ordered_epoch = -1};
    const mgpu_status status = reserve_order(feed);
    mgpu_residence_pin(dataset, 1);
    MGPU_TRY(status);
    if (dataset->streams)
        MGPU_TRY(find_conveyor(feed));
    return needs_converting(feed) ? reserve_converted(feed) : MGPU_OK;
}

void mgpu_feed_release(mgpu_feed *feed) {
    if (!feed->dataset)
        return;
    if (feed->conveyor != feed->dataset->conveyor)
        mgpu_conveyor_destroy(feed->conveyor);
    mgpu_device_free(feed->dataset->device, feed->order);
    mgpu_device_free(feed->dataset->device, feed->inputs.data);
    mgpu_device_free(feed->dataset->device, feed->targets.data);
    mgpu_residence_pin(feed->dataset, -1);
}

mgpu_status mgpu_feed_reach(mgpu_feed *feed, int64_t epoch, int64_t first, int64_t count,
                            int64_t *reached) {
    *reached = count;
    if (first >= feed->dataset->rows)
        return MGPU_OK;
    MGPU_TRY(order_epoch(feed, epoch));
    const mgpu_window window = window_at(feed, epoch, first);
    feed->ordered_epoch = epoch;
    feed->window_end = window.first + window.rows;
    if (feed->window_end < feed->dataset->rows)
        *reached = mgpu_min(count, feed->window_end - first);
    if (feed->conveyor)
        MGPU_TRY(mgpu_conveyor_load(feed->conveyor, window));
    return feed->inputs.data ? convert(feed, first, mgpu_min(*reached, feed->window_end - first))
                             : MGPU_OK;
}

bool mgpu_feed_repeats(const mgpu_feed *feed) {
    return !feed->order && !feed->conveyor && !feed->inputs.data;
}

mgpu_batch mgpu_feed_batch(const mgpu_feed *feed, mgpu_counter position, int64_t rows) {
    if (!feed->inputs.data)
        return stored_batch(feed, position, rows);
    return (mgpu_batch){.inputs = {feed->inputs, NULL, position, 1},
                        .targets = {feed->targets, NULL, position, 1},
                        .rows = rows};
}

mgpu_matrix mgpu_feed_labels(const mgpu_feed *feed, int64_t position, int64_t rows) {
    const mgpu_dataset *d = feed->dataset;
    const mgpu_matrix all = feed->conveyor ? mgpu_conveyor_targets(feed->conveyor)
                            : d->sample    ? mgpu_matrix_packed(d->label_copy, MGPU_I32, d->rows, 1)
                                           : d->targets;
    return mgpu_matrix_rows(all, position, rows);
}
