#include "host/convert/onnx/graph.h"

#include "host/convert/onnx/call.h"
#include "host/convert/onnx/merged_parameters.h"

typedef Mgpu__Onnx__Attribute attribute;
typedef Mgpu__Onnx__Function function;
typedef Mgpu__Onnx__Graph graph;
typedef Mgpu__Onnx__Node node;

enum { OLDEST_OPSET = 6, NEWEST_OPSET = 29 };
enum { WORK_PER_NODE = 512 }; /* in bytes of the allowance */

/* What a name stands for. With none of these, it is an input that a function's caller left out. */
typedef struct binding {
    const mgpu_nd *tensor;
    mgpu_initializer initializer; /* which is read when it is first used */
    const node *maker;            /* whose operator does not give this output */
} binding;

typedef struct scope {
    mgpu_importer *im;
    json_t *functions, *names;
    const struct scope *outer; /* of a branch, which sees its names */
    int64_t opset;
    int depth;
    const function *function; /* with the next, if these are a function's nodes */
    mgpu_call *caller;
} scope;

static void run_nodes(scope *s, node *const *nodes, size_t count, char *const *outputs,
                      size_t output_count, const mgpu_nd **results);

/* ---- Names ---- */

static void bind(scope *s, const char *name, binding meaning) {
    if (!*name)
        return;
    MGPU_VALID(s->im, !mgpu_importer_get(s->im, s->names, name), "two tensors are called '%.200s'",
               name);
    binding *copy = MGPU_NEW(s->im, binding, 1);
    *copy = meaning;
    mgpu_importer_put(s->im, s->names, name, copy);
}

/* NULL for one that is left out. `reader` is NULL for an output. */
static const mgpu_nd *look_up(const scope *s, const char *name, const node *reader, size_t input) {
    mgpu_importer *im = s->im;
    if (!*name)
        return NULL;
    binding *b = NULL;
    for (; s && !b; s = s->outer)
        b = mgpu_importer_get(im, s->names, name);
    MGPU_VALID(im, b, "nothing makes '%.200s' before it is read", name);
    if (b->maker) {
        im->node = b->maker;
        mgpu_importer_fail(im, MGPU_ERROR_UNSUPPORTED, "mgpu does not compute its output '%.200s'",
                           name);
    }
    return b->initializer.stored ? mgpu_initializer_read(im, &b->initializer, reader, input)
                                 : b->tensor;
}

/* ---- Scopes ---- */

static bool is_standard(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static int64_t opset_in(mgpu_importer *im, Mgpu__Onnx__OperatorSet *const *sets, size_t count,
                        int64_t otherwise) {
    mgpu_importer_spend(im, 8 * (int64_t)count);
    for (size_t i = 0; i < count; i++)
        otherwise = is_standard(sets[i]->domain) ? sets[i]->version : otherwise;
    return otherwise;
}

static scope scope_within(const scope *s) {
    MGPU_VALID(s->im, s->depth < MGPU_MAX_ONNX_NESTING,
               "functions and branches nest deeper than the limit of %d", MGPU_MAX_ONNX_NESTING);
    scope inner = *s;
    inner.names = mgpu_importer_table(s->im);
    inner.depth++;
    return inner;
}

static void run_graph(scope *s, const graph *g, const mgpu_nd **results) {
    MGPU_SUPPORTED(s->im, g->n_sparse_initializer == 0,
                   "mgpu does not read sparse initializers; export the weights as dense ones");
    for (size_t i = 0; i < g->n_initializer; i++)
        bind(s, mgpu_or_empty(g->initializer[i]->name),
             (binding){.initializer.stored = g->initializer[i]});
    char **outputs = MGPU_NEW(s->im, char *, (int64_t)g->n_output);
    for (size_t i = 0; i < g->n_output; i++)
        outputs[i] = (char *)mgpu_or_empty(g->output[i]->name);
    run_nodes(s, g->node, g->n_node, outputs, g->n_output, results);
}

/* Exporters leave an If where the result depends on a size, and that is known here. */
static void run_branch(const scope *s, mgpu_call *c) {
    const attribute *branches[] = {mgpu_call_attribute(c, "else_branch"),
                                   mgpu_call_attribute(c, "then_branch")};
    MGPU_VALID(s->im, branches[0] && branches[1] && mgpu_call_has(c, 0), "it lacks a part");
    const ProtobufCBinaryData bytes = branches[mgpu_call_number(c, 0, 0) != 0]->g;
    mgpu_importer_spend(s->im, (int64_t)bytes.len);
    const graph *g =
        mgpu_importer_unpack(s->im, &mgpu__onnx__graph__descriptor, bytes.data, bytes.len);
    MGPU_VALID(s->im, (int64_t)g->n_output == c->output_count, "its branch has other outputs");
    scope inner = scope_within(s);
    inner.outer = s;
    run_graph(&inner, g, c->out);
}

static void run_function(const scope *s, const function *f, mgpu_call *c) {
    MGPU_VALID(s->im,
               c->input_count <= (int64_t)f->n_input && c->output_count <= (int64_t)f->n_output,
               "it has more inputs or outputs than its function");
    scope inner = scope_within(s);
    inner.outer = NULL;
    inner.opset = opset_in(s->im, f->opset_import, f->n_opset_import, s->opset);
    inner.function = f;
    inner.caller = c;
    mgpu_importer_spend(s->im, (int64_t)f->n_input);
    for (size_t i = 0; i < f->n_input; i++)
        bind(&inner, f->input[i],
             (binding){.tensor = (int64_t)i < c->input_count ? c->in[i] : NULL});
    run_nodes(&inner, f->node, f->n_node, f->output, (size_t)c->output_count, c->out);
    c->read = UINT64_MAX; /* its nodes have read all that matter */
}

static const char *function_key(mgpu_importer *im, const char *domain, const char *name,
                                const char *overload) {
    domain = is_standard(domain) ? "" : domain;
    name = mgpu_or_empty(name), overload = mgpu_or_empty(overload);
    const size_t bytes = strlen(domain) + strlen(name) + strlen(overload) + 3;
    char *key = MGPU_NEW(im, char, (int64_t)bytes);
    snprintf(key, bytes, "%s\n%s\n%s", domain, name, overload);
    return key;
}

/* ---- One node ---- */

/* In a function, an attribute may stand for one of the caller's, or for nothing. */
static const attribute *resolve(const scope *s, const attribute *a) {
    const char *name = mgpu_or_empty(a->ref_attr_name);
    if (!*name)
        return a;
    MGPU_VALID(s->im, s->function, "an attribute refers to a function's, outside any");
    mgpu_importer_spend(s->im,
                        mgpu_size_mul(MGPU_MAX_ATTRIBUTES + (int64_t)s->function->n_attribute_proto,
                                      (int64_t)strlen(name)));
    const attribute *found = mgpu_call_attribute(s->caller, name);
    for (size_t i = 0; !found && i < s->function->n_attribute_proto; i++)
        if (strcmp(mgpu_or_empty(s->function->attribute_proto[i]->name), name) == 0)
            found = s->function->attribute_proto[i];
    if (!found)
        return NULL;
    attribute *renamed = MGPU_NEW(s->im, attribute, 1);
    *renamed = *found;
    renamed->name = a->name;
    return renamed;
}

static mgpu_call call_of(const scope *s, const node *n) {
    mgpu_importer *im = s->im;
    MGPU_VALID(im, n->n_attribute <= MGPU_MAX_ATTRIBUTES, "its attributes pass the limit of %d",
               MGPU_MAX_ATTRIBUTES);
    mgpu_call c = {.im = im,
                   .opset = s->opset,
                   .in = MGPU_NEW(im, const mgpu_nd *, (int64_t)n->n_input),
                   .input_count = (int64_t)n->n_input,
                   .out = MGPU_NEW(im, const mgpu_nd *, (int64_t)n->n_output),
                   .output_count = (int64_t)n->n_output,
                   .attributes = MGPU_NEW(im, const attribute *, (int64_t)n->n_attribute)};
    for (size_t i = 0; i < n->n_input; i++)
        c.in[i] = look_up(s, n->input[i], n, i);
    for (size_t i = 0; i < n->n_attribute; i++)
        if ((c.attributes[c.attribute_count] = resolve(s, n->attribute[i])))
            c.attribute_count++;
    return c;
}

static const mgpu_operator *find_operator(const node *n) {
    static const mgpu_operator *const standard[] = {
        mgpu_elementwise_operators, mgpu_shape_operators,
        mgpu_index_operators,       mgpu_reduce_operators,
        mgpu_layer_operators,       mgpu_window_operators,
        mgpu_scatter_operators,     NULL};
    static const mgpu_operator *const ml[] = {mgpu_ml_operators, NULL};
    if (!is_standard(n->domain) && strcmp(n->domain, "ai.onnx.ml") != 0)
        return NULL;
    for (const mgpu_operator *const *table = is_standard(n->domain) ? standard : ml; *table;
         table++)
        for (const mgpu_operator *op = *table; op->name; op++)
            if (strcmp(op->name, mgpu_or_empty(n->op_type)) == 0)
                return op;
    return NULL;
}

static void run_operator(const node *n, mgpu_call *c) {
    const mgpu_operator *op = find_operator(n);
    MGPU_SUPPORTED(c->im, op,
                   "mgpu does not have this operator%s%.80s; docs/onnx.md lists those that it has",
                   is_standard(n->domain) ? "" : " of ", is_standard(n->domain) ? "" : n->domain);
    MGPU_SUPPORTED(
        c->im, !is_standard(n->domain) || (c->opset >= OLDEST_OPSET && c->opset <= NEWEST_OPSET),
        "it is of opset %" PRId64 ", and mgpu reads opsets %d to %d; export the network "
        "with one of those",
        c->opset, OLDEST_OPSET, NEWEST_OPSET);
    MGPU_SUPPORTED(c->im, op->most_inputs == MGPU_ANY_INPUTS || c->input_count <= op->most_inputs,
                   "mgpu takes at most %d inputs for this operator", op->most_inputs);
    c->variant = op->variant;
    mgpu_call_set_output(c, 0, op->import(c));
}

static void run_node(scope *s, const node *n) {
    mgpu_importer *im = s->im;
    im->node = n;
    mgpu_importer_spend(im, WORK_PER_NODE);
    mgpu_call c = call_of(s, n);
    const function *f =
        mgpu_importer_get(im, s->functions, function_key(im, n->domain, n->op_type, n->overload));
    if (f)
        run_function(s, f, &c);
    else if (is_standard(n->domain) && strcmp(mgpu_or_empty(n->op_type), "If") == 0)
        run_branch(s, &c);
    else
        run_operator(n, &c);
    im->node = n;
    for (int i = 0; i < c.attribute_count; i++)
        MGPU_SUPPORTED(im, c.read >> i & 1, "mgpu does not support its attribute '%.80s'",
                       mgpu_or_empty(c.attributes[i]->name));
    for (size_t i = 0; i < n->n_output; i++)
        bind(s, n->output[i], (binding){.tensor = c.out[i], .maker = c.out[i] ? NULL : n});
}

/* ---- A list of nodes ---- */

static void mark_names(mgpu_importer *im, json_t *needed, char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        mgpu_importer_put(im, needed, names[i], needed);
}

/* Those that the outputs depend on. A subgraph may read anything before it. */
static const bool *find_live(mgpu_importer *im, node *const *nodes, size_t count,
                             char *const *outputs, size_t output_count) {
    bool *is_live = MGPU_NEW(im, bool, (int64_t)count), all = false;
    json_t *needed = mgpu_importer_table(im);
    mark_names(im, needed, outputs, output_count);
    for (size_t i = count; i-- > 0;) {
        const node *n = nodes[i];
        is_live[i] = all;
        for (size_t j = 0; j < n->n_output; j++)
            is_live[i] |= mgpu_importer_get(im, needed, n->output[j]) && *n->output[j];
        if (!is_live[i])
            continue;
        mark_names(im, needed, n->input, n->n_input);
        for (size_t j = 0; j < n->n_attribute; j++)
            all |= n->attribute[j]->has_g;
    }
    return is_live;
}

static void run_nodes(scope *s, node *const *nodes, size_t count, char *const *outputs,
                      size_t output_count, const mgpu_nd **results) {
    mgpu_importer *im = s->im;
    const node *caller = im->node;
    im->nodes_seen += (int64_t)count;
    MGPU_VALID(im, im->nodes_seen <= MGPU_MAX_ONNX_NODES,
               "the model's nodes, with those of each call of a function, pass the limit of %d",
               MGPU_MAX_ONNX_NODES);
    const bool *is_live = find_live(im, nodes, count, outputs, output_count);
    for (size_t i = 0; i < count; i++)
        if (is_live[i])
            run_node(s, nodes[i]);
    im->node = caller;
    for (size_t i = 0; i < output_count; i++)
        MGPU_VALID(im, results[i] = look_up(s, outputs[i], NULL, 0),
                   "nothing makes the output '%.200s'", outputs[i]);
}

const mgpu_nd **mgpu_graph_run(mgpu_importer *im, const mgpu_nd **inputs) {
    const Mgpu__Onnx__Model *m = im->model;
    scope s = {.im = im,
               .functions = mgpu_importer_table(im),
               .names = mgpu_importer_table(im),
               .opset = opset_in(im, m->opset_import, m->n_opset_import, 1)};
    for (function *const *f = m->functions; m->n_functions > 0 && f < m->functions + m->n_functions;
         f++)
        mgpu_importer_put(im, s.functions,
                          function_key(im, (*f)->domain, (*f)->name, (*f)->overload), *f);
    for (size_t i = 0; i < m->graph->n_input; i++)
        if (inputs[i])
            bind(&s, mgpu_or_empty(m->graph->input[i]->name), (binding){.tensor = inputs[i]});
    const mgpu_nd **outputs = MGPU_NEW(im, const mgpu_nd *, (int64_t)m->graph->n_output);
    run_graph(&s, m->graph, outputs);
    return outputs;
}
