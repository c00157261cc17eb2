#include "host/network/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/ops/checks.h"
#include "kernels/random.h"

#define ENTRY(name) &mgpu_##name##_op,
#define FUNCTION_ENTRY(name, onnx, operands) ENTRY(name)
static const mgpu_op *const ops[] = {MGPU_NETWORK_OPS(ENTRY) MGPU_FUNCTIONS(FUNCTION_ENTRY) NULL};

/* TensorFlow's rule for names, so that they can serve in its checkpoints and in summary tags. */
static mgpu_status check_name(const char *what, const char *name, bool nested) {
    static const char allowed[] =
        "/abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    const size_t length = strlen(name);
    MGPU_REQUIRE(length > 0 && length <= MGPU_MAX_SCOPE &&
                     strspn(name, nested ? allowed : allowed + 1) == length && name[0] != '/' &&
                     name[length - 1] != '/' && !strstr(name, "//"),
                 "the %s '%.200s' must be 1 to %d letters, digits or characters of _.-%s", what,
                 name, MGPU_MAX_SCOPE, nested ? ", with single slashes between its parts" : "");
    return MGPU_OK;
}

mgpu_status mgpu_network_begin(mgpu_network *n, int64_t inputs, int most_nodes,
                               const mgpu_model_options *o) {
    most_nodes = (int)mgpu_max(1, mgpu_min(most_nodes, MGPU_MAX_NODES));
    *n = (mgpu_network){.inputs = inputs,
                        .room = most_nodes,
                        .members = 1,
                        .nodes = calloc((size_t)most_nodes, sizeof *n->nodes),
                        .values = calloc((size_t)most_nodes + 1, sizeof *n->values),
                        .parameters.list = calloc(2 * (size_t)most_nodes, sizeof(mgpu_parameter)),
                        .options = {.leaky_slope = o->leaky_slope, .dropout_keep_prob = 1},
                        .given_types = o->layer_types,
                        .is_dense = true};
    if (!n->nodes || !n->values || !n->parameters.list)
        return MGPU_OUT_OF_MEMORY("the layers");
    MGPU_REQUIRE(!mgpu_image_is_given(o->image) || mgpu_image_values(o->image) == inputs,
                 "the model's image is %s, but it has %" PRId64
                 " inputs, which must be the product of the three",
                 mgpu_image_text_of(o->image).text, inputs);
    n->values[0] = (mgpu_value){.cols = inputs, .image = o->image};
    MGPU_TRY(check_name("name", o->name ? o->name : "", false));
    snprintf(n->name, sizeof n->name, "%s", o->name);
    if (o->scope && *o->scope) {
        MGPU_TRY(check_name("scope", o->scope, true));
        snprintf(n->scope, sizeof n->scope, "%s", o->scope);
    }
    return MGPU_OK;
}

/* ---- Adding a node ---- */

static mgpu_status connect(mgpu_network *n, mgpu_node *node, const int *inputs) {
    for (int i = 0; i < node->input_count; i++) {
        MGPU_REQUIRE(inputs[i] >= 0 && inputs[i] <= n->count,
                     "%s reads value %d, which no node before it makes", node->name, inputs[i]);
        node->in[i] = &n->values[inputs[i]];
    }
    node->out = &n->values[n->count + 1];
    *node->out = (mgpu_value){.number = n->count + 1, .last_use = n->count};
    return MGPU_OK;
}

static mgpu_status find_op(mgpu_network *n, mgpu_node *node) {
    for (int i = 0; (node->op = ops[i]); i++) {
        const int takes = node->op->input_count;
        const bool fits =
            takes == MGPU_ANY_INPUTS ? node->input_count > 0 : takes == node->input_count;
        const mgpu_status status = fits ? node->op->infer(node, n) : MGPU_ERROR_NOT_FOUND;
        if (status != MGPU_ERROR_NOT_FOUND)
            return status;
    }
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "no operation with %d inputs is called '%s'",
                     node->input_count, node->word);
}

static mgpu_status copy_columns(mgpu_node *node) {
    mgpu_attributes *a = &node->attributes;
    const int32_t *given = a->columns;
    a->columns = NULL;
    if (node->op != &mgpu_gather_op)
        return MGPU_OK;
    int32_t *copy = malloc((size_t)a->cols * sizeof *copy);
    if (!copy)
        return MGPU_OUT_OF_MEMORY("the layers");
    a->columns = memcpy(copy, given, (size_t)a->cols * sizeof *copy);
    return MGPU_OK;
}

/* No weights stand for the width of a broadcast or a gather, so a small file could ask for any. */
static mgpu_status check_width(const mgpu_network *n, const mgpu_node *node) {
    if (node->op != &mgpu_scalar_op && node->op != &mgpu_gather_op)
        return MGPU_OK;
    int64_t most = MGPU_MAX_COLUMNS;
    for (int i = 0; i <= n->count; i++)
        most = mgpu_max(most, n->values[i].cols);
    MGPU_REQUIRE(node->out->cols <= most,
                 "a broadcast or a concatenation makes %" PRId64
                 " columns, and the limit is %" PRId64,
                 node->out->cols, most);
    return MGPU_OK;
}

static mgpu_status check_spec(const mgpu_network *n, const mgpu_node_spec *spec, int key) {
    MGPU_REQUIRE(n->count < MGPU_MAX_NODES, "a network has at most %d nodes", MGPU_MAX_NODES);
    MGPU_REQUIRE(n->count < n->room && spec->input_count >= 0 &&
                     spec->input_count <= MGPU_MAX_SOURCES &&
                     strlen(spec->word) < MGPU_WORD_BYTES && key >= 0 && key <= MGPU_MAX_LAYER_ID,
                 "the network has no room for the node '%.40s'", spec->word);
    for (int i = 0; i < n->count; i++)
        MGPU_REQUIRE(n->nodes[i].key != (uint32_t)key, "two nodes have the key %d", key);
    return MGPU_OK;
}

mgpu_status mgpu_network_add(mgpu_network *n, const mgpu_node_spec *spec) {
    const int key = spec->key == MGPU_NO_KEY ? MGPU_FIRST_SPARE_KEY + n->count : spec->key;
    MGPU_TRY(check_spec(n, spec, key));
    mgpu_node *node = &n->nodes[n->count];
    *node = (mgpu_node){
        .key = (uint32_t)key, .input_count = spec->input_count, .attributes = spec->attributes};
    memcpy(node->word, spec->word, strlen(spec->word));
    snprintf(node->name, sizeof node->name, "%s%s%s/%s_l%d", n->scope, *n->scope ? "/" : "",
             n->name, n->name, key);
    MGPU_TRY(connect(n, node, spec->inputs));
    MGPU_TRY(find_op(n, node));
    MGPU_TRY(check_width(n, node));
    MGPU_TRY(copy_columns(node));
    for (int i = 0; i < node->input_count; i++) {
        n->values[spec->inputs[i]].uses++;
        n->values[spec->inputs[i]].last_use = n->count;
    }
    n->is_dense &= node->op == &mgpu_dense_op;
    n->calls_back |= node->op->calls_back;
    n->count++;
    return mgpu_network_activate(n, MGPU_ACTIVATION_NONE, 0, 1);
}

mgpu_status mgpu_network_activate(mgpu_network *n, mgpu_activation activation, float alpha,
                                  float keep_prob) {
    mgpu_node *node = &n->nodes[n->count - 1];
    MGPU_REQUIRE((node->op->takes_activation || activation == MGPU_ACTIVATION_NONE) &&
                     (node->op->has_dropout || keep_prob == 1),
                 "that activation or dropout cannot follow '%s'", node->word);
    mgpu_activation_options options;
    mgpu_activation_options_init(&options, sizeof options);
    options.activation = activation;
    if (mgpu_activation_has_alpha(activation))
        *(activation == MGPU_ACTIVATION_LEAKY_RELU ? &options.leaky_slope : &options.alpha) = alpha;
    options.dropout_keep_prob = keep_prob;
    options.layer = (int)node->key;
    return mgpu_nonlinearity_from(&options, &node->after);
}

/* ---- Named columns ---- */

static int64_t named_columns(const mgpu_column_ranges *r) {
    return r->count > 0 ? r->list[r->count - 1].first + r->list[r->count - 1].count : 0;
}

mgpu_status mgpu_network_name_columns(mgpu_network *n, mgpu_side side, const char *name,
                                      int64_t count) {
    mgpu_column_ranges *r = &n->ranges[side];
    MGPU_REQUIRE(r->count < MGPU_MAX_NAMED_RANGES,
                 "a network has at most %d named inputs, and as many outputs",
                 MGPU_MAX_NAMED_RANGES);
    MGPU_REQUIRE(count >= 1 && count <= INT32_MAX, "'%.200s' cannot have %" PRId64 " columns", name,
                 count);
    mgpu_column_range *list = realloc(r->list, (size_t)(r->count + 1) * sizeof *list);
    if (!list)
        return MGPU_OUT_OF_MEMORY("the names");
    r->list = list;
    list[r->count] = (mgpu_column_range){strdup(name), named_columns(r), count};
    return list[r->count++].name ? MGPU_OK : MGPU_OUT_OF_MEMORY("the names");
}

static mgpu_status check_names(const mgpu_column_ranges *r, int64_t cols) {
    MGPU_REQUIRE(r->count == 0 || named_columns(r) == cols,
                 "the network's names cover %" PRId64 " of %" PRId64 " columns", named_columns(r),
                 cols);
    return MGPU_OK;
}

/* ---- The end ---- */

static mgpu_status check_uses(const mgpu_network *n, const mgpu_node *node) {
    MGPU_REQUIRE(node->out->uses > 0 || node == mgpu_network_last(n), "nothing reads %s",
                 node->name);
    for (int i = 0; i < node->input_count; i++) {
        MGPU_REQUIRE(node->in[i]->uses == 1 || node->op->accumulates_dx,
                     "'%s' cannot share its input with another node", node->word);
        MGPU_REQUIRE(!node->in[i]->is_constant || node->op->reads_constants,
                     "'%s' cannot read a constant", node->word);
    }
    return MGPU_OK;
}

/* Rows are images only for the sake of convolution and pooling. */
static mgpu_status settle_images(mgpu_network *n) {
    bool has_windows = false;
    for (int i = 0; i < n->count; i++)
        has_windows |= n->nodes[i].window_shape.size > 0;
    MGPU_REQUIRE(mgpu_network_last(n)->window_shape.size == 0,
                 "the network's output must be plain rows");
    for (int i = has_windows ? n->count : 0; i <= n->count; i++)
        n->values[i].image = (mgpu_image_shape){0};
    return MGPU_OK;
}

/* Those that are fixed, or those that are not. */
static void add_parameters(mgpu_parameters *parameters, mgpu_node *node, bool fixed) {
    const mgpu_op *op = node->op;
    if (!fixed) {
        node->offset = parameters->floats;
        node->kernel = node->bias = MGPU_NO_PARAMETER;
    }
    if (node->kernel_rows > 0 && node->attributes.fixed_kernel == fixed)
        node->kernel =
            mgpu_parameters_add(parameters, node->name, mgpu_kernel_name(op),
                                op->vector_name ? 1 : 2, node->kernel_rows, node->kernel_cols);
    if (op->bias_name && node->attributes.fixed_bias == fixed)
        node->bias =
            mgpu_parameters_add(parameters, node->name, op->bias_name, 1, 1, node->kernel_cols);
}

/* With the fixed ones last, one update and one all-reduce cover all the others. */
static void lay_out_parameters(mgpu_network *n) {
    for (int i = 0; i < n->count; i++)
        add_parameters(&n->parameters, &n->nodes[i], false);
    const int trainable = n->parameters.count;
    for (int i = 0; i < n->count; i++)
        add_parameters(&n->parameters, &n->nodes[i], true);
    for (int i = trainable; i < n->parameters.count; i++)
        n->parameters.list[i].info.fixed = true;
}

mgpu_status mgpu_network_end(mgpu_network *n) {
    MGPU_REQUIRE(n->count > 0 && n->values[0].uses > 0 && !mgpu_network_last(n)->out->is_constant,
                 "the network's outputs do not depend on its inputs");
    for (int i = 0; i < n->count; i++)
        MGPU_TRY(check_uses(n, &n->nodes[i]));
    MGPU_TRY(settle_images(n));
    n->outputs = mgpu_network_last(n)->out->cols;
    MGPU_TRY(check_names(&n->ranges[MGPU_SIDE_INPUTS], n->inputs));
    MGPU_TRY(check_names(&n->ranges[MGPU_SIDE_TARGETS], n->outputs));
    lay_out_parameters(n);
    n->member_floats = n->parameters.floats;
    n->given_types = NULL;
    return MGPU_OK;
}

mgpu_status mgpu_network_set_members(mgpu_network *n, int members) {
    MGPU_REQUIRE(
        members >= 1 && members <= MGPU_MAX_MEMBERS &&
            members * n->parameters.count <= MGPU_MAX_PARAMETERS,
        "an ensemble has 1 to %d members, and at most %d parameters in all, not %d members of %d",
        MGPU_MAX_MEMBERS, MGPU_MAX_PARAMETERS, members, n->parameters.count);
    if (members == 1)
        return MGPU_OK;
    MGPU_TRY(mgpu_parameters_repeat(&n->parameters, members));
    n->members = members;
    n->options.is_plain = false;
    return MGPU_OK;
}

void mgpu_network_release(mgpu_network *n) {
    for (int i = 0; i < n->count; i++)
        free((int32_t *)n->nodes[i].attributes.columns);
    for (int side = 0; side < MGPU_SIDES; side++) {
        for (int i = 0; i < n->ranges[side].count; i++)
            free((char *)n->ranges[side].list[i].name);
        free(n->ranges[side].list);
    }
    free(n->options.layers);
    free(n->nodes);
    free(n->values);
    free(n->parameters.list);
}
