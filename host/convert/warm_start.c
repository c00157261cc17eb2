#include <stdlib.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/statistics.h"
#include "host/convert/alignment.h"
#include "host/convert/first_member.h"
#include "host/convert/match.h"
#include "host/convert/node_pairing.h"
#include "host/convert/source.h"
#include "host/core/options.h"
#include "host/model/model.h"

static const mgpu_warm_start_options defaults = {
    .size = sizeof defaults, .exclude = "", .var_map = "", .layer_order = "", .ignore_weights = ""};

void mgpu_warm_start_options_init(mgpu_warm_start_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_layer_hints hints_in(const mgpu_warm_start_options *o) {
    return (mgpu_layer_hints){o->layer_order, o->ignore_weights, o->kernel_layout};
}

/* The first matrix or the last, since other nodes have none. */
static int outer_kernel(const mgpu_network *network, bool first) {
    int kernel = MGPU_NO_PARAMETER;
    for (int i = 0; kernel == MGPU_NO_PARAMETER && i < network->count; i++) {
        const mgpu_node *node = &network->nodes[first ? i : network->count - 1 - i];
        kernel = node->op->vector_name ? MGPU_NO_PARAMETER : node->kernel;
    }
    return kernel;
}

/* Statistics belong with the kernel next to them. */
static bool takes_outer_layer(const mgpu_network *network, const mgpu_layers *theirs,
                              const mgpu_match *matches, mgpu_side side) {
    const bool first = side == MGPU_SIDE_INPUTS;
    const int kernel = outer_kernel(network, first);
    return theirs->count > 0 && kernel != MGPU_NO_PARAMETER && !matches[kernel].excluded &&
           matches[kernel].weight == theirs->list[first ? 0 : theirs->count - 1].kernel;
}

/* A warm start whose parameters have been matched. */
typedef struct transfer {
    mgpu_model *model;
    mgpu_source *whole;
    const mgpu_source *source; /* the same, or of an ensemble its first member */
    mgpu_match *matches;       /* with room for every member's, and at first only the first's */
    const mgpu_schema *names;  /* optional */
    bool allow_other_function;
    bool takes_outer[MGPU_SIDES];
    mgpu_description theirs;    /* zeros for bare weights */
    mgpu_network their_network; /* zeros unless the two are compared by their nodes */
    mgpu_saved_statistics saved[MGPU_SIDES];
    uint64_t *bounds; /* of the inputs, if they come with the first layer */
} transfer;

/* ---- What surrounds the layers that are taken ---- */

static mgpu_status differ(const transfer *t, const char *what, const char *theirs,
                          const char *ours) {
    if (strcmp(theirs, ours) == 0)
        return MGPU_OK;
    const char *path = t->source->path.text;
    MGPU_REQUIRE(t->allow_other_function,
                 "%s is %s in %s, but %s in this model, which would start as another function; "
                 "make them the same, or accept that (allow_other_function, "
                 "--allow-other-function)",
                 what, theirs, path, ours);
    mgpu_log(&t->model->device->logger, MGPU_LOG_WARNING,
             "%s is %s in %s, but %s in this model, which starts as another function", what, theirs,
             path, ours);
    return MGPU_OK;
}

static mgpu_status compare_numbers(const transfer *t, const char *what, float theirs, float ours) {
    char texts[2][32];
    snprintf(texts[0], sizeof texts[0], "%g", (double)theirs);
    snprintf(texts[1], sizeof texts[1], "%g", (double)ours);
    return differ(t, what, texts[0], texts[1]);
}

static mgpu_status compare_activations(const transfer *t, const char *what, mgpu_activation theirs,
                                       mgpu_activation ours) {
    if (theirs == ours && ours == MGPU_ACTIVATION_LEAKY_RELU)
        return compare_numbers(t, "the leaky slope", t->theirs.options.leaky_slope,
                               t->model->network.options.leaky_slope);
    return differ(t, what, mgpu_activation_name(theirs), mgpu_activation_name(ours));
}

static bool takes_hidden_layer(const transfer *t) {
    const mgpu_network *n = &t->model->network;
    for (int i = 0; *t->theirs.layers && i < n->count - 1; i++)
        if (n->nodes[i].kernel != MGPU_NO_PARAMETER &&
            mgpu_match_is_copied(&t->matches[n->nodes[i].kernel]))
            return true;
    return false;
}

/* Of two plain chains, whose options say all. */
static mgpu_status compare_options(const transfer *t) {
    const mgpu_network *n = &t->model->network;
    const mgpu_model_options *theirs = &t->theirs.options;
    if (takes_hidden_layer(t))
        MGPU_TRY(
            compare_activations(t, "the activation", theirs->activation, n->options.activation));
    if (t->takes_outer[MGPU_SIDE_TARGETS])
        MGPU_TRY(compare_activations(t, "the output activation", theirs->output_activation,
                                     n->options.output_activation));
    return MGPU_OK;
}

static mgpu_status compare_nodes(transfer *t) {
    const mgpu_source *source = t->source;
    const mgpu_network *ours = &t->model->network;
    MGPU_TRY(mgpu_description_json_network(json_object_get(source->provenance, "model"),
                                           source->path.text, ours->types, &t->their_network));
    mgpu_node_pairing pairing;
    MGPU_TRY(mgpu_nodes_pair(ours, &t->their_network, &source->layers, t->matches, &pairing));
    memcpy(t->takes_outer, pairing.takes_outer, sizeof t->takes_outer);
    return differ(t, pairing.what, pairing.theirs, pairing.ours);
}

static mgpu_status compare_descriptions(transfer *t) {
    const bool are_chains = t->model->network.options.is_plain && !t->theirs.has_nodes;
    MGPU_TRY(are_chains ? compare_options(t) : compare_nodes(t));
    const float scale = t->theirs.info.input_scale, ours = t->model->owner->info.input_scale;
    if (t->takes_outer[MGPU_SIDE_INPUTS] && scale != 0 && ours != 0)
        return compare_numbers(t, "the input scale", scale, ours);
    return MGPU_OK;
}

static bool takes_statistics(const transfer *t, mgpu_side side) {
    return t->takes_outer[side] && mgpu_model_standardizes(t->model, side) && t->saved[side].mean &&
           t->saved[side].count == mgpu_model_columns(t->model, side);
}

static mgpu_status compare_standardizing(const transfer *t, mgpu_side side) {
    if (!t->takes_outer[side] || takes_statistics(t, side))
        return MGPU_OK;
    const char *ours = !mgpu_model_standardizes(t->model, side) ? "off"
                       : t->saved[side].mean                    ? "of another width"
                                                                : "on";
    return differ(
        t, side == MGPU_SIDE_INPUTS ? "standardising the inputs" : "standardising the targets",
        t->saved[side].standardized ? "on" : "off", ours);
}

/* ---- Columns and classes ---- */

static bool takes_last_bias(const transfer *t) {
    const mgpu_network *n = &t->model->network;
    const mgpu_layers *theirs = &t->source->layers;
    const int bias = n->nodes[n->count - 1].bias;
    return theirs->count > 0 && bias != MGPU_NO_PARAMETER &&
           mgpu_match_is_copied(&t->matches[bias]) &&
           t->matches[bias].weight == theirs->list[theirs->count - 1].bias;
}

/* The node that alone reads the inputs or makes the outputs, if it is a dense layer. */
static const mgpu_node *outer_layer(const mgpu_network *n, mgpu_side side) {
    const bool inputs = side == MGPU_SIDE_INPUTS;
    const mgpu_node *node = inputs ? &n->nodes[n->values[0].last_use] : mgpu_network_last(n);
    return node->op == &mgpu_dense_op && (!inputs || n->values[0].uses == 1) ? node : NULL;
}

/* Reordering one kernel does for a dense layer alone, and would leave the model's names behind. */
static bool can_reorder(const transfer *t, mgpu_side side) {
    if (t->their_network.count == 0)
        return true;
    const mgpu_layers *l = &t->source->layers;
    const mgpu_node *ours = outer_layer(&t->model->network, side);
    return ours && outer_layer(&t->their_network, side) && l->count > 0 &&
           t->model->network.ranges[side].count < 2 &&
           t->matches[ours->kernel].weight ==
               l->list[side == MGPU_SIDE_INPUTS ? 0 : l->count - 1].kernel;
}

static const char *outer_name(const mgpu_network *n, bool first) {
    const int kernel = outer_kernel(n, first);
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++)
        if (node->kernel == kernel)
            return node->name;
    return n->name;
}

/* The statistics belong to them all, and go with the first. */
static mgpu_status reorder_members(const transfer *t, mgpu_side side,
                                   const mgpu_name_order *order) {
    MGPU_TRY(mgpu_alignment_apply(order, t->source, side, t->saved[side]));
    const mgpu_layers *l = &t->source->layers;
    const mgpu_found_layer *outer = &l->list[side == MGPU_SIDE_INPUTS ? 0 : l->count - 1];
    mgpu_found_layer own = *outer;
    const mgpu_source one_layer = {.path = t->source->path, .layers = {.list = &own, .count = 1}};
    for (int member = 1; member < mgpu_source_members(t->whole); member++) {
        MGPU_TRY(mgpu_weight_of_member(t->whole, outer->kernel, member, &own.kernel));
        MGPU_TRY(mgpu_weight_of_member(t->whole, outer->bias, member, &own.bias));
        MGPU_TRY(mgpu_alignment_apply(order, &one_layer, side, (mgpu_saved_statistics){0}));
    }
    return MGPU_OK;
}

static mgpu_status take_alignment(const transfer *t, mgpu_side side, const mgpu_alignment *a) {
    const mgpu_network *n = &t->model->network;
    const mgpu_logger *logger = &t->model->device->logger;
    const bool inputs = side == MGPU_SIDE_INPUTS;
    MGPU_REQUIRE(!*a->disagreement || t->allow_other_function,
                 "%s; make the names the same, start that layer afresh (--warm-start-exclude %s), "
                 "or pair the other names by their order (--allow-other-function)",
                 a->disagreement, outer_name(n, inputs));
    if (*a->disagreement)
        mgpu_log(logger, MGPU_LOG_WARNING, "%s; names that differ are paired by their order",
                 a->disagreement);
    if (a->order.first_moved < 0)
        return MGPU_OK;
    MGPU_REQUIRE(can_reorder(t, side),
                 "the data's %s are in another order than those of %s, from number %" PRId64
                 " on, and its network cannot be reordered; put them in the order that `mgpu_ckpt "
                 "list` shows",
                 inputs ? "inputs" : "targets or classes", t->source->path.text,
                 a->order.first_moved + 1);
    mgpu_log(logger, MGPU_LOG_INFO, "the %s are in another order in %s, and are matched by name",
             inputs ? "inputs" : "outputs", t->source->path.text);
    if (inputs && t->bounds)
        MGPU_TRY(mgpu_alignment_apply_to_bounds(&a->order, t->bounds));
    return reorder_members(t, side, &a->order);
}

static mgpu_status align(const transfer *t, mgpu_side side) {
    if (!t->takes_outer[side] && !(side == MGPU_SIDE_TARGETS && takes_last_bias(t)))
        return MGPU_OK;
    mgpu_alignment alignment;
    mgpu_status status = mgpu_alignment_find(t->source, t->names, side, &alignment);
    if (status == MGPU_OK)
        status = take_alignment(t, side, &alignment);
    free(alignment.order.theirs);
    return status;
}

/* ---- Ensembles ---- */

/* Members get the same batches, so only their initial weights and dropout can set them apart. */
static mgpu_status check_members_will_differ(const transfer *t) {
    const mgpu_network *n = &t->model->network;
    bool differ = n->members == mgpu_source_members(t->whole);
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++)
        differ |= node->after.dropout || (mgpu_op_multiplies(node->op) &&
                                          !mgpu_match_is_copied(&t->matches[node->kernel]));
    MGPU_REQUIRE(differ,
                 "%s is a single network, so the %d members would start the same and stay the "
                 "same, with a spread of 0; start a layer afresh (--warm-start-exclude %s), or "
                 "train with dropout",
                 t->source->path.text, n->members, outer_name(n, false));
    return MGPU_OK;
}

/* Gives each member the first one's matches, among the weights of the whole file. */
static mgpu_status match_other_members(const transfer *t) {
    const mgpu_network *n = &t->model->network;
    const int each = n->parameters.count / n->members;
    for (int i = n->parameters.count - 1; i >= 0; i--) {
        const mgpu_weight *first = t->matches[i % each].weight;
        t->matches[i] = t->matches[i % each];
        if (t->source != t->whole)
            MGPU_TRY(mgpu_weight_of_member(t->whole, first, i / each, &t->matches[i].weight));
    }
    return MGPU_OK;
}

/* ---- The whole ---- */

/* A file does not say how its constants began, so a model that was made from one cannot draw them.
 */
static mgpu_status check_left_out(const transfer *t) {
    const mgpu_network *n = &t->model->network;
    for (const mgpu_node *node = n->nodes; n->is_from_file && node < n->nodes + n->count; node++) {
        if (!node->out->is_constant && !node->attributes.fixed_kernel)
            continue;
        const mgpu_parameter_info *info = &n->parameters.list[node->kernel].info;
        MGPU_REQUIRE(info->filled || mgpu_match_is_copied(&t->matches[node->kernel]),
                     "%s has no initial values to keep, as its network comes from a file; take it "
                     "too, or describe the network with --layers",
                     info->name);
    }
    return MGPU_OK;
}

/* They hold only while the first layer sees an input as it did, and the last has learnt from it. */
static mgpu_status read_bounds(transfer *t) {
    const mgpu_side side = MGPU_SIDE_INPUTS;
    const bool is_alike = takes_statistics(t, side) || (!t->saved[side].standardized &&
                                                        !mgpu_model_standardizes(t->model, side));
    if (!t->takes_outer[side] || !t->takes_outer[MGPU_SIDE_TARGETS] || !is_alike ||
        t->theirs.info.inputs != t->model->network.inputs)
        return MGPU_OK;
    return mgpu_bounds_read(json_object_get(t->source->provenance, MGPU_BOUNDS_KEY),
                            t->theirs.info.inputs, t->source->path.text, &t->bounds);
}

static mgpu_status check(transfer *t) {
    MGPU_TRY(check_left_out(t));
    MGPU_TRY(check_members_will_differ(t));
    const mgpu_source *source = t->source;
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        t->takes_outer[side] =
            takes_outer_layer(&t->model->network, &source->layers, t->matches, side);
    MGPU_TRY(mgpu_statistics_find(&source->contents, source->path.text, t->saved));
    if (source->provenance) {
        MGPU_TRY(mgpu_source_recorded(source, &t->theirs));
        MGPU_TRY(compare_descriptions(t));
    }
    MGPU_TRY(read_bounds(t));
    MGPU_TRY(compare_standardizing(t, MGPU_SIDE_INPUTS));
    return compare_standardizing(t, MGPU_SIDE_TARGETS);
}

static mgpu_status apply(const transfer *t) {
    mgpu_model *model = t->model;
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        MGPU_TRY(align(t, side));
    MGPU_TRY(match_other_members(t));
    MGPU_TRY(mgpu_matches_apply(model, &t->whole->layers, t->matches));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        if (!takes_statistics(t, side))
            continue;
        mgpu_log(&model->device->logger, MGPU_LOG_INFO, "taking the statistics of the %s too",
                 mgpu_side_name(side));
        MGPU_TRY(mgpu_statistics_restore(model, side, t->saved[side]));
    }
    if (t->takes_outer[MGPU_SIDE_INPUTS] && model->owner->info.input_scale == 0)
        model->owner->info.input_scale = t->theirs.info.input_scale;
    const int first = outer_kernel(&model->network, true);
    const bool replaces_first =
        t->takes_outer[MGPU_SIDE_INPUTS] ||
        (first != MGPU_NO_PARAMETER && mgpu_match_is_copied(&t->matches[first]));
    return replaces_first ? mgpu_model_replace_bounds(model, t->bounds) : MGPU_OK;
}

static mgpu_status match_and_apply(transfer *t, const mgpu_warm_start_options *options) {
    mgpu_network first;
    mgpu_status status = mgpu_first_member_of_network(&t->model->network, &first);
    if (status == MGPU_OK)
        status = mgpu_match_parameters(&first, &t->source->layers, options, t->matches);
    free(first.parameters.list);
    MGPU_TRY(status);
    MGPU_TRY(check(t));
    return apply(t);
}

mgpu_status mgpu_source_warm_start(mgpu_source *source, mgpu_model *model,
                                   const mgpu_warm_start_options *options,
                                   const mgpu_schema *names) {
    const int members = mgpu_source_members(source);
    MGPU_REQUIRE(members == 1 || members == model->network.members,
                 "%s is an ensemble of %d members, but the model has %d; give it as many (members, "
                 "--members %d)",
                 source->path.text, members, model->network.members, members);
    mgpu_match *matches = calloc((size_t)model->network.parameters.count + 1, sizeof *matches);
    if (!matches)
        return MGPU_OUT_OF_MEMORY("a warm start");
    mgpu_source first = {0};
    transfer t = {.model = model,
                  .whole = source,
                  .source = members > 1 ? &first : source,
                  .matches = matches,
                  .names = names,
                  .allow_other_function = options->allow_other_function};
    mgpu_status status =
        members > 1 ? mgpu_first_member_of_source(source, hints_in(options), &first) : MGPU_OK;
    if (status == MGPU_OK)
        status = match_and_apply(&t, options);
    mgpu_layers_free(&first.layers);
    mgpu_network_release(&t.their_network);
    free(t.bounds);
    free(matches);
    return status;
}

mgpu_status mgpu_model_warm_start(mgpu_model *model, const char *path,
                                  const mgpu_warm_start_options *options) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(path);
    mgpu_warm_start_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_warm_start_options"));
    mgpu_source source;
    mgpu_status status = mgpu_source_read(path, hints_in(&o), &source);
    if (status == MGPU_OK) {
        mgpu_source_log_choice(&source, &model->device->logger);
        status = mgpu_source_warm_start(&source, model, &o, NULL);
    }
    mgpu_source_free(&source);
    return status;
}
