/* Matrix products and normalisations. Norms are spelled out here, and patterns.c and fuse.c make
 * one node of those that span a whole row. */
#include "host/convert/onnx/call.h"

#define F(name) MGPU_FUNCTION_##name

/* For the axes that broadcast, of which a tensor takes the last few. Einsum's own are letters. */
static const char stacked[MGPU_MAX_ONNX_RANK + 1] = "01234567";

static const char *last_stacked(int count) {
    return stacked + MGPU_MAX_ONNX_RANK - mgpu_max(count, 0);
}

static void require_inner_sizes(mgpu_importer *im, mgpu_nd a, int a_axis, mgpu_nd b, int b_axis) {
    MGPU_ROWS_APART(im, a_axis != a.row_axis && b_axis != b.row_axis);
    MGPU_VALID(im, a.dims[a_axis] == b.dims[b_axis],
               "it multiplies %" PRId64 " columns by %" PRId64 " rows", a.dims[a_axis],
               b.dims[b_axis]);
}

static mgpu_nd product(const mgpu_call *c, mgpu_nd a, mgpu_nd b) {
    MGPU_VALID(c->im, a.rank > 0 && b.rank > 0, "it cannot multiply a scalar");
    require_inner_sizes(c->im, a, a.rank - 1, b, b.rank > 1 ? b.rank - 2 : 0);
    const char *m = a.rank > 1 ? "m" : "", *n = b.rank > 1 ? "n" : "";
    char axes[3][MGPU_MAX_ONNX_RANK + 3];
    snprintf(axes[0], sizeof *axes, "%s%sk", last_stacked(a.rank - 2), m);
    snprintf(axes[1], sizeof *axes, "%sk%s", last_stacked(b.rank - 2), n);
    snprintf(axes[2], sizeof *axes, "%s%s%s", last_stacked((a.rank > b.rank ? a.rank : b.rank) - 2),
             m, n);
    return mgpu_nd_contract(c->im, a, axes[0], b, axes[1], axes[2]);
}

static mgpu_nd matmul(mgpu_call *c) {
    return product(c, mgpu_call_input(c, 0), mgpu_call_input(c, 1));
}

/* With its last two axes swapped, if the attribute says so and it has two. */
static mgpu_nd factor(mgpu_call *c, int input, const char *attribute) {
    const mgpu_nd x = mgpu_call_input(c, input);
    if (!mgpu_call_int(c, attribute, 0) || x.rank < 2)
        return x;
    int order[MGPU_MAX_ONNX_RANK] = {0};
    for (int i = 0; i < x.rank; i++)
        order[i] = i < x.rank - 2 ? i : 2 * x.rank - 3 - i;
    return mgpu_nd_transpose(c->im, x, order);
}

static mgpu_nd gemm(mgpu_call *c) {
    mgpu_importer *im = c->im;
    mgpu_nd a = factor(c, 0, "transA"), b = factor(c, 1, "transB");
    const float beta = mgpu_call_float(c, "beta", 1);
    mgpu_call_attribute(c, "broadcast");
    MGPU_VALID(im, b.rank == 2, "its second input must be a matrix");
    mgpu_nd *scaled = a.view.varies ? &b : &a;
    *scaled = mgpu_nd_with(im, F(mul), *scaled, mgpu_call_float(c, "alpha", 1));
    const mgpu_nd y = product(c, a, b);
    if (!mgpu_call_has(c, 2) || beta == 0)
        return y;
    return mgpu_nd_trained(im, F(add), y, mgpu_nd_with(im, F(mul), mgpu_call_input(c, 2), beta));
}

/* ---- Einsum ---- */

typedef struct subscripts {
    char text[2 * MGPU_MAX_ONNX_RANK + 1];
    int stacked; /* axes that "..." stands for */
} subscripts;

/* Up to the next ',' or '-'. With a rank of -1, `stacked` is given. */
static subscripts take_subscripts(mgpu_importer *im, const char **equation, int rank,
                                  int stacked_axes) {
    subscripts s = {.stacked = 0};
    int length = 0, dots = -1;
    for (; **equation && !strchr(",-", **equation); ++*equation) {
        if (mgpu_starts_with(*equation, "...") && dots < 0) {
            dots = length;
            *equation += 2;
        } else if (**equation != ' ') {
            const char letter = (char)(**equation | ' ');
            MGPU_VALID(im, letter >= 'a' && letter <= 'z' && length < MGPU_MAX_ONNX_RANK,
                       "its equation is malformed");
            s.text[length++] = **equation;
        }
    }
    if (dots >= 0) {
        s.stacked = rank < 0 ? stacked_axes : (int)mgpu_max(0, rank - length);
        memmove(s.text + dots + s.stacked, s.text + dots, (size_t)(length - dots));
        memcpy(s.text + dots, last_stacked(s.stacked), (size_t)s.stacked);
    }
    return s;
}

/* Without "->": the stacked axes, and then the letters that occur once, in order. */
static subscripts implied_result(const subscripts *in, int stacked_axes) {
    subscripts s = {.stacked = stacked_axes};
    size_t length = (size_t)snprintf(s.text, sizeof s.text, "%s", last_stacked(stacked_axes));
    for (int letter = 'A'; letter <= 'z' && length + 1 < sizeof s.text; letter++)
        if (!strchr(in[0].text, letter) != !strchr(in[1].text, letter))
            s.text[length++] = (char)letter;
    return s;
}

static mgpu_nd einsum(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const char *rest = mgpu_call_text(c, "equation", "");
    const mgpu_nd a = mgpu_call_input(c, 0);
    const mgpu_nd b = c->input_count > 1 ? mgpu_call_input(c, 1) : mgpu_nd_number(im, 1);
    subscripts in[2] = {take_subscripts(im, &rest, a.rank, 0)};
    if (c->input_count > 1) {
        MGPU_VALID(im, *rest++ == ',', "its equation is malformed");
        in[1] = take_subscripts(im, &rest, b.rank, 0);
    }
    const int stacked_axes = (int)mgpu_max(in[0].stacked, in[1].stacked);
    subscripts result = implied_result(in, stacked_axes);
    if (mgpu_starts_with(rest, "->")) {
        rest += 2;
        result = take_subscripts(im, &rest, -1, stacked_axes);
    }
    MGPU_VALID(im, !*rest, "its equation is malformed");
    return mgpu_nd_contract(im, a, in[0].text, b, in[1].text, result.text);
}

/* ---- Normalisations ---- */

static mgpu_nd normalized(mgpu_call *c, mgpu_nd x, mgpu_axes axes, bool centres) {
    mgpu_importer *im = c->im;
    mgpu_call_attribute(c, "stash_type"); /* the precision of the sums */
    if (centres)
        x = mgpu_nd_binary(im, F(sub), x, mgpu_nd_along(im, MGPU_ROW_MEAN, x, axes));
    mgpu_nd size = mgpu_nd_along(im, MGPU_ROW_MEAN, mgpu_nd_binary(im, F(mul), x, x), axes);
    size = mgpu_nd_with(im, F(add), size, mgpu_call_float(c, "epsilon", 1e-5f));
    return mgpu_nd_binary(im, F(div), x, mgpu_nd_unary(im, F(sqrt), size));
}

/* A norm that has no scale or shift is exported with nameless ones and zeros, and gets none. */
static mgpu_nd affine(mgpu_importer *im, mgpu_function function, mgpu_nd x, mgpu_nd by) {
    double number;
    if (!mgpu_view_is_uniform(im, by.view, &number) || number != (function == F(mul)) ||
        mgpu_view_is_parameter(im, by.view))
        return mgpu_nd_trained(im, function, x, by);
    if (function == F(mul) && x.view.varies)
        im->terms[x.view.term]->lacks = MGPU_LACKS_SCALE;
    mgpu_nd both[] = {x, by};
    mgpu_nd_broadcast(im, both, 2, 0);
    return both[0];
}

static mgpu_nd layer_norm(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    mgpu_nd y =
        normalized(c, x, mgpu_axes_between(mgpu_call_axis(c, -1, x.rank), x.rank), c->variant);
    y = affine(c->im, F(mul), y, mgpu_call_input(c, 1));
    return mgpu_call_has(c, 2) ? affine(c->im, F(add), y, mgpu_call_input(c, 2)) : y;
}

/* An input that has a number for each channel of x, shaped to broadcast so. */
static mgpu_nd by_channel(mgpu_call *c, int input, const mgpu_nd *x) {
    mgpu_nd list = mgpu_call_constant(c, input);
    while (list.rank < x->rank - 1)
        list = mgpu_nd_insert_axis(c->im, list, list.rank);
    return list;
}

static mgpu_nd scale_and_shift(mgpu_call *c, mgpu_nd x) {
    return affine(c->im, F(add), affine(c->im, F(mul), x, by_channel(c, 1, &x)),
                  by_channel(c, 2, &x));
}

static mgpu_nd instance_norm(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    MGPU_VALID(c->im, x.rank > 2, "its input has too few dimensions");
    return scale_and_shift(c, normalized(c, x, mgpu_axes_between(2, x.rank), true));
}

/* Before opset 21, the scale and shift are by group, and not by channel. */
static mgpu_nd group_norm(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const int64_t groups = mgpu_call_int(c, "num_groups", 0);
    MGPU_VALID(c->im, x.rank >= 2 && groups > 0 && x.dims[1] % groups == 0,
               "its groups do not divide its input's channels");
    MGPU_ROWS_APART(c->im, x.row_axis <= 0);
    mgpu_nd grouped = x, y = x;
    grouped.dims[1] = groups;
    grouped = mgpu_nd_insert_axis(c->im, grouped, 2);
    grouped.dims[2] = x.dims[1] / groups;
    grouped = normalized(c, grouped, mgpu_axes_between(2, grouped.rank), true);
    y.view = c->opset < 21 ? scale_and_shift(c, grouped).view : grouped.view;
    MGPU_VALID(c->im, y.view.count == x.view.count, "its scale does not suit its input");
    return c->opset < 21 ? y : scale_and_shift(c, y);
}

/* In training mode it has more outputs, and uses the batch's own statistics. */
static mgpu_nd batch_norm(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0);
    const bool trains = c->opset < 7    ? !mgpu_call_int(c, "is_test", 0)
                        : c->opset < 14 ? c->output_count > 1
                                        : mgpu_call_int(c, "training_mode", 0);
    MGPU_ROWS_APART(im, !trains);
    mgpu_call_attribute(c, "momentum"), mgpu_call_attribute(c, "spatial"); /* the shapes show it */
    mgpu_nd deviation = mgpu_nd_as(by_channel(c, 4, &x), MGPU_ND_DOUBLE);
    deviation = mgpu_nd_unary(
        im, F(sqrt), mgpu_nd_with(im, F(add), deviation, mgpu_call_float(c, "epsilon", 1e-5f)));
    const mgpu_nd centred = mgpu_nd_fixed(im, F(sub), x, by_channel(c, 3, &x));
    return scale_and_shift(c, mgpu_nd_fixed(im, F(div), centred, deviation));
}

/* clang-format off */
const mgpu_operator mgpu_layer_operators[] = {
    {"MatMul", matmul, 2, 0}, {"Gemm", gemm, 3, 0}, {"Einsum", einsum, 2, 0},
    {"LayerNormalization", layer_norm, 3, true}, {"RMSNormalization", layer_norm, 2, false},
    {"BatchNormalization", batch_norm, 5, 0},    {"InstanceNormalization", instance_norm, 3, 0},
    {"GroupNormalization", group_norm, 3, 0},
    {0}};
/* clang-format on */
