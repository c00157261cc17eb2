/* Operators that make constants, read shapes, or change a shape and no element. */
#include <math.h>

#include "host/convert/onnx/call.h"

static mgpu_nd identity(mgpu_call *c) {
    return mgpu_call_input(c, 0);
}

static mgpu_nd dropout(mgpu_call *c) {
    const double ratio = mgpu_call_number(c, 1, mgpu_call_float(c, "ratio", 0.5f));
    const bool trains =
        c->opset < 7 ? !mgpu_call_int(c, "is_test", 0) : mgpu_call_number(c, 2, 0) != 0;
    mgpu_call_attribute(c, "seed");
    MGPU_SUPPORTED(c->im, !trains || ratio == 0,
                   "it is in training mode, and so random; export the network in evaluation mode");
    return mgpu_call_input(c, 0);
}

/* ---- Constants ---- */

static mgpu_nd constant(mgpu_call *c) {
    mgpu_importer *im = c->im;
    if (mgpu_call_attribute(c, "value_float"))
        return mgpu_nd_as(mgpu_nd_number(im, mgpu_call_float(c, "value_float", 0)), MGPU_ND_FLOAT);
    if (mgpu_call_attribute(c, "value_int"))
        return mgpu_nd_as(mgpu_nd_number(im, (double)mgpu_call_int(c, "value_int", 0)),
                          MGPU_ND_INT64);
    if (mgpu_call_attribute(c, "value_floats"))
        return mgpu_call_floats(c, "value_floats");
    const mgpu_ints list = mgpu_call_ints(c, "value_ints", MGPU_NO_INPUT);
    if (list.at)
        return mgpu_nd_integers(im, list.at, list.count);
    const Mgpu__Onnx__Attribute *value = mgpu_call_attribute(c, "value");
    MGPU_SUPPORTED(im, value && value->t, "mgpu reads only constants that are dense numbers");
    return mgpu_nd_read(im, value->t);
}

static bool is_batch_size(const mgpu_call *c, int input) {
    const mgpu_view view = mgpu_call_constant(c, input).view;
    bool by_rows = false;
    return view.count == 1 && mgpu_cell_factor(c->im, mgpu_view_at(view, 0), &by_rows) == 1 &&
           by_rows;
}

static mgpu_nd range(mgpu_call *c) {
    const mgpu_nd_type type = mgpu_call_input(c, 0).type;
    const double first = mgpu_call_number(c, 0, 0), step = mgpu_call_number(c, 2, 1);
    if (first == 0 && step == 1 && is_batch_size(c, 1)) {
        const mgpu_term number = {.kind = MGPU_TERM_ROW_NUMBER, .cols = 1};
        return (mgpu_nd){type, 1, {1}, 0, mgpu_term_add(c->im, number)};
    }
    const double count = ceil((mgpu_call_number(c, 1, 0) - first) / step);
    MGPU_VALID(c->im, isfinite(count), "its range has no end");
    mgpu_nd y = mgpu_nd_range(c->im, first, step, mgpu_max(0, mgpu_integer_of(count)));
    if (type == MGPU_ND_FLOAT)
        y.view = mgpu_fold_to_float(c->im, y.view);
    return mgpu_nd_as(y, type);
}

/* ---- Shapes as tensors. An open batch size is a symbol in them. ---- */

static mgpu_nd sizes_of(mgpu_importer *im, const mgpu_nd *x) {
    double *sizes = MGPU_NEW(im, double, x->rank);
    bool *by_rows = MGPU_NEW(im, bool, x->rank);
    for (int i = 0; i < x->rank; i++) {
        by_rows[i] = i == x->row_axis && im->fixed_rows == 0;
        sizes[i] =
            (double)x->dims[i] * (i == x->row_axis && !by_rows[i] ? (double)im->fixed_rows : 1);
    }
    const mgpu_nd y = mgpu_nd_list(im, MGPU_ND_INT64, sizes, x->rank);
    im->terms[y.view.term]->by_rows = by_rows;
    return y;
}

static int64_t bound_in(int64_t place, int rank) {
    return mgpu_max(0, mgpu_min(place < 0 ? place + rank : place, rank));
}

static mgpu_nd shape(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const int64_t first = bound_in(mgpu_call_int(c, "start", 0), x.rank);
    const int64_t end = bound_in(mgpu_call_int(c, "end", x.rank), x.rank);
    return mgpu_nd_slice(c->im, sizes_of(c->im, &x), 0, first, 1, mgpu_max(0, end - first));
}

static mgpu_nd size(mgpu_call *c) {
    mgpu_nd x = mgpu_call_input(c, 0);
    x = (mgpu_nd){.rank = 1,
                  .dims = {x.view.count},
                  .row_axis = x.row_axis == MGPU_NO_AXIS ? MGPU_NO_AXIS : 0};
    return mgpu_nd_drop_axes(sizes_of(c->im, &x), 1);
}

/* The shape that an input lists, with its sizes unchecked. */
static mgpu_nd listed_shape(const mgpu_call *c, int input) {
    const mgpu_view list = mgpu_call_constant(c, input).view;
    mgpu_nd y = {.row_axis = MGPU_NO_AXIS};
    mgpu_nd_check_rank(c->im, list.count);
    for (; y.rank < list.count; y.rank++) {
        bool by_rows;
        y.dims[y.rank] =
            mgpu_integer_of(mgpu_cell_factor(c->im, mgpu_view_at(list, y.rank), &by_rows));
        MGPU_ROWS_APART(c->im, !by_rows || y.row_axis == MGPU_NO_AXIS);
        y.row_axis = by_rows ? y.rank : y.row_axis;
    }
    return y;
}

static mgpu_nd expand_to(mgpu_call *c, mgpu_nd x, int input) {
    mgpu_nd both[] = {x, listed_shape(c, input)};
    mgpu_nd_check_shape(c->im, both[1].dims, both[1].rank);
    mgpu_nd_broadcast(c->im, both, 1, 1);
    return both[0];
}

static mgpu_nd expand(mgpu_call *c) {
    return expand_to(c, mgpu_call_input(c, 0), 1);
}

static mgpu_nd constant_of_shape(mgpu_call *c) {
    const Mgpu__Onnx__Attribute *value = mgpu_call_attribute(c, "value");
    mgpu_nd x = value && value->t ? mgpu_nd_read(c->im, value->t)
                                  : mgpu_nd_as(mgpu_nd_number(c->im, 0), MGPU_ND_FLOAT);
    MGPU_VALID(c->im, x.view.count == 1, "its value must be one number");
    x.rank = 0;
    return expand_to(c, x, 0);
}

/* ---- Reshaping ---- */

/* Where the rows lie in y, whose sizes are for a whole fixed batch. One row may lie on any of
 * several axes, and then takes one of its own if there is one. */
static void find_fixed_rows(mgpu_importer *im, mgpu_nd *y, int64_t before) {
    for (int i = y->rank - 1; i >= 0; i--)
        if (mgpu_nd_span(y, 0, i) == before && y->dims[i] % im->fixed_rows == 0)
            y->row_axis = i;
    if (y->row_axis != MGPU_NO_AXIS)
        y->dims[y->row_axis] /= im->fixed_rows;
}

static mgpu_nd without_ones(mgpu_nd x) {
    mgpu_axes ones = 0;
    for (int i = 0; i < x.rank; i++)
        ones |= (unsigned)(x.dims[i] == 1) << i;
    return mgpu_nd_drop_axes(x, ones);
}

/* Optimizers write a Transpose that moves only axes of size 1 as a Reshape, and a batch of one row
 * is such an axis. Gives the axis that the row would then lie on, unless it has one anyway. */
static int transposed_row(const mgpu_importer *im, const mgpu_nd *x, const mgpu_nd *y) {
    const mgpu_nd from = without_ones(*x), to = without_ones(*y);
    if (im->fixed_rows != 1 || x->row_axis == MGPU_NO_AXIS || x->dims[x->row_axis] != 1 ||
        x->rank != y->rank || memcmp(from.dims, to.dims, sizeof to.dims) != 0)
        return MGPU_NO_AXIS;
    int axis = MGPU_NO_AXIS;
    for (int i = y->rank - 1; i >= 0; i--) {
        if (y->dims[i] == 1 && mgpu_nd_span(y, 0, i) == mgpu_nd_span(x, 0, x->row_axis))
            return MGPU_NO_AXIS;
        axis = y->dims[i] == 1 ? i : axis;
    }
    return axis;
}

/* Rows stay apart if as many elements come before their axis as did. */
static mgpu_nd reshape_as(mgpu_importer *im, mgpu_nd x, mgpu_nd y) {
    const bool has_rows = x.row_axis != MGPU_NO_AXIS;
    const int64_t before = mgpu_nd_span(&x, 0, x.row_axis);
    if (has_rows && im->fixed_rows > 0)
        find_fixed_rows(im, &y, before);
    if (y.row_axis == MGPU_NO_AXIS)
        MGPU_ROWS_APART(im, !has_rows || (im->fixed_rows == 1 && x.view.count == 1));
    else
        MGPU_ROWS_APART(im, has_rows && mgpu_nd_span(&y, 0, y.row_axis) == before);
    MGPU_VALID(im, mgpu_nd_check_shape(im, y.dims, y.rank) == x.view.count,
               "its input does not have the elements for that shape");
    y.type = x.type;
    y.view = x.view;
    return y;
}

/* The factor by which an axis is longer in the file than in `dims`; 1 for an open batch. */
static int64_t rows_on(const mgpu_importer *im, const mgpu_nd *x, int first, int end) {
    return x->row_axis >= first && x->row_axis < end ? mgpu_max(1, im->fixed_rows) : 1;
}

static void infer_size(mgpu_importer *im, const mgpu_nd *x, mgpu_nd *y, int axis) {
    y->dims[axis] = 1;
    for (int i = 0; i < y->rank; i++)
        MGPU_VALID(im, y->dims[i] > 0, "it cannot infer a size beside one of %" PRId64, y->dims[i]);
    const int64_t total = mgpu_size_mul(x->view.count, rows_on(im, x, 0, x->rank));
    const int64_t others = mgpu_nd_span(y, 0, y->rank);
    const bool takes_rows =
        x->row_axis != MGPU_NO_AXIS && im->fixed_rows == 0 && y->row_axis == MGPU_NO_AXIS;
    MGPU_ROWS_APART(im, !takes_rows || total % others == 0);
    y->dims[axis] = total / others;
    y->row_axis = takes_rows ? axis : y->row_axis;
}

static mgpu_nd reshape(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0);
    const bool copies_sizes = !mgpu_call_int(c, "allowzero", 0);
    mgpu_nd y = listed_shape(c, 1);
    int inferred = MGPU_NO_AXIS;
    for (int i = 0; i < y.rank; i++) {
        MGPU_VALID(im, y.dims[i] >= -1, "a tensor cannot have a size of %" PRId64, y.dims[i]);
        inferred = y.dims[i] == -1 ? i : inferred;
        if (y.dims[i] != 0 || !copies_sizes)
            continue;
        MGPU_VALID(im, i < x.rank, "it copies a size that its input lacks");
        y.dims[i] = mgpu_size_mul(x.dims[i], rows_on(im, &x, i, i + 1));
        if (i == x.row_axis && im->fixed_rows == 0) {
            MGPU_ROWS_APART(im, y.row_axis == MGPU_NO_AXIS);
            y.row_axis = i;
        }
    }
    if (inferred != MGPU_NO_AXIS)
        infer_size(im, &x, &y, inferred);
    const int moved = inferred == MGPU_NO_AXIS ? transposed_row(im, &x, &y) : MGPU_NO_AXIS;
    im->has_other_reading |= moved != MGPU_NO_AXIS;
    if (moved == MGPU_NO_AXIS || !im->is_other_reading)
        return reshape_as(im, x, y);
    y.type = x.type, y.row_axis = moved, y.view = x.view;
    return y;
}

static mgpu_nd flatten(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const int axis = mgpu_call_int(c, "axis", 1) == x.rank ? x.rank : mgpu_call_axis(c, 1, x.rank);
    const int rows = x.row_axis == MGPU_NO_AXIS ? MGPU_NO_AXIS : x.row_axis >= axis;
    MGPU_ROWS_APART(c->im, mgpu_nd_span(&x, rows == 1 ? axis : 0, x.row_axis) == 1);
    return (mgpu_nd){
        x.type, 2, {mgpu_nd_span(&x, 0, axis), mgpu_nd_span(&x, axis, x.rank)}, rows, x.view};
}

/* Only a batch that is fixed at one row can lose its axis. */
static mgpu_nd squeeze(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const mgpu_ints list = mgpu_call_ints(c, "axes", 1);
    mgpu_axes axes = mgpu_call_axes(c, list, x.rank);
    mgpu_axes axis = 1;
    for (int i = 0; i < x.rank; i++, axis *= 2) {
        const bool may_go = i != x.row_axis || c->im->fixed_rows == 1;
        if (list.count == 0 && x.dims[i] == 1 && may_go)
            axes |= axis;
        MGPU_ROWS_APART(c->im, may_go || !(axes & axis));
        MGPU_VALID(c->im, x.dims[i] == 1 || !(axes & axis), "its axis %d is not of size 1", i);
    }
    return mgpu_nd_drop_axes(x, axes);
}

/* A batch of one row that was merged with its columns gets an axis of its own again. */
static mgpu_nd with_new_axis(mgpu_importer *im, mgpu_nd x, int axis) {
    const bool takes_row = im->fixed_rows == 1 && axis == x.row_axis && x.dims[axis] > 1;
    x = mgpu_nd_insert_axis(im, x, axis);
    x.row_axis -= takes_row;
    return x;
}

static mgpu_nd unsqueeze(mgpu_call *c) {
    mgpu_nd x = mgpu_call_input(c, 0);
    const mgpu_ints list = mgpu_call_ints(c, "axes", 1);
    mgpu_nd_check_rank(c->im, x.rank + list.count);
    const mgpu_axes axes = mgpu_call_axes(c, list, x.rank + (int)list.count);
    for (int i = 0; i < MGPU_MAX_ONNX_RANK; i++)
        if (axes >> i & 1)
            x = with_new_axis(c->im, x, i);
    return x;
}

static mgpu_nd transpose(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const mgpu_ints list = mgpu_call_ints(c, "perm", MGPU_NO_INPUT);
    MGPU_VALID(c->im, !list.at || mgpu_call_axes(c, list, x.rank) == mgpu_axes_between(0, x.rank),
               "it does not order all its input's axes");
    int order[MGPU_MAX_ONNX_RANK] = {0};
    for (int i = 0; i < x.rank; i++)
        order[i] = list.at ? mgpu_nd_axis(c->im, list.at[i], x.rank) : x.rank - 1 - i;
    return mgpu_nd_transpose(c->im, x, order);
}

/* clang-format off */
const mgpu_operator mgpu_shape_operators[] = {
    {"Identity", identity, 1, 0}, {"Dropout", dropout, 3, 0},     {"Constant", constant, 0, 0},
    {"Range", range, 3, 0},       {"Shape", shape, 1, 0},         {"Size", size, 1, 0},
    {"Expand", expand, 2, 0},     {"Reshape", reshape, 2, 0},     {"Flatten", flatten, 1, 0},
    {"Squeeze", squeeze, 2, 0},   {"Unsqueeze", unsqueeze, 2, 0}, {"Transpose", transpose, 1, 0},
    {"ConstantOfShape", constant_of_shape, 1, 0},
    {0}};
/* clang-format on */
