/* A "layer" here is a node with parameters, other than a constant. Each value gets a signature: a
 * hash of the steps that make it from the nearest layers, constants and inputs before it. Those are
 * named by their place in the file, so equal signatures mean the same function of the same ones. */
#include "host/convert/node_pairing.h"

#include <stdlib.h>

#include "host/core/crc32c.h"
#include "kernels/random.h"

enum { NONE = -1 };

/* What a value is made from, back to the nearest layers. */
enum {
    FROM_TAKEN = 1,   /* a layer that is taken */
    FROM_LEFT = 2,    /* the file's: a trainable layer that is not */
    FROM_UNKNOWN = 4, /* what has no partner in the other network, with the caller's consent */
};

/* Of one value, and of the node that makes it. */
typedef struct facts {
    uint64_t signature;
    int origins;
    int partner;           /* the value that the other network makes with its weights, or NONE */
    bool is_taken;         /* one of its parameters is copied */
    bool is_ignored;       /* the file's, by ignore_weights */
    bool near[MGPU_SIDES]; /* no other GEMM lies between its node and that side */
} facts;

typedef struct side {
    const mgpu_network *network;
    facts *of; /* by value */
} side;

static const mgpu_node *maker_of(side s, int value) {
    return &s.network->nodes[value - 1];
}

static bool has_parameters(const mgpu_node *node) {
    return node->kernel != MGPU_NO_PARAMETER;
}

static bool is_layer(const mgpu_node *node) {
    return has_parameters(node) && !node->out->is_constant;
}

/* ---- Partners ---- */

/* An export has its layers in order, under any names. */
static int value_made_with(const mgpu_network *n, const mgpu_layers *l, const mgpu_weight *w) {
    for (int i = 0; l->is_export && i < l->count && i < n->count; i++)
        if (l->list[i].kernel == w || l->list[i].bias == w)
            return i + 1;
    for (int i = 0; !l->is_export && i < n->count; i++)
        if (mgpu_text_ends_with(w->layer, mgpu_text_of(n->nodes[i].name)))
            return i + 1;
    return NONE;
}

/* A taken node comes before an excluded one that names the same weights. */
static void find_partners(side ours, side theirs, const mgpu_layers *l, const mgpu_match *matches,
                          bool of_taken) {
    for (int v = 1; v <= ours.network->count; v++) {
        const int parameters[] = {maker_of(ours, v)->kernel, maker_of(ours, v)->bias};
        for (int i = 0; i < 2 && ours.of[v].partner == NONE; i++) {
            const mgpu_match *m = parameters[i] == NONE ? NULL : &matches[parameters[i]];
            if (!m || !m->weight || mgpu_match_is_copied(m) != of_taken)
                continue;
            const int t = value_made_with(theirs.network, l, m->weight);
            if (t == NONE || (!of_taken && theirs.of[t].is_taken))
                continue;
            ours.of[v].partner = t;
            ours.of[v].is_taken = theirs.of[t].is_taken = of_taken;
        }
    }
}

static void mark_ignored(side theirs, const mgpu_layers *l) {
    for (const mgpu_weight *w = l->weights; w < l->weights + l->weight_count; w++) {
        const int t = w->ignored ? value_made_with(theirs.network, l, w) : NONE;
        if (t != NONE)
            theirs.of[t].is_ignored = !theirs.of[t].is_taken;
    }
}

static void find_ends(side s) {
    const mgpu_network *n = s.network;
    s.of[n->count].near[MGPU_SIDE_TARGETS] = true;
    for (int v = 1; v <= n->count; v++) {
        const mgpu_node *node = maker_of(s, v), *from_end = maker_of(s, n->count + 1 - v);
        for (int j = 0; j < node->input_count; j++) {
            const int in = node->in[j]->number;
            s.of[v].near[MGPU_SIDE_INPUTS] |= in == 0 || (s.of[in].near[MGPU_SIDE_INPUTS] &&
                                                          !mgpu_op_multiplies(maker_of(s, in)->op));
        }
        for (int j = 0; !mgpu_op_multiplies(from_end->op) && j < from_end->input_count; j++)
            s.of[from_end->in[j]->number].near[MGPU_SIDE_TARGETS] |=
                s.of[from_end->out->number].near[MGPU_SIDE_TARGETS];
    }
}

/* ---- Signatures ---- */

typedef struct text {
    char text[128];
} text;

#define APPEND(to, ...) snprintf((to) + strlen(to), sizeof(to) - strlen(to), __VA_ARGS__)

/* A width is left to the shapes of the weights. */
static text operation_of(const mgpu_node *node) {
    const mgpu_attributes *a = &node->attributes;
    const mgpu_nonlinearity *f = &node->after;
    text t = {""};
    APPEND(t.text, "%s", node->op == &mgpu_dense_op ? node->op->name : node->word);
    if (a->columns)
        APPEND(t.text, " of the columns %08" PRIx32,
               mgpu_crc32c(0, a->columns, a->cols * (int64_t)sizeof *a->columns));
    if (mgpu_node_normalizes(node))
        APPEND(t.text, "=%.9g", (double)a->epsilon);
    if (f->activation != MGPU_ACTIVATION_NONE)
        APPEND(t.text, ":%s", mgpu_activation_name(f->activation));
    if (mgpu_activation_has_alpha(f->activation))
        APPEND(t.text, "=%.9g", (double)f->alpha);
    return t;
}

static void sign_step(side s, int v) {
    const mgpu_node *node = maker_of(s, v);
    const text operation = operation_of(node);
    const bool commutes = mgpu_is_one_of(mgpu_text_of(node->word), "add,mul,min,max");
    uint64_t sum = mgpu_crc32c(0, operation.text, (int64_t)strlen(operation.text));
    for (int j = 0; j < node->input_count; j++) {
        const facts *in = &s.of[node->in[j]->number];
        sum += mgpu_mix(in->signature + (commutes ? 0 : (uint64_t)j));
        s.of[v].origins |= in->origins;
    }
    s.of[v].signature = mgpu_mix(sum);
}

static void sign(side s, bool is_file) {
    for (int v = 1; v <= s.network->count; v++) {
        const mgpu_node *node = maker_of(s, v);
        facts *f = &s.of[v];
        if (!has_parameters(node)) {
            sign_step(s, v);
            continue;
        }
        f->signature = mgpu_mix((uint64_t)(is_file ? v : f->partner) << 32);
        if (is_file ? f->is_ignored : f->partner == NONE)
            f->origins = FROM_UNKNOWN;
        else if (is_layer(node) && f->is_taken)
            f->origins = FROM_TAKEN;
        else if (is_file && mgpu_op_multiplies(node->op) && !node->attributes.fixed_kernel)
            f->origins = FROM_LEFT;
    }
}

/* ---- Comparing ---- */

static const char *short_name(side s, int v) {
    return v == 0 ? "the inputs" : strrchr(maker_of(s, v)->name, '/') + 1;
}

/* "mlp_l2", or "add:relu of mlp_l0 and mlp_l2". */
static text spell(side s, int v) {
    text t = {""};
    if (v == 0 || has_parameters(maker_of(s, v))) {
        APPEND(t.text, "%.100s", short_name(s, v));
        return t;
    }
    const mgpu_node *node = maker_of(s, v);
    t = operation_of(node);
    for (int j = 0; j < node->input_count; j++) {
        const int in = node->in[j]->number;
        APPEND(t.text, " %s %.40s", j ? "and" : "of",
               in > 0 && !has_parameters(maker_of(s, in)) ? maker_of(s, in)->word
                                                          : short_name(s, in));
    }
    return t;
}

static void differ(mgpu_node_pairing *p, const char *what, const char *name, text theirs,
                   text ours) {
    if (*p->what)
        return;
    APPEND(p->what, "%s%s", what, name);
    /* Where the last steps look alike, the difference lies before them. */
    const bool look_alike = strcmp(theirs.text, ours.text) == 0;
    APPEND(p->theirs, "%s", theirs.text);
    APPEND(p->ours, "%s%s", ours.text, look_alike ? ", after other steps," : "");
}

static bool is_fresh_layer(side ours, int v) {
    return v > 0 && is_layer(maker_of(ours, v)) && !ours.of[v].is_taken;
}

/* The inputs may stand for what the file's earlier layers gave, as when a decoder is taken. */
static bool agree(side ours, int v, side theirs, int t) {
    const facts *a = &ours.of[v], *b = &theirs.of[t];
    return a->signature == b->signature || is_fresh_layer(ours, v) ||
           ((a->origins | b->origins) & FROM_UNKNOWN) || (v == 0 && (b->origins & FROM_LEFT));
}

static void compare_taken(side ours, int v, side theirs, mgpu_node_pairing *p) {
    const int t = ours.of[v].partner;
    const mgpu_node *a = maker_of(ours, v), *b = maker_of(theirs, t);
    if (strcmp(operation_of(a).text, operation_of(b).text) != 0)
        differ(p, "the layer ", a->name, operation_of(b), operation_of(a));
    else if (!agree(ours, a->in[0]->number, theirs, b->in[0]->number))
        differ(p, "the input of ", a->name, spell(theirs, b->in[0]->number),
               spell(ours, a->in[0]->number));
}

/* What the taken layers give to a new one, or as the output, they must have given in the file: to a
 * layer that is left there, or as its output. */
static void compare_handed_on(side ours, int v, side theirs, const char *what, const char *name,
                              mgpu_node_pairing *p) {
    if (ours.of[v].origins != FROM_TAKEN)
        return;
    int nearest = NONE;
    for (int reader = theirs.network->count + 1; reader > 0; reader--) {
        const bool is_output = reader > theirs.network->count;
        if (!is_output && (!is_layer(maker_of(theirs, reader)) || theirs.of[reader].is_taken))
            continue;
        const int t = is_output ? reader - 1 : maker_of(theirs, reader)->in[0]->number;
        if (theirs.of[t].signature == ours.of[v].signature)
            return;
        nearest = nearest == NONE || (theirs.of[t].origins & FROM_TAKEN) ? t : nearest;
    }
    differ(p, what, name, spell(theirs, nearest), spell(ours, v));
}

static bool takes_outer(side ours, side theirs, mgpu_side end) {
    bool multiplies = false;
    for (int t = 1; t <= theirs.network->count; t++)
        multiplies |= mgpu_op_multiplies(maker_of(theirs, t)->op);
    for (int v = 1; v <= ours.network->count; v++) {
        const facts *f = &ours.of[v];
        if (!mgpu_op_multiplies(maker_of(ours, v)->op))
            continue;
        multiplies = true;
        if (f->is_taken && f->near[end] && theirs.of[f->partner].near[end])
            return true;
    }
    return !multiplies;
}

static void compare(side ours, side theirs, mgpu_node_pairing *p) {
    const int output = ours.network->count, their_output = theirs.network->count;
    for (mgpu_side end = 0; end < MGPU_SIDES; end++)
        p->takes_outer[end] = takes_outer(ours, theirs, end);
    for (int v = 1; v <= output; v++) {
        const mgpu_node *node = maker_of(ours, v);
        if (is_fresh_layer(ours, v))
            compare_handed_on(ours, node->in[0]->number, theirs, "the input of ", node->name, p);
        else if (is_layer(node))
            compare_taken(ours, v, theirs, p);
    }
    if (!p->takes_outer[MGPU_SIDE_TARGETS])
        compare_handed_on(ours, output, theirs, "the output", "", p);
    else if (!agree(ours, output, theirs, their_output))
        differ(p, "the output", "", spell(theirs, their_output), spell(ours, output));
}

mgpu_status mgpu_nodes_pair(const mgpu_network *our_network, const mgpu_network *their_network,
                            const mgpu_layers *layers, const mgpu_match *matches,
                            mgpu_node_pairing *pairing) {
    const int values = our_network->count + their_network->count + 2;
    facts *all = calloc((size_t)values, sizeof *all);
    if (!all)
        return MGPU_OUT_OF_MEMORY("a warm start");
    for (int i = 0; i < values; i++)
        all[i].partner = NONE;
    const side ours = {our_network, all}, theirs = {their_network, all + our_network->count + 1};
    find_partners(ours, theirs, layers, matches, true);
    find_partners(ours, theirs, layers, matches, false);
    mark_ignored(theirs, layers);
    find_ends(ours);
    find_ends(theirs);
    sign(ours, false);
    sign(theirs, true);
    *pairing = (mgpu_node_pairing){0};
    compare(ours, theirs, pairing);
    free(all);
    return MGPU_OK;
}
