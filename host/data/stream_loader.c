#include "host/data/stream_loader.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/device/dry_run.h"
#include "kernels/random.h"

enum {
    /* A copy of this size takes far longer than starting it, and the first is still soon there. */
    WINDOW_BYTES = 4 << 20,
    WINDOWS_A_CAP = 64, /* smaller ones leave a small cap to the model */
    GROUP_ROWS = 32,    /* are fetched from memory together */
    THREAD_ROWS = 1024  /* are worth waking a thread for */
};

/* Each row is one record, its inputs and then its targets, so that a window is one copy. */
typedef struct record_layout {
    int64_t targets_at, bytes;
} record_layout;

struct mgpu_conveyor {
    const mgpu_dataset *dataset;
    record_layout record;
    int64_t rows;
    void *window; /* device memory */
    mgpu_uploader uploader;
    int slot;                     /* the one to be sent next */
    mgpu_window gathered, loaded; /* in that slot, and on the device; no rows: none */
};

static int64_t row_bytes(mgpu_matrix m) {
    return mgpu_size_mul(m.cols, mgpu_dtype_size(m.type));
}

/* Kernels read 16 bytes at a time where those are aligned. */
static record_layout lay_out(const mgpu_dataset *d) {
    const int64_t targets_at =
        mgpu_round_up(row_bytes(d->inputs), mgpu_max(4, mgpu_dtype_size(d->targets.type)));
    return (record_layout){targets_at,
                           mgpu_round_up(mgpu_size_add(targets_at, row_bytes(d->targets)), 16)};
}

int64_t mgpu_window_rows(const mgpu_dataset *d, int64_t batch_size, int64_t bytes_a_row) {
    const int64_t bytes = mgpu_min(WINDOW_BYTES, d->device->arena.use.cap / WINDOWS_A_CAP);
    return mgpu_min(d->rows, mgpu_max(batch_size, bytes / bytes_a_row));
}

int64_t mgpu_conveyor_rows_for(const mgpu_dataset *d, int64_t batch_size) {
    return mgpu_window_rows(d, batch_size, lay_out(d).bytes);
}

int64_t mgpu_conveyor_cost(const mgpu_dataset *d, int64_t rows) {
    return mgpu_size_mul(2, mgpu_arena_cost(mgpu_size_mul(rows, lay_out(d).bytes)));
}

/* Steps behind a latched one may read rows that were never sent, so those are zeros. */
static mgpu_status build(mgpu_conveyor *c) {
    mgpu_device *device = c->dataset->device;
    const char *what = "the rows that are streamed";
    c->uploader.bytes = mgpu_size_mul(c->rows, c->record.bytes);
    MGPU_TRY(mgpu_device_reserve(device, what, c->uploader.bytes, &c->uploader.landing));
    MGPU_TRY(mgpu_device_reserve_zeros(device, what, c->uploader.bytes, &c->window));
    return mgpu_is_sizing(device) ? MGPU_OK : device->backend->uploads->open(device, &c->uploader);
}

mgpu_status mgpu_conveyor_create(const mgpu_dataset *dataset, int64_t rows,
                                 mgpu_conveyor **conveyor) {
    mgpu_conveyor *c = malloc(sizeof *c);
    if (!c)
        return MGPU_OUT_OF_MEMORY("the rows that are streamed");
    *c = (mgpu_conveyor){.dataset = dataset, .record = lay_out(dataset), .rows = rows};
    const mgpu_status status = build(c);
    if (status == MGPU_OK)
        *conveyor = c;
    else
        mgpu_conveyor_destroy(c);
    return status;
}

void mgpu_conveyor_destroy(mgpu_conveyor *c) {
    if (!c)
        return;
    mgpu_device *device = c->dataset->device;
    device->backend->uploads->close(device, &c->uploader);
    mgpu_device_free(device, c->window);
    mgpu_device_free(device, c->uploader.landing);
    free(c);
}

static mgpu_matrix field_at(const mgpu_conveyor *c, int64_t offset, mgpu_matrix like) {
    return mgpu_matrix_strided((char *)c->window + offset, like.type, c->rows, like.cols,
                               c->record.bytes / mgpu_dtype_size(like.type));
}

mgpu_matrix mgpu_conveyor_inputs(const mgpu_conveyor *c) {
    return field_at(c, 0, c->dataset->inputs);
}

mgpu_matrix mgpu_conveyor_targets(const mgpu_conveyor *c) {
    return field_at(c, c->record.targets_at, c->dataset->targets);
}

/* ---- Gathering ---- */

/* What the device's `order` and `sample` would hold. */
static int64_t row_at(const mgpu_dataset *d, const mgpu_window *w, int64_t place) {
    const int64_t row = w->shuffled ? mgpu_permute(place, d->rows, w->key) : place;
    return d->rows < d->inputs.rows ? mgpu_permute(row, d->inputs.rows, d->sample_key) : row;
}

static const char *start_of(const mgpu_matrix *m, int64_t row) {
    return (const char *)m->data + row * m->row_stride * mgpu_dtype_size(m->type);
}

static void copy_row(char *to, const mgpu_matrix *m, int64_t row) {
    if (m->col_stride == 1)
        memcpy(to, start_of(m, row), (size_t)row_bytes(*m));
    else
        mgpu_matrix_copy(mgpu_matrix_packed(to, m->type, 1, m->cols), mgpu_matrix_rows(*m, row, 1));
}

/* The rows that are moved, counted without those between them. */
static int64_t count_moved(const mgpu_window *w) {
    const int64_t of_short_batch = mgpu_min(w->rows % w->batch_size, w->end) - w->begin;
    return w->rows / w->batch_size * (w->end - w->begin) + mgpu_max(of_short_batch, 0);
}

/* The i-th of them, as a row of the slot, which starts with the first. */
static int64_t slot_row(const mgpu_window *w, int64_t i) {
    const int64_t slice = w->end - w->begin;
    return slice == w->batch_size ? i : i / slice * w->batch_size + i % slice;
}

static void gather_group(const mgpu_conveyor *c, const mgpu_window *w, int64_t first,
                         int64_t count) {
    const mgpu_dataset *d = c->dataset;
    int64_t rows[GROUP_ROWS];
    for (int64_t i = 0; i < count; i++) {
        rows[i] = row_at(d, w, w->first + w->begin + slot_row(w, first + i));
        __builtin_prefetch(start_of(&d->inputs, rows[i]));
        __builtin_prefetch(start_of(&d->targets, rows[i]));
    }
    for (int64_t i = 0; i < count; i++) {
        char *record = c->uploader.slots[c->slot] + slot_row(w, first + i) * c->record.bytes;
        copy_row(record, &d->inputs, rows[i]);
        copy_row(record + c->record.targets_at, &d->targets, rows[i]);
    }
}

static int threads_for(const mgpu_device *device, int64_t rows) {
    const int64_t allowed = device->io_threads > 0
                                ? device->io_threads
                                : mgpu_min(mgpu_cpu_default_threads(), MGPU_USUAL_IO_THREADS);
    return (int)mgpu_max(1, mgpu_min(allowed, rows / THREAD_ROWS));
}

static bool is_same(const mgpu_window *a, const mgpu_window *b) {
    return a->first == b->first && a->rows == b->rows && a->batch_size == b->batch_size &&
           a->begin == b->begin && a->end == b->end && a->shuffled == b->shuffled &&
           (a->key == b->key || !a->shuffled);
}

mgpu_status mgpu_conveyor_poll(mgpu_conveyor *c, bool *ready) {
    mgpu_device *device = c->dataset->device;
    return device->backend->uploads->poll(device, &c->uploader, c->slot, ready);
}

mgpu_status mgpu_conveyor_gather(mgpu_conveyor *c, mgpu_window window) {
    if (is_same(&window, &c->gathered) || is_same(&window, &c->loaded))
        return MGPU_OK;
    mgpu_device *device = c->dataset->device;
    MGPU_TRY(device->backend->uploads->claim(device, &c->uploader, c->slot));
    const int64_t rows = count_moved(&window);
#pragma omp parallel for schedule(static) num_threads(threads_for(device, rows))
    for (int64_t first = 0; first < rows; first += GROUP_ROWS)
        gather_group(c, &window, first, mgpu_min(GROUP_ROWS, rows - first));
    c->gathered = window;
    return MGPU_OK;
}

mgpu_status mgpu_conveyor_load(mgpu_conveyor *c, mgpu_window window) {
    const int64_t rows = count_moved(&window);
    if (rows == 0 || is_same(&window, &c->loaded))
        return MGPU_OK;
    MGPU_TRY(mgpu_conveyor_gather(c, window));
    mgpu_device *device = c->dataset->device;
    c->gathered = c->loaded = (mgpu_window){0};
    MGPU_TRY(device->backend->uploads->send(device, &c->uploader, c->slot,
                                            (char *)c->window + window.begin * c->record.bytes,
                                            (slot_row(&window, rows - 1) + 1) * c->record.bytes));
    c->loaded = window;
    c->slot = (c->slot + 1) % MGPU_UPLOAD_SLOTS;
    return MGPU_OK;
}
