#include "host/data/staging_buffer.h"

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "kernels/convert.h"

/* A copy of this size takes far longer than starting it, and the host packs the next meanwhile. */
enum { PIECE_BYTES = 4 << 20 };

void mgpu_port_init(mgpu_port *port, mgpu_device *device, const char *what, int64_t max_rows,
                    int64_t cols) {
    *port = (mgpu_port){.device = device, .what = what, .max_rows = max_rows, .cols = cols};
}

static void close_crossing(mgpu_port *port) {
    if (port->uploader.landing)
        port->device->backend->uploads->close(port->device, &port->uploader);
    mgpu_device_free(port->device, port->uploader.landing);
    mgpu_device_free(port->device, port->piece);
    port->uploader = (mgpu_uploader){0};
    port->piece = NULL;
}

void mgpu_port_release(mgpu_port *port) {
    close_crossing(port);
    mgpu_device_free(port->device, port->floats);
    mgpu_device_free(port->device, port->kept);
}

static mgpu_status reserve_once(const mgpu_port *port, int64_t row_bytes, void **buffer) {
    return *buffer ? MGPU_OK
                   : mgpu_device_reserve(port->device, port->what,
                                         mgpu_size_mul(port->max_rows, row_bytes), buffer);
}

/* Kernels read 16 bytes at a time where those are aligned. One column is a plain array. */
static int64_t floats_a_row(const mgpu_port *port) {
    return port->cols == 1 ? 1 : mgpu_round_up(port->cols, 4);
}

mgpu_status mgpu_port_reserve(mgpu_port *port) {
    return reserve_once(port, floats_a_row(port) * (int64_t)sizeof(float), &port->floats);
}

static mgpu_rows converted_rows(const mgpu_port *port, int64_t rows) {
    return mgpu_rows_of(
        mgpu_matrix_strided(port->floats, MGPU_F32, rows, port->cols, floats_a_row(port)));
}

static mgpu_status convert(const mgpu_port *port, mgpu_matrix from, mgpu_recast how,
                           mgpu_matrix to) {
    const mgpu_convert_args args = {.from = from, .how = how, .to = to};
    return to.rows > 0 ? port->device->backend->convert(port->device, &args) : MGPU_OK;
}

/* ---- Host arrays ---- */

static int64_t widest_row(const mgpu_port *port) {
    return port->cols * (int64_t)sizeof(double);
}

static int64_t piece_rows(const mgpu_port *port) {
    return mgpu_max(1, mgpu_min(port->max_rows, PIECE_BYTES / widest_row(port)));
}

static mgpu_status build_crossing(mgpu_port *port) {
    mgpu_uploader *u = &port->uploader;
    u->bytes = piece_rows(port) * widest_row(port);
    MGPU_TRY(mgpu_device_reserve(port->device, port->what, u->bytes, &port->piece));
    MGPU_TRY(mgpu_device_reserve(port->device, port->what, u->bytes, &u->landing));
    return port->device->backend->uploads->open(port->device, u);
}

static mgpu_status open_crossing(mgpu_port *port, mgpu_matrix host) {
    mgpu_location location;
    MGPU_TRY(port->device->backend->locate(port->device, host.data, &location));
    MGPU_REQUIRE(location.host_reads,
                 "the array of %s is on another GPU than %s; copy it there, or use a model on that "
                 "GPU",
                 port->what, port->device->info.name);
    const mgpu_status status = port->piece ? MGPU_OK : build_crossing(port);
    if (status != MGPU_OK)
        close_crossing(port);
    return status;
}

static mgpu_matrix piece_of(const mgpu_port *port, mgpu_matrix m, int64_t first) {
    return mgpu_matrix_rows(m, first, mgpu_min(piece_rows(port), m.rows - first));
}

static mgpu_recast from_row(mgpu_recast how, int64_t first) {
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
static mgpu_status claim_next_slot(mgpu_port *port) {
    const int slot = port->slot = (port->slot + 1) % MGPU_UPLOAD_SLOTS;
    const mgpu_matrix to = port->awaited[slot];
    port->awaited[slot] = (mgpu_matrix){0};
    MGPU_TRY(port->device->backend->uploads->claim(port->device, &port->uploader, slot));
    if (to.data)
        copy_on_host(to, packed_like(port->uploader.slots[slot], to));
    return MGPU_OK;
}

/* `to` is device memory with no gaps. */
static mgpu_status upload(mgpu_port *port, mgpu_matrix from, mgpu_matrix to) {
    MGPU_TRY(claim_next_slot(port));
    mgpu_matrix pinned = to;
    pinned.data = port->uploader.slots[port->slot];
    copy_on_host(pinned, from);
    return port->device->backend->uploads->send(port->device, &port->uploader, port->slot, to.data,
                                                mgpu_matrix_span(to));
}

/* From the port's piece, which is packed like `to`. A slot that brings nothing needs no claim, as
 * the copies of one uploader keep their order. */
static mgpu_status start_download(mgpu_port *port, mgpu_matrix to) {
    const int slot = (port->slot + 1) % MGPU_UPLOAD_SLOTS;
    if (port->awaited[slot].data)
        MGPU_TRY(claim_next_slot(port));
    port->slot = slot;
    port->awaited[slot] = to;
    return port->device->backend->uploads->receive(port->device, &port->uploader, slot, port->piece,
                                                   mgpu_matrix_span(packed_like(NULL, to)));
}

/* ---- Any array ---- */

mgpu_status mgpu_port_copy_in(mgpu_port *port, mgpu_matrix from, mgpu_recast how, mgpu_matrix to) {
    if (mgpu_port_holds(port, from))
        return convert(port, from, how, mgpu_matrix_rows(to, 0, from.rows));
    MGPU_TRY(open_crossing(port, from));
    for (int64_t first = 0; first < from.rows; first += piece_rows(port)) {
        const mgpu_matrix host = piece_of(port, from, first),
                          piece = packed_like(port->piece, host);
        MGPU_TRY(upload(port, host, piece));
        MGPU_TRY(
            convert(port, piece, from_row(how, first), mgpu_matrix_rows(to, first, host.rows)));
    }
    return MGPU_OK;
}

bool mgpu_port_passes(const mgpu_port *port, mgpu_matrix from, mgpu_recast how) {
    return mgpu_recast_is_free(from.type, how) && mgpu_port_holds(port, from);
}

mgpu_status mgpu_port_in(mgpu_port *port, mgpu_matrix from, mgpu_recast how, mgpu_rows *rows) {
    if (mgpu_port_passes(port, from, how)) {
        *rows = (mgpu_rows){.source = from, .scale = how.scale};
        return MGPU_OK;
    }
    MGPU_TRY(mgpu_port_reserve(port));
    *rows = converted_rows(port, from.rows);
    return mgpu_port_copy_in(port, from, how, rows->source);
}

mgpu_status mgpu_rows_convert(mgpu_device *device, mgpu_rows rows, mgpu_recast how,
                              mgpu_matrix to) {
    const int64_t first = rows.first.value;
    const mgpu_convert_args args = {
        .from = rows.index ? rows.source : mgpu_matrix_rows(rows.source, first, to.rows),
        .index = rows.index ? rows.index + first : NULL,
        .how = how,
        .to = to};
    return device->backend->convert(device, &args);
}

mgpu_status mgpu_port_batch_in(mgpu_port *port, mgpu_recast how, int64_t count, mgpu_rows *rows) {
    const mgpu_rows from = *rows;
    if (mgpu_recast_is_free(from.source.type, how))
        return MGPU_OK;
    MGPU_TRY(mgpu_port_reserve(port));
    *rows = converted_rows(port, count);
    return mgpu_rows_convert(port->device, from, how, rows->source);
}

mgpu_status mgpu_port_keep_in(mgpu_port *port, mgpu_matrix from, mgpu_rows *rows) {
    *rows = mgpu_rows_of(from);
    if (mgpu_port_holds(port, from))
        return MGPU_OK;
    MGPU_TRY(open_crossing(port, from));
    MGPU_TRY(reserve_once(port, widest_row(port), &port->kept));
    rows->source = mgpu_matrix_packed(port->kept, from.type, from.rows, from.cols);
    for (int64_t first = 0; first < from.rows; first += piece_rows(port))
        MGPU_TRY(upload(port, piece_of(port, from, first), piece_of(port, rows->source, first)));
    return MGPU_OK;
}

mgpu_status mgpu_port_start_out(mgpu_port *port, mgpu_matrix from, mgpu_recast how,
                                mgpu_matrix to) {
    if (mgpu_port_holds(port, to))
        return convert(port, from, how, to);
    MGPU_TRY(open_crossing(port, to));
    for (int64_t first = 0; first < to.rows; first += piece_rows(port)) {
        const mgpu_matrix host = piece_of(port, to, first), piece = packed_like(port->piece, host);
        MGPU_TRY(
            convert(port, mgpu_matrix_rows(from, first, host.rows), from_row(how, first), piece));
        MGPU_TRY(start_download(port, host));
    }
    return MGPU_OK;
}

mgpu_status mgpu_port_finish_out(mgpu_port *port, mgpu_status status) {
    for (int i = 0; i < MGPU_UPLOAD_SLOTS; i++) {
        const int slot = (port->slot + 1) % MGPU_UPLOAD_SLOTS;
        if (status == MGPU_OK && port->awaited[slot].data)
            status = claim_next_slot(port);
        port->awaited[port->slot = slot] = (mgpu_matrix){0};
    }
    return status;
}

mgpu_status mgpu_port_out(mgpu_port *port, mgpu_matrix from, mgpu_recast how, mgpu_matrix to) {
    return mgpu_port_finish_out(port, mgpu_port_start_out(port, from, how, to));
}
