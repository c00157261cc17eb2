#include "host/convert/layer_order.h"

#include "host/core/error.h"

/* Layers of one shape with unrelated names make the search factorial, and their order open. */
enum { MAX_PLACEMENTS = 16 * MGPU_MAX_LAYERS, NONE = -1 };

/* A depth-first search. The first `depth` places of `chain` hold indices into the list. */
typedef struct search {
    const mgpu_found_layer *list;
    int count, depth;
    int chain[MGPU_MAX_LAYERS];
    int previous[MGPU_MAX_LAYERS]; /* in each layer's numbered series, or NONE */
    bool placed[MGPU_MAX_LAYERS];
} search;

static int previous_in_series(const mgpu_found_layer *list, int layer) {
    int i = layer - 1;
    while (i >= 0 && !mgpu_weights_in_series(list[i].kernel, list[layer].kernel))
        i--;
    return i;
}

/* The first layer from this index on that can extend the chain, or NONE. */
static int next_candidate(const search *s, int from) {
    for (int i = from; i < s->count; i++)
        if (!s->placed[i] && (s->previous[i] == NONE || s->placed[s->previous[i]]) &&
            (s->depth == 0 || s->list[i].in == s->list[s->chain[s->depth - 1]].out))
            return i;
    return NONE;
}

/* Stops at the second chain. `first` receives the first, if there is one. */
static mgpu_layer_order find_chains(search *s, mgpu_found_layer *first) {
    int chains = 0;
    for (int from = 0, placements = 0; chains < 2 && placements < MAX_PLACEMENTS;) {
        const int next = next_candidate(s, from);
        if (next == NONE && s->depth == 0)
            return chains ? MGPU_ORDER_INFERRED : MGPU_ORDER_BROKEN;
        if (next == NONE) {
            s->placed[s->chain[--s->depth]] = false;
            from = s->chain[s->depth] + 1;
            continue;
        }
        s->placed[next] = true;
        s->chain[s->depth++] = next;
        from = 0;
        placements++;
        if (s->depth == s->count && chains++ == 0)
            for (int i = 0; i < s->count; i++)
                first[i] = s->list[s->chain[i]];
    }
    return MGPU_ORDER_OPEN;
}

mgpu_layer_order mgpu_layer_order_infer(mgpu_found_layer *list, int count) {
    mgpu_found_layer by_name[MGPU_MAX_LAYERS];
    memcpy(by_name, list, (size_t)count * sizeof *list);
    search s = {.list = by_name, .count = count};
    for (int i = 0; i < count; i++)
        s.previous[i] = previous_in_series(by_name, i);
    return find_chains(&s, list);
}

static int find_layer(const mgpu_layers *l, mgpu_text name) {
    for (int i = 0; i < l->count; i++)
        if (mgpu_text_equal(name, mgpu_weight_label(l->list[i].kernel)) ||
            mgpu_text_equal(mgpu_variable_name(name), l->list[i].kernel->name))
            return i;
    return NONE;
}

mgpu_status mgpu_layer_order_apply(mgpu_layers *l, const char *names) {
    int listed = 0;
    for (mgpu_text name; mgpu_next_item(&names, &name); listed++) {
        const int i = find_layer(l, name), shown = name.length < 200 ? (int)name.length : 200;
        MGPU_REQUIRE(i != NONE,
                     "the layer order names '%.*s', which is no dense layer of %s; `mgpu_ckpt "
                     "list` shows its names",
                     shown, name.start, l->path);
        MGPU_REQUIRE(i >= listed, "the layer order names '%.*s' twice; a layer runs once", shown,
                     name.start);
        MGPU_REQUIRE(i == listed || l->order != MGPU_ORDER_GIVEN,
                     "the layer order contradicts %s, which records its own; drop the option",
                     l->path);
        const mgpu_found_layer layer = l->list[i];
        l->list[i] = l->list[listed];
        l->list[listed] = layer;
    }
    MGPU_REQUIRE(listed == l->count,
                 "the layer order leaves out %s of %s; list every layer, or name it as no part of "
                 "the network (ignore_weights, --ignore-weights)",
                 l->list[listed].kernel->tensor->name, l->path);
    l->order = MGPU_ORDER_GIVEN;
    return MGPU_OK;
}
