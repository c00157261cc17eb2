#include "host/data/data_placement.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/data/stream_loader.h"

struct mgpu_data_placement {
    mgpu_matrix inputs, targets;                  /* the caller's */
    void *input_copy, *target_copy;               /* NULL where those are used in place */
    const mgpu_mapping *input_file, *target_file; /* optional: where those lie */
    int64_t window_rows;
    mgpu_evictable evictable;
};

/* ---- On the device ---- */

static int64_t cost_of_copy(mgpu_device *device, mgpu_matrix matrix) {
    return mgpu_device_holds(device, matrix.data) ? 0 : mgpu_arena_cost(mgpu_matrix_span(matrix));
}

static int64_t sample_bytes(const mgpu_dataset *d) {
    return mgpu_size_mul(d->rows, sizeof *d->sample);
}

static int64_t cost_on_device(const mgpu_dataset *d) {
    const int64_t copies =
        mgpu_size_add(cost_of_copy(d->device, d->inputs), cost_of_copy(d->device, d->targets));
    return mgpu_size_add(copies, d->rows < d->inputs.rows ? mgpu_arena_cost(sample_bytes(d)) : 0);
}

/* Points the matrix at a copy on the device, with the same strides, unless it is there already. */
static mgpu_status bring_to_device(mgpu_device *device, const char *what, mgpu_matrix *matrix,
                                   void **copy) {
    if (mgpu_device_holds(device, matrix->data))
        return MGPU_OK;
    const int64_t bytes = mgpu_matrix_span(*matrix);
    MGPU_TRY(mgpu_device_reserve(device, what, bytes, copy));
    MGPU_TRY(mgpu_device_copy(device, *copy, matrix->data, bytes));
    matrix->data = *copy;
    return MGPU_OK;
}

/* A sample is the start of a permutation. */
static mgpu_status draw_sample(mgpu_dataset *d) {
    void *sample;
    MGPU_TRY(mgpu_device_reserve(d->device, "the samples", sample_bytes(d), &sample));
    d->sample = sample;
    const mgpu_shuffle_args args = {
        .order = d->sample, .count = d->rows, .population = d->inputs.rows, .key = d->sample_key};
    return d->device->backend->shuffle(d->device, &args);
}

static mgpu_status move_in(mgpu_dataset *d) {
    mgpu_data_placement *p = d->data_placement;
    MGPU_TRY(bring_to_device(d->device, "the data's inputs", &d->inputs, &p->input_copy));
    MGPU_TRY(bring_to_device(d->device, "the data's targets", &d->targets, &p->target_copy));
    return d->rows < d->inputs.rows ? draw_sample(d) : MGPU_OK;
}

static void move_out(mgpu_dataset *d) {
    mgpu_data_placement *p = d->data_placement;
    mgpu_device_free(d->device, p->input_copy);
    mgpu_device_free(d->device, p->target_copy);
    mgpu_device_free(d->device, d->sample);
    mgpu_device_free(d->device, d->label_copy);
    p->input_copy = p->target_copy = d->label_copy = d->sample = NULL;
    d->inputs = p->inputs;
    d->targets = p->targets;
}

/* ---- With the host ---- */

static mgpu_status stream(mgpu_dataset *d) {
    d->streams = true;
    mgpu_log(&d->device->logger, MGPU_LOG_INFO,
             "streaming a data set of %" PRId64 " rows to %s from host memory", d->rows,
             d->device->info.name);
    return mgpu_stream_loader_create(d, d->data_placement->window_rows, &d->stream_loader);
}

/* If the stream loader cannot be made now, each batch reader makes one. */
static void give_way(void *dataset) {
    move_out(dataset);
    (void)stream(dataset);
}

static mgpu_status ask_if_streamable(const mgpu_dataset *d, bool *streamable) {
    mgpu_location inputs, targets;
    MGPU_TRY(d->device->backend->locate(d->device, d->inputs.data, &inputs));
    MGPU_TRY(d->device->backend->locate(d->device, d->targets.data, &targets));
    *streamable = inputs.host_reads && targets.host_reads;
    return MGPU_OK;
}

/* ---- Choosing ---- */

mgpu_status mgpu_data_placement_init(mgpu_dataset *d, const mgpu_dataset_options *o) {
    MGPU_REQUIRE(o->batch_size >= 1,
                 "the data set's batch_size is %" PRId64 ", but must be at least 1", o->batch_size);
    if (d->rows == 0)
        return MGPU_OK;
    bool streamable;
    MGPU_TRY(ask_if_streamable(d, &streamable));
    MGPU_REQUIRE(streamable || !o->always_stream,
                 "the data set cannot be streamed, as it is in device memory; give host arrays, or "
                 "leave always_stream false");
    mgpu_data_placement *p = d->data_placement = malloc(sizeof *p);
    if (!p)
        return MGPU_OUT_OF_MEMORY("a data set");
    *p = (mgpu_data_placement){.inputs = d->inputs,
                               .targets = d->targets,
                               .window_rows = mgpu_stream_loader_rows_for(d, o->batch_size)};
    const int64_t cost = cost_on_device(d);
    const int64_t saving = streamable ? cost - mgpu_stream_loader_cost(d, p->window_rows) : 0;
    if (o->always_stream || (saving > 0 && !mgpu_arena_has_room(&d->device->arena, cost)))
        return stream(d);
    const mgpu_status status = move_in(d);
    if (status == MGPU_ERROR_MEMORY &&
        saving > 0) { /* others have the memory that the cap allows */
        move_out(d);
        return stream(d);
    }
    MGPU_TRY(status);
    p->evictable = (mgpu_evictable){.leave = give_way, .context = d, .bytes = saving};
    if (saving > 0)
        mgpu_evictable_add(d->device, &p->evictable);
    return MGPU_OK;
}

void mgpu_data_placement_release(mgpu_dataset *d) {
    if (!d->data_placement)
        return;
    mgpu_evictable_remove(d->device, &d->data_placement->evictable);
    mgpu_stream_loader_destroy(d->stream_loader);
    move_out(d);
    free(d->data_placement);
}

int64_t mgpu_data_placement_window_rows(const mgpu_dataset *d) {
    return d->data_placement ? d->data_placement->window_rows : 1;
}

void mgpu_data_placement_pin(const mgpu_dataset *d, int change) {
    if (d->data_placement)
        d->data_placement->evictable.pins += change;
}

mgpu_status mgpu_data_placement_watch(mgpu_dataset *d, const mgpu_mapping *inputs,
                                      const mgpu_mapping *targets) {
    if (d->data_placement) {
        d->data_placement->input_file = inputs;
        d->data_placement->target_file = targets;
    }
    MGPU_TRY(mgpu_mapping_check(inputs));
    return mgpu_mapping_check(targets);
}

mgpu_status mgpu_data_placement_check(const mgpu_dataset *d) {
    const mgpu_data_placement *p = d->data_placement;
    if (p && !p->input_copy)
        MGPU_TRY(mgpu_mapping_check(p->input_file));
    return p && !p->target_copy ? mgpu_mapping_check(p->target_file) : MGPU_OK;
}
