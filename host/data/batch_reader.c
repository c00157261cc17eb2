#include "host/data/batch_reader.h"

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/data/data_placement.h"
#include "host/data/staging_buffer.h"
#include "host/data/stream_loader.h"
#include "kernels/random.h"

/* ---- A data set on the device ---- */

static mgpu_status reserve_order(mgpu_batch_reader *reader) {
    const mgpu_dataset *d = reader->dataset;
    if (!reader->options.shuffle || d->streams || d->rows == 0)
        return MGPU_OK;
    void *order = NULL;
    const mgpu_status status = mgpu_device_reserve(
        d->device, "the order of the rows", mgpu_size_mul(d->rows, sizeof *reader->order), &order);
    if (d->streams) { /* it gave way to its own order, and so needs none */
        mgpu_device_free(d->device, order);
        return MGPU_OK;
    }
    reader->order = order;
    return status;
}

static mgpu_status order_epoch(mgpu_batch_reader *reader, int64_t epoch) {
    if (!reader->order || reader->ordered_epoch == epoch)
        return MGPU_OK;
    const mgpu_dataset *d = reader->dataset;
    const mgpu_shuffle_args args = {.order = reader->order,
                                    .count = d->rows,
                                    .population = d->rows,
                                    .source = d->sample,
                                    .key = mgpu_order_key(reader->options.seed, epoch)};
    MGPU_TRY(d->device->backend->shuffle(d->device, &args));
    reader->ordered_epoch = epoch;
    return MGPU_OK;
}

/* ---- One that is streamed ---- */

/* To whole batches, unless there is room for all the rows. */
static void limit_period(mgpu_batch_reader *reader, int64_t room) {
    if (room < reader->period)
        reader->period = room / reader->options.batch_size * reader->options.batch_size;
}

/* The data set's stream loader serves all its batch readers in turn, unless a batch is too large
 * for it. */
static mgpu_status find_stream_loader(mgpu_batch_reader *reader) {
    const mgpu_dataset *d = reader->dataset;
    const int64_t batch_size = mgpu_min(reader->options.batch_size, d->rows);
    if (d->stream_loader && mgpu_stream_loader_inputs(d->stream_loader).rows >= batch_size)
        reader->stream_loader = d->stream_loader;
    else
        MGPU_TRY(mgpu_stream_loader_create(d, mgpu_stream_loader_rows_for(d, batch_size),
                                           &reader->stream_loader));
    limit_period(reader, mgpu_stream_loader_inputs(reader->stream_loader).rows);
    return MGPU_OK;
}

static mgpu_window window_at(const mgpu_batch_reader *reader, int64_t epoch, int64_t place) {
    const mgpu_batch_reader_options *o = &reader->options;
    const int64_t first = place - mgpu_batch_reader_position(reader, place);
    return (mgpu_window){.first = first,
                         .rows = mgpu_min(reader->period, reader->dataset->rows - first),
                         .batch_size = o->batch_size,
                         .begin = o->skipped_before,
                         .end = o->batch_size - o->skipped_after,
                         .shuffled = o->shuffle,
                         .key = mgpu_order_key(o->seed, epoch)};
}

mgpu_status mgpu_batch_reader_read_ahead(const mgpu_batch_reader *reader) {
    if (!reader->stream_loader || reader->ordered_epoch < 0)
        return MGPU_OK;
    const bool wraps = reader->window_end == reader->dataset->rows;
    return mgpu_stream_loader_gather(
        reader->stream_loader,
        window_at(reader, reader->ordered_epoch + wraps, wraps ? 0 : reader->window_end));
}

/* In the data set's own types. Without a stream loader, the position is the place. */
static mgpu_batch stored_batch(const mgpu_batch_reader *reader, mgpu_counter position,
                               int64_t rows) {
    const mgpu_dataset *d = reader->dataset;
    const mgpu_stream_loader *loader = reader->stream_loader;
    const int64_t *index = reader->order ? reader->order : d->sample;
    return (mgpu_batch){
        .inputs = {loader ? mgpu_stream_loader_inputs(loader) : d->inputs, index, position,
                   d->input_scale},
        .targets = {loader ? mgpu_stream_loader_targets(loader) : d->targets, index, position, 1},
        .rows = rows};
}

/* ---- One that is converted ---- */

static bool needs_converting(const mgpu_batch_reader *reader) {
    const mgpu_dataset *d = reader->dataset;
    const mgpu_batch_reader_options *o = &reader->options;
    return o->for_network && d->rows > 0 &&
           !(mgpu_transform_is_free(d->inputs.type, o->inputs) &&
             mgpu_transform_is_free(d->targets.type, o->targets));
}

/* Steps after a divergence may read rows that were never converted, so those are zeros. */
static mgpu_status reserve_side(const mgpu_batch_reader *reader, mgpu_matrix *side) {
    side->rows = reader->period;
    return mgpu_device_reserve_zeros(reader->dataset->device, "the rows that are converted",
                                     mgpu_matrix_span(*side), &side->data);
}

/* A step reads both sides through one index, so both are converted if either must be. */
static mgpu_status reserve_converted(mgpu_batch_reader *reader) {
    const mgpu_dataset *d = reader->dataset;
    const int64_t ld = mgpu_round_up(d->inputs.cols, 4);
    reader->inputs = mgpu_matrix_strided(NULL, MGPU_F32, 0, d->inputs.cols, ld);
    reader->targets = mgpu_matrix_packed(
        NULL, mgpu_dtype_is_label(d->targets.type) ? MGPU_I32 : MGPU_F32, 0, d->targets.cols);
    limit_period(reader, mgpu_window_rows(d, reader->options.batch_size,
                                          (ld + d->targets.cols) * (int64_t)sizeof(float)));
    MGPU_TRY(reserve_side(reader, &reader->inputs));
    return reserve_side(reader, &reader->targets);
}

static mgpu_status convert_places(const mgpu_batch_reader *reader, int64_t first, int64_t count) {
    mgpu_device *device = reader->dataset->device;
    const int64_t position = mgpu_batch_reader_position(reader, first);
    const mgpu_batch from =
        stored_batch(reader, (mgpu_counter){reader->stream_loader ? position : first, NULL}, count);
    MGPU_TRY(mgpu_rows_convert(device, from.inputs, reader->options.inputs,
                               mgpu_matrix_rows(reader->inputs, position, count)));
    return mgpu_rows_convert(device, from.targets, reader->options.targets,
                             mgpu_matrix_rows(reader->targets, position, count));
}

/* Nothing is kept from call to call, so new statistics apply at once. Where batches are short, the
 * rows of other ranks cost less than the launches that would leave them out. */
static mgpu_status convert(const mgpu_batch_reader *reader, int64_t first, int64_t count) {
    enum { LAUNCH_VALUES = 1 << 18 };
    const mgpu_batch_reader_options *o = &reader->options;
    const int64_t skipped = o->skipped_before + o->skipped_after, end = first + count;
    if (skipped * reader->inputs.cols < LAUNCH_VALUES)
        return convert_places(reader, first, count);
    for (int64_t place = first + o->skipped_before; place < end; place += o->batch_size)
        MGPU_TRY(convert_places(reader, place, mgpu_min(o->batch_size - skipped, end - place)));
    return MGPU_OK;
}

/* ---- Any ---- */

mgpu_status mgpu_batch_reader_init(mgpu_batch_reader *reader, const mgpu_dataset *dataset,
                                   mgpu_batch_reader_options options) {
    *reader = (mgpu_batch_reader){.dataset = dataset,
                                  .options = options,
                                  .period = mgpu_max(dataset->rows, 1),
                                  .ordered_epoch = -1};
    const mgpu_status status = reserve_order(reader);
    mgpu_data_placement_pin(dataset, 1);
    MGPU_TRY(status);
    if (dataset->streams)
        MGPU_TRY(find_stream_loader(reader));
    return needs_converting(reader) ? reserve_converted(reader) : MGPU_OK;
}

void mgpu_batch_reader_release(mgpu_batch_reader *reader) {
    if (!reader->dataset)
        return;
    if (reader->stream_loader != reader->dataset->stream_loader)
        mgpu_stream_loader_destroy(reader->stream_loader);
    mgpu_device_free(reader->dataset->device, reader->order);
    mgpu_device_free(reader->dataset->device, reader->inputs.data);
    mgpu_device_free(reader->dataset->device, reader->targets.data);
    mgpu_data_placement_pin(reader->dataset, -1);
}

mgpu_status mgpu_batch_reader_reach(mgpu_batch_reader *reader, int64_t epoch, int64_t first,
                                    int64_t count, int64_t *reached) {
    *reached = count;
    if (first >= reader->dataset->rows)
        return MGPU_OK;
    MGPU_TRY(order_epoch(reader, epoch));
    const mgpu_window window = window_at(reader, epoch, first);
    reader->ordered_epoch = epoch;
    reader->window_end = window.first + window.rows;
    if (reader->window_end < reader->dataset->rows)
        *reached = mgpu_min(count, reader->window_end - first);
    if (reader->stream_loader)
        MGPU_TRY(mgpu_stream_loader_load(reader->stream_loader, window));
    return reader->inputs.data
               ? convert(reader, first, mgpu_min(*reached, reader->window_end - first))
               : MGPU_OK;
}

bool mgpu_batch_reader_repeats(const mgpu_batch_reader *reader) {
    return !reader->order && !reader->stream_loader && !reader->inputs.data;
}

mgpu_batch mgpu_batch_reader_batch(const mgpu_batch_reader *reader, mgpu_counter position,
                                   int64_t rows) {
    if (!reader->inputs.data)
        return stored_batch(reader, position, rows);
    return (mgpu_batch){.inputs = {reader->inputs, NULL, position, 1},
                        .targets = {reader->targets, NULL, position, 1},
                        .rows = rows};
}

mgpu_matrix mgpu_batch_reader_labels(const mgpu_batch_reader *reader, int64_t position,
                                     int64_t rows) {
    const mgpu_dataset *d = reader->dataset;
    const mgpu_matrix all = reader->stream_loader
                                ? mgpu_stream_loader_targets(reader->stream_loader)
                            : d->sample ? mgpu_matrix_packed(d->label_copy, MGPU_I32, d->rows, 1)
                                        : d->targets;
    return mgpu_matrix_rows(all, position, rows);
}
