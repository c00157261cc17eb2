/* Operators along axes: reductions and softmax. */
#include <float.h>

#include "host/convert/onnx/call.h"

#define F(name) MGPU_FUNCTION_##name

enum { SUM, MEAN, MAX, MIN, PRODUCT, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

/* Halves times halves, so that it takes few nodes. */
static mgpu_nd product_along(mgpu_importer *im, mgpu_nd x, int axis) {
    MGPU_ROWS_APART(im, axis != x.row_axis);
    MGPU_SUPPORTED(im, x.view.count > 0, "its input is empty");
    while (x.dims[axis] > 1) {
        const int64_t half = x.dims[axis] / 2;
        const mgpu_nd parts[] = {mgpu_nd_binary(im, F(mul), mgpu_nd_slice(im, x, axis, 0, 1, half),
                                                mgpu_nd_slice(im, x, axis, half, 1, half)),
                                 mgpu_nd_slice(im, x, axis, 2 * half, 1, x.dims[axis] % 2)};
        x = mgpu_nd_concat(im, parts, 2, axis);
    }
    return x;
}

static mgpu_nd negative(mgpu_importer *im, mgpu_nd x) {
    const mgpu_nd_type type = x.type;
    MGPU_SUPPORTED(im, type != MGPU_ND_STRING, "mgpu does not compute with strings");
    return mgpu_nd_as(mgpu_nd_unary(im, F(neg), mgpu_nd_as(x, MGPU_ND_DOUBLE)), type);
}

/* An infinite maximum is not taken off, which would give NaN. */
static mgpu_nd log_sum_exp(mgpu_importer *im, mgpu_nd x, mgpu_axes axes) {
    mgpu_nd top = mgpu_nd_along(im, MGPU_ROW_MAX, x, axes);
    top = mgpu_nd_with(im, F(min), mgpu_nd_with(im, F(max), top, -FLT_MAX), FLT_MAX);
    const mgpu_nd terms = mgpu_nd_unary(im, F(exp), mgpu_nd_binary(im, F(sub), x, top));
    return mgpu_nd_binary(
        im, F(add), mgpu_nd_unary(im, F(log), mgpu_nd_along(im, MGPU_ROW_SUM, terms, axes)), top);
}

static mgpu_nd reduced(mgpu_importer *im, int kind, mgpu_nd x, mgpu_axes axes) {
    switch (kind) {
    case SUM:
        return mgpu_nd_along(im, MGPU_ROW_SUM, x, axes);
    case MEAN:
        return mgpu_nd_along(im, MGPU_ROW_MEAN, x, axes);
    case MAX:
        return mgpu_nd_along(im, MGPU_ROW_MAX, x, axes);
    case MIN:
        return negative(im, reduced(im, MAX, negative(im, x), axes));
    case L1:
        return reduced(im, SUM, mgpu_nd_unary(im, F(abs), x), axes);
    case L2:
        return mgpu_nd_unary(im, F(sqrt), reduced(im, SUM_SQUARE, x, axes));
    case SUM_SQUARE:
        return reduced(im, SUM, mgpu_nd_binary(im, F(mul), x, x), axes);
    case LOG_SUM:
        return mgpu_nd_unary(im, F(log), reduced(im, SUM, x, axes));
    case LOG_SUM_EXP:
        return log_sum_exp(im, x, axes);
    default:
        for (int i = 0; i < x.rank; i++)
            x = axes >> i & 1 ? product_along(im, x, i) : x;
        return x;
    }
}

static mgpu_nd reduce(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const bool rounds = c->variant == MEAN || c->variant == L2 || c->variant >= LOG_SUM;
    MGPU_SUPPORTED(c->im, !rounds || mgpu_nd_type_is_real(x.type),
                   "mgpu takes it only of floating-point numbers");
    mgpu_axes axes = mgpu_call_axes(c, mgpu_call_ints(c, "axes", 1), x.rank);
    if (!mgpu_call_int(c, "noop_with_empty_axes", 0) && axes == 0)
        axes = mgpu_axes_between(0, x.rank);
    return mgpu_nd_drop_axes(reduced(c->im, c->variant, x, axes),
                             mgpu_call_int(c, "keepdims", 1) ? 0 : axes);
}

static mgpu_nd global_pool(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    MGPU_VALID(c->im, x.rank >= 2, "its input has no channels");
    return reduced(c->im, c->variant, x, mgpu_axes_between(2, x.rank));
}

static mgpu_nd arg_extreme(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const int axis = mgpu_call_axis(c, 0, x.rank);
    const mgpu_nd y = mgpu_nd_argmax(c->im, c->variant == MIN ? negative(c->im, x) : x, axis,
                                     mgpu_call_int(c, "select_last_index", 0));
    return mgpu_nd_drop_axes(y, mgpu_call_int(c, "keepdims", 1) ? 0 : 1u << axis);
}

static mgpu_nd shifted(mgpu_importer *im, mgpu_nd x, int axis, int64_t by) {
    int64_t *places = MGPU_NEW(im, int64_t, x.dims[axis]);
    for (int64_t i = 0; i < x.dims[axis]; i++)
        places[i] = i - by >= 0 && i - by < x.dims[axis] ? i - by : -1;
    return mgpu_nd_take(im, x, axis, places, x.dims[axis],
                        mgpu_view_at(mgpu_nd_number(im, 0).view, 0));
}

/* Each pass doubles the run that every sum covers (Hillis and Steele's scan). */
static mgpu_nd cumulative_sum(mgpu_call *c) {
    mgpu_importer *im = c->im;
    mgpu_nd x = mgpu_call_input(c, 0);
    const int axis = mgpu_nd_axis(im, mgpu_integer_of(mgpu_call_number(c, 1, 0)), x.rank);
    const int64_t direction = mgpu_call_int(c, "reverse", 0) ? -1 : 1;
    MGPU_ROWS_APART(im, axis != x.row_axis);
    for (int64_t run = 1; run < x.dims[axis]; run *= 2)
        x = mgpu_nd_binary(im, F(add), x, shifted(im, x, axis, direction * run));
    return mgpu_call_int(c, "exclusive", 0) ? shifted(im, x, axis, direction) : x;
}

/* Before opset 13 it is over all the axes from `axis` on. */
static mgpu_nd softmax(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const int axis = mgpu_call_axis(c, c->opset < 13 ? 1 : -1, x.rank);
    return mgpu_nd_along(c->im, (mgpu_row_function)c->variant, x,
                         mgpu_axes_between(axis, c->opset < 13 ? x.rank : axis + 1));
}

/* Zeros stay zeros. */
static mgpu_nd lp_normalization(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0);
    const int64_t p = mgpu_call_int(c, "p", 2);
    MGPU_VALID(im, p == 1 || p == 2, "its p must be 1 or 2");
    return mgpu_nd_divide_unless_zero(
        im, x, reduced(im, p == 1 ? L1 : L2, x, 1u << mgpu_call_axis(c, -1, x.rank)));
}

/* clang-format off */
const mgpu_operator mgpu_reduce_operators[] = {
    {"ReduceSum", reduce, 2, SUM},         {"ReduceMean", reduce, 2, MEAN},
    {"ReduceMax", reduce, 2, MAX},         {"ReduceMin", reduce, 2, MIN},
    {"ReduceL1", reduce, 2, L1},           {"ReduceL2", reduce, 2, L2},
    {"ReduceProd", reduce, 2, PRODUCT},    {"ReduceSumSquare", reduce, 2, SUM_SQUARE},
    {"ReduceLogSum", reduce, 2, LOG_SUM},  {"ReduceLogSumExp", reduce, 2, LOG_SUM_EXP},
    {"ArgMax", arg_extreme, 1, MAX},       {"GlobalMaxPool", global_pool, 1, MAX},
    {"ArgMin", arg_extreme, 1, MIN},       {"GlobalAveragePool", global_pool, 1, MEAN},
    {"Softmax", softmax, 1, MGPU_ROW_SOFTMAX},
    {"LogSoftmax", softmax, 1, MGPU_ROW_LOG_SOFTMAX},
    {"LpNormalization", lp_normalization, 1, 0}, {"CumSum", cumulative_sum, 2, 0},
    {0}};
/* clang-format on */
