#include "host/convert/match.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/checkpoint/state.h"
#include "host/convert/var_map.h"
#include "host/convert/vector_order.h"

typedef struct matcher {
    const mgpu_network *network;
    const mgpu_layers *layers;
    const mgpu_warm_start_options *options;
    mgpu_renaming *renamings; /* these two have a place for each parameter */
    mgpu_match *matches;
} matcher;

/* ---- By name ---- */

/* A parameter's name in the checkpoint's terms. */
typedef struct wanted {
    mgpu_text name, layer;
    mgpu_weight_role role;
} wanted;

/* The weights that a rule has found. Of more than two, only these matter. */
typedef struct candidates {
    const mgpu_weight *first, *second, *last; /* in the order of the list; NULL if too few */
} candidates;

static void consider(candidates *c, const mgpu_weight *weight) {
    if (!c->first || weight < c->first) {
        c->second = c->first;
        c->first = weight;
    } else if (!c->second || weight < c->second) {
        c->second = weight;
    }
    if (!c->last || weight > c->last)
        c->last = weight;
}

/* `role` may be NULL, for any. */
static void consider_all(candidates *c, const mgpu_layers *l, mgpu_name_index found,
                         const mgpu_weight_role *role) {
    for (const mgpu_indexed_name *each = found.begin; each < found.end; each++)
        if (!role || l->weights[each->place].role == *role)
            consider(c, &l->weights[each->place]);
}

/* Whole parts only, so that mlp_l1/bias does not end old_mlp_l1/bias. */
static void consider_ending(candidates *c, const mgpu_layers *l, mgpu_name_index index,
                            mgpu_text ending, const mgpu_weight_role *role) {
    consider_all(c, l, mgpu_names_equal_to(index, ending), role);
    consider_all(c, l, mgpu_names_ending_in(index, '/', ending), role);
    consider_all(c, l, mgpu_names_ending_in(index, '.', ending), role);
}

typedef void (*name_rule)(candidates *c, const mgpu_layers *l, const wanted *w);

static void same_name(candidates *c, const mgpu_layers *l, const wanted *w) {
    consider_all(c, l, mgpu_names_equal_to(l->by_name, w->name), NULL);
}

static void longer_name(candidates *c, const mgpu_layers *l, const wanted *w) {
    consider_ending(c, l, l->by_name, w->name, NULL);
}

/* A bare "kernel" would end the name of every layer's. */
static void shorter_name(candidates *c, const mgpu_layers *l, const wanted *w) {
    for (size_t at = 0; at < w->name.length; at++) {
        if (at > 0 && !strchr("/.", w->name.start[at - 1]))
            continue;
        const mgpu_name_index found =
            mgpu_names_equal_to(l->by_name, (mgpu_text){w->name.start + at, w->name.length - at});
        if (found.begin < found.end && l->weights[found.begin->place].layer.length > 0)
            consider_all(c, l, found, NULL);
    }
}

static void same_layer(candidates *c, const mgpu_layers *l, const wanted *w) {
    consider_all(c, l, mgpu_names_equal_to(l->by_layer, w->layer), &w->role);
}

static void longer_layer(candidates *c, const mgpu_layers *l, const wanted *w) {
    consider_ending(c, l, l->by_layer, w->layer, &w->role);
}

/* Does nothing once the parameter has a weight. */
static mgpu_status try_rule(const matcher *m, int index, name_rule rule, const wanted *w,
                            const char *rule_name) {
    mgpu_match *match = &m->matches[index];
    candidates c = {0};
    if (!match->weight)
        rule(&c, m->layers, w);
    if (c.second && !match->excluded)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s could be %s or %s of %s; choose one with a variable map (--var-map)",
                         m->network->parameters.list[index].name, c.first->tensor->name,
                         c.second->tensor->name, m->layers->path);
    if (c.last) {
        match->weight = c.last;
        match->rule = rule_name;
    }
    return MGPU_OK;
}

static mgpu_status match_by_map(const matcher *m, int index, mgpu_weight_role role) {
    const mgpu_renaming *r = &m->renamings[index];
    char *name;
    if (asprintf(&name, "%s%s", r->theirs, r->rest) < 0)
        return MGPU_OUT_OF_MEMORY("the variable map");
    /* Where the map renames a scope, the last part may be theirs too: "weight" for "kernel". */
    const name_rule rules[] = {same_name, longer_name, same_layer, longer_layer};
    const size_t layer_length = *r->rest ? (size_t)(strrchr(name, '/') - name) : 0;
    const wanted w = {mgpu_text_of(name), {name, layer_length}, role};
    mgpu_status status = MGPU_OK;
    for (int i = 0; status == MGPU_OK && i < (*r->rest ? 4 : 2); i++)
        status = try_rule(m, index, rules[i], &w, "the map");
    free(name);
    return status;
}

static mgpu_status match_by_name(const matcher *m, int index, mgpu_weight_role role) {
    if (index == MGPU_NO_PARAMETER)
        return MGPU_OK;
    if (m->renamings[index].theirs)
        return match_by_map(m, index, role);
    const char *name = m->network->parameters.list[index].name, *scope = m->network->scope;
    const wanted whole = {.name = mgpu_text_of(name)};
    const wanted unscoped = {.name = mgpu_text_of(*scope ? name + strlen(scope) + 1 : name)};
    MGPU_TRY(try_rule(m, index, same_name, &whole, "name"));
    MGPU_TRY(try_rule(m, index, longer_name, &whole, "suffix"));
    MGPU_TRY(try_rule(m, index, shorter_name, &whole, "suffix"));
    return try_rule(m, index, longer_name, &unscoped, "suffix");
}

/* ---- By order ---- */

/* Whether another layer of the network has one of this layer's weights. */
static bool is_taken(const matcher *m, const mgpu_found_layer *found, const mgpu_node *node) {
    for (int i = 0; i < m->network->parameters.count; i++) {
        const mgpu_weight *weight = m->matches[i].weight;
        if (weight && (weight == found->kernel || weight == found->bias) && i != node->kernel &&
            i != node->bias)
            return true;
    }
    return false;
}

/* A kernel that a name has found brings its own bias. Otherwise the nth layer takes the nth. */
static const mgpu_found_layer *counterpart(const matcher *m, const mgpu_node *node, int nth) {
    const mgpu_layers *l = m->layers;
    const mgpu_weight *kernel = m->matches[node->kernel].weight;
    for (int i = 0; kernel && i < l->count; i++)
        if (l->list[i].kernel == kernel)
            return &l->list[i];
    return !kernel && nth < l->count && !is_taken(m, &l->list[nth], node) ? &l->list[nth] : NULL;
}

static void match_by_order(const matcher *m, int index, const mgpu_weight *weight, bool by_place) {
    mgpu_match *match = &m->matches[index];
    if (!match->weight && !m->renamings[index].theirs)
        *match = (mgpu_match){weight, "layer order", match->excluded, by_place};
}

/* ---- Checks ---- */

static mgpu_status check_present(const matcher *m, int index) {
    const mgpu_renaming *r = &m->renamings[index];
    const char *name = m->network->parameters.list[index].name;
    if (m->options->ignore_missing)
        return MGPU_OK;
    if (r->theirs)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "%s has no weight %s%s, which the variable map gives for %s; `mgpu_ckpt "
                         "list` shows its names",
                         m->layers->path, r->theirs, r->rest, name);
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "%s, with %d dense layer%s, has no weight for %s; map it (--var-map), exclude "
                     "it (--warm-start-exclude), or let it keep its initial values "
                     "(--ignore-missing-vars)",
                     m->layers->path, m->layers->count, m->layers->count == 1 ? "" : "s", name);
}

static mgpu_status check_shape(const matcher *m, int index) {
    const mgpu_parameter_info *info = &m->network->parameters.list[index].info;
    const mgpu_weight *weight = m->matches[index].weight;
    const mgpu_array *theirs = &weight->tensor->array;
    const mgpu_array ours = mgpu_parameter_shape(info);
    if (weight->is_torchs && theirs->rank == 4)
        return MGPU_FAIL(
            MGPU_ERROR_DATA,
            "%s of %s holds PyTorch's filters, whose order is not that of %s; save it as "
            "weight.permute(2, 3, 1, 0).flatten(0, 2).T, or exclude it (--warm-start-exclude)",
            weight->tensor->name, m->layers->path, info->name);
    const bool same_count = mgpu_array_count(theirs) == mgpu_array_count(&ours);
    const bool same_shape =
        same_count && theirs->rank == ours.rank && theirs->shape[weight->transposed] == *ours.shape;
    if (same_shape || (same_count && m->options->reshape))
        return MGPU_OK;
    if (same_count && weight->layout_open && theirs->shape[1] == *ours.shape)
        return mgpu_layers_refuse_layout(m->layers, weight);
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s is %s, but %s of %s is %s%s; %s, or exclude %.*s (--warm-start-exclude)",
                     info->name, mgpu_array_shape_text(&ours).text, weight->tensor->name,
                     m->layers->path, mgpu_array_shape_text(theirs).text,
                     weight->transposed ? " as [out, in]" : "",
                     same_count ? "reshape it (--reshape-variables)" : "give the model those sizes",
                     (int)(strrchr(info->name, '/') - info->name), info->name);
}

static mgpu_status check_unused(const matcher *m) {
    mgpu_weight_use *uses = mgpu_matches_uses(m->layers, m->matches, m->network->parameters.count);
    const mgpu_status status =
        uses ? mgpu_unused_check(m->layers, uses) : MGPU_OUT_OF_MEMORY(m->layers->path);
    free(uses);
    return status;
}

/* The parameter's match that has this weight, or NULL. */
static const mgpu_match *match_with(const matcher *m, const mgpu_weight *weight) {
    for (int i = 0; i < m->network->parameters.count; i++)
        if (m->matches[i].weight == weight)
            return &m->matches[i];
    return NULL;
}

/* Whether a layer of the same shape could stand in its place: no name has claimed that one, and no
 * number orders the two. */
static bool has_rival(const matcher *m, const mgpu_found_layer *found) {
    const mgpu_layers *l = m->layers;
    for (const mgpu_found_layer *other = l->list; other < l->list + l->count; other++) {
        if (other->in != found->in || other->out != found->out ||
            mgpu_weights_in_series(found->kernel, other->kernel))
            continue;
        const mgpu_match *claim = match_with(m, other->kernel);
        if (!claim || claim->by_place)
            return true;
    }
    return false;
}

static mgpu_status check_order(const matcher *m) {
    const mgpu_layers *l = m->layers;
    for (int i = 0; l->order < MGPU_ORDER_INFERRED && i < l->count; i++) {
        const mgpu_match *match = match_with(m, l->list[i].kernel);
        if (match && match->by_place && !match->excluded && has_rival(m, &l->list[i]))
            return mgpu_layers_refuse_order(l);
    }
    return MGPU_OK;
}

/* A kernel that is not square, and fits its parameter, shows how the file stores the square ones.
 */
static mgpu_status check_layout(const matcher *m) {
    const mgpu_weight *square = NULL;
    for (int i = 0; i < m->network->parameters.count; i++) {
        const mgpu_weight *weight = m->matches[i].weight;
        if (!mgpu_match_is_copied(&m->matches[i]) || !weight->layout_open)
            continue;
        const mgpu_parameter_info *info = &m->network->parameters.list[i].info;
        const int64_t *shape = weight->tensor->array.shape;
        if (info->rank != 2 || shape[0] != info->rows)
            continue; /* it is reshaped */
        if (shape[0] != shape[1])
            return MGPU_OK;
        square = shape[0] > 1 ? weight : square;
    }
    return square ? mgpu_layers_refuse_layout(m->layers, square) : MGPU_OK;
}

/* ---- The whole ---- */

static mgpu_status mark_excluded(const matcher *m) {
    const mgpu_parameters *parameters = &m->network->parameters;
    const char *scopes = m->options->exclude;
    bool *excluded = calloc((size_t)parameters->count + 1, sizeof *excluded);
    if (!excluded)
        return MGPU_OUT_OF_MEMORY("a warm start");
    const mgpu_status status = scopes && scopes[strspn(scopes, ", \t")]
                                   ? mgpu_parameters_choose(parameters, scopes, excluded)
                                   : MGPU_OK;
    for (int i = 0; i < parameters->count; i++)
        m->matches[i] = (mgpu_match){.excluded = excluded[i]};
    free(excluded);
    return status;
}

static bool is_needed(const matcher *m, int index) {
    return !m->matches[index].excluded && !m->options->ignore_missing &&
           !m->renamings[index].theirs;
}

/* Another framework keeps Fourier features as a buffer, if at all, and not among its layers. */
static bool is_among_layers(const matcher *m, const mgpu_node *node) {
    return node->kernel != MGPU_NO_PARAMETER && !node->op->vector_name &&
           (m->layers->has_nodes || !mgpu_node_is_encoding(node));
}

static mgpu_status match_rest_by_order(const matcher *m) {
    const mgpu_network *n = m->network;
    for (int i = 0, nth = 0; i < n->count; i++) {
        const mgpu_node *node = &n->nodes[i];
        if (!is_among_layers(m, node))
            continue;
        const mgpu_found_layer *found = counterpart(m, node, nth++);
        const bool by_place = !m->matches[node->kernel].weight;
        /* A name has claimed the layer in this place, which was only a guess. */
        if (!found && by_place && nth <= m->layers->count && m->layers->order == MGPU_ORDER_OPEN &&
            is_needed(m, node->kernel))
            return mgpu_layers_refuse_order(m->layers);
        match_by_order(m, node->kernel, found ? found->kernel : NULL, by_place);
        if (node->bias != MGPU_NO_PARAMETER)
            match_by_order(m, node->bias, found ? found->bias : NULL, by_place);
    }
    return MGPU_OK;
}

static mgpu_status check_all(const matcher *m) {
    const mgpu_network *n = m->network;
    /* Causes first: a slip in the map leaves weights unused, and those shift the other layers. */
    for (int i = 0; i < n->parameters.count; i++)
        if (m->renamings[i].theirs && !m->matches[i].weight && !m->matches[i].excluded)
            MGPU_TRY(check_present(m, i));
    MGPU_TRY(check_order(m));
    if (!m->layers->has_nodes) /* which show better than names what a weight acts on */
        MGPU_TRY(check_unused(m));
    for (int i = 0; i < n->parameters.count; i++)
        if (!m->matches[i].excluded)
            MGPU_TRY(m->matches[i].weight ? check_shape(m, i) : check_present(m, i));
    return check_layout(m);
}

/* Excluded parameters are matched too, so that their weights go to no other. */
static mgpu_status match_all(const matcher *m) {
    const mgpu_network *n = m->network;
    MGPU_TRY(mark_excluded(m));
    MGPU_TRY(mgpu_var_map_read(m->options->var_map, &n->parameters, m->renamings));
    for (int i = 0; i < n->count; i++) {
        MGPU_TRY(match_by_name(m, n->nodes[i].kernel, MGPU_WEIGHT_KERNEL));
        MGPU_TRY(match_by_name(m, n->nodes[i].bias, MGPU_WEIGHT_BIAS));
    }
    MGPU_TRY(match_rest_by_order(m));
    mgpu_match_vectors(n, m->layers, m->renamings, m->matches);
    return check_all(m);
}

mgpu_status mgpu_match_parameters(const mgpu_network *network, const mgpu_layers *layers,
                                  const mgpu_warm_start_options *options, mgpu_match *matches) {
    static const mgpu_warm_start_options defaults;
    const int count = network->parameters.count;
    const matcher m = {network, layers, options ? options : &defaults,
                       calloc((size_t)count + 1, sizeof *m.renamings), matches};
    if (!m.renamings)
        return MGPU_OUT_OF_MEMORY("the variable map");
    const mgpu_status status = match_all(&m);
    for (int i = 0; i < count; i++)
        free(m.renamings[i].theirs);
    free(m.renamings);
    return status;
}
