/* Operators with a tensor of indices. PyTorch writes an assignment to some columns, y[:, 0] = ...,
 * with them, and its indices then name the rows too. Each row may name only itself. */
#include "host/convert/onnx/call.h"

static int64_t number_at(mgpu_importer *im, mgpu_view indices, int64_t i) {
    const mgpu_cell cell = mgpu_view_at(indices, i);
    MGPU_ROWS_APART(im, im->terms[cell.term]->kind != MGPU_TERM_ROW_NUMBER);
    MGPU_SUPPORTED(im, im->terms[cell.term]->kind == MGPU_TERM_CONSTANT,
                   "its indices must not depend on the model's inputs");
    return mgpu_integer_of(mgpu_cell_number(im, cell));
}

static int64_t place_in(mgpu_importer *im, int64_t index, int64_t size) {
    MGPU_VALID(im, index >= -size && index < size, "an axis of %" PRId64 " has no index %" PRId64,
               size, index);
    return index < 0 ? index + size : index;
}

/* One row's share of indices whose rows lie along `axis`, with 0 for the coordinate that must be
 * the row's own number. */
static mgpu_nd own_row(mgpu_importer *im, mgpu_nd indices, int axis, int coordinate) {
    const int64_t depth = indices.dims[indices.rank - 1];
    const int64_t block = mgpu_nd_span(&indices, axis + 1, indices.rank);
    MGPU_ROWS_APART(im, indices.dims[axis] == (indices.row_axis == axis ? 1 : im->fixed_rows));
    const mgpu_cell zero = mgpu_view_at(mgpu_nd_number(im, 0).view, 0);
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, indices.view.count);
    for (int64_t i = 0; i < indices.view.count; i++) {
        cells[i] = mgpu_view_at(indices.view, i);
        if (i % depth != coordinate)
            continue;
        if (im->terms[cells[i].term]->kind != MGPU_TERM_ROW_NUMBER)
            MGPU_ROWS_APART(im, indices.dims[axis] == im->fixed_rows &&
                                    number_at(im, indices.view, i) == i / block % im->fixed_rows);
        cells[i] = zero;
    }
    indices.view = mgpu_view_of(im, cells, indices.view.count);
    return mgpu_nd_with_rows(im, indices, axis, 1);
}

/* The elements of `data` that an operator's indices name, and the shape that they make. */
typedef struct selection {
    mgpu_nd data, shape;
    int64_t *places;
} selection;

/* The last axis of the indices has coordinates along the first axes of the data. `rows` is where
 * the selection has its rows, if the data has none yet. */
static selection select_slices(mgpu_importer *im, mgpu_nd data, mgpu_nd indices, int rows) {
    const int lead = indices.rank - 1;
    MGPU_VALID(im, lead >= 0 && indices.dims[lead] >= 1 && indices.dims[lead] <= data.rank,
               "its indices do not suit its input");
    const int depth = (int)indices.dims[lead];
    if (data.row_axis == MGPU_NO_AXIS && rows != MGPU_NO_AXIS) {
        const int axis = mgpu_nd_axis(im, rows < lead ? 0 : rows - lead + depth, data.rank);
        data = mgpu_nd_with_rows(im, data, axis, 1);
    }
    selection s = {data, {.type = data.type, .row_axis = MGPU_NO_AXIS}, NULL};
    if (data.row_axis != MGPU_NO_AXIS && data.row_axis < depth) {
        s.shape.row_axis = indices.row_axis >= 0 ? indices.row_axis : rows >= 0 ? rows : 0;
        MGPU_ROWS_APART(im, s.shape.row_axis < lead && data.dims[data.row_axis] == 1);
        indices = own_row(im, indices, s.shape.row_axis, data.row_axis);
    } else {
        MGPU_ROWS_APART(im, indices.row_axis == MGPU_NO_AXIS);
        s.shape.row_axis = data.row_axis < 0 ? MGPU_NO_AXIS : data.row_axis - depth + lead;
    }
    mgpu_nd_check_rank(im, lead + data.rank - depth);
    for (int i = 0; i < lead + data.rank - depth; i++)
        s.shape.dims[s.shape.rank++] = i < lead ? indices.dims[i] : data.dims[i - lead + depth];
    s.shape.view.count = mgpu_nd_check_shape(im, s.shape.dims, s.shape.rank);
    s.places = MGPU_NEW(im, int64_t, s.shape.view.count);
    mgpu_importer_spend(im, 8 * indices.view.count);
    for (int64_t i = 0, slice = mgpu_nd_span(&data, depth, data.rank);
         i * slice < s.shape.view.count; i++) {
        int64_t first = 0;
        for (int j = 0; j < depth; j++)
            first = first * data.dims[j] +
                    place_in(im, number_at(im, indices.view, i * depth + j), data.dims[j]);
        for (int64_t k = 0; k < slice; k++)
            s.places[i * slice + k] = first * slice + k;
    }
    return s;
}

/* Each index is a coordinate along one axis, and its own place gives the others. */
static selection select_elements(mgpu_call *c, mgpu_nd data, mgpu_nd indices, int rows) {
    mgpu_importer *im = c->im;
    const int axis = mgpu_call_axis(c, 0, data.rank);
    MGPU_VALID(im, indices.rank == data.rank && rows < data.rank,
               "its indices do not suit its input");
    rows = data.row_axis >= 0 ? data.row_axis : indices.row_axis >= 0 ? indices.row_axis : rows;
    MGPU_ROWS_APART(im, axis != rows);
    if (rows != MGPU_NO_AXIS) {
        data = mgpu_nd_with_rows(im, data, rows, 1);
        indices = mgpu_nd_with_rows(im, indices, rows, 1);
    }
    selection s = {data, mgpu_nd_as(indices, data.type), MGPU_NEW(im, int64_t, indices.view.count)};
    mgpu_importer_spend(im, 8 * indices.view.count * data.rank);
    for (int64_t i = 0; i < indices.view.count; i++) {
        for (int j = 0; j < data.rank; j++) {
            const int64_t own = i / mgpu_nd_span(&indices, j + 1, data.rank) % indices.dims[j];
            s.places[i] =
                s.places[i] * data.dims[j] +
                place_in(im, j == axis ? number_at(im, indices.view, i) : own, data.dims[j]);
        }
    }
    return s;
}

enum { SLICES, ELEMENTS };

static selection selection_of(mgpu_call *c, int rows) {
    const mgpu_nd data = mgpu_call_input(c, 0), indices = mgpu_call_input(c, 1);
    MGPU_SUPPORTED(c->im, data.type != MGPU_ND_STRING, "mgpu does not compute with strings");
    return c->variant == SLICES ? select_slices(c->im, data, indices, rows)
                                : select_elements(c, data, indices, rows);
}

static mgpu_nd gather(mgpu_call *c) {
    MGPU_SUPPORTED(c->im, mgpu_call_int(c, "batch_dims", 0) == 0,
                   "mgpu does not support batch_dims");
    selection s = selection_of(c, MGPU_NO_AXIS);
    mgpu_cell *cells = MGPU_NEW(c->im, mgpu_cell, s.shape.view.count);
    for (int64_t i = 0; i < s.shape.view.count; i++)
        cells[i] = mgpu_view_at(s.data.view, s.places[i]);
    s.shape.view = mgpu_view_of(c->im, cells, s.shape.view.count);
    return s.shape;
}

static mgpu_nd scatter(mgpu_call *c) {
    mgpu_importer *im = c->im;
    MGPU_SUPPORTED(im, strcmp(mgpu_call_text(c, "reduction", "none"), "none") == 0,
                   "mgpu does not scatter with a reduction");
    mgpu_nd updates = mgpu_call_input(c, 2);
    selection s = selection_of(c, updates.row_axis);
    MGPU_VALID(im, updates.rank == s.shape.rank, "its updates do not suit its indices");
    if (s.shape.row_axis != MGPU_NO_AXIS)
        updates = mgpu_nd_with_rows(im, updates, s.shape.row_axis, s.shape.dims[s.shape.row_axis]);
    for (int i = 0; i < updates.rank; i++)
        MGPU_VALID(im, updates.dims[i] == s.shape.dims[i], "its updates do not suit its indices");
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, s.data.view.count);
    for (int64_t i = 0; i < s.data.view.count; i++)
        cells[i] = mgpu_view_at(s.data.view, i);
    for (int64_t i = 0; i < updates.view.count; i++)
        cells[s.places[i]] = mgpu_view_at(updates.view, i);
    s.data.view = mgpu_view_of(im, cells, s.data.view.count);
    return s.data;
}

/* clang-format off */
const mgpu_operator mgpu_scatter_operators[] = {
    {"GatherND", gather, 2, SLICES},   {"GatherElements", gather, 2, ELEMENTS},
    {"ScatterND", scatter, 3, SLICES}, {"ScatterElements", scatter, 3, ELEMENTS},
    {0}};
/* clang-format on */
