/* Elementwise operators. Those that mgpu has no function for are composed of those it has. */
#include <float.h>
#include <math.h>

#include "host/convert/onnx/call.h"

#define F(name) MGPU_FUNCTION_##name

static mgpu_nd unary(mgpu_call *c) {
    return mgpu_nd_unary(c->im, (mgpu_function)c->variant, mgpu_call_input(c, 0));
}

/* Before opset 7, `axis` says where the second input's axes start among the first's. */
static mgpu_nd second_input(mgpu_call *c) {
    const int rank = mgpu_call_input(c, 0).rank;
    mgpu_nd b = mgpu_call_input(c, 1);
    if (c->opset >= 7 || !mgpu_call_int(c, "broadcast", 0) || !mgpu_call_attribute(c, "axis"))
        return b;
    for (const int axis = mgpu_call_axis(c, 0, rank); axis + b.rank < rank;)
        b = mgpu_nd_insert_axis(c->im, b, b.rank);
    return b;
}

static mgpu_nd binary(mgpu_call *c) {
    return mgpu_nd_binary(c->im, (mgpu_function)c->variant, mgpu_call_input(c, 0), second_input(c));
}

static mgpu_nd reversed(mgpu_call *c) {
    return mgpu_nd_binary(c->im, (mgpu_function)c->variant, second_input(c), mgpu_call_input(c, 0));
}

static mgpu_nd variadic(mgpu_call *c) {
    mgpu_nd y = mgpu_call_input(c, 0);
    for (int64_t i = 1; i < c->input_count; i++)
        y = mgpu_nd_binary(c->im, (mgpu_function)c->variant, y, mgpu_call_input(c, i));
    return y;
}

static mgpu_nd mean(mgpu_call *c) {
    return mgpu_nd_with(c->im, F(div), variadic(c), (double)c->input_count);
}

/* ---- Integers and logic ---- */

static mgpu_nd toward_zero(mgpu_importer *im, mgpu_nd x) {
    if (!x.view.varies) {
        x.view = mgpu_fold_to_integer(im, x.view);
        return x;
    }
    return mgpu_nd_where(im, mgpu_nd_with(im, F(less), x, 0), mgpu_nd_unary(im, F(ceil), x),
                         mgpu_nd_unary(im, F(floor), x));
}

static mgpu_nd divide(mgpu_call *c) {
    const mgpu_nd y = binary(c);
    return mgpu_nd_type_is_real(y.type) ? y : toward_zero(c->im, y);
}

/* a - b floor(a / b) is exact for integers, but for reals it would lose the low digits. */
static mgpu_nd modulo(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd a = mgpu_call_input(c, 0), b = mgpu_call_input(c, 1);
    MGPU_SUPPORTED(im, !mgpu_nd_type_is_real(a.type), "mgpu takes remainders only of integers");
    mgpu_nd times = mgpu_nd_binary(im, F(div), a, b);
    times =
        mgpu_call_int(c, "fmod", 0) ? toward_zero(im, times) : mgpu_nd_unary(im, F(floor), times);
    return mgpu_nd_binary(im, F(sub), a, mgpu_nd_binary(im, F(mul), times, b));
}

static mgpu_nd negation(mgpu_importer *im, mgpu_nd x) {
    return mgpu_nd_with(im, F(equal), x, 0);
}

static mgpu_nd logical_not(mgpu_call *c) {
    return negation(c->im, mgpu_call_input(c, 0));
}

static mgpu_nd logical_xor(mgpu_call *c) {
    return negation(c->im, binary(c));
}

static mgpu_nd is_nan(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    return negation(c->im, mgpu_nd_binary(c->im, F(equal), x, x));
}

static mgpu_nd is_inf(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0);
    const bool above = mgpu_call_int(c, "detect_positive", 1),
               below = mgpu_call_int(c, "detect_negative", 1);
    const mgpu_nd size =
        above && below ? mgpu_nd_unary(im, F(abs), x) : mgpu_nd_with(im, F(mul), x, above - below);
    return mgpu_nd_binary(im, F(less), mgpu_nd_number(im, FLT_MAX), size);
}

static mgpu_nd where(mgpu_call *c) {
    return mgpu_nd_where(c->im, mgpu_call_input(c, 0), mgpu_call_input(c, 1),
                         mgpu_call_input(c, 2));
}

static mgpu_nd cast_to(mgpu_call *c, mgpu_nd_type to) {
    mgpu_importer *im = c->im;
    mgpu_nd x = mgpu_call_input(c, 0);
    mgpu_call_attribute(c, "saturate"), mgpu_call_attribute(c, "round_mode"); /* of 8-bit floats */
    if (to == x.type)
        return x;
    const bool is_integer = to == MGPU_ND_INT32 || to == MGPU_ND_INT64;
    MGPU_SUPPORTED(im,
                   x.type != MGPU_ND_STRING && to != MGPU_ND_STRING &&
                       (is_integer || to == MGPU_ND_FLOAT || to == MGPU_ND_DOUBLE ||
                        to == MGPU_ND_BOOL || x.type == MGPU_ND_BOOL),
                   "mgpu casts only numbers, and only to float, double, int32, int64 and bool; "
                   "export the network in float32");
    if (to == MGPU_ND_BOOL)
        return negation(im, negation(im, x));
    if (is_integer && mgpu_nd_type_is_real(x.type))
        x = toward_zero(im, x);
    if (to == MGPU_ND_FLOAT && !x.view.varies)
        x.view = mgpu_fold_to_float(im, x.view);
    return mgpu_nd_as(x, to);
}

static mgpu_nd cast(mgpu_call *c) {
    return cast_to(c, mgpu_nd_type_of(c->im, mgpu_call_int(c, "to", 0)));
}

static mgpu_nd cast_like(mgpu_call *c) {
    return cast_to(c, mgpu_call_input(c, 1).type);
}

/* ---- Powers and clips ---- */

/* Products are faster than pow, and are what the patterns look for. */
static mgpu_nd real_power(mgpu_importer *im, mgpu_nd x, double exponent) {
    if (exponent < 0)
        return mgpu_nd_unary(im, F(reciprocal), real_power(im, x, -exponent));
    if (exponent <= 1)
        return exponent == 1 ? x : mgpu_nd_unary(im, F(sqrt), x);
    const mgpu_nd square = mgpu_nd_binary(im, F(mul), x, x);
    return exponent == 2 ? square : mgpu_nd_binary(im, F(mul), square, exponent == 3 ? x : square);
}

static mgpu_nd power(mgpu_call *c) {
    mgpu_nd both[] = {mgpu_call_input(c, 0), second_input(c)};
    double e;
    MGPU_SUPPORTED(
        c->im, mgpu_nd_type_is_real(both[0].type) || !(both[0].view.varies || both[1].view.varies),
        "mgpu takes powers only of floating-point numbers");
    if (!mgpu_nd_type_is_real(both[0].type))
        return toward_zero(c->im, binary(c));
    if (!mgpu_view_is_uniform(c->im, both[1].view, &e) ||
        mgpu_view_is_parameter(c->im, both[1].view) ||
        !(fabs(e) == 0.5 || (e == floor(e) && e != 0 && fabs(e) <= 4)))
        return binary(c);
    mgpu_nd_broadcast(c->im, both, 2, 0);
    return real_power(c->im, both[0], e);
}

static mgpu_nd clamp(mgpu_importer *im, mgpu_nd x, double least, double most) {
    if (!(least <= -FLT_MAX))
        x = mgpu_nd_with(im, F(max), x, least);
    return most >= FLT_MAX ? x : mgpu_nd_with(im, F(min), x, most);
}

static mgpu_nd clip(mgpu_call *c) {
    mgpu_nd x = mgpu_call_input(c, 0);
    if (c->opset < 11)
        x = clamp(c->im, x, mgpu_call_float(c, "min", -FLT_MAX),
                  mgpu_call_float(c, "max", FLT_MAX));
    for (int i = 1; i <= 2; i++)
        if (mgpu_call_has(c, i))
            x = mgpu_nd_binary(c->im, i == 1 ? F(max) : F(min), x, mgpu_call_input(c, i));
    return x;
}

/* ---- Activations ---- */

static mgpu_nd activation(mgpu_call *c) {
    return mgpu_nd_activate(c->im, (mgpu_activation)c->variant, 1, mgpu_call_input(c, 0));
}

static mgpu_nd leaky_relu(mgpu_call *c) {
    const float slope = mgpu_call_float(c, "alpha", 0.01f);
    const mgpu_nd x = mgpu_call_input(c, 0);
    return slope >= 0 && slope <= 1 ? mgpu_nd_activate(c->im, MGPU_ACTIVATION_LEAKY_RELU, slope, x)
                                    : mgpu_nd_with(c->im, F(prelu), x, slope);
}

/* Before opset 7, a list of slopes is for the channels. */
static mgpu_nd prelu(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    mgpu_nd slope = mgpu_call_input(c, 1);
    for (const bool by_channel = c->opset < 7 && slope.rank == 1;
         by_channel && slope.rank < x.rank - 1;)
        slope = mgpu_nd_insert_axis(c->im, slope, 1);
    return mgpu_nd_trained(c->im, F(prelu), x, slope);
}

static mgpu_nd elu_with(mgpu_importer *im, mgpu_nd x, float alpha) {
    if (alpha > 0 && isnormal(alpha))
        return mgpu_nd_activate(im, MGPU_ACTIVATION_ELU, alpha, x);
    return mgpu_nd_with(im, F(prelu), mgpu_nd_activate(im, MGPU_ACTIVATION_ELU, 1, x), alpha);
}

static mgpu_nd elu(mgpu_call *c) {
    return elu_with(c->im, mgpu_call_input(c, 0), mgpu_call_float(c, "alpha", 1));
}

/* With the usual numbers, the patterns find that this is SELU. */
static mgpu_nd selu(mgpu_call *c) {
    const mgpu_nd y =
        elu_with(c->im, mgpu_call_input(c, 0), mgpu_call_float(c, "alpha", 1.67326319f));
    return mgpu_nd_with(c->im, F(mul), y, mgpu_call_float(c, "gamma", 1.05070102f));
}

static mgpu_nd celu(mgpu_call *c) {
    const float alpha = mgpu_call_float(c, "alpha", 1);
    MGPU_SUPPORTED(c->im, alpha > 0 && isnormal(alpha), "its alpha must be above 0");
    return mgpu_nd_activate(c->im, MGPU_ACTIVATION_CELU, alpha, mgpu_call_input(c, 0));
}

static mgpu_nd gelu(mgpu_call *c) {
    const char *kind = mgpu_call_text(c, "approximate", "none");
    const bool by_tanh = strcmp(kind, "tanh") == 0;
    MGPU_VALID(c->im, by_tanh || strcmp(kind, "none") == 0, "it cannot be approximated by '%.40s'",
               kind);
    return mgpu_nd_activate(c->im, by_tanh ? MGPU_ACTIVATION_GELU_TANH : MGPU_ACTIVATION_GELU, 1,
                            mgpu_call_input(c, 0));
}

static mgpu_nd swish(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const mgpu_nd scaled = mgpu_nd_with(c->im, F(mul), x, mgpu_call_float(c, "alpha", 1));
    return mgpu_nd_binary(c->im, F(mul), x,
                          mgpu_nd_activate(c->im, MGPU_ACTIVATION_SIGMOID, 1, scaled));
}

static mgpu_nd ramp(mgpu_importer *im, mgpu_nd x, double slope, double at_zero) {
    return clamp(im, mgpu_nd_with(im, F(add), mgpu_nd_with(im, F(mul), x, slope), at_zero), 0, 1);
}

static mgpu_nd hard_sigmoid(mgpu_call *c) {
    return ramp(c->im, mgpu_call_input(c, 0), mgpu_call_float(c, "alpha", 0.2f),
                mgpu_call_float(c, "beta", 0.5f));
}

static mgpu_nd hard_swish(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    return mgpu_nd_binary(c->im, F(mul), x, ramp(c->im, x, 1.0 / 6, 0.5));
}

static mgpu_nd above(mgpu_importer *im, mgpu_nd x, double threshold) {
    return mgpu_nd_binary(im, F(less), mgpu_nd_number(im, threshold), x);
}

static mgpu_nd thresholded_relu(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    return mgpu_nd_where(c->im, above(c->im, x, mgpu_call_float(c, "alpha", 1)), x,
                         mgpu_nd_number(c->im, 0));
}

static mgpu_nd shrink(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0);
    const double bias = mgpu_call_float(c, "bias", 0), limit = mgpu_call_float(c, "lambd", 0.5f);
    MGPU_SUPPORTED(im, mgpu_nd_type_is_real(x.type), "mgpu shrinks only floating-point numbers");
    const mgpu_nd upper = mgpu_nd_where(im, above(im, x, limit), mgpu_nd_with(im, F(sub), x, bias),
                                        mgpu_nd_number(im, 0));
    return mgpu_nd_where(im, mgpu_nd_with(im, F(less), x, -limit),
                         mgpu_nd_with(im, F(add), x, bias), upper);
}

/* clang-format off */
const mgpu_operator mgpu_elementwise_operators[] = {
    {"Abs", unary, 1, F(abs)},      {"Acos", unary, 1, F(acos)},   {"Acosh", unary, 1, F(acosh)},
    {"Asin", unary, 1, F(asin)},    {"Asinh", unary, 1, F(asinh)}, {"Atan", unary, 1, F(atan)},
    {"Atanh", unary, 1, F(atanh)},  {"Ceil", unary, 1, F(ceil)},   {"Cos", unary, 1, F(cos)},
    {"Cosh", unary, 1, F(cosh)},    {"Erf", unary, 1, F(erf)},     {"Exp", unary, 1, F(exp)},
    {"Floor", unary, 1, F(floor)},  {"Log", unary, 1, F(log)},     {"Neg", unary, 1, F(neg)},
    {"Round", unary, 1, F(round)},  {"Sign", unary, 1, F(sign)},   {"Sinh", unary, 1, F(sinh)},
    {"Sqrt", unary, 1, F(sqrt)},    {"Tan", unary, 1, F(tan)},
    {"Reciprocal", unary, 1, F(reciprocal)},

    {"Add", binary, 2, F(add)},     {"Sub", binary, 2, F(sub)},    {"Mul", binary, 2, F(mul)},
    {"Div", divide, 2, F(div)},     {"Pow", power, 2, F(pow)},     {"Mod", modulo, 2, 0},
    {"Sum", variadic, MGPU_ANY_INPUTS, F(add)},  {"Mean", mean, MGPU_ANY_INPUTS, F(add)},
    {"Min", variadic, MGPU_ANY_INPUTS, F(min)},  {"Max", variadic, MGPU_ANY_INPUTS, F(max)},
    {"Clip", clip, 3, 0},

    {"Less", binary, 2, F(less)},      {"LessOrEqual", binary, 2, F(less_equal)},
    {"Greater", reversed, 2, F(less)}, {"GreaterOrEqual", reversed, 2, F(less_equal)},
    {"Equal", binary, 2, F(equal)},    {"And", binary, 2, F(min)},  {"Or", binary, 2, F(max)},
    {"Xor", logical_xor, 2, F(equal)}, {"Not", logical_not, 1, 0},  {"Where", where, 3, 0},
    {"IsNaN", is_nan, 1, 0},           {"IsInf", is_inf, 1, 0},
    {"Cast", cast, 1, 0},              {"CastLike", cast_like, 2, 0},

    {"Relu", activation, 1, MGPU_ACTIVATION_RELU},
    {"Tanh", activation, 1, MGPU_ACTIVATION_TANH},
    {"Sigmoid", activation, 1, MGPU_ACTIVATION_SIGMOID},
    {"Softplus", activation, 1, MGPU_ACTIVATION_SOFTPLUS},
    {"Softsign", activation, 1, MGPU_ACTIVATION_SOFTSIGN},
    {"Mish", activation, 1, MGPU_ACTIVATION_MISH},
    {"Sin", activation, 1, MGPU_ACTIVATION_SIN},
    {"LeakyRelu", leaky_relu, 1, 0},     {"PRelu", prelu, 2, 0},  {"Elu", elu, 1, 0},
    {"Selu", selu, 1, 0},                {"Celu", celu, 1, 0},    {"Gelu", gelu, 1, 0},
    {"HardSigmoid", hard_sigmoid, 1, 0}, {"Swish", swish, 1, 0},  {"Shrink", shrink, 1, 0},
    {"HardSwish", hard_swish, 1, 0},     {"ThresholdedRelu", thresholded_relu, 1, 0},
    {0}};
/* clang-format on */
