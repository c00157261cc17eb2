#include "host/convert/onnx/nd.h"

int64_t mgpu_nd_span(const mgpu_nd *x, int first, int end) {
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product = mgpu_size_mul(product, x->dims[i]);
    return product;
}

void mgpu_nd_check_rank(mgpu_importer *im, int64_t rank) {
    MGPU_VALID(im, rank <= MGPU_MAX_ONNX_RANK,
               "a tensor of %" PRId64 " dimensions passes the limit of %d", rank,
               MGPU_MAX_ONNX_RANK);
}

int64_t mgpu_nd_check_shape(mgpu_importer *im, const int64_t *dims, int64_t rank) {
    mgpu_nd_check_rank(im, rank);
    int64_t count = 1, bound = 1; /* an empty tensor's other sizes are looped over too */
    for (int i = 0; i < rank; i++) {
        MGPU_VALID(im, dims[i] >= 0, "a tensor cannot have a size of %" PRId64, dims[i]);
        count = mgpu_size_mul(count, dims[i]);
        bound = mgpu_size_mul(bound, mgpu_max(dims[i], 1));
    }
    MGPU_VALID(im, bound <= INT32_MAX, "a tensor passes the limit of %d numbers", INT32_MAX);
    mgpu_importer_spend(im, bound - count);
    return count;
}

int mgpu_nd_axis(mgpu_importer *im, int64_t axis, int rank) {
    MGPU_VALID(im, axis >= -rank && axis < rank, "%d dimensions have no axis %" PRId64, rank, axis);
    return (int)(axis < 0 ? axis + rank : axis);
}

mgpu_nd mgpu_nd_list(mgpu_importer *im, mgpu_nd_type type, const double *numbers, int64_t count) {
    return (mgpu_nd){type, 1, {count}, MGPU_NO_AXIS, mgpu_term_constant(im, numbers, count)};
}

mgpu_nd mgpu_nd_integers(mgpu_importer *im, const int64_t *integers, int64_t count) {
    double *numbers = MGPU_NEW(im, double, count);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (double)integers[i];
    return mgpu_nd_list(im, MGPU_ND_INT64, numbers, count);
}

mgpu_nd mgpu_nd_range(mgpu_importer *im, double first, double step, int64_t count) {
    double *numbers = MGPU_NEW(im, double, count);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = i > 0 ? first + (double)i * step : first;
    return mgpu_nd_list(im, MGPU_ND_UNTYPED, numbers, count);
}

mgpu_nd mgpu_nd_number(mgpu_importer *im, double number) {
    return mgpu_nd_drop_axes(mgpu_nd_range(im, number, 0, 1), 1);
}

mgpu_nd mgpu_nd_insert_axis(mgpu_importer *im, mgpu_nd x, int axis) {
    mgpu_nd_check_rank(im, x.rank + 1);
    for (int i = x.rank++; i > axis; i--)
        x.dims[i] = x.dims[i - 1];
    x.dims[axis] = 1;
    x.row_axis += x.row_axis >= axis;
    return x;
}

mgpu_nd mgpu_nd_drop_axes(mgpu_nd x, mgpu_axes axes) {
    mgpu_nd y = {.type = x.type, .row_axis = MGPU_NO_AXIS, .view = x.view};
    for (int i = 0; i < x.rank; i++) {
        if (axes >> i & 1)
            continue;
        y.row_axis = i == x.row_axis ? y.rank : y.row_axis;
        y.dims[y.rank++] = x.dims[i];
    }
    return y;
}

/* The cells of a tensor of y's shape, where a step along each axis is so many in `from`. */
static mgpu_view strided(mgpu_importer *im, mgpu_view from, const mgpu_nd *y,
                         const int64_t *strides) {
    const int64_t count = mgpu_nd_check_shape(im, y->dims, y->rank);
    bool is_same = count == from.count;
    for (int i = 0; i < y->rank; i++)
        is_same &= y->dims[i] == 1 || strides[i] == mgpu_nd_span(y, i + 1, y->rank);
    if (is_same)
        return from;
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, count);
    int64_t index[MGPU_MAX_ONNX_RANK] = {0}, place = 0;
    for (int64_t i = 0; i < count; i++) {
        cells[i] = mgpu_view_at(from, place);
        for (int axis = y->rank - 1; axis >= 0; axis--) {
            place += strides[axis];
            if (++index[axis] < y->dims[axis])
                break;
            place -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
    return mgpu_view_of(im, cells, count);
}

mgpu_nd mgpu_nd_transpose(mgpu_importer *im, mgpu_nd x, const int *order) {
    mgpu_nd y = x;
    int64_t strides[MGPU_MAX_ONNX_RANK] = {0};
    for (int i = 0; i < x.rank; i++) {
        y.dims[i] = x.dims[order[i]];
        strides[i] = mgpu_nd_span(&x, order[i] + 1, x.rank);
        y.row_axis = order[i] == x.row_axis ? i : y.row_axis;
    }
    y.view = strided(im, x.view, &y, strides);
    return y;
}

mgpu_nd mgpu_nd_take(mgpu_importer *im, mgpu_nd x, int axis, const int64_t *places, int64_t count,
                     mgpu_cell filler) {
    MGPU_ROWS_APART(im, axis != x.row_axis);
    mgpu_nd y = x;
    y.dims[axis] = count;
    const int64_t total = mgpu_nd_check_shape(im, y.dims, y.rank);
    const int64_t outer = mgpu_nd_span(&x, 0, axis), inner = mgpu_nd_span(&x, axis + 1, x.rank);
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, total), *next = cells;
    for (int64_t i = 0; i < outer; i++)
        for (int64_t j = 0; j < count; j++)
            for (int64_t k = 0, first = (i * x.dims[axis] + places[j]) * inner; k < inner; k++)
                *next++ = places[j] < 0 ? filler : mgpu_view_at(x.view, first + k);
    y.view = mgpu_view_of(im, cells, total);
    return y;
}

mgpu_nd mgpu_nd_slice(mgpu_importer *im, mgpu_nd x, int axis, int64_t first, int64_t step,
                      int64_t count) {
    int64_t *places = MGPU_NEW(im, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        places[i] = first + i * step;
    return mgpu_nd_take(im, x, axis, places, count, (mgpu_cell){0});
}

/* One row's share of a tensor that has a fixed batch's size along the axis, as the zeros that
 * stand for zeros_like(x) do. Every row's must be the same. */
static mgpu_nd share_of(mgpu_importer *im, mgpu_nd x, int axis, int64_t size) {
    MGPU_ROWS_APART(im, im->fixed_rows > 0 && x.dims[axis] == mgpu_size_mul(size, im->fixed_rows));
    if (im->fixed_rows == 1)
        return x;
    const mgpu_nd share = mgpu_nd_slice(im, x, axis, 0, 1, size);
    MGPU_ROWS_APART(im, !x.view.varies);
    const int64_t block = mgpu_nd_span(&share, axis, x.rank);
    mgpu_importer_spend(im, 8 * x.view.count);
    for (int64_t i = 0; i < x.view.count; i++) {
        const int64_t first = i / block / im->fixed_rows * block + i % block;
        MGPU_ROWS_APART(im, mgpu_cell_number(im, mgpu_view_at(x.view, i)) ==
                                mgpu_cell_number(im, mgpu_view_at(share.view, first)));
    }
    return share;
}

mgpu_nd mgpu_nd_with_rows(mgpu_importer *im, mgpu_nd x, int axis, int64_t size) {
    if (x.row_axis == MGPU_NO_AXIS) {
        x = share_of(im, x, axis, size);
        x.row_axis = axis;
    }
    MGPU_ROWS_APART(im, x.row_axis == axis && x.dims[axis] == size);
    return x;
}

/* Of tensors of one rank: one that has rows, or else the first. All must have them alike. */
static const mgpu_nd *find_rows(mgpu_importer *im, const mgpu_nd *tensors, int64_t count) {
    const mgpu_nd *found = tensors;
    for (const mgpu_nd *x = tensors; x < tensors + count; x++) {
        if (x->row_axis == MGPU_NO_AXIS)
            continue;
        found = found->row_axis == MGPU_NO_AXIS ? x : found;
        MGPU_ROWS_APART(im, x->row_axis == found->row_axis &&
                                x->dims[x->row_axis] == found->dims[x->row_axis]);
    }
    return found;
}

mgpu_nd mgpu_nd_concat(mgpu_importer *im, const mgpu_nd *parts, int64_t count, int axis) {
    for (int64_t p = 0; p < count; p++)
        MGPU_VALID(im, parts[p].rank == parts[0].rank, "its inputs' ranks differ");
    mgpu_nd y = *find_rows(im, parts, count);
    MGPU_ROWS_APART(im, axis != y.row_axis || count == 1);
    mgpu_view *views = MGPU_NEW(im, mgpu_view, count);
    y.dims[axis] = 0;
    for (int64_t p = 0; p < count; p++) {
        const mgpu_nd x = parts[p].row_axis == y.row_axis
                              ? parts[p]
                              : share_of(im, parts[p], y.row_axis, y.dims[y.row_axis]);
        for (int i = 0; i < y.rank; i++)
            MGPU_VALID(im, i == axis || x.dims[i] == y.dims[i], "its inputs' shapes differ");
        y.dims[axis] += x.dims[axis];
        views[p] = x.view;
    }
    const int64_t total = mgpu_nd_check_shape(im, y.dims, y.rank),
                  outer = mgpu_nd_span(&y, 0, axis);
    mgpu_importer_spend(im, mgpu_size_mul(outer, 4 * count));
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, total), *next = cells;
    for (int64_t i = 0; i < outer; i++)
        for (int64_t p = 0; p < count; p++)
            for (int64_t k = 0, block = views[p].count / outer; k < block; k++)
                *next++ = mgpu_view_at(views[p], i * block + k);
    y.view = mgpu_view_of(im, cells, total);
    return y;
}

static void stretch(mgpu_importer *im, mgpu_nd *x, mgpu_nd shape) {
    int64_t strides[MGPU_MAX_ONNX_RANK] = {0};
    for (int i = 0; i < x->rank; i++)
        strides[i] = x->dims[i] == 1 ? 0 : mgpu_nd_span(x, i + 1, x->rank);
    shape.type = x->type;
    shape.view = strided(im, x->view, &shape, strides);
    *x = shape;
}

void mgpu_nd_broadcast(mgpu_importer *im, mgpu_nd *tensors, int count, int shapes) {
    mgpu_nd *end = tensors + count + shapes;
    int rank = 0;
    for (const mgpu_nd *x = tensors; x < end; x++)
        rank = x->rank > rank ? x->rank : rank;
    for (mgpu_nd *x = tensors; x < end; x++)
        while (x->rank < rank)
            *x = mgpu_nd_insert_axis(im, *x, 0);
    mgpu_nd shape = *find_rows(im, tensors, count + shapes);
    const int rows = shape.row_axis;
    for (mgpu_nd *x = tensors; x < end; x++) {
        if (x->row_axis != rows && x->dims[rows] != 1) {
            MGPU_ROWS_APART(im, x->dims[rows] == mgpu_size_mul(shape.dims[rows], im->fixed_rows));
            if (x < tensors + count)
                *x = share_of(im, *x, rows, shape.dims[rows]);
            x->dims[rows] = shape.dims[rows];
        }
        for (int i = 0; i < rank; i++) {
            MGPU_VALID(im, x->dims[i] == shape.dims[i] || x->dims[i] == 1 || shape.dims[i] == 1,
                       "sizes of %" PRId64 " and %" PRId64 " do not broadcast", shape.dims[i],
                       x->dims[i]);
            shape.dims[i] = shape.dims[i] == 1 ? x->dims[i] : shape.dims[i];
        }
    }
    for (int i = 0; i < count; i++)
        stretch(im, &tensors[i], shape);
}

mgpu_nd mgpu_nd_pick(mgpu_importer *im, mgpu_nd x, int axis, const int64_t *indices,
                     int64_t count) {
    const int64_t size = x.dims[axis];
    int64_t *places = MGPU_NEW(im, int64_t, count);
    MGPU_ROWS_APART(im, axis != x.row_axis);
    for (int64_t i = 0; i < count; i++) {
        MGPU_VALID(im, indices[i] >= -size && indices[i] < size,
                   "an axis of %" PRId64 " has no index %" PRId64, size, indices[i]);
        places[i] = indices[i] < 0 ? indices[i] + size : indices[i];
    }
    return mgpu_nd_take(im, x, axis, places, count, (mgpu_cell){0});
}
