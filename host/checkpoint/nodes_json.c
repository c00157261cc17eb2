#include "host/checkpoint/nodes_json.h"

#include <stdlib.h>

#include "host/ops/names.h"

static const char *const range_keys[MGPU_SIDES] = {"input_names", "output_names"};

/* ---- Writing. A NULL for lack of memory makes whatever would hold it fail. ---- */

static json_t *append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

/* "0-9,12,3": text, since a JSON number for each column would soon pass the limit on values. */
static json_t *columns_json(const mgpu_attributes *a) {
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    for (int64_t first = 0, last; first < a->cols; first = last + 1) {
        for (last = first; last + 1 < a->cols && a->columns[last + 1] == a->columns[last] + 1;)
            last++;
        fprintf(out, "%s%" PRId32, first > 0 ? "," : "", a->columns[first]);
        if (last > first)
            fprintf(out, "-%" PRId32, a->columns[last]);
    }
    json_t *json = fclose(out) == 0 ? json_string(text) : NULL;
    free(text);
    return json;
}

static bool set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0;
}

static bool add_attributes(const mgpu_node *node, json_t *json) {
    const mgpu_attributes *a = &node->attributes;
    const mgpu_nonlinearity *f = &node->after;
    return (!f->activation ||
            set(json, "activation", json_string(mgpu_activation_name(f->activation)))) &&
           (!mgpu_activation_has_alpha(f->activation) || set(json, "alpha", json_real(f->alpha))) &&
           (!f->dropout || set(json, "dropout_keep_prob", json_real(f->keep_prob))) &&
           (!mgpu_node_normalizes(node) || set(json, "epsilon", json_real(a->epsilon))) &&
           (!a->fixed_kernel || set(json, "fixed_kernel", json_true())) &&
           (!a->fixed_bias || set(json, "fixed_bias", json_true())) &&
           (!node->op->calls_back || set(json, "own", json_true())) &&
           (!a->columns || set(json, "columns", columns_json(a))) &&
           (!mgpu_image_is_given(a->image) ||
            set(json, "image",
                json_pack("[I, I, i]", (json_int_t)a->image.height, (json_int_t)a->image.width,
                          a->image.channels)));
}

static json_t *node_json(const mgpu_node *node) {
    json_t *inputs = json_array();
    for (int j = 0; j < node->input_count; j++)
        inputs = append(inputs, json_integer(node->in[j]->number));
    json_t *json = json_pack("{s:s, s:i, s:o, s:I}", "word", node->word, "key", (int)node->key,
                             "inputs", inputs, "width", (json_int_t)node->out->cols);
    if (add_attributes(node, json))
        return json;
    json_decref(json);
    return NULL;
}

bool mgpu_nodes_to_json(const mgpu_network *n, json_t *description) {
    json_t *nodes = json_array();
    for (int i = 0; i < n->count; i++)
        nodes = append(nodes, node_json(&n->nodes[i]));
    bool good =
        set(description, "nodes", nodes) && set(description, "members", json_integer(n->members));
    for (int side = 0; side < MGPU_SIDES && good; side++) {
        const mgpu_column_ranges *ranges = &n->ranges[side];
        json_t *list = json_array();
        for (int i = 0; i < ranges->count; i++)
            list = append(
                list, json_pack("[s, I]", ranges->list[i].name, (json_int_t)ranges->list[i].count));
        good = set(description, range_keys[side], list);
    }
    return good;
}

/* ---- Reading ---- */

/* False unless the text lists just `count` columns. */
static bool read_columns(const char *text, int64_t count, int32_t *columns) {
    int64_t filled = 0;
    do {
        const int64_t first = mgpu_take_integer(&text);
        const int64_t last = *text == '-' ? (text++, mgpu_take_integer(&text)) : first;
        if (first < 0 || last < first || last > INT32_MAX || last - first >= count - filled)
            return false;
        for (int64_t column = first; column <= last; column++)
            columns[filled++] = (int32_t)column;
    } while (*text++ == ',');
    return text[-1] == '\0' && filled == count;
}

/* A node as its JSON gives it, whose strings it borrows. */
typedef struct stored_node {
    mgpu_node_spec spec;
    const char *columns;
    mgpu_activation activation;
    double alpha, keep_prob;
    int is_own;
} stored_node;

static bool read_inputs(const json_t *inputs, mgpu_node_spec *spec) {
    if (!json_is_array(inputs) || json_array_size(inputs) > MGPU_MAX_SOURCES)
        return false;
    for (; spec->input_count < (int)json_array_size(inputs); spec->input_count++)
        if (json_unpack(json_array_get(inputs, (size_t)spec->input_count), "i",
                        &spec->inputs[spec->input_count]) != 0)
            return false;
    return true;
}

/* A key that is not known is an error, since it may change what the node computes. */
static bool read_node(json_t *json, stored_node *s) {
    *s = (stored_node){.alpha = 1, .keep_prob = 1};
    mgpu_attributes *a = &s->spec.attributes;
    json_t *inputs, *image = NULL;
    json_int_t cols, height = 0, width = 0;
    const char *activation = "none";
    double epsilon = 0;
    int fixed_kernel = 0, fixed_bias = 0;
    if (json_unpack(json, "{s:s, s:i, s:o, s:I, s?s, s?F, s?F, s?F, s?b, s?b, s?b, s?s, s?o!}",
                    "word", &s->spec.word, "key", &s->spec.key, "inputs", &inputs, "width", &cols,
                    "activation", &activation, "alpha", &s->alpha, "dropout_keep_prob",
                    &s->keep_prob, "epsilon", &epsilon, "fixed_kernel", &fixed_kernel, "fixed_bias",
                    &fixed_bias, "own", &s->is_own, "columns", &s->columns, "image", &image) != 0 ||
        (image && json_unpack(image, "[I, I, i!]", &height, &width, &a->image.channels) != 0))
        return false;
    a->cols = cols, a->epsilon = (float)epsilon;
    a->initial = 1; /* for a norm that a warm start leaves out */
    a->fixed_kernel = fixed_kernel, a->fixed_bias = fixed_bias;
    a->image.height = height, a->image.width = width;
    return read_inputs(inputs, &s->spec) && cols >= 1 &&
           (!s->columns || cols <= MGPU_MAX_GATHERED) &&
           mgpu_activation_named(mgpu_text_of(activation), &s->activation);
}

static mgpu_status refuse_node(const mgpu_network *n) {
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "mgpu %s does not understand its node %d",
                     mgpu_version(), n->count);
}

static mgpu_status add_with_columns(stored_node *s, mgpu_network *n) {
    int32_t *columns = malloc((size_t)s->spec.attributes.cols * sizeof *columns);
    if (!columns)
        return MGPU_OUT_OF_MEMORY("the network");
    s->spec.attributes.columns = columns;
    const mgpu_status status = read_columns(s->columns, s->spec.attributes.cols, columns)
                                   ? mgpu_network_add(n, &s->spec)
                                   : refuse_node(n);
    free(columns);
    return status;
}

/* These have no default, and mean nothing to a node that does not take them. */
static mgpu_status require_own_keys(const json_t *json, const mgpu_node *node) {
    const char *const keys[] = {"alpha", "epsilon", "columns"};
    const bool takes[] = {mgpu_activation_has_alpha(node->after.activation),
                          mgpu_node_normalizes(node), node->op == &mgpu_gather_op};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        MGPU_REQUIRE(takes[i] == (json_object_get(json, keys[i]) != NULL),
                     "its node %d, '%s', %s %s", node->out->number - 1, node->word,
                     takes[i] ? "lacks its" : "takes no", keys[i]);
    return MGPU_OK;
}

/* A user's layer and one of ours may have the same word, and neither must pass for the other. */
static mgpu_status add_node(json_t *json, const mgpu_layer_type *types, mgpu_network *n) {
    stored_node s;
    if (!read_node(json, &s))
        return refuse_node(n);
    n->given_types = s.is_own ? types : NULL;
    const mgpu_status status = s.columns ? add_with_columns(&s, n) : mgpu_network_add(n, &s.spec);
    MGPU_REQUIRE(!s.is_own || (status == MGPU_OK ? mgpu_network_last(n)->op->calls_back
                                                 : status != MGPU_ERROR_NOT_FOUND),
                 "'%.40s' is a layer of a program's own, and is not among the layer types",
                 s.spec.word);
    MGPU_TRY(status == MGPU_ERROR_NOT_FOUND ? refuse_node(n) : status);
    MGPU_REQUIRE(mgpu_network_last(n)->out->cols == s.spec.attributes.cols,
                 "'%s' gave %" PRId64 " columns when it was saved, but gives %" PRId64, s.spec.word,
                 s.spec.attributes.cols, mgpu_network_last(n)->out->cols);
    MGPU_TRY(mgpu_network_activate(n, s.activation, (float)s.alpha, (float)s.keep_prob));
    return require_own_keys(json, mgpu_network_last(n));
}

static mgpu_status read_ranges(const json_t *list, mgpu_side side, mgpu_network *n) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name;
        json_int_t count;
        MGPU_REQUIRE(json_unpack(json_array_get(list, i), "[s, I!]", &name, &count) == 0,
                     "its %s are not pairs of a name and a width", range_keys[side]);
        MGPU_TRY(mgpu_network_name_columns(n, side, name, count));
    }
    return MGPU_OK;
}

mgpu_status mgpu_nodes_from_json(const json_t *description, mgpu_network *n) {
    const json_t *nodes = json_object_get(description, "nodes");
    const mgpu_layer_type *types = n->given_types;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        MGPU_TRY(add_node(json_array_get(nodes, i), types, n));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        MGPU_TRY(read_ranges(json_object_get(description, range_keys[side]), side, n));
    MGPU_TRY(mgpu_network_end(n));
    const json_int_t members = json_integer_value(json_object_get(description, "members"));
    return mgpu_network_set_members(n, (int)mgpu_max(0, mgpu_min(members, INT32_MAX)));
}
