#include "tools/keras/activations.h"

#include <math.h>

#define NODE(...) MGPU_ONNX_NODE(c->w, __VA_ARGS__)

static const char *with_number(const keras_call *c, const char *op, const char *x, double number) {
    return NODE(op, x, keras_write_number(c, number));
}

static const char *with_alpha(const keras_call *c, const char *op, const char *x, double alpha) {
    const char *y = NODE(op, x);
    mgpu_onnx_set_float(c->w, "alpha", (float)alpha);
    return y;
}

static const char *clip(const keras_call *c, const char *x, double low, double high) {
    return with_number(c, "Min", with_number(c, "Max", x, low), high);
}

/* x where `test` is above the threshold, and else 0. */
static const char *above(const keras_call *c, const char *x, const char *test, double threshold) {
    const char *is_above = with_number(c, "Greater", test, threshold);
    return NODE("Where", is_above, x, keras_write_number(c, 0));
}

/* Keras 3 changed its slope. */
static const char *hard_sigmoid(const keras_call *c, const char *x) {
    const double slope = c->file->version == 2 ? 0.2 : 1.0 / 6;
    return clip(c, with_number(c, "Add", with_number(c, "Mul", x, slope), 0.5), 0, 1);
}

static const char *sparse_plus(const keras_call *c, const char *x) {
    const char *half = with_number(c, "Mul", with_number(c, "Add", clip(c, x, -1, 1), 1), 0.5);
    const char *square = NODE("Mul", half, half);
    return NODE("Add", square, NODE("Relu", with_number(c, "Sub", x, 1)));
}

/* ---- By name ---- */

static bool is(const char *name, const char *names) {
    return mgpu_is_one_of(mgpu_text_of(name), names);
}

/* NULL if it is none of them. */
static const char *write_function(const keras_call *c, const char *name, const char *x) {
    static const struct {
        const char *names, *op;
    } operators[] = {{"relu", "Relu"},         {"sigmoid", "Sigmoid"},
                     {"tanh", "Tanh"},         {"selu", "Selu"},
                     {"softplus", "Softplus"}, {"softsign", "Softsign"},
                     {"mish", "Mish"},         {"exp, exponential", "Exp"},
                     {"log", "Log"},           {"sqrt", "Sqrt"},
                     {"abs, absolute", "Abs"}, {"negative", "Neg"},
                     {"sin", "Sin"},           {"cos", "Cos"},
                     {"erf", "Erf"},           {"reciprocal", "Reciprocal"}};
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        if (is(name, operators[i].names))
            return NODE(operators[i].op, x);
    if (is(name, "square"))
        return NODE("Mul", x, x);
    if (is(name, "silu, swish"))
        return NODE("Mul", x, NODE("Sigmoid", x));
    if (is(name, "relu6"))
        return clip(c, x, 0, 6);
    if (is(name, "hard_tanh"))
        return clip(c, x, -1, 1);
    if (is(name, "hard_sigmoid"))
        return hard_sigmoid(c, x);
    if (is(name, "hard_silu, hard_swish"))
        return NODE("Mul", x, hard_sigmoid(c, x));
    if (is(name, "log_sigmoid"))
        return NODE("Neg", NODE("Softplus", NODE("Neg", x)));
    if (is(name, "tanh_shrink"))
        return NODE("Sub", x, NODE("Tanh", x));
    if (is(name, "sparse_sigmoid"))
        return with_number(c, "Mul", with_number(c, "Add", clip(c, x, -1, 1), 1), 0.5);
    return is(name, "sparse_plus") ? sparse_plus(c, x) : NULL;
}

bool keras_function(keras_call *c, const char *name) {
    const char *y = write_function(c, name, c->y.name);
    c->y.name = y ? y : c->y.name;
    return y != NULL;
}

static const char *glu(keras_call *c, const char *x) {
    const int last = c->y.rank - 1;
    const int64_t half = c->y.shape[last] /= 2;
    const char *gate = NODE("Sigmoid", mgpu_onnx_write_slice(c->w, x, last, half, half));
    return NODE("Mul", mgpu_onnx_write_slice(c->w, x, last, 0, half), gate);
}

/* Those that have a parameter, which is at its default if a layer just names them. */
static const char *write_with_defaults(keras_call *c, const char *name, const char *x) {
    if (is(name, "linear"))
        return x;
    if (is(name, "elu, celu"))
        return NODE("Elu", x);
    if (is(name, "leaky_relu"))
        return with_alpha(c, "LeakyRelu", x, 0.2);
    if (is(name, "gelu"))
        return NODE("Gelu", x);
    if (is(name, "softmax"))
        return NODE("Softmax", x);
    if (is(name, "log_softmax"))
        return NODE("LogSoftmax", x);
    if (is(name, "soft_shrink"))
        return NODE("Sub", x, clip(c, x, -0.5, 0.5));
    if (is(name, "hard_shrink"))
        return above(c, x, NODE("Abs", x), 0.5);
    if (is(name, "squareplus"))
        return with_number(
            c, "Mul", NODE("Add", x, NODE("Sqrt", with_number(c, "Add", NODE("Mul", x, x), 4))),
            0.5);
    return is(name, "glu") && c->y.shape[c->y.rank - 1] % 2 == 0 ? glu(c, x) : NULL;
}

/* As in Dense(8, activation=LeakyReLU(0.1)). */
static mgpu_status apply_layer(keras_call *c, const json_t *layer) {
    keras_call inner = *c;
    inner.config = json_object_get(layer, "config");
    if (json_object_get(layer, "module") &&
        strcmp(mgpu_json_string_at(layer, "module"), "keras.layers") != 0)
        return keras_refuse_option(c, "activation");
    MGPU_TRY(keras_has_class(layer, "LeakyReLU") ? keras_leaky_relu(&inner)
             : keras_has_class(layer, "ReLU")    ? keras_relu(&inner)
             : keras_has_class(layer, "ELU")     ? keras_elu(&inner)
                                                 : keras_refuse_option(c, "activation"));
    c->y = inner.y;
    return MGPU_OK;
}

mgpu_status keras_activation(keras_call *c) {
    const json_t *given = json_object_get(c->config, "activation");
    if (json_is_object(given))
        return apply_layer(c, given);
    /* An .h5 calls a program's own function just by its name, which may well be "sin". */
    const char *name = mgpu_json_string_at(c->config, "activation");
    if (is(name, "exp, log, sqrt, abs, absolute, negative, sin, cos, erf, reciprocal, square"))
        return keras_refuse_option(c, "activation");
    if (keras_function(c, name))
        return MGPU_OK;
    c->y.name = write_with_defaults(c, name, c->y.name);
    return c->y.name ? MGPU_OK : keras_refuse_option(c, "activation");
}

/* ---- Layers ---- */

mgpu_status keras_relu(keras_call *c) {
    double most = INFINITY, slope = 0, threshold = 0;
    MGPU_TRY(keras_option_number(c, "max_value", &most));
    MGPU_TRY(keras_option_number(c, "negative_slope", &slope));
    MGPU_TRY(keras_option_number(c, "threshold", &threshold));
    const char *x = c->y.name;
    const char *y = threshold != 0 ? above(c, x, x, threshold) : NODE("Relu", x);
    if (isfinite(most))
        y = clip(c, y, 0, most);
    if (slope != 0) {
        const char *below = with_number(c, "Min", with_number(c, "Sub", x, threshold), 0);
        y = NODE("Add", y, with_number(c, "Mul", below, slope));
    }
    c->y.name = y;
    return MGPU_OK;
}

mgpu_status keras_leaky_relu(keras_call *c) {
    double slope = NAN;
    MGPU_TRY(keras_option_number(c, "alpha", &slope));
    MGPU_TRY(keras_option_number(c, "negative_slope", &slope));
    c->y.name = with_alpha(c, "LeakyRelu", c->y.name, slope);
    return isnan(slope) ? keras_refuse_option(c, "negative_slope") : MGPU_OK;
}

mgpu_status keras_elu(keras_call *c) {
    double alpha = NAN;
    MGPU_TRY(keras_option_number(c, "alpha", &alpha));
    c->y.name = with_alpha(c, "Elu", c->y.name, alpha);
    return isnan(alpha) ? keras_refuse_option(c, "alpha") : MGPU_OK;
}

mgpu_status keras_gelu(keras_call *c) {
    const json_t *approximate = json_object_get(c->config, "approximate");
    c->y.name = NODE("Gelu", c->y.name);
    mgpu_onnx_set_text(c->w, "approximate", json_is_true(approximate) ? "tanh" : "none");
    return json_is_boolean(approximate) ? MGPU_OK : keras_refuse_option(c, "approximate");
}

mgpu_status keras_prelu(keras_call *c) {
    keras_value slopes = c->y;
    const json_t *shared = json_object_get(c->config, "shared_axes");
    for (size_t i = 0; i < json_array_size(shared); i++) {
        const json_int_t axis = json_integer_value(json_array_get(shared, i));
        if (axis < 1 || axis >= slopes.rank)
            return keras_refuse_option(c, "shared_axes");
        slopes.shape[axis] = 1;
    }
    MGPU_TRY(keras_weight(c, "alpha", slopes.rank - 1, slopes.shape + 1, &slopes.name));
    c->y.name = NODE("PRelu", c->y.name, slopes.name);
    return MGPU_OK;
}

mgpu_status keras_softmax(keras_call *c) {
    int axis;
    MGPU_TRY(keras_option_axis(c, &axis));
    c->y.name = NODE(c->class_name, c->y.name); /* or LogSoftmax */
    mgpu_onnx_set_integer(c->w, "axis", axis);
    return MGPU_OK;
}
