#include "host/convert/c_export/nodes.h"

#define LINE(...) mgpu_c_line(f->writer, __VA_ARGS__)

/* Outputs that are summed together, in registers, so that an input is loaded once for them all. */
enum { BLOCK = 32 };

typedef struct expression {
    char text[128];
} expression;

static const char *unroll_for(const mgpu_c_function *f, int64_t cols) {
    return cols <= f->arrays.narrow ? "@_UNROLL " : "";
}

void mgpu_c_open_loop(const mgpu_c_function *f, const char *index, int64_t count, int64_t cols) {
    LINE("%sfor (int %s = 0; %s < %" PRId64 "; %s++) {", unroll_for(f, cols), index, index, count,
         index);
}

static int64_t offset_of(const mgpu_c_function *f, int parameter) {
    return f->network->parameters.list[parameter].offset;
}

static expression element(const mgpu_c_function *f, const mgpu_value *value, const char *index) {
    expression e;
    if (value->is_constant) {
        const mgpu_node *maker = &f->network->nodes[value->number - 1];
        snprintf(e.text, sizeof e.text, "w[%" PRId64 " + %s]", offset_of(f, maker->kernel),
                 maker->op == &mgpu_scalar_op ? "0" : index);
    } else {
        snprintf(e.text, sizeof e.text, "v%d[%s]", f->arrays.of_value[value->number], index);
    }
    return e;
}

/* ---- Elementwise functions. Each passes NaN on, and none overflows unless its value does. ---- */

/* Of z and alpha. */
static const char *activation_text(mgpu_activation activation) {
    /* clang-format off */
    switch (activation) {
    case MGPU_ACTIVATION_DEFAULT:
    case MGPU_ACTIVATION_NONE:       return "z";
    case MGPU_ACTIVATION_RELU:       return "z < 0.0f ? 0.0f : z";
    case MGPU_ACTIVATION_TANH:       return "tanhf(z)";
    case MGPU_ACTIVATION_SIGMOID:    return "@_sigmoid(z)";
    case MGPU_ACTIVATION_GELU:       return "0.5f * z * erfcf(-0.707106781f * z)";
    case MGPU_ACTIVATION_SILU:       return "z * @_sigmoid(z)";
    case MGPU_ACTIVATION_LEAKY_RELU: return "z > 0.0f ? z : alpha * z";
    case MGPU_ACTIVATION_ELU:        return "z > 0.0f ? z : alpha * expm1f(z)";
    case MGPU_ACTIVATION_CELU:       return "z > 0.0f ? z : alpha * expm1f(z / alpha)";
    case MGPU_ACTIVATION_SELU:       return "z > 0.0f ? 1.05070099f * z : 1.75809934f * expm1f(z)";
    case MGPU_ACTIVATION_SOFTPLUS:   return "@_softplus(z)";
    case MGPU_ACTIVATION_SOFTSIGN:   return "z / (1.0f + fabsf(z))";
    case MGPU_ACTIVATION_GELU_TANH:
        return "fabsf(z) > 100.0f ? (z < 0.0f ? 0.0f : z)"
               " : z * @_sigmoid(z * (1.59576912f + 0.0713548163f * z * z))";
    case MGPU_ACTIVATION_SIN:        return "sinf(alpha * z)";
    case MGPU_ACTIVATION_MISH:       return "z * tanhf(@_softplus(z))";
    }
    /* clang-format on */
    return NULL;
}

/* Of a, b and c. NULL for one that is math.h's function of the same name. */
static const char *function_text(mgpu_function function) {
    /* clang-format off */
    switch (function) {
    case MGPU_FUNCTION_identity:   return "a";
    case MGPU_FUNCTION_neg:        return "-a";
    case MGPU_FUNCTION_abs:        return "fabsf(a)";
    case MGPU_FUNCTION_sign:       return "a > 0.0f ? 1.0f : a < 0.0f ? -1.0f : a";
    case MGPU_FUNCTION_round:      return "rintf(a)";
    case MGPU_FUNCTION_reciprocal: return "1.0f / a";
    case MGPU_FUNCTION_add:        return "a + b";
    case MGPU_FUNCTION_sub:        return "a - b";
    case MGPU_FUNCTION_mul:        return "a * b";
    case MGPU_FUNCTION_div:        return "a / b";
    case MGPU_FUNCTION_pow:        return "powf(a, b)";
    case MGPU_FUNCTION_min:        return "b < a || b != b ? b : a";
    case MGPU_FUNCTION_max:        return "@_max(a, b)";
    case MGPU_FUNCTION_prelu:      return "a > 0.0f ? a : a * b";
    case MGPU_FUNCTION_less:       return "a < b ? 1.0f : 0.0f";
    case MGPU_FUNCTION_less_equal: return "a <= b ? 1.0f : 0.0f";
    case MGPU_FUNCTION_equal:      return "a == b ? 1.0f : 0.0f";
    case MGPU_FUNCTION_where:      return "a != 0.0f ? b : c";
    default:                       return NULL;
    }
    /* clang-format on */
}

static void store_activated(const mgpu_c_function *f, const mgpu_node *node, const char *index) {
    if (mgpu_activation_has_alpha(node->after.activation))
        LINE("const float alpha = %s;", mgpu_c_float(node->after.alpha).text);
    LINE("%s = %s;", element(f, node->out, index).text, activation_text(node->after.activation));
}

static void write_elementwise(const mgpu_c_function *f, const mgpu_node *node) {
    const char *text = function_text((mgpu_function)node->op->function);
    mgpu_c_open_loop(f, "j", node->out->cols, node->out->cols);
    for (int i = 0; i < node->input_count; i++)
        LINE("const float %c = %s;", 'a' + i, element(f, node->in[i], "j").text);
    LINE("const float z = %s%s;", text ? text : node->op->name, text ? "" : "f(a)");
    store_activated(f, node, "j");
    LINE("}");
}

/* ---- Dense layers, convolution and pooling ---- */

/* The taps of the window at `place`, as `row` and `col` of the input. */
static void open_window(const mgpu_c_function *f, const mgpu_window_shape *s) {
    LINE("for (int tap = 0; tap < %d; tap++) {", s->size * s->size);
    LINE("const int row = place / %d * %d + tap / %d - %d;", s->out_width, s->stride, s->size,
         s->pad);
    LINE("const int col = place %% %d * %d + tap %% %d - %d;", s->out_width, s->stride, s->size,
         s->pad);
    if (s->pad > 0)
        LINE("if (row < 0 || row >= %d || col < 0 || col >= %d) continue;", s->height, s->width);
    LINE("const int pixel = (row * %d + col) * %d;", s->width, s->channels);
}

/* Adds every input's products to sums[0 .. width). */
static void write_products(const mgpu_c_function *f, const mgpu_node *node, int64_t width) {
    const mgpu_window_shape *s = &node->window_shape;
    const mgpu_parameter *kernel = &f->network->parameters.list[node->kernel];
    const bool slides = node->op == &mgpu_conv_op;
    expression row = {"i"};
    if (slides) {
        open_window(f, s);
        snprintf(row.text, sizeof row.text, "(tap * %d + i)", s->channels);
    }
    mgpu_c_open_loop(f, "i", slides ? s->channels : node->kernel_rows, node->in[0]->cols);
    LINE("const float a = %s, *b = w + %" PRId64 " + %s * %" PRId64 " + first;",
         element(f, node->in[0], slides ? "pixel + i" : "i").text, kernel->offset, row.text,
         kernel->ld);
    LINE("@_UNROLL_SUMS for (int k = 0; k < %" PRId64 "; k++) sums[k] += a * b[k];", width);
    LINE("}");
    if (slides)
        LINE("}");
}

/* The kernel's columns from `begin` to `end`, in blocks of `width`. */
static void write_blocks(const mgpu_c_function *f, const mgpu_node *node, int64_t begin,
                         int64_t end, int64_t width) {
    if (begin == end)
        return;
    expression index = {"first + k"};
    if (node->op == &mgpu_conv_op)
        snprintf(index.text, sizeof index.text, "place * %" PRId64 " + first + k",
                 node->kernel_cols);
    LINE("%sfor (int first = %" PRId64 "; first < %" PRId64 "; first += %" PRId64 ") {",
         unroll_for(f, node->out->cols), begin, end, width);
    LINE("float sums[%" PRId64 "];", width);
    LINE("@_UNROLL for (int k = 0; k < %" PRId64 "; k++) sums[k] = w[%" PRId64 " + first + k];",
         width, offset_of(f, node->bias));
    write_products(f, node, width);
    mgpu_c_open_loop(f, "k", width, 0);
    LINE("const float z = sums[k];");
    store_activated(f, node, index.text);
    LINE("}");
    LINE("}");
}

static void write_dense(const mgpu_c_function *f, const mgpu_node *node) {
    const int64_t cols = node->kernel_cols, rest = cols % BLOCK;
    write_blocks(f, node, 0, cols - rest, BLOCK);
    write_blocks(f, node, cols - rest, cols, rest);
}

static void open_places(const mgpu_c_function *f, const mgpu_window_shape *s) {
    LINE("for (int place = 0; place < %d; place++) {", s->out_height * s->out_width);
}

static void write_conv(const mgpu_c_function *f, const mgpu_node *node) {
    open_places(f, &node->window_shape);
    write_dense(f, node);
    LINE("}");
}

static void write_pool(const mgpu_c_function *f, const mgpu_node *node) {
    const mgpu_window_shape *s = &node->window_shape;
    expression index;
    snprintf(index.text, sizeof index.text, "place * %d + k", s->channels);
    open_places(f, s);
    LINE("for (int k = 0; k < %d; k++) {", s->channels);
    LINE("float most = -INFINITY;");
    open_window(f, s);
    LINE("most = @_max(most, %s);", element(f, node->in[0], "pixel + k").text);
    LINE("}");
    LINE("%s = most;", element(f, node->out, index.text).text);
    LINE("}");
    LINE("}");
}

/* ---- Gathers ---- */

/* Output columns that read one input at even steps. */
typedef struct run {
    const mgpu_value *from;
    int64_t first, step, count;
} run;

static run run_at(const mgpu_node *node, int64_t start) {
    const int32_t *columns = node->attributes.columns + start;
    const int64_t left = node->out->cols - start;
    run r = {node->in[0], columns[0], left > 1 ? columns[1] - columns[0] : 0, 1};
    for (int input = 1; r.first >= r.from->cols; r.from = node->in[input++])
        r.first -= r.from->cols;
    for (; r.count < left && columns[r.count] - columns[r.count - 1] == r.step; r.count++) {
        const int64_t col = r.first + r.count * r.step;
        if (col < 0 || col >= r.from->cols)
            break;
    }
    return r;
}

static void write_gather(const mgpu_c_function *f, const mgpu_node *node) {
    for (int64_t start = 0; start < node->out->cols;) {
        const run r = run_at(node, start);
        expression to, from;
        snprintf(to.text, sizeof to.text, "%" PRId64 " + j", start);
        snprintf(from.text, sizeof from.text, "%" PRId64 " + %" PRId64 " * j", r.first, r.step);
        LINE("%sfor (int j = 0; j < %" PRId64 "; j++) %s = %s;", unroll_for(f, r.count), r.count,
             element(f, node->out, to.text).text, element(f, r.from, from.text).text);
        start += r.count;
    }
}

/* ---- Functions along a row ---- */

/* `statement` sees each column of the group as `a`. */
static void for_group(const mgpu_c_function *f, const mgpu_node *node, const char *statement) {
    LINE("%sfor (int j = 0; j < width; j++) { const float a = %s; %s; }",
         unroll_for(f, node->in[0]->cols), element(f, node->in[0], "group * width + j").text,
         statement);
}

static void store_group(const mgpu_c_function *f, const mgpu_node *node, const char *value) {
    char statement[3 * sizeof(expression)];
    snprintf(statement, sizeof statement, "%s = %s",
             element(f, node->out, "group * width + j").text, value);
    for_group(f, node, statement);
}

static void find_sum(const mgpu_c_function *f, const mgpu_node *node) {
    LINE("float sum = 0.0f;");
    for_group(f, node, "sum += a");
}

static void find_most(const mgpu_c_function *f, const mgpu_node *node) {
    LINE("float most = -INFINITY;");
    for_group(f, node, "most = @_max(most, a)");
}

static void write_norm(const mgpu_c_function *f, const mgpu_node *node) {
    const bool centres = node->op == &mgpu_norm_op;
    if (centres)
        find_sum(f, node);
    LINE("const float centre = %s;", centres ? "sum / (float)width" : "0.0f");
    LINE("float squares = 0.0f;");
    for_group(f, node, "squares += (a - centre) * (a - centre)");
    LINE("const float scale = 1.0f / sqrtf(squares / (float)width + %s);",
         mgpu_c_float(node->attributes.epsilon).text);
    LINE("const float *gain = w + %" PRId64 ";", offset_of(f, node->kernel));
    if (centres)
        LINE("const float *shift = w + %" PRId64 ";", offset_of(f, node->bias));
    store_group(f, node,
                centres ? "(a - centre) * scale * gain[j] + shift[j]" : "a * scale * gain[j]");
}

static void write_softmax(const mgpu_c_function *f, const mgpu_node *node) {
    find_most(f, node);
    LINE("float sum = 0.0f;");
    for_group(f, node, "sum += expf(a - most)");
    if (node->op == &mgpu_log_softmax_op)
        LINE("sum = logf(sum);");
    store_group(f, node, node->op == &mgpu_softmax_op ? "expf(a - most) / sum" : "a - most - sum");
}

static void write_reduction(const mgpu_c_function *f, const mgpu_node *node) {
    (node->op == &mgpu_row_max_op ? find_most : find_sum)(f, node);
    LINE("%s = %s;", element(f, node->out, "group").text,
         node->op == &mgpu_row_max_op   ? "most"
         : node->op == &mgpu_row_sum_op ? "sum"
                                        : "sum / (float)width");
}

static void write_row_function(const mgpu_c_function *f, const mgpu_node *node) {
    const mgpu_row_function function = (mgpu_row_function)node->op->function;
    mgpu_c_open_loop(f, "group", node->in[0]->cols / node->group_width, node->in[0]->cols);
    LINE("const int width = %" PRId64 ";", node->group_width);
    (mgpu_row_reduces(function)      ? write_reduction
     : mgpu_row_normalizes(function) ? write_norm
                                     : write_softmax)(f, node);
    LINE("}");
}

/* ---- The network ---- */

typedef void node_writer(const mgpu_c_function *f, const mgpu_node *node);

static node_writer *writer_of(const mgpu_node *node) {
    return node->op == &mgpu_dense_op    ? write_dense
           : node->op == &mgpu_conv_op   ? write_conv
           : node->op == &mgpu_pool_op   ? write_pool
           : node->op == &mgpu_gather_op ? write_gather
           : node->op->is_elementwise    ? write_elementwise
           : node->group_width > 0       ? write_row_function
                                         : NULL;
}

mgpu_status mgpu_c_write_nodes(const mgpu_c_function *f) {
    const mgpu_network *n = f->network;
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++) {
        if (node->out->is_constant)
            continue;
        node_writer *write = writer_of(node);
        if (!write)
            return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                             "the layer '%s' cannot be written as C; call mgpu_model_predict for "
                             "this network",
                             node->word);
        LINE("/* Node %d: %s, %" PRId64 " to %" PRId64 " columns */", node->out->number - 1,
             node->op->name, node->in[0]->cols, node->out->cols);
        write(f, node);
    }
    return MGPU_OK;
}
