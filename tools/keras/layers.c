#include "tools/keras/layers.h"

#include <inttypes.h>
#include <math.h>

#include "host/core/sizes.h"
#include "tools/keras/activations.h"

#define NODE(...) MGPU_ONNX_NODE(c->w, __VA_ARGS__)

static bool has_text(const keras_call *c, const char *key, const char *text) {
    return strcmp(mgpu_json_string_at(c->config, key), text) == 0;
}

static mgpu_status read_size(const keras_call *c, const char *key, int64_t *size) {
    const json_t *json = json_object_get(c->config, key);
    *size = json_integer_value(json);
    return keras_is_size(json) ? MGPU_OK : keras_refuse_option(c, key);
}

/* ---- Shapes ---- */

static void transpose(keras_call *c, int64_t rank, const int64_t *order) {
    const keras_value x = c->y;
    for (int i = 0; i < rank; i++)
        c->y.shape[i] = x.shape[order[i]];
    c->y.name = mgpu_onnx_write_transpose(c->w, x.name, rank, order);
}

static void move_axis(keras_call *c, int from, int to) {
    int64_t order[KERAS_MAX_RANK] = {0};
    for (int i = 0, next = 0; i < c->y.rank; i++) {
        next += next == from;
        order[i] = i == to ? from : next++;
    }
    if (from != to)
        transpose(c, c->y.rank, order);
}

static int64_t row_size(const keras_value *value) {
    int64_t size = 1;
    for (int i = 1; i < value->rank; i++)
        size = mgpu_size_mul(size, value->shape[i]);
    return size;
}

static mgpu_status flatten(keras_call *c) {
    if (has_text(c, "data_format", "channels_first") && c->y.rank > 2)
        move_axis(c, 1, c->y.rank - 1);
    c->y = (keras_value){.name = NODE("Flatten", c->y.name), 2, {1, row_size(&c->y)}};
    return MGPU_OK;
}

static mgpu_status reshape(keras_call *c) {
    const json_t *target = json_object_get(c->config, "target_shape");
    keras_value y = {.rank = 1 + (int)json_array_size(target), .shape = {1}};
    if (y.rank < 2 || y.rank > KERAS_MAX_RANK)
        return keras_refuse_option(c, "target_shape");
    int open = 0;
    for (int i = 1; i < y.rank; i++) {
        const json_t *size = json_array_get(target, (size_t)i - 1);
        if (!keras_is_size(size) && (open > 0 || json_integer_value(size) != -1))
            return keras_refuse_option(c, "target_shape");
        open = keras_is_size(size) ? open : i;
        y.shape[i] = mgpu_max(json_integer_value(size), 1);
    }
    if (open > 0)
        y.shape[open] = row_size(&c->y) / row_size(&y);
    if (row_size(&y) != row_size(&c->y))
        return keras_refuse_option(c, "target_shape");
    y.name = mgpu_onnx_write_reshape(c->w, c->y.name, y.rank - 1, y.shape + 1);
    c->y = y;
    return MGPU_OK;
}

static mgpu_status concatenate(keras_call *c) {
    int axis;
    MGPU_TRY(keras_option_axis(c, &axis));
    mgpu_buffer names = {0};
    bool fits = true;
    c->y.shape[axis] = 0;
    for (const keras_value *x = c->inputs; x < c->inputs + c->input_count; x++) {
        fits &= !x->is_constant && x->rank == c->y.rank;
        c->y.shape[axis] = mgpu_size_add(c->y.shape[axis], x->shape[axis]);
        mgpu_buffer_add(&names, &x->name, sizeof x->name);
    }
    c->w->failed |= names.failed;
    if (!names.failed)
        c->y.name = mgpu_onnx_write_concat(c->w, axis, c->input_count, (const char **)names.data);
    mgpu_buffer_free(&names);
    return fits ? MGPU_OK : keras_refuse(c, "joins a constant, or tensors whose ranks differ");
}

/* A limit of a Python slice. */
static int64_t limit_of(const json_t *slice, const char *key, int64_t size, int64_t fallback) {
    const json_t *json = json_object_get(json_object_get(slice, "config"), key);
    const int64_t given = json_is_integer(json) ? json_integer_value(json) : fallback;
    return mgpu_max(0, mgpu_min(given < 0 ? given + size : given, size));
}

static bool is_slice(const json_t *index) {
    json_t *start, *stop;
    return keras_has_class(index, "__slice__") &&
           json_unpack(json_object_get(index, "config"), "{s:o, s:o, s:n}", "start", &start, "stop",
                       &stop, "step") == 0 &&
           (json_is_null(start) || json_is_integer(start)) &&
           (json_is_null(stop) || json_is_integer(stop));
}

static bool is_whole(const json_t *index) {
    return keras_has_class(index, "__ellipsis__") ||
           (is_slice(index) &&
            json_unpack(json_object_get(index, "config"), "{s:n, s:n}", "start", "stop") == 0);
}

static mgpu_status get_item(keras_call *c) {
    const json_t *slice = json_array_get(c->index, 1);
    const int64_t size = c->y.shape[1];
    const int64_t first = limit_of(slice, "start", size, 0);
    c->y.shape[1] = limit_of(slice, "stop", size, size) - first;
    if (c->y.rank != 2 || json_array_size(c->index) != 2 ||
        !is_whole(json_array_get(c->index, 0)) || !is_slice(slice) || c->y.shape[1] < 1)
        return keras_refuse(c, "is no x[:, first:last] of a matrix");
    c->y.name = mgpu_onnx_write_slice(c->w, c->y.name, 1, first, c->y.shape[1]);
    return MGPU_OK;
}

/* ---- Dense layers, convolution and pooling ---- */

static mgpu_status read_bias(keras_call *c, int64_t size, const char **bias) {
    bool has_bias = true;
    *bias = NULL;
    MGPU_TRY(keras_option_flag(c, "use_bias", &has_bias));
    return has_bias ? keras_weight(c, "bias", 1, &size, bias) : MGPU_OK;
}

static mgpu_status dense(keras_call *c) {
    int64_t units, *width = &c->y.shape[c->y.rank - 1];
    const char *kernel, *bias;
    MGPU_TRY(read_size(c, "units", &units));
    MGPU_TRY(keras_weight(c, "kernel", MGPU_INTEGERS(*width, units), &kernel));
    MGPU_TRY(read_bias(c, units, &bias));
    *width = units;
    c->y.name = NODE("MatMul", c->y.name, kernel);
    if (bias)
        c->y.name = NODE("Add", c->y.name, bias);
    return keras_activation(c);
}

typedef struct window {
    int64_t size[2], strides[2], pads[4];
    int channel_axis;
} window;

static mgpu_status read_pair(const keras_call *c, const char *key, int64_t pair[2]) {
    const json_t *list = json_object_get(c->config, key);
    bool fits = json_array_size(list) == 2;
    for (size_t i = 0; i < 2; i++) {
        fits &= keras_is_size(json_array_get(list, i));
        pair[i] = mgpu_max(1, json_integer_value(json_array_get(list, i)));
    }
    return fits ? MGPU_OK : keras_refuse_option(c, key);
}

/* Puts the channels first, as ONNX has them, and gives c->y the height and width of the result. */
static mgpu_status begin_window(keras_call *c, const char *size_key, window *s) {
    *s = (window){.channel_axis = has_text(c, "data_format", "channels_first") ? 1 : 3};
    const bool is_same = has_text(c, "padding", "same");
    if (c->y.rank != 4)
        return keras_refuse(c, "is given no images");
    if (!is_same && !has_text(c, "padding", "valid"))
        return keras_refuse_option(c, "padding");
    MGPU_TRY(read_pair(c, size_key, s->size));
    MGPU_TRY(read_pair(c, "strides", s->strides));
    move_axis(c, s->channel_axis, 1);
    for (int i = 0; i < 2; i++) {
        const int64_t side = c->y.shape[2 + i], stride = s->strides[i];
        if (!is_same && side < s->size[i])
            return keras_refuse_option(c, size_key);
        const int64_t places = mgpu_ceil_div(is_same ? side : side - s->size[i] + 1, stride);
        const int64_t padding = mgpu_max(0, (places - 1) * stride - side + s->size[i]);
        s->pads[i] = padding / 2;
        s->pads[2 + i] = padding - padding / 2;
        c->y.shape[2 + i] = places;
    }
    return MGPU_OK;
}

/* Right after the window's node. */
static void end_window(keras_call *c, const window *s) {
    mgpu_onnx_set_integers(c->w, "kernel_shape", 2, s->size);
    mgpu_onnx_set_integers(c->w, "strides", 2, s->strides);
    mgpu_onnx_set_integers(c->w, "pads", 4, s->pads);
    move_axis(c, 1, s->channel_axis);
}

static mgpu_status conv(keras_call *c) {
    window s;
    int64_t filters, dilation[2] = {0};
    double groups = 1;
    const char *kernel, *bias;
    MGPU_TRY(read_size(c, "filters", &filters));
    MGPU_TRY(read_pair(c, "dilation_rate", dilation));
    MGPU_TRY(keras_option_number(c, "groups", &groups));
    if (dilation[0] != 1 || dilation[1] != 1 || groups != 1)
        return keras_refuse_option(c, groups != 1 ? "groups" : "dilation_rate");
    MGPU_TRY(begin_window(c, "kernel_size", &s));
    MGPU_TRY(keras_weight(c, "kernel", MGPU_INTEGERS(s.size[0], s.size[1], c->y.shape[1], filters),
                          &kernel));
    MGPU_TRY(read_bias(c, filters, &bias));
    const char *inputs[] = {
        c->y.name, mgpu_onnx_write_transpose(c->w, kernel, MGPU_INTEGERS(3, 2, 0, 1)), bias};
    c->y.name = mgpu_onnx_write_node(c->w, "Conv", bias ? 3 : 2, inputs);
    c->y.shape[1] = filters;
    end_window(c, &s);
    return keras_activation(c);
}

static mgpu_status max_pool(keras_call *c) {
    window s;
    MGPU_TRY(begin_window(c, "pool_size", &s));
    c->y.name = NODE("MaxPool", c->y.name);
    end_window(c, &s);
    return MGPU_OK;
}

/* ---- Normalising ---- */

static mgpu_status read_epsilon(const keras_call *c, float *epsilon) {
    double value = NAN;
    MGPU_TRY(keras_option_number(c, "epsilon", &value));
    *epsilon = (float)value;
    return value >= 0 ? MGPU_OK : keras_refuse_option(c, "epsilon");
}

/* A weight, or if the flag `key` turns that off, a constant that does nothing. */
static mgpu_status weight_or(keras_call *c, const char *key, const char *name, int64_t size,
                             double neutral, const char **constant) {
    bool is_used = true;
    MGPU_TRY(keras_option_flag(c, key, &is_used));
    if (is_used)
        return keras_weight(c, name, 1, &size, constant);
    const char *number = keras_write_number(c, neutral);
    *constant = NODE("Expand", number, mgpu_onnx_write_integers(c->w, 1, &size));
    return MGPU_OK;
}

static mgpu_status batch_norm(keras_call *c) {
    int axis;
    float epsilon;
    const char *gamma, *beta, *mean, *variance;
    MGPU_TRY(keras_option_axis(c, &axis));
    MGPU_TRY(read_epsilon(c, &epsilon));
    const int64_t size = c->y.shape[axis];
    MGPU_TRY(weight_or(c, "scale", "gamma", size, 1, &gamma));
    MGPU_TRY(weight_or(c, "center", "beta", size, 0, &beta));
    MGPU_TRY(keras_weight(c, "moving_mean", 1, &size, &mean));
    MGPU_TRY(keras_weight(c, "moving_variance", 1, &size, &variance));
    move_axis(c, axis, 1);
    c->y.name = NODE("BatchNormalization", c->y.name, gamma, beta, mean, variance);
    mgpu_onnx_set_float(c->w, "epsilon", epsilon);
    move_axis(c, 1, axis);
    return MGPU_OK;
}

/* LayerNormalization or RMSNormalization, which have the same names in ONNX. */
static mgpu_status row_norm(keras_call *c) {
    const bool is_rms = strcmp(c->class_name, "RMSNormalization") == 0;
    int axis;
    float epsilon;
    const char *inputs[3] = {c->y.name};
    MGPU_TRY(keras_option_axis(c, &axis));
    if (axis != c->y.rank - 1)
        return keras_refuse_option(c, "axis");
    MGPU_TRY(read_epsilon(c, &epsilon));
    MGPU_TRY(weight_or(c, "scale", is_rms ? "scale" : "gamma", c->y.shape[axis], 1, &inputs[1]));
    if (!is_rms)
        MGPU_TRY(weight_or(c, "center", "beta", c->y.shape[axis], 0, &inputs[2]));
    c->y.name = mgpu_onnx_write_node(c->w, c->class_name, is_rms ? 2 : 3, inputs);
    mgpu_onnx_set_float(c->w, "epsilon", epsilon);
    return MGPU_OK;
}

/* The mean or variance of a Normalization along `axis`, or of all for 0, shaped to broadcast. */
static mgpu_status read_moment(keras_call *c, const char *name, int axis, mgpu_array *moment) {
    const json_t *given = json_object_get(c->config, name);
    *moment = (mgpu_array){.type = MGPU_ELEMENT_F64, .rank = axis > 0, .shape = {c->y.shape[axis]}};
    MGPU_TRY(given && !json_is_null(given) ? keras_constant_array(c, given, moment)
                                           : keras_weight_array(c, name, moment));
    const int64_t count = mgpu_array_count(moment);
    if (count != 1 && count != c->y.shape[axis])
        return keras_refuse_option(c, name);
    moment->rank = count == 1 ? 0 : c->y.rank - axis;
    for (int i = 0; i < moment->rank; i++)
        moment->shape[i] = i == 0 ? count : 1;
    return MGPU_OK;
}

static mgpu_status write_normalization(keras_call *c, mgpu_array *mean, mgpu_array *spread) {
    const json_t *axes = json_object_get(c->config, "axis");
    int axis = 0;
    bool inverts = false;
    if (!json_is_null(axes) && (!json_is_array(axes) || json_array_size(axes) > 0))
        MGPU_TRY(keras_option_axis(c, &axis));
    MGPU_TRY(keras_option_flag(c, "invert", &inverts));
    MGPU_TRY(read_moment(c, "mean", axis, mean));
    MGPU_TRY(read_moment(c, "variance", axis, spread));
    c->weights_read += c->weights_read > 0; /* the count of rows that it was adapted to */
    double *values = spread->data;
    for (int64_t i = 0, count = mgpu_array_count(spread); i < count; i++)
        values[i] = sqrt(values[i]) < 1e-7 ? 1e-7 : sqrt(values[i]); /* Keras's epsilon() */
    const char *shift = keras_write_doubles(c, mean), *scale = keras_write_doubles(c, spread);
    c->y.name = inverts ? NODE("Add", NODE("Mul", c->y.name, scale), shift)
                        : NODE("Div", NODE("Sub", c->y.name, shift), scale);
    return MGPU_OK;
}

static mgpu_status normalization(keras_call *c) {
    mgpu_array mean = {0}, spread = {0};
    const mgpu_status status = write_normalization(c, &mean, &spread);
    mgpu_array_free(&mean);
    mgpu_array_free(&spread);
    return status;
}

static mgpu_status rescaling(keras_call *c) {
    keras_value scale, offset;
    MGPU_TRY(keras_constant(c, json_object_get(c->config, "scale"), &scale));
    MGPU_TRY(keras_constant(c, json_object_get(c->config, "offset"), &offset));
    /* An image's scales follow a setting of the program, image_data_format, that is not saved. */
    if (scale.rank > 0 && c->y.rank == 4 && c->y.shape[1] == scale.shape[scale.rank - 1])
        return keras_refuse_option(c, "scale");
    MGPU_TRY(keras_combine(c, "Mul", &scale));
    return keras_combine(c, "Add", &offset);
}

/* ---- Arithmetic ---- */

/* ONNX's operator for a merging layer or an operation, by its name in snake case; else NULL. */
static const char *binary_operator(const char *name) {
    static const struct {
        const char *names, *op;
    } operators[] = {{"add, average", "Add"}, {"subtract", "Sub"},
                     {"multiply", "Mul"},     {"divide, true_divide, truediv", "Div"},
                     {"maximum", "Max"},      {"minimum", "Min"},
                     {"power, pow", "Pow"}};
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        if (mgpu_is_one_of(mgpu_text_of(name), operators[i].names))
            return operators[i].op;
    return NULL;
}

static mgpu_status arithmetic(keras_call *c, const char *name) {
    const char *op = binary_operator(name);
    if (!op || c->input_count == 1)
        return c->input_count == 1 && keras_function(c, name)
                   ? MGPU_OK
                   : keras_refuse(c, "is %.80s, which mgpu does not support", name);
    for (int64_t i = 1; i < c->input_count; i++)
        MGPU_TRY(keras_combine(c, op, &c->inputs[i]));
    if (strcmp(name, "average") == 0)
        c->y.name = NODE("Div", c->y.name, keras_write_number(c, (double)c->input_count));
    return MGPU_OK;
}

static mgpu_status by_class(keras_call *c) {
    return arithmetic(c, keras_snake_case(c->class_name).text);
}

/* Keras 2 makes a layer of each TensorFlow function, such as "math.exp". */
static mgpu_status by_function(keras_call *c) {
    const char *name = mgpu_json_string_at(c->config, "function");
    static const char *const modules[] = {"__operators__.", "math.", "nn."};
    for (size_t i = 0; i < sizeof modules / sizeof *modules; i++)
        if (mgpu_starts_with(name, modules[i]))
            return arithmetic(c, name + strlen(modules[i]));
    return keras_refuse_option(c, "function");
}

static mgpu_status only_in_training(keras_call *c) {
    (void)c;
    return MGPU_OK;
}

/* ---- The table ---- */

typedef struct layer_kind {
    const char *classes;
    mgpu_status (*write)(keras_call *c);
    const char *options;  /* that it reads, or that do not change a prediction */
    const char *if_false; /* options that it takes only if they are off */
    bool merges, has_weights;
} layer_kind;

static const layer_kind kinds[] = {
    {"Dense", dense, "units, activation, use_bias", .has_weights = true},
    {"Conv2D", conv,
     "filters, kernel_size, strides, padding, data_format, dilation_rate, groups, activation, "
     "use_bias",
     .has_weights = true},
    {"MaxPooling2D", max_pool, .options = "pool_size, strides, padding, data_format"},
    {"BatchNormalization", batch_norm,
     "axis, epsilon, center, scale, momentum, synchronized, renorm_momentum", "renorm",
     .has_weights = true},
    {"LayerNormalization", row_norm, "axis, epsilon, center, scale", "rms_scaling",
     .has_weights = true},
    {"RMSNormalization", row_norm, "axis, epsilon", .has_weights = true},
    {"Normalization", normalization, "axis, mean, variance, invert", .has_weights = true},
    {"Rescaling", rescaling, .options = "scale, offset"},
    {"Activation", keras_activation, .options = "activation"},
    {"ReLU", keras_relu, .options = "max_value, negative_slope, threshold"},
    {"LeakyReLU, LeakyRelu", keras_leaky_relu, .options = "alpha, negative_slope"},
    {"ELU, Elu", keras_elu, .options = "alpha"},
    {"Gelu", keras_gelu, .options = "approximate"},
    {"PReLU", keras_prelu, "shared_axes", .has_weights = true},
    {"Softmax, LogSoftmax", keras_softmax, .options = "axis"},
    {"Flatten", flatten, .options = "data_format"},
    {"Reshape", reshape, .options = "target_shape"},
    {"GetItem", .write = get_item},
    {"Concatenate", concatenate, "axis", .merges = true},
    {"Add, Subtract, Multiply, Average, Maximum, Minimum, Divide, TrueDivide, Power", by_class,
     .merges = true},
    {"Relu, Relu6, Sigmoid, Tanh, Selu, Silu, Softplus, Softsign, Exp, Log, Sqrt, Square, Abs, "
     "Absolute, Negative, Sin, Cos, Erf, Reciprocal",
     .write = by_class},
    {"TFOpLambda", by_function, "function", .merges = true},
    {"Dropout, AlphaDropout, GaussianDropout, GaussianNoise, SpatialDropout2D, "
     "ActivityRegularization, Identity",
     only_in_training, .options = "rate, stddev, noise_shape, seed, data_format, l1, l2"},
};

static bool is_known(const layer_kind *kind, const char *key, const json_t *value) {
    const mgpu_text name = mgpu_text_of(key);
    return json_is_null(value) || mgpu_is_one_of(name, kind->options) ||
           (json_is_false(value) && mgpu_is_one_of(name, kind->if_false)) ||
           mgpu_is_one_of(name, "name, trainable, dtype, batch_input_shape, autocast") ||
           mgpu_ends_with(key, "_initializer") || mgpu_ends_with(key, "_regularizer") ||
           mgpu_ends_with(key, "_constraint");
}

static mgpu_status write_kind(keras_call *c, const layer_kind *kind) {
    const char *key;
    const json_t *value;
    json_object_foreach(c->config, key, value) {
        if (!is_known(kind, key, value))
            return keras_refuse_option(c, key);
    }
    if (c->input_count < 1 || (!kind->merges && (c->input_count > 1 || c->inputs->is_constant)))
        return keras_refuse(c, "is not called on one tensor");
    int64_t weights = 0;
    if (kind->has_weights)
        MGPU_TRY(keras_count_weights(c->file, c->place, &weights));
    c->y = c->inputs[0];
    MGPU_TRY(kind->write(c));
    if (c->weights_read != weights)
        return keras_refuse(c, "has %" PRId64 " weights, and not the %" PRId64 " that mgpu knows",
                            weights, c->weights_read);
    if (c->y.is_constant || row_size(&c->y) > INT32_MAX)
        return keras_refuse(c, "gives a constant, or over %d values a row", INT32_MAX);
    return MGPU_OK;
}

mgpu_status keras_write_layer(keras_call *c) {
    c->w->scope = c->place->layer;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (mgpu_is_one_of(mgpu_text_of(c->class_name), kinds[i].classes))
            return write_kind(c, &kinds[i]);
    return keras_refuse(c, strcmp(c->class_name, "Lambda") == 0
                               ? "is Python code, which mgpu never runs"
                               : "is a kind of layer that mgpu does not support");
}
