#include "host/data/stream_loader.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/device/cpu/teams.h"
#include "host/device/dry_run.h"
#include "kernels/cpu/team.h"
#include "kernels/random.h"

enum {
    /* A copy of this size takes far longer than starting it, and the first is still soon there. */
    WINDOW_BYTES = 4 << 20,
    WINDOWS_A_CAP = 64, /* smaller ones leave a small cap to the model */
    GROUP_ROWS = 32,    /* are fetched from memory together */
    TASK_ROWS = 256,    /* are what a thread takes at a time */
    THREAD_ROWS = 1024  /* are worth waking a thread for */
};

/* Each row is one record, its inputs and then its targets, so that a window is one copy. */
typedef struct record_layout {
    int64_t targets_at, bytes;
} record_layout;

struct mgpu_stream_loader {
    const mgpu_dataset *dataset;
    record_layout record;
    int64_t rows;
    void *window; /* device memory */
    int threads;  /* that may gather; 0 until a window is worth more than one */
    mgpu_cpu *team;
    mgpu_transfer_slots transfer_slots;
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

int64_t mgpu_stream_loader_rows_for(const mgpu_dataset *d, int64_t batch_size) {
    return mgpu_window_rows(d, batch_size, lay_out(d).bytes);
}

int64_t mgpu_stream_loader_cost(const mgpu_dataset *d, int64_t rows) {
    return mgpu_size_mul(2, mgpu_arena_cost(mgpu_size_mul(rows, lay_out(d).bytes)));
}

/* Steps after a divergence may read rows that were never sent, so those are zeros. */
static mgpu_status build(mgpu_stream_loader *l) {
    mgpu_device *device = l->dataset->device;
    const char *what = "the rows that are streamed";
    l->transfer_slots.bytes = mgpu_size_mul(l->rows, l->record.bytes);
    MGPU_TRY(mgpu_device_reserve(device, what, l->transfer_slots.bytes,
                                 &l->transfer_slots.device_buffer));
    MGPU_TRY(mgpu_device_reserve_zeros(device, what, l->transfer_slots.bytes, &l->window));
    return mgpu_is_dry_run(device) ? MGPU_OK
                                   : device->backend->transfers->open(device, &l->transfer_slots);
}

mgpu_status mgpu_stream_loader_create(const mgpu_dataset *dataset, int64_t rows,
                                      mgpu_stream_loader **stream_loader) {
    mgpu_stream_loader *l = malloc(sizeof *l);
    if (!l)
        return MGPU_OUT_OF_MEMORY("the rows that are streamed");
    *l = (mgpu_stream_loader){.dataset = dataset, .record = lay_out(dataset), .rows = rows};
    const mgpu_status status = build(l);
    if (status == MGPU_OK)
        *stream_loader = l;
    else
        mgpu_stream_loader_destroy(l);
    return status;
}

void mgpu_stream_loader_destroy(mgpu_stream_loader *l) {
    if (!l)
        return;
    mgpu_device *device = l->dataset->device;
    device->backend->transfers->close(device, &l->transfer_slots);
    mgpu_device_free(device, l->window);
    mgpu_device_free(device, l->transfer_slots.device_buffer);
    mgpu_team_destroy(l->team);
    free(l);
}

static mgpu_matrix field_at(const mgpu_stream_loader *l, int64_t offset, mgpu_matrix like) {
    return mgpu_matrix_strided((char *)l->window + offset, like.type, l->rows, like.cols,
                               l->record.bytes / mgpu_dtype_size(like.type));
}

mgpu_matrix mgpu_stream_loader_inputs(const mgpu_stream_loader *l) {
    return field_at(l, 0, l->dataset->inputs);
}

mgpu_matrix mgpu_stream_loader_targets(const mgpu_stream_loader *l) {
    return field_at(l, l->record.targets_at, l->dataset->targets);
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

static void gather_group(const mgpu_stream_loader *l, const mgpu_window *w, int64_t first,
                         int64_t count) {
    const mgpu_dataset *d = l->dataset;
    int64_t rows[GROUP_ROWS];
    for (int64_t i = 0; i < count; i++) {
        rows[i] = row_at(d, w, w->first + w->begin + slot_row(w, first + i));
        __builtin_prefetch(start_of(&d->inputs, rows[i]));
        __builtin_prefetch(start_of(&d->targets, rows[i]));
    }
    for (int64_t i = 0; i < count; i++) {
        char *record = l->transfer_slots.slots[l->slot] + slot_row(w, first + i) * l->record.bytes;
        copy_row(record, &d->inputs, rows[i]);
        copy_row(record + l->record.targets_at, &d->targets, rows[i]);
    }
}

typedef struct gathering {
    const mgpu_stream_loader *loader;
    const mgpu_window *window;
    int64_t rows;
} gathering;

static void gather_part(const void *job, int64_t part, float *memory) {
    (void)memory;
    const gathering *g = job;
    const int64_t end = mgpu_min(g->rows, (part + 1) * TASK_ROWS);
    for (int64_t first = part * TASK_ROWS; first < end; first += GROUP_ROWS)
        gather_group(g->loader, g->window, first, mgpu_min(GROUP_ROWS, end - first));
}

static int io_threads(const mgpu_device *device) {
    return device->io_threads > 0
               ? device->io_threads
               : (int)mgpu_min(mgpu_cpu_default_threads(), MGPU_USUAL_IO_THREADS);
}

static void gather_rows(mgpu_stream_loader *l, const mgpu_window *window) {
    const gathering g = {l, window, count_moved(window)};
    const int64_t worthwhile = g.rows / THREAD_ROWS, parts = divide_up(g.rows, TASK_ROWS);
    if (worthwhile > 1 && l->threads == 0) {
        l->threads = io_threads(l->dataset->device);
        l->team = l->threads > 1 ? mgpu_team_create(l->threads, 0) : NULL;
    }
    if (l->team) {
        mgpu_team_run(l->team, (int)mgpu_min(l->threads, worthwhile), parts, gather_part, &g);
        return;
    }
    for (int64_t part = 0; part < parts; part++)
        gather_part(&g, part, NULL);
}

static bool is_same(const mgpu_window *a, const mgpu_window *b) {
    return a->first == b->first && a->rows == b->rows && a->batch_size == b->batch_size &&
           a->begin == b->begin && a->end == b->end && a->shuffled == b->shuffled &&
           (a->key == b->key || !a->shuffled);
}

mgpu_status mgpu_stream_loader_poll(mgpu_stream_loader *l, bool *ready) {
    mgpu_device *device = l->dataset->device;
    return device->backend->transfers->poll(device, &l->transfer_slots, l->slot, ready);
}

mgpu_status mgpu_stream_loader_gather(mgpu_stream_loader *l, mgpu_window window) {
    if (is_same(&window, &l->gathered) || is_same(&window, &l->loaded))
        return MGPU_OK;
    mgpu_device *device = l->dataset->device;
    MGPU_TRY(device->backend->transfers->claim(device, &l->transfer_slots, l->slot));
    gather_rows(l, &window);
    l->gathered = window;
    return MGPU_OK;
}

mgpu_status mgpu_stream_loader_load(mgpu_stream_loader *l, mgpu_window window) {
    const int64_t rows = count_moved(&window);
    if (rows == 0 || is_same(&window, &l->loaded))
        return MGPU_OK;
    MGPU_TRY(mgpu_stream_loader_gather(l, window));
    mgpu_device *device = l->dataset->device;
    l->gathered = l->loaded = (mgpu_window){0};
    MGPU_TRY(device->backend->transfers->send(device, &l->transfer_slots, l->slot,
                                              (char *)l->window + window.begin * l->record.bytes,
                                              (slot_row(&window, rows - 1) + 1) * l->record.bytes));
    l->loaded = window;
    l->slot = (l->slot + 1) % MGPU_TRANSFER_SLOTS;
    return MGPU_OK;
}
