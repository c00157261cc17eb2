#include "host/convert/onnx_export/nodes.h"

#include <math.h>
#include <stdlib.h>

#include "host/checkpoint/state.h"

/* How a value lies in the graph. */
typedef enum layout {
    ROWS,     /* [batch, columns] */
    PLANES,   /* [batch, channels, height, width] */
    BROADCAST /* [columns] or a scalar, since it follows from constants alone */
} layout;

typedef struct written {
    const char *name;
    layout layout;
} written;

typedef struct translation {
    mgpu_onnx_writer *w;
    mgpu_model *model;
    written *values;           /* by their numbers */
    const char *kernel, *bias; /* of the node in hand */
    int member;                /* of an ensemble */
    int parameters;            /* written so far */
} translation;

/* ---- Parameters ---- */

/* From [height, width, in, out] to [out, in, height, width]. */
static mgpu_status reorder_filters(const mgpu_window_shape *s, mgpu_array *kernel) {
    mgpu_array filters = {.type = MGPU_ELEMENT_F32,
                          .rank = 4,
                          .shape = {s->out_channels, s->channels, s->size, s->size}};
    MGPU_TRY(mgpu_array_allocate(&filters, "a convolution's kernel"));
    const int64_t area = (int64_t)s->size * s->size;
    const float *from = kernel->data;
    for (int64_t place = 0; place < area; place++)
        for (int64_t in = 0; in < s->channels; in++)
            for (int64_t out = 0; out < s->out_channels; out++)
                ((float *)filters.data)[(out * s->channels + in) * area + place] = *from++;
    mgpu_array_free(kernel);
    *kernel = filters;
    return MGPU_OK;
}

static mgpu_status write_parameter(translation *t, const mgpu_node *node, int index,
                                   const char **name) {
    if (index == MGPU_NO_PARAMETER)
        return MGPU_OK;
    const mgpu_network *n = &t->model->network;
    const mgpu_parameter *p = &n->parameters.list[mgpu_member_parameter(n, t->member, index)];
    t->parameters++;
    mgpu_array array = mgpu_parameter_shape(&p->info);
    MGPU_TRY(mgpu_array_allocate(&array, p->name));
    mgpu_status status =
        mgpu_model_read_parameter(t->model, p->name, array.data, mgpu_array_count(&array));
    if (status == MGPU_OK && node->op == &mgpu_conv_op && array.rank > 1)
        status = reorder_filters(&node->window_shape, &array);
    if (status == MGPU_OK)
        *name = mgpu_onnx_write_array(t->w, p->name, &array);
    mgpu_array_free(&array);
    return status;
}

/* ---- Layouts ---- */

static const char *expand(const translation *t, const char *x, int64_t cols) {
    mgpu_onnx_writer *w = t->w;
    const char *batch =
        mgpu_onnx_write_slice(w, MGPU_ONNX_NODE(w, "Shape", t->values[0].name), 0, 0, 1);
    const char *sizes[] = {batch, mgpu_onnx_write_integers(w, MGPU_INTEGERS(cols))};
    return MGPU_ONNX_NODE(w, "Expand", x, mgpu_onnx_write_concat(w, 0, 2, sizes));
}

static const char *as_rows(const translation *t, const mgpu_value *value) {
    const written x = t->values[value->number];
    if (x.layout == BROADCAST)
        return expand(t, x.name, value->cols);
    if (x.layout == ROWS)
        return x.name;
    return MGPU_ONNX_NODE(t->w, "Flatten",
                          mgpu_onnx_write_transpose(t->w, x.name, MGPU_INTEGERS(0, 2, 3, 1)));
}

static const char *as_planes(const translation *t, const mgpu_value *value) {
    if (t->values[value->number].layout == PLANES)
        return t->values[value->number].name;
    const mgpu_image_shape s = value->image;
    const char *images = mgpu_onnx_write_reshape(t->w, as_rows(t, value),
                                                 MGPU_INTEGERS(s.height, s.width, s.channels));
    return mgpu_onnx_write_transpose(t->w, images, MGPU_INTEGERS(0, 3, 1, 2));
}

/* ---- Activations ---- */

static const char *with_number(mgpu_onnx_writer *w, const char *op, const char *x, double number) {
    return MGPU_ONNX_NODE(w, op, x, mgpu_onnx_write_float(w, (float)number));
}

/* Both GELUs are spelled as PyTorch spells them, which runtimes know how to fuse. */
static const char *gelu(mgpu_onnx_writer *w, const char *x, const char *from_minus_one_to_one) {
    const char *gate = with_number(w, "Add", from_minus_one_to_one, 1);
    return with_number(w, "Mul", MGPU_ONNX_NODE(w, "Mul", x, gate), 0.5);
}

static const char *gelu_tanh(mgpu_onnx_writer *w, const char *x) {
    const char *cube = MGPU_ONNX_NODE(w, "Mul", x, MGPU_ONNX_NODE(w, "Mul", x, x));
    const char *sum = MGPU_ONNX_NODE(w, "Add", x, with_number(w, "Mul", cube, 0.044715));
    return gelu(w, x, MGPU_ONNX_NODE(w, "Tanh", with_number(w, "Mul", sum, sqrt(M_2_PI))));
}

static const char *with_alpha(mgpu_onnx_writer *w, const char *op, const char *x, float alpha) {
    const char *y = MGPU_ONNX_NODE(w, op, x);
    mgpu_onnx_set_float(w, "alpha", alpha);
    return y;
}

static const char *activate(mgpu_onnx_writer *w, const char *x, const mgpu_nonlinearity *f) {
    switch (f->activation) {
    case MGPU_ACTIVATION_DEFAULT:
    case MGPU_ACTIVATION_NONE:
        break;
    case MGPU_ACTIVATION_RELU:
        return MGPU_ONNX_NODE(w, "Relu", x);
    case MGPU_ACTIVATION_TANH:
        return MGPU_ONNX_NODE(w, "Tanh", x);
    case MGPU_ACTIVATION_SIGMOID:
        return MGPU_ONNX_NODE(w, "Sigmoid", x);
    case MGPU_ACTIVATION_SELU:
        return MGPU_ONNX_NODE(w, "Selu", x);
    case MGPU_ACTIVATION_SOFTPLUS:
        return MGPU_ONNX_NODE(w, "Softplus", x);
    case MGPU_ACTIVATION_SOFTSIGN:
        return MGPU_ONNX_NODE(w, "Softsign", x);
    case MGPU_ACTIVATION_LEAKY_RELU:
        return with_alpha(w, "LeakyRelu", x, f->alpha);
    case MGPU_ACTIVATION_ELU:
        return with_alpha(w, "Elu", x, f->alpha);
    case MGPU_ACTIVATION_CELU:
        return with_alpha(w, "Celu", x, f->alpha);
    case MGPU_ACTIVATION_GELU:
        return gelu(w, x, MGPU_ONNX_NODE(w, "Erf", with_number(w, "Div", x, M_SQRT2)));
    case MGPU_ACTIVATION_GELU_TANH:
        return gelu_tanh(w, x);
    case MGPU_ACTIVATION_SILU:
        return MGPU_ONNX_NODE(w, "Mul", x, MGPU_ONNX_NODE(w, "Sigmoid", x));
    case MGPU_ACTIVATION_MISH:
        return MGPU_ONNX_NODE(w, "Mul", x,
                              MGPU_ONNX_NODE(w, "Tanh", MGPU_ONNX_NODE(w, "Softplus", x)));
    case MGPU_ACTIVATION_SIN:
        return MGPU_ONNX_NODE(w, "Sin", f->alpha == 1 ? x : with_number(w, "Mul", x, f->alpha));
    }
    return x;
}

/* ---- Operations ---- */

static written write_elementwise(const translation *t, const mgpu_node *node) {
#define ENTRY(word, onnx, operands) onnx,
    static const char *const ops[] = {MGPU_FUNCTIONS(ENTRY)};
#undef ENTRY
    const mgpu_function f = (mgpu_function)node->op->function;
    if (f == MGPU_FUNCTION_identity)
        return t->values[node->in[0]->number];
    const char *x[MGPU_MAX_ARGUMENTS] = {0};
    written y = {.layout = BROADCAST};
    for (int i = 0; i < node->input_count; i++) {
        const written *in = &t->values[node->in[i]->number];
        /* PRelu broadcasts only its slopes. */
        const bool broadcasts = in->layout == BROADCAST && (f != MGPU_FUNCTION_prelu || i > 0);
        x[i] = broadcasts ? in->name : as_rows(t, node->in[i]);
        y.layout = broadcasts ? y.layout : ROWS;
    }
    if (f == MGPU_FUNCTION_where)
        x[0] = mgpu_onnx_write_cast(t->w, x[0], MGPU_ELEMENT_BOOL);
    y.name = mgpu_onnx_write_node(t->w, ops[f], node->input_count, x);
    if (f == MGPU_FUNCTION_less || f == MGPU_FUNCTION_less_equal || f == MGPU_FUNCTION_equal)
        y.name = mgpu_onnx_write_cast(t->w, y.name, MGPU_ELEMENT_F32);
    return y;
}

static const char *write_window(const translation *t, const mgpu_node *node) {
    mgpu_onnx_writer *w = t->w;
    const mgpu_window_shape *s = &node->window_shape;
    const char *x = as_planes(t, node->in[0]);
    const char *y = node->op == &mgpu_conv_op ? MGPU_ONNX_NODE(w, "Conv", x, t->kernel, t->bias)
                                              : MGPU_ONNX_NODE(w, "MaxPool", x);
    mgpu_onnx_set_integers(w, "kernel_shape", MGPU_INTEGERS(s->size, s->size));
    mgpu_onnx_set_integers(w, "strides", MGPU_INTEGERS(s->stride, s->stride));
    mgpu_onnx_set_integers(w, "pads", MGPU_INTEGERS(s->pad, s->pad, s->pad, s->pad));
    return y;
}

static const char *take_columns(mgpu_onnx_writer *w, const char *x, const mgpu_attributes *a) {
    int64_t *columns = malloc((size_t)a->cols * sizeof *columns);
    w->failed |= !columns;
    if (!columns)
        return x;
    for (int64_t j = 0; j < a->cols; j++)
        columns[j] = a->columns[j];
    const char *y = MGPU_ONNX_NODE(w, "Gather", x, mgpu_onnx_write_integers(w, a->cols, columns));
    mgpu_onnx_set_integer(w, "axis", 1);
    free(columns);
    return y;
}

static const char *write_gather(const translation *t, const mgpu_node *node) {
    const mgpu_attributes *a = &node->attributes;
    const char *parts[MGPU_MAX_SOURCES];
    int64_t available = 0;
    for (int i = 0; i < node->input_count; i++) {
        parts[i] = as_rows(t, node->in[i]);
        available += node->in[i]->cols;
    }
    const char *x = mgpu_onnx_write_concat(t->w, 1, node->input_count, parts);
    for (int64_t j = 1; j < a->cols; j++)
        if (a->columns[j] != a->columns[0] + j)
            return take_columns(t->w, x, a);
    return a->cols == available ? x : mgpu_onnx_write_slice(t->w, x, 1, a->columns[0], a->cols);
}

/* In opset 13 only ReduceSum takes its axes as an input. */
static const char *reduce(mgpu_onnx_writer *w, const char *op, const char *x) {
    if (strcmp(op, "ReduceSum") == 0)
        return MGPU_ONNX_NODE(w, op, x, mgpu_onnx_write_integers(w, MGPU_INTEGERS(-1)));
    const char *y = MGPU_ONNX_NODE(w, op, x);
    mgpu_onnx_set_integers(w, "axes", MGPU_INTEGERS(-1));
    return y;
}

static const char *write_norm(const translation *t, const mgpu_node *node, const char *x) {
    mgpu_onnx_writer *w = t->w;
    const bool centres = node->op == &mgpu_norm_op;
    if (centres)
        x = MGPU_ONNX_NODE(w, "Sub", x, reduce(w, "ReduceMean", x));
    const char *variance = reduce(w, "ReduceMean", with_number(w, "Pow", x, 2));
    const char *deviation =
        MGPU_ONNX_NODE(w, "Sqrt", with_number(w, "Add", variance, node->attributes.epsilon));
    const char *y = MGPU_ONNX_NODE(w, "Mul", MGPU_ONNX_NODE(w, "Div", x, deviation), t->kernel);
    return centres ? MGPU_ONNX_NODE(w, "Add", y, t->bias) : y;
}

static const char *write_row_function(const translation *t, const mgpu_node *node) {
    static const char *const ops[] = {[MGPU_ROW_SUM] = "ReduceSum",
                                      [MGPU_ROW_MEAN] = "ReduceMean",
                                      [MGPU_ROW_MAX] = "ReduceMax",
                                      [MGPU_ROW_SOFTMAX] = "Softmax",
                                      [MGPU_ROW_LOG_SOFTMAX] = "LogSoftmax"};
    mgpu_onnx_writer *w = t->w;
    const mgpu_row_function f = (mgpu_row_function)node->op->function;
    const char *x = as_rows(t, node->in[0]);
    if (mgpu_row_normalizes(f))
        return write_norm(t, node, x);
    const int64_t groups = node->in[0]->cols / node->group_width;
    if (groups > 1)
        x = mgpu_onnx_write_reshape(w, x, MGPU_INTEGERS(groups, node->group_width));
    const char *y = mgpu_row_reduces(f) ? reduce(w, ops[f], x) : MGPU_ONNX_NODE(w, ops[f], x);
    return groups > 1 ? MGPU_ONNX_NODE(w, "Flatten", y) : y;
}

static mgpu_status write_operation(const translation *t, const mgpu_node *node, written *y) {
    if (node->op->is_elementwise)
        *y = write_elementwise(t, node);
    else if (node->out->is_constant)
        *y = (written){t->kernel, BROADCAST};
    else if (node->op == &mgpu_dense_op)
        *y = (written){MGPU_ONNX_NODE(t->w, "Gemm", as_rows(t, node->in[0]), t->kernel, t->bias),
                       ROWS};
    else if (node->op == &mgpu_conv_op || node->op == &mgpu_pool_op)
        *y = (written){write_window(t, node), PLANES};
    else if (node->op == &mgpu_gather_op)
        *y = (written){write_gather(t, node), ROWS};
    else if (node->group_width > 0)
        *y = (written){write_row_function(t, node), ROWS};
    else
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "ONNX has no operator for the layer '%s' (%s)",
                         node->word, node->name);
    return MGPU_OK;
}

static mgpu_status write_nodes(translation *t, const char **outputs) {
    const mgpu_network *n = &t->model->network;
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++) {
        written *y = &t->values[node->out->number];
        t->w->scope = node->name;
        MGPU_TRY(write_parameter(t, node, node->kernel, &t->kernel));
        MGPU_TRY(write_parameter(t, node, node->bias, &t->bias));
        MGPU_TRY(write_operation(t, node, y));
        y->name = activate(t->w, y->name, &node->after);
    }
    *outputs = as_rows(t, mgpu_network_last(n)->out);
    return MGPU_OK;
}

/* An ensemble gives its members' mean. */
static mgpu_status write_members(translation *t, const char **outputs) {
    const int members = t->model->network.members;
    for (; t->member < members; t->member++) {
        const char *y;
        MGPU_TRY(write_nodes(t, &y));
        *outputs = t->member == 0 ? y : MGPU_ONNX_NODE(t->w, "Add", *outputs, y);
    }
    if (members > 1)
        *outputs = with_number(t->w, "Div", *outputs, members);
    return MGPU_OK;
}

mgpu_status mgpu_onnx_write_network(mgpu_onnx_writer *w, mgpu_model *model, const char *inputs,
                                    const char **outputs) {
    translation t = {.w = w,
                     .model = model,
                     .values = calloc((size_t)model->network.count + 1, sizeof *t.values)};
    if (!t.values)
        return MGPU_OUT_OF_MEMORY("the export");
    t.values[0] = (written){inputs, ROWS};
    const mgpu_status status = write_members(&t, outputs);
    w->scope = NULL;
    free(t.values);
    if (status == MGPU_OK && t.parameters != model->network.parameters.count)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "the export has a place for only %d of the model's %d parameters",
                         t.parameters, model->network.parameters.count);
    return status;
}
