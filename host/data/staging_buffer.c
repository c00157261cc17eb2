#include "host/data/staging_buffer.h"

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "kernels/convert.h"

/* A copy of this size takes far longer than starting it, and the host packs the next meanwhile. */
enum { PIECE_BYTES = 4 << 20 };

void mgpu_staging_init(mgpu_staging_buffer *staging, mgpu_device *device, const char *what,
                       int64_t max_rows, int64_t cols) {
    *staging =
        (mgpu_staging_buffer){.device = device, .what = what, .max_rows = max_rows, .cols = cols};
}

static void close_host_copies(mgpu_staging_buffer *staging) {
    if (staging->transfer_slots.device_buffer)
        staging->device->backend->transfers->close(staging->device, &staging->transfer_slots);
    mgpu_device_free(staging->device, staging->transfer_slots.device_buffer);
    mgpu_device_free(staging->device, staging->piece);
    staging->transfer_slots = (mgpu_transfer_slots){0};
    staging->piece = NULL;
}

void mgpu_staging_release(mgpu_staging_buffer *staging) {
    close_host_copies(staging);
    mgpu_device_free(staging->device, staging->floats);
    mgpu_device_free(staging->device, staging->kept);
}

static mgpu_status reserve_once(const mgpu_staging_buffer *staging, int64_t row_bytes,
                                void **buffer) {
    return *buffer ? MGPU_OK
                   : mgpu_device_reserve(staging->device, staging->what,
                                         mgpu_size_mul(staging->max_rows, row_bytes), buffer);
}

/* Kernels read 16 bytes at a time where those are aligned. One column is a plain array. */
static int64_t floats_a_row(const mgpu_staging_buffer *staging) {
    return staging->cols == 1 ? 1 : mgpu_round_up(staging->cols, 4);
}

mgpu_status mgpu_staging_reserve(mgpu_staging_buffer *staging) {
    return reserve_once(staging, floats_a_row(staging) * (int64_t)sizeof(float), &staging->floats);
}

static mgpu_rows converted_rows(const mgpu_staging_buffer *staging, int64_t rows) {
    return mgpu_rows_of(
        mgpu_matrix_strided(staging->floats, MGPU_F32, rows, staging->cols, floats_a_row(staging)));
}

static mgpu_status convert(const mgpu_staging_buffer *staging, mgpu_matrix from,
                           mgpu_column_transform how, mgpu_matrix to) {
    const mgpu_convert_args args = {.from = from, .how = how, .to = to};
    return to.rows > 0 ? staging->device->backend->convert(staging->device, &args) : MGPU_OK;
}

/* ---- Host arrays ---- */

static int64_t widest_row(const mgpu_staging_buffer *staging) {
    return staging->cols * (int64_t)sizeof(double);
}

static int64_t piece_rows(const mgpu_staging_buffer *staging) {
    return mgpu_max(1, mgpu_min(staging->max_rows, PIECE_BYTES / widest_row(staging)));
}

static mgpu_status build_host_copies(mgpu_staging_buffer *staging) {
    mgpu_transfer_slots *u = &staging->transfer_slots;
    u->bytes = piece_rows(staging) * widest_row(staging);
    MGPU_TRY(mgpu_device_reserve(staging->device, staging->what, u->bytes, &staging->piece));
    MGPU_TRY(mgpu_device_reserve(staging->device, staging->what, u->bytes, &u->device_buffer));
    return staging->device->backend->transfers->open(staging->device, u);
}

static mgpu_status open_host_copies(mgpu_staging_buffer *staging, mgpu_matrix host) {
    mgpu_location location;
    MGPU_TRY(staging->device->backend->locate(staging->device, host.data, &location));
    MGPU_REQUIRE(location.host_reads,
                 "the array of %s is on another GPU than %s; copy it there, or use a model on that "
                 "GPU",
                 staging->what, staging->device->info.name);
    const mgpu_status status = staging->piece ? MGPU_OK : build_host_copies(staging);
    if (status != MGPU_OK)
        close_host_copies(staging);
    return status;
}

static mgpu_matrix piece_of(const mgpu_staging_buffer *staging, mgpu_matrix m, int64_t first) {
    return mgpu_matrix_rows(m, first, mgpu_min(piece_rows(staging), m.rows - first));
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
static mgpu_status claim_next_slot(mgpu_staging_buffer *staging) {
    const int slot = staging->slot = (staging->slot + 1) % MGPU_TRANSFER_SLOTS;
    const mgpu_matrix to = staging->awaited[slot];
    staging->awaited[slot] = (mgpu_matrix){0};
    MGPU_TRY(staging->device->backend->transfers->claim(staging->device, &staging->transfer_slots,
                                                        slot));
    if (to.data)
        copy_on_host(to, packed_like(staging->transfer_slots.slots[slot], to));
    return MGPU_OK;
}

/* `to` is device memory with no gaps. */
static mgpu_status upload(mgpu_staging_buffer *staging, mgpu_matrix from, mgpu_matrix to) {
    MGPU_TRY(claim_next_slot(staging));
    mgpu_matrix pinned = to;
    pinned.data = staging->transfer_slots.slots[staging->slot];
    copy_on_host(pinned, from);
    return staging->device->backend->transfers->send(staging->device, &staging->transfer_slots,
                                                     staging->slot, to.data, mgpu_matrix_span(to));
}

/* From the staging buffer's piece, which is packed like `to`. A slot that brings nothing needs no
 * claim, as copies through the same slots keep their order. */
static mgpu_status start_download(mgpu_staging_buffer *staging, mgpu_matrix to) {
    const int slot = (staging->slot + 1) % MGPU_TRANSFER_SLOTS;
    if (staging->awaited[slot].data)
        MGPU_TRY(claim_next_slot(staging));
    staging->slot = slot;
    staging->awaited[slot] = to;
    return staging->device->backend->transfers->receive(staging->device, &staging->transfer_slots,
                                                        slot, staging->piece,
                                                        mgpu_matrix_span(packed_like(NULL, to)));
}

/* ---- Any array ---- */

mgpu_status mgpu_staging_copy_in(mgpu_staging_buffer *staging, mgpu_matrix from,
                                 mgpu_column_transform how, mgpu_matrix to) {
    if (mgpu_staging_holds(staging, from))
        return convert(staging, from, how, mgpu_matrix_rows(to, 0, from.rows));
    MGPU_TRY(open_host_copies(staging, from));
    for (int64_t first = 0; first < from.rows; first += piece_rows(staging)) {
        const mgpu_matrix host = piece_of(staging, from, first),
                          piece = packed_like(staging->piece, host);
        MGPU_TRY(upload(staging, host, piece));
        MGPU_TRY(
            convert(staging, piece, from_row(how, first), mgpu_matrix_rows(to, first, host.rows)));
    }
    return MGPU_OK;
}

bool mgpu_staging_passes(const mgpu_staging_buffer *staging, mgpu_matrix from,
                         mgpu_column_transform how) {
    return mgpu_transform_is_free(from.type, how) && mgpu_staging_holds(staging, from);
}

mgpu_status mgpu_staging_in(mgpu_staging_buffer *staging, mgpu_matrix from,
                            mgpu_column_transform how, mgpu_rows *rows) {
    if (mgpu_staging_passes(staging, from, how)) {
        *rows = (mgpu_rows){.source = from, .scale = how.scale};
        return MGPU_OK;
    }
    MGPU_TRY(mgpu_staging_reserve(staging));
    *rows = converted_rows(staging, from.rows);
    return mgpu_staging_copy_in(staging, from, how, rows->source);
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

mgpu_status mgpu_staging_batch_in(mgpu_staging_buffer *staging, mgpu_column_transform how,
                                  int64_t count, mgpu_rows *rows) {
    const mgpu_rows from = *rows;
    if (mgpu_transform_is_free(from.source.type, how))
        return MGPU_OK;
    MGPU_TRY(mgpu_staging_reserve(staging));
    *rows = converted_rows(staging, count);
    return mgpu_rows_convert(staging->device, from, how, rows->source);
}

mgpu_status mgpu_staging_keep_in(mgpu_staging_buffer *staging, mgpu_matrix from, mgpu_rows *rows) {
    *rows = mgpu_rows_of(from);
    if (mgpu_staging_holds(staging, from))
        return MGPU_OK;
    MGPU_TRY(open_host_copies(staging, from));
    MGPU_TRY(reserve_once(staging, widest_row(staging), &staging->kept));
    rows->source = mgpu_matrix_packed(staging->kept, from.type, from.rows, from.cols);
    for (int64_t first = 0; first < from.rows; first += piece_rows(staging))
        MGPU_TRY(upload(staging, piece_of(staging, from, first),
                        piece_of(staging, rows->source, first)));
    return MGPU_OK;
}

mgpu_status mgpu_staging_start_out(mgpu_staging_buffer *staging, mgpu_matrix from,
                                   mgpu_column_transform how, mgpu_matrix to) {
    if (mgpu_staging_holds(staging, to))
        return convert(staging, from, how, to);
    MGPU_TRY(open_host_copies(staging, to));
    for (int64_t first = 0; first < to.rows; first += piece_rows(staging)) {
        const mgpu_matrix host = piece_of(staging, to, first),
                          piece = packed_like(staging->piece, host);
        MGPU_TRY(convert(staging, mgpu_matrix_rows(from, first, host.rows), from_row(how, first),
                         piece));
        MGPU_TRY(start_download(staging, host));
    }
    return MGPU_OK;
}

mgpu_status mgpu_staging_finish_out(mgpu_staging_buffer *staging, mgpu_status status) {
    for (int i = 0; i < MGPU_TRANSFER_SLOTS; i++) {
        const int slot = (staging->slot + 1) % MGPU_TRANSFER_SLOTS;
        if (status == MGPU_OK && staging->awaited[slot].data)
            status = claim_next_slot(staging);
        staging->awaited[staging->slot = slot] = (mgpu_matrix){0};
    }
    return status;
}

mgpu_status mgpu_staging_out(mgpu_staging_buffer *staging, mgpu_matrix from,
                             mgpu_column_transform how, mgpu_matrix to) {
    return mgpu_staging_finish_out(staging, mgpu_staging_start_out(staging, from, how, to));
}
