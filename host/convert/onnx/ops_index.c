/* Operators that pick, repeat or join elements. */
#include "host/convert/onnx/call.h"

static mgpu_nd concat(mgpu_call *c) {
    mgpu_nd *parts = MGPU_NEW(c->im, mgpu_nd, c->input_count);
    const int axis = mgpu_call_axis(c, 1, mgpu_call_input(c, 0).rank);
    for (int64_t i = 0; i < c->input_count; i++) {
        parts[i] = mgpu_call_input(c, i);
        MGPU_SUPPORTED(c->im, parts[i].type != MGPU_ND_STRING, "mgpu does not join strings");
    }
    return mgpu_nd_concat(c->im, parts, c->input_count, axis);
}

static mgpu_nd split(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const int axis = mgpu_call_axis(c, 0, x.rank);
    const mgpu_ints sizes = mgpu_call_ints(c, "split", 1);
    MGPU_ROWS_APART(c->im, axis != x.row_axis);
    MGPU_VALID(c->im,
               c->output_count > 0 && (!sizes.at || sizes.count == c->output_count) &&
                   mgpu_call_int(c, "num_outputs", c->output_count) == c->output_count,
               "it does not have an output for each part");
    int64_t left = x.dims[axis];
    for (int64_t i = 0, even = mgpu_ceil_div(left, c->output_count); i < c->output_count; i++) {
        const int64_t size = sizes.at ? sizes.at[i] : mgpu_min(even, left);
        MGPU_VALID(c->im, size >= 0 && size <= left, "its parts are larger than its input");
        mgpu_call_set_output(c, i, mgpu_nd_slice(c->im, x, axis, x.dims[axis] - left, 1, size));
        left -= size;
    }
    MGPU_VALID(c->im, left == 0, "its parts are smaller than its input");
    return *c->out[0];
}

static mgpu_nd slice_axis(mgpu_importer *im, mgpu_nd x, int axis, int64_t first, int64_t end,
                          int64_t step) {
    const int64_t size = x.dims[axis], back = step < 0;
    MGPU_VALID(im, step != 0, "its step is 0");
    step = mgpu_max(-INT32_MAX, mgpu_min(step, INT32_MAX));
    first = mgpu_min(mgpu_max(first < 0 ? first + size : first, 0), size - back);
    end = mgpu_min(mgpu_max(end < 0 ? end + size : end, -back), size - back);
    const int64_t distance = mgpu_max(0, back ? first - end : end - first);
    return mgpu_nd_slice(im, x, axis, first, step, mgpu_ceil_div(distance, back ? -step : step));
}

/* Entry i of `ends`, which on the axis of the rows may be the batch size. */
static int64_t end_of(mgpu_call *c, const mgpu_nd *x, int axis, int64_t i) {
    const mgpu_ints listed =
        c->opset < 10 ? mgpu_call_ints(c, "ends", MGPU_NO_INPUT) : (mgpu_ints){0};
    const mgpu_view given = c->opset < 10 ? (mgpu_view){0} : mgpu_call_constant(c, 2).view;
    MGPU_VALID(c->im, i < listed.count + given.count, "it lacks an end");
    if (listed.at)
        return listed.at[i];
    bool by_rows;
    const int64_t end = mgpu_integer_of(mgpu_cell_factor(c->im, mgpu_view_at(given, i), &by_rows));
    MGPU_ROWS_APART(c->im, !by_rows || (axis == x->row_axis && end >= x->dims[axis]));
    return by_rows ? INT64_MAX : end;
}

static mgpu_nd slice(mgpu_call *c) {
    mgpu_importer *im = c->im;
    mgpu_nd x = mgpu_call_input(c, 0);
    const mgpu_ints starts = mgpu_call_ints(c, "starts", 1), axes = mgpu_call_ints(c, "axes", 3);
    const mgpu_ints steps = mgpu_call_ints(c, NULL, 4);
    MGPU_VALID(im,
               starts.at && (!axes.at || axes.count == starts.count) &&
                   (!steps.at || steps.count == starts.count),
               "its lists differ in length");
    mgpu_call_axes(c, axes, x.rank);
    for (int64_t i = 0; i < starts.count; i++) {
        const int axis = mgpu_nd_axis(im, axes.at ? axes.at[i] : i, x.rank);
        const int64_t end = end_of(c, &x, axis, i), step = steps.at ? steps.at[i] : 1;
        const int64_t rows =
            im->fixed_rows > 0 ? mgpu_size_mul(im->fixed_rows, x.dims[axis]) : INT32_MAX;
        if (axis != x.row_axis || starts.at[i] != 0 || step != 1 || end < rows)
            x = slice_axis(im, x, axis, starts.at[i], end, step);
    }
    return x;
}

static mgpu_nd gather(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0), indices = mgpu_call_input(c, 1);
    const int axis = mgpu_call_axis(c, 0, x.rank);
    MGPU_ROWS_APART(im, axis != x.row_axis);
    if (indices.view.varies && axis == 0)
        return mgpu_nd_look_up(im, x, indices, mgpu_view_is_parameter(im, x.view));
    const mgpu_ints list = mgpu_call_ints(c, NULL, 1);
    mgpu_nd y = mgpu_nd_pick(im, x, axis, list.at, list.count);
    y.dims[axis] = 1;
    y = mgpu_nd_drop_axes(y, 1u << axis);
    for (int i = 0; i < indices.rank; i++) {
        y = mgpu_nd_insert_axis(im, y, axis + i);
        y.dims[axis + i] = indices.dims[i];
    }
    return y;
}

static mgpu_nd tile(mgpu_call *c) {
    mgpu_importer *im = c->im;
    mgpu_nd x = mgpu_call_input(c, 0);
    const mgpu_view repeats = mgpu_call_constant(c, 1).view;
    MGPU_VALID(im, repeats.count == x.rank, "it needs a count for each axis");
    for (int axis = 0; axis < x.rank; axis++) {
        bool by_rows;
        const int64_t times =
            mgpu_integer_of(mgpu_cell_factor(im, mgpu_view_at(repeats, axis), &by_rows));
        MGPU_VALID(im, times >= 0, "it cannot repeat %" PRId64 " times", times);
        const int64_t count = mgpu_size_mul(times, x.dims[axis]);
        int64_t *places = MGPU_NEW(im, int64_t, count);
        for (int64_t i = 0; i < count; i++)
            places[i] = i % x.dims[axis];
        if (times != 1)
            x = mgpu_nd_take(im, x, axis, places, count, (mgpu_cell){0});
        MGPU_ROWS_APART(im, !by_rows || x.row_axis == MGPU_NO_AXIS);
        x.row_axis = by_rows ? axis : x.row_axis;
    }
    return x;
}

typedef enum pad_mode { CONSTANT, EDGE, REFLECT, WRAP } pad_mode;

/* What a place before or after an axis of that size takes, or -1 for the constant. */
static int64_t padded_place(pad_mode mode, int64_t place, int64_t size) {
    if (place >= 0 && place < size)
        return place;
    if (mode == CONSTANT)
        return -1;
    if (mode == EDGE || size == 1)
        return place < 0 ? 0 : size - 1;
    const int64_t period = mode == WRAP ? size : 2 * size - 2;
    place = (place % period + period) % period;
    return place < size ? place : period - place;
}

static mgpu_nd pad_axis(mgpu_importer *im, mgpu_nd x, int axis, int64_t before, int64_t after,
                        pad_mode mode, mgpu_cell filler) {
    const int64_t size = x.dims[axis];
    MGPU_ROWS_APART(im, axis != x.row_axis);
    MGPU_VALID(im,
               before >= -size && after >= -size && before <= INT32_MAX && after <= INT32_MAX &&
                   before + size + after >= 0,
               "its pads do not fit its input");
    MGPU_SUPPORTED(im, mode == CONSTANT || (size > 0 && before >= 0 && after >= 0),
                   "mgpu crops only in constant mode");
    const int64_t count = before + size + after;
    int64_t *places = MGPU_NEW(im, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        places[i] = padded_place(mode, i - before, size);
    return mgpu_nd_take(im, x, axis, places, count, filler);
}

static mgpu_nd pad(mgpu_call *c) {
    static const char *const modes[] = {"constant", "edge", "reflect", "wrap"};
    mgpu_importer *im = c->im;
    mgpu_nd x = mgpu_call_input(c, 0);
    const char *name = mgpu_call_text(c, "mode", "constant");
    pad_mode mode = CONSTANT;
    for (; strcmp(name, modes[mode]) != 0; mode++)
        MGPU_SUPPORTED(im, mode < WRAP, "mgpu does not pad in the mode '%.40s'", name);
    const mgpu_ints pads = mgpu_call_ints(c, "pads", 1), axes = mgpu_call_ints(c, NULL, 3);
    const int64_t count = axes.at ? axes.count : x.rank;
    MGPU_VALID(im, pads.count == 2 * count, "it needs two pads for each axis");
    mgpu_call_axes(c, axes, x.rank);
    const mgpu_nd filler =
        mgpu_nd_number(im, mgpu_call_number(c, 2, mgpu_call_float(c, "value", 0)));
    for (int64_t i = 0; i < count; i++)
        if (pads.at[i] != 0 || pads.at[count + i] != 0)
            x = pad_axis(im, x, mgpu_nd_axis(im, axes.at ? axes.at[i] : i, x.rank), pads.at[i],
                         pads.at[count + i], mode, mgpu_view_at(filler.view, 0));
    return x;
}

/* clang-format off */
const mgpu_operator mgpu_index_operators[] = {
    {"Concat", concat, MGPU_ANY_INPUTS, 0}, {"Split", split, 2, 0}, {"Slice", slice, 5, 0},
    {"Gather", gather, 2, 0},               {"Tile", tile, 2, 0},   {"Pad", pad, 4, 0},
    {0}};
/* clang-format on */
