#include "host/data/staging_buffer.h"

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "kernels/convert.h"

/* A copy of this size takes far longer than starting it, and the host packs the next meanwhile. */
enum { PIECE_BYTES = 4 << 20 };

void mgpu_staging_init(mgpu_staging_buffer *s, mgpu_device *device, const char *what,
                       int64_t max_rows, int64_t cols) {
    *s = (mgpu_staging_buffer){.device = device, .what = what, .max_rows = max_rows, .cols = cols};
}

static void close_host_copies(mgpu_staging_buffer *s) {
    if (s->transfer_slots.device_buffer)
        s->device->backend->transfers->close(s->device, &s->transfer_slots);
    mgpu_device_free(s->device, s->transfer_slots.device_buffer);
    mgpu_device_free(s->device, s->piece);
    s->transfer_slots = (mgpu_transfer_slots){0};
    s->piece = NULL;
}

void mgpu_staging_release(mgpu_staging_buffer *s) {
    close_host_copies(s);
    mgpu_device_free(s->device, s->floats);
    mgpu_device_free(s->device, s->kept);
}

static mgpu_status reserve_once(const mgpu_staging_buffer *s, int64_t row_bytes, void **buffer) {
    return *buffer ? MGPU_OK
                   : mgpu_device_reserve(s->device, s->what, mgpu_size_mul(s->max_rows, row_bytes),
                                         buffer);
}

/* Kernels read 16 bytes at a time where those are aligned. One column is a plain array. */
static int64_t floats_a_row(const mgpu_staging_buffer *s) {
    return s->cols == 1 ? 1 : mgpu_round_up(s->cols, 4);
}

mgpu_status mgpu_staging_reserve(mgpu_staging_buffer *s) {
    return reserve_once(s, floats_a_row(s) * (int64_t)sizeof(float), &s->floats);
}

static mgpu_rows converted_rows(const mgpu_staging_buffer *s, int64_t rows) {
    return mgpu_rows_of(mgpu_matrix_strided(s->floats, MGPU_F32, rows, s->cols, floats_a_row(s)));
}

static mgpu_status convert(const mgpu_staging_buffer *s, mgpu_matrix from,
                           mgpu_column_transform how, mgpu_matrix to) {
    const mgpu_convert_args args = {.from = from, .how = how, .to = to};
    return to.rows > 0 ? s->device->backend->convert(s->device, &args) : MGPU_OK;
}

/* ---- Host arrays ---- */

static int64_t widest_row(const mgpu_staging_buffer *s) {
    return s->cols * (int64_t)sizeof(double);
}

static int64_t piece_rows(const mgpu_staging_buffer *s) {
    return mgpu_max(1, mgpu_min(s->max_rows, PIECE_BYTES / widest_row(s)));
}

static mgpu_status build_host_copies(mgpu_staging_buffer *s) {
    mgpu_transfer_slots *slots = &s->transfer_slots;
    slots->bytes = piece_rows(s) * widest_row(s);
    MGPU_TRY(mgpu_device_reserve(s->device, s->what, slots->bytes, &s->piece));
    MGPU_TRY(mgpu_device_reserve(s->device, s->what, slots->bytes, &slots->device_buffer));
    return s->device->backend->transfers->open(s->device, slots);
}

static mgpu_status open_host_copies(mgpu_staging_buffer *s, mgpu_matrix host) {
    mgpu_location location;
    MGPU_TRY(s->device->backend->locate(s->device, host.data, &location));
    MGPU_REQUIRE(location.host_reads,
                 "the array of %s is on another GPU than %s; copy it there, or use a model on that "
                 "GPU",
                 s->what, s->device->info.name);
    bool capturing;
    MGPU_TRY(s->device->backend->is_capturing(s->device, &capturing));
    MGPU_REQUIRE(!capturing,
                 "the stream of %s is being captured, but the array of %s is host memory; use "
                 "device arrays, or make the call outside the capture",
                 s->device->info.name, s->what);
    const mgpu_status status = s->piece ? MGPU_OK : build_host_copies(s);
    if (status != MGPU_OK)
        close_host_copies(s);
    return status;
}

static mgpu_matrix piece_of(const mgpu_staging_buffer *s, mgpu_matrix m, int64_t first) {
    return mgpu_matrix_rows(m, first, mgpu_min(piece_rows(s), m.rows - first));
}

static mgpu_column_transform from_row(mgpu_column_transform how, int64_t first) {
    if (how.row_weights)
        how.row_weights += first;
    return how;
}

/* With no gaps, and in the same order, so that the host copies whole runs. */
static mgpu_matrix packed_like(void *data, mgpu_matrix m) {
    return mgpu_is_feature_major(&m)
               ? mgpu_matrix_transposed(mgpu_matrix_packed(data, m.type, m.cols, m.rows))
               : mgpu_matrix_packed(data, m.type, m.rows, m.cols);
}

static void copy_on_host(mgpu_matrix to, mgpu_matrix from) {
    if (mgpu_is_feature_major(&to) || to.cols == 1)
        mgpu_matrix_copy(mgpu_matrix_transposed(to), mgpu_matrix_transposed(from));
    else
        mgpu_matrix_copy(to, from);
}

/* Waits for the older slot, and hands over the rows that it has brought, if any. */
static mgpu_status claim_next_slot(mgpu_staging_buffer *s) {
    const int slot = s->slot = (s->slot + 1) % MGPU_TRANSFER_SLOTS;
    const mgpu_matrix to = s->awaited[slot];
    s->awaited[slot] = (mgpu_matrix){0};
    MGPU_TRY(s->device->backend->transfers->claim(s->device, &s->transfer_slots, slot));
    if (to.data)
        copy_on_host(to, packed_like(s->transfer_slots.slots[slot], to));
    return MGPU_OK;
}

/* `to` is device memory with no gaps. */
static mgpu_status upload(mgpu_staging_buffer *s, mgpu_matrix from, mgpu_matrix to) {
    MGPU_TRY(claim_next_slot(s));
    mgpu_matrix pinned = to;
    pinned.data = s->transfer_slots.slots[s->slot];
    copy_on_host(pinned, from);
    return s->device->backend->transfers->send(s->device, &s->transfer_slots, s->slot, to.data,
                                               mgpu_matrix_span(to));
}

/* From `piece`, which is packed like `to`. A slot that brings nothing needs no
 * claim, as copies through the same slots keep their order. */
static mgpu_status start_download(mgpu_staging_buffer *s, mgpu_matrix to) {
    const int slot = (s->slot + 1) % MGPU_TRANSFER_SLOTS;
    if (s->awaited[slot].data)
        MGPU_TRY(claim_next_slot(s));
    s->slot = slot;
    s->awaited[slot] = to;
    return s->device->backend->transfers->receive(s->device, &s->transfer_slots, slot, s->piece,
                                                  mgpu_matrix_span(packed_like(NULL, to)));
}

static mgpu_status widen_bounds(const mgpu_staging_buffer *s, mgpu_matrix piece,
                                mgpu_column_transform how) {
    const mgpu_widen_bounds_args args = {.table = s->bounds,
                                         .x = {.source = piece, .scale = how.scale},
                                         .rows = piece.rows,
                                         .row_weights = how.row_weights};
    return s->bounds ? s->device->backend->widen_bounds(s->device, &args) : MGPU_OK;
}

/* ---- Any array ---- */

mgpu_status mgpu_staging_copy_in(mgpu_staging_buffer *s, mgpu_matrix from,
                                 mgpu_column_transform how, mgpu_matrix to) {
    if (mgpu_staging_holds(s, from))
        return convert(s, from, how, mgpu_matrix_rows(to, 0, from.rows));
    MGPU_TRY(open_host_copies(s, from));
    for (int64_t first = 0; first < from.rows; first += piece_rows(s)) {
        const mgpu_matrix host = piece_of(s, from, first), piece = packed_like(s->piece, host);
        MGPU_TRY(upload(s, host, piece));
        MGPU_TRY(widen_bounds(s, piece, from_row(how, first)));
        MGPU_TRY(convert(s, piece, from_row(how, first), mgpu_matrix_rows(to, first, host.rows)));
    }
    s->bounds = NULL;
    return MGPU_OK;
}

bool mgpu_staging_passes(const mgpu_staging_buffer *s, mgpu_matrix from,
                         mgpu_column_transform how) {
    return mgpu_transform_is_free(from.type, how) && mgpu_staging_holds(s, from);
}

mgpu_status mgpu_staging_in(mgpu_staging_buffer *s, mgpu_matrix from, mgpu_column_transform how,
                            mgpu_rows *rows) {
    if (mgpu_staging_passes(s, from, how)) {
        *rows = (mgpu_rows){.source = from, .scale = how.scale};
        return MGPU_OK;
    }
    MGPU_TRY(mgpu_staging_reserve(s));
    *rows = converted_rows(s, from.rows);
    return mgpu_staging_copy_in(s, from, how, rows->source);
}

mgpu_status mgpu_rows_convert(mgpu_device *device, mgpu_rows rows, mgpu_column_transform how,
                              mgpu_matrix to) {
    const int64_t first = rows.first.value;
    const mgpu_convert_args args = {
        .from = rows.index ? rows.source : mgpu_matrix_rows(rows.source, first, to.rows),
        .index = rows.index ? rows.index + first : NULL,
        .how = how,
        .to = to};
    return device->backend->convert(device, &args);
}

mgpu_status mgpu_staging_batch_in(mgpu_staging_buffer *s, mgpu_column_transform how, int64_t count,
                                  mgpu_rows *rows) {
    const mgpu_rows from = *rows;
    if (mgpu_transform_is_free(from.source.type, how))
        return MGPU_OK;
    MGPU_TRY(mgpu_staging_reserve(s));
    *rows = converted_rows(s, count);
    return mgpu_rows_convert(s->device, from, how, rows->source);
}

mgpu_status mgpu_staging_keep_out(mgpu_staging_buffer *s, mgpu_matrix *array) {
    if (mgpu_staging_holds(s, *array))
        return MGPU_OK;
    MGPU_TRY(open_host_copies(s, *array));
    MGPU_TRY(reserve_once(s, widest_row(s), &s->kept));
    *array = mgpu_matrix_packed(s->kept, array->type, array->rows, array->cols);
    return MGPU_OK;
}

mgpu_status mgpu_staging_keep_in(mgpu_staging_buffer *s, mgpu_matrix from, mgpu_rows *rows) {
    *rows = mgpu_rows_of(from);
    MGPU_TRY(mgpu_staging_keep_out(s, &rows->source));
    for (int64_t first = 0; rows->source.data != from.data && first < from.rows;
         first += piece_rows(s))
        MGPU_TRY(upload(s, piece_of(s, from, first), piece_of(s, rows->source, first)));
    return MGPU_OK;
}

mgpu_status mgpu_staging_start_out(mgpu_staging_buffer *s, mgpu_matrix from,
                                   mgpu_column_transform how, mgpu_matrix to) {
    if (mgpu_staging_holds(s, to))
        return convert(s, from, how, to);
    MGPU_TRY(open_host_copies(s, to));
    for (int64_t first = 0; first < to.rows; first += piece_rows(s)) {
        const mgpu_matrix host = piece_of(s, to, first), piece = packed_like(s->piece, host);
        MGPU_TRY(convert(s, mgpu_matrix_rows(from, first, host.rows), from_row(how, first), piece));
        MGPU_TRY(start_download(s, host));
    }
    return MGPU_OK;
}

mgpu_status mgpu_staging_finish_out(mgpu_staging_buffer *s, mgpu_status status) {
    for (int i = 0; i < MGPU_TRANSFER_SLOTS; i++) {
        const int slot = (s->slot + 1) % MGPU_TRANSFER_SLOTS;
        if (status == MGPU_OK && s->awaited[slot].data)
            status = claim_next_slot(s);
        s->awaited[s->slot = slot] = (mgpu_matrix){0};
    }
    return status;
}

mgpu_status mgpu_staging_out(mgpu_staging_buffer *s, mgpu_matrix from, mgpu_column_transform how,
                             mgpu_matrix to) {
    return mgpu_staging_finish_out(s, mgpu_staging_start_out(s, from, how, to));
}
