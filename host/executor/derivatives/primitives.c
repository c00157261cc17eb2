#include "host/executor/derivatives/primitives.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_FOR_A_ROW_FUNCTION = 20 };

/* Each function below adds nodes, and returns the last one's value. After a failure they do
 * nothing.
 */
typedef struct builder {
    mgpu_network *n;
    const mgpu_node *original; /* that is being written */
    bool trains;
    mgpu_status status;
} builder;

static int add(builder *b, mgpu_node_spec spec, int kernel, int bias) {
    spec.key = MGPU_NO_KEY;
    if (b->status == MGPU_OK && b->n->count == MGPU_MAX_NODES)
        b->status = MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                              "derivatives take a network of at most %d nodes, where an activation "
                              "counts as one more, and a norm or softmax as up to %d",
                              MGPU_MAX_NODES, MOST_FOR_A_ROW_FUNCTION);
    if (b->status == MGPU_OK)
        b->status = mgpu_network_add(b->n, &spec);
    if (b->status != MGPU_OK)
        return 0;
    mgpu_node *node = &b->n->nodes[b->n->count - 1];
    node->kernel = kernel, node->bias = bias;
    memcpy(node->name, b->original->name, sizeof node->name);
    return b->n->count;
}

static int add_plain(builder *b, mgpu_node_spec spec) {
    return add(b, spec, MGPU_NO_PARAMETER, MGPU_NO_PARAMETER);
}

static int unary(builder *b, const char *word, int x) {
    return add_plain(b, (mgpu_node_spec){.word = word, .inputs = {x}, .input_count = 1});
}

static int binary(builder *b, const char *word, int x, int y) {
    return add_plain(b, (mgpu_node_spec){.word = word, .inputs = {x, y}, .input_count = 2});
}

/* These two are as wide as the value `like`. */
static int parameter(builder *b, int index, int like) {
    const mgpu_attributes a = {.cols = b->n->values[like].cols};
    return add(b, (mgpu_node_spec){.word = "constant", .attributes = a}, index, MGPU_NO_PARAMETER);
}

static int literal(builder *b, float value, int like) {
    const mgpu_attributes a = {.cols = b->n->values[like].cols, .initial = value};
    const int index = mgpu_parameters_add(&b->n->parameters, b->n->name, "literal", 1, 1, 1);
    return add(b, (mgpu_node_spec){.word = "scalar", .attributes = a}, index, MGPU_NO_PARAMETER);
}

/* ---- Functions along a row, on each group of the original's columns ---- */

static int reduce(builder *b, const mgpu_op *op, int x) {
    char word[MGPU_WORD_BYTES];
    snprintf(word, sizeof word, "%s%" PRId64, op->name, b->original->group_width);
    return unary(b, word, x);
}

static int sum(builder *b, int x) {
    return reduce(b, &mgpu_row_sum_op, x);
}

static int mean(builder *b, int x) {
    const int total = sum(b, x);
    return binary(b, "mul", total, literal(b, 1 / (float)b->original->group_width, total));
}

static int broadcast(builder *b, int reduced) {
    const int64_t cols = b->original->in[0]->cols;
    int32_t *columns = malloc((size_t)cols * sizeof *columns);
    if (!columns && b->status == MGPU_OK)
        b->status = MGPU_OUT_OF_MEMORY("the plan");
    for (int64_t col = 0; columns && col < cols; col++)
        columns[col] = (int32_t)(col / b->original->group_width);
    const int value =
        add_plain(b, (mgpu_node_spec){.word = "gather",
                                      .inputs = {reduced},
                                      .input_count = 1,
                                      .attributes = {.cols = cols, .columns = columns}});
    free(columns);
    return value;
}

/* The mean of the columns that have it. */
static int maximum(builder *b, int x) {
    const int has_it = binary(b, "equal", x, broadcast(b, reduce(b, &mgpu_row_max_op, x)));
    const int zero = literal(b, 0, x);
    const int kept = add_plain(
        b, (mgpu_node_spec){.word = "where", .inputs = {has_it, x, zero}, .input_count = 3});
    const int total = sum(b, kept);
    return binary(b, "div", total, sum(b, has_it));
}

static int norm(builder *b, int x) {
    const mgpu_node *o = b->original;
    if (o->op == &mgpu_norm_op)
        x = binary(b, "sub", x, broadcast(b, mean(b, x)));
    const int square = mean(b, binary(b, "mul", x, x));
    const float epsilon = b->trains ? mgpu_training_epsilon(o) : o->attributes.epsilon;
    const int root = unary(b, "sqrt", binary(b, "add", square, literal(b, epsilon, square)));
    x = binary(b, "mul", x, broadcast(b, unary(b, "reciprocal", root)));
    x = binary(b, "mul", x, parameter(b, o->kernel, x));
    return o->bias == MGPU_NO_PARAMETER ? x : binary(b, "add", x, parameter(b, o->bias, x));
}

/* Any shift gives the same softmax, so the maximum may count as a constant. */
static int softmax(builder *b, int x) {
    const int shifted = binary(b, "sub", x, broadcast(b, reduce(b, &mgpu_row_max_op, x)));
    const int powers = unary(b, "exp", shifted), total = sum(b, powers);
    if (b->original->op == &mgpu_softmax_op)
        return binary(b, "mul", powers, broadcast(b, unary(b, "reciprocal", total)));
    return binary(b, "sub", shifted, broadcast(b, unary(b, "log", total)));
}

/* ---- Any node ---- */

static int before_activation(builder *b, const int *value_of) {
    const mgpu_node *o = b->original;
    mgpu_node_spec spec = {
        .word = o->word, .input_count = o->input_count, .attributes = o->attributes};
    for (int j = 0; j < o->input_count; j++)
        spec.inputs[j] = value_of[o->in[j]->number];
    const int x = spec.inputs[0];
    if (o->op == &mgpu_identity_op && o->after.activation)
        return x;
    if (o->group_width == 0 || o->op == &mgpu_row_sum_op)
        return add(b, spec, o->kernel, o->bias);
    return mgpu_node_normalizes(o)      ? norm(b, x)
           : o->op == &mgpu_row_mean_op ? mean(b, x)
           : o->op == &mgpu_row_max_op  ? maximum(b, x)
                                        : softmax(b, x);
}

static int write_node(builder *b, const int *value_of) {
    const mgpu_nonlinearity *f = &b->original->after;
    const int value = before_activation(b, value_of);
    if (f->activation == MGPU_ACTIVATION_NONE)
        return value;
    const int activated = unary(b, "identity", value);
    if (b->status == MGPU_OK)
        b->status = mgpu_network_activate(b->n, f->activation, f->alpha, 1);
    return activated;
}

mgpu_status mgpu_primitives_of(const mgpu_network *network, bool trains, mgpu_network *primitives) {
    mgpu_network *n = primitives;
    int room = 2;
    for (int i = 0; i < network->count; i++)
        room += network->nodes[i].group_width > 0 ? MOST_FOR_A_ROW_FUNCTION : 2;
    MGPU_TRY(
        mgpu_network_begin(n, network->inputs, room, &(mgpu_model_options){.name = network->name}));
    n->outputs = network->outputs;
    n->members = network->members;
    n->parameters.count = network->parameters.count / network->members;
    n->parameters.floats = network->member_floats;
    /* Room for any network's, even where there is too little for its nodes. */
    free(n->parameters.list);
    n->parameters.list =
        calloc((size_t)n->parameters.count + (size_t)room + 1, sizeof(mgpu_parameter));
    int *value_of = calloc((size_t)network->count + 1, sizeof *value_of);
    builder b = {n, NULL, trains, MGPU_OK};
    if (value_of && n->parameters.list)
        memcpy(n->parameters.list, network->parameters.list,
               (size_t)n->parameters.count * sizeof(mgpu_parameter));
    else
        b.status = MGPU_OUT_OF_MEMORY("the plan");
    for (int i = 0; i < network->count && b.status == MGPU_OK; i++) {
        b.original = &network->nodes[i];
        value_of[i + 1] = write_node(&b, value_of);
    }
    free(value_of);
    return b.status;
}
