#include "host/convert/vector_order.h"

typedef struct search {
    const mgpu_network *network;
    const mgpu_layers *layers;
    const mgpu_renaming *renamings;
    mgpu_match *matches;
    int64_t size; /* these two are the kind of vector that is looked for */
    bool has_offset;
} search;

static bool is_called(const mgpu_weight *w, const char *last_parts) {
    const size_t start = w->layer.length + (w->layer.length > 0);
    return w->tensor->array.rank == 1 &&
           mgpu_is_one_of((mgpu_text){w->name.start + start, w->name.length - start}, last_parts);
}

static const mgpu_weight *offset_beside(const mgpu_layers *l, const mgpu_weight *scale) {
    const mgpu_name_index beside = mgpu_names_equal_to(l->by_layer, scale->layer);
    for (const mgpu_indexed_name *each = beside.begin; each < beside.end; each++)
        if (is_called(&l->weights[each->place], "bias,beta,offset"))
            return &l->weights[each->place];
    return NULL;
}

static bool is_claimed(const search *s, const mgpu_weight *w) {
    for (int i = 0; i < s->network->parameters.count; i++)
        if (s->matches[i].weight == w)
            return true;
    return false;
}

/* This and the next give the first after `after`, which may be NULL; NULL if there is none. */
static const mgpu_weight *next_vector(const search *s, const mgpu_weight *after) {
    const mgpu_layers *l = s->layers;
    for (const mgpu_weight *w = after ? after + 1 : l->weights; w < l->weights + l->weight_count;
         w++)
        if (is_called(w, "weight,gamma,scale,alpha,value") && *w->tensor->array.shape == s->size &&
            (offset_beside(l, w) != NULL) == s->has_offset && !is_claimed(s, w))
            return w;
    return NULL;
}

static bool is_unmatched(const search *s, const mgpu_node *node) {
    return node->op->vector_name && !node->attributes.fixed_kernel &&
           !s->matches[node->kernel].weight && !s->renamings[node->kernel].theirs;
}

static const mgpu_node *next_node(const search *s, const mgpu_node *after) {
    const mgpu_network *n = s->network;
    for (const mgpu_node *node = after ? after + 1 : n->nodes; node < n->nodes + n->count; node++)
        if (is_unmatched(s, node) && node->kernel_cols == s->size &&
            (node->bias != MGPU_NO_PARAMETER) == s->has_offset)
            return node;
    return NULL;
}

/* The weights are in the order of their names. */
static bool keeps_its_place(const search *s, const mgpu_node *node, const mgpu_weight *w) {
    const mgpu_network *n = s->network;
    for (const mgpu_node *other = n->nodes; other < n->nodes + n->count; other++) {
        const mgpu_weight *kernel =
            mgpu_op_multiplies(other->op) ? s->matches[other->kernel].weight : NULL;
        if (kernel && mgpu_weights_in_series(kernel, w) && (kernel < w) != (other < node))
            return false;
    }
    return true;
}

static bool is_certain(const search *s) {
    const mgpu_weight *first = next_vector(s, NULL), *w = first;
    const mgpu_node *node = next_node(s, NULL);
    for (; node && w; node = next_node(s, node), w = next_vector(s, w))
        if (!mgpu_weights_in_series(first, w) || !keeps_its_place(s, node, w))
            return false;
    return !node && !w;
}

static void take(const search *s, int index, const mgpu_weight *w) {
    if (index != MGPU_NO_PARAMETER && !s->matches[index].weight && !s->renamings[index].theirs)
        s->matches[index] = (mgpu_match){w, "layer order", s->matches[index].excluded, false};
}

void mgpu_match_vectors(const mgpu_network *n, const mgpu_layers *layers,
                        const mgpu_renaming *renamings, mgpu_match *matches) {
    for (const mgpu_node *first = n->nodes; first < n->nodes + n->count; first++) {
        const search s = {
            n, layers, renamings, matches, first->kernel_cols, first->bias != MGPU_NO_PARAMETER};
        if (!is_unmatched(&s, first) || next_node(&s, NULL) != first || !is_certain(&s))
            continue;
        const mgpu_weight *w = NULL;
        for (const mgpu_node *node = first; node; node = next_node(&s, node)) {
            w = next_vector(&s, w);
            take(&s, node->kernel, w);
            take(&s, node->bias, offset_beside(layers, w));
        }
    }
}
