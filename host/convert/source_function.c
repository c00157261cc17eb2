/* The function that a source stands for: what it records, or what its caller asserts. */
#include <math.h>

#include "host/checkpoint/checkpoint.h"
#include "host/convert/source.h"
#include "host/network/network.h"

/* ---- A file of ours ---- */

/* An export has no checksum over its description, and others' tools may have changed its layers. */
static mgpu_status check_export(const mgpu_source *source, const mgpu_description *d) {
    mgpu_widths widths;
    MGPU_TRY(mgpu_layers_widths(&source->layers, &widths));
    if (d->is_dense && widths.inputs == d->info.inputs && widths.outputs == d->info.outputs &&
        strcmp(widths.hidden, *d->layers ? d->layers : "none") == 0)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s describes other layers than it holds; export the model again, or save "
                     "the weights without " MGPU_EXPORT_KEY,
                     source->path.text);
}

mgpu_status mgpu_source_recorded(const mgpu_source *source, mgpu_description *d) {
    MGPU_TRY(mgpu_description_from_json(json_object_get(source->provenance, "model"),
                                        source->path.text, d));
    return mgpu_checkpoint_is_ours(&source->contents) ? MGPU_OK : check_export(source, d);
}

int mgpu_source_members(const mgpu_source *source) {
    const json_t *model = json_object_get(source->provenance, "model");
    const json_int_t members = json_integer_value(json_object_get(model, "members"));
    return (int)mgpu_max(1, mgpu_min(members, MGPU_MAX_MEMBERS));
}

static mgpu_status require_agreement(const char *what, mgpu_activation given,
                                     mgpu_activation recorded, const char *path) {
    MGPU_REQUIRE(mgpu_activation_or(given, recorded) == recorded,
                 "the %s %s contradicts %s, which has %s; drop the option", what,
                 mgpu_activation_name(given), path, mgpu_activation_name(recorded));
    return MGPU_OK;
}

/* Of a network that has no `layers`: each hidden activation, and the last node's. */
static mgpu_status check_nodes(const json_t *nodes, const mgpu_model_options *o,
                               mgpu_model_options *recorded, const char *path) {
    bool has_activation = false;
    for (size_t i = 0, count = json_array_size(nodes); i < count; i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *name = json_string_value(json_object_get(node, "activation"));
        mgpu_activation activation;
        if (!name || !mgpu_activation_named(mgpu_text_of(name), &activation))
            continue;
        if (activation == MGPU_ACTIVATION_LEAKY_RELU)
            recorded->leaky_slope = (float)json_number_value(json_object_get(node, "alpha"));
        if (i + 1 == count)
            recorded->output_activation = activation;
        else
            MGPU_TRY(require_agreement("activation", o->activation, activation, path));
        has_activation |= i + 1 < count;
    }
    return has_activation
               ? MGPU_OK
               : require_agreement("activation", o->activation, MGPU_ACTIVATION_NONE, path);
}

/* It leaves the slope and the output activation of the nodes in `d`. */
static mgpu_status check_options(const json_t *json, const mgpu_model_options *o,
                                 mgpu_description *d, const char *path) {
    mgpu_model_options *recorded = &d->options;
    if (*d->layers)
        MGPU_TRY(require_agreement("activation", o->activation, recorded->activation, path));
    else if (d->has_nodes && !json_object_get(json, "layers"))
        MGPU_TRY(check_nodes(json_object_get(json, "nodes"), o, recorded, path));
    MGPU_TRY(require_agreement("output activation", o->output_activation,
                               recorded->output_activation, path));
    mgpu_model_options defaults;
    mgpu_model_options_init(&defaults, sizeof defaults);
    MGPU_REQUIRE(o->leaky_slope == defaults.leaky_slope || o->leaky_slope == recorded->leaky_slope,
                 "the leaky slope %g contradicts %s, which has %g; drop the option",
                 (double)o->leaky_slope, path, (double)recorded->leaky_slope);
    MGPU_REQUIRE(!o->ignore_weights || !*o->ignore_weights,
                 "%s records its network, so no weight of it can be ignored; drop the option, or "
                 "use a warm start",
                 path);
    return MGPU_OK;
}

mgpu_status mgpu_description_check_options(json_t *json, const mgpu_model_options *o,
                                           const char *path) {
    mgpu_description d;
    MGPU_TRY(mgpu_description_from_json(json, path, &d));
    return check_options(json, o, &d, path);
}

/* ---- Bare weights ---- */

/* A PyTorch layer's numbered place in its container, as "net.2" has. */
typedef struct place {
    mgpu_text container; /* with its dot */
    int64_t number;      /* -1 if it has none */
} place;

static place place_of(const mgpu_weight *kernel) {
    place p = {kernel->layer, 0};
    const char *name = p.container.start;
    int64_t unit = 1;
    for (; p.container.length > 0 && name[p.container.length - 1] != '.'; unit *= 10) {
        const char digit = name[--p.container.length];
        if (digit < '0' || digit > '9' || unit > INT32_MAX)
            return (place){p.container, -1};
        p.number += (digit - '0') * unit;
    }
    return kernel->is_torchs && unit > 1 ? p : (place){p.container, -1};
}

/* How many places layer i lies after the one before it; 0 unless they share a container. */
static int64_t step_to(const mgpu_layers *l, int i) {
    const place before = place_of(l->list[i - 1].kernel), own = place_of(l->list[i].kernel);
    return before.number >= 0 && own.number >= 0 && mgpu_text_equal(before.container, own.container)
               ? own.number - before.number
               : 0;
}

/* An activation takes a place in an nn.Sequential. So in "0", "2", "3" one is missing. And "0",
 * "1", "2" are run by code that the file does not show, which may well add a square layer to its
 * input; under a name, as "layers.0", that is just the usual nn.ModuleList. */
static mgpu_status check_room_for_activations(const mgpu_layers *l) {
    bool has_gaps = false;
    for (int i = 1; i < l->count; i++)
        has_gaps |= step_to(l, i) > 1;
    for (int i = 1; i < l->count; i++) {
        const mgpu_found_layer *layer = &l->list[i];
        const bool may_be_skipped = layer->in == layer->out && i < l->count - 1 &&
                                    place_of(layer->kernel).container.length == 0;
        MGPU_REQUIRE(step_to(l, i) != 1 || !(has_gaps || may_be_skipped),
                     "%s has no place for an activation between %s and %s, so it is no plain "
                     "nn.Sequential: it may lack that activation, or have a skip (residual) "
                     "connection. If it is a plain chain, assert that by listing its layers "
                     "(layer_order, --layer-order)",
                     l->path, layer[-1].kernel->tensor->name, layer->kernel->tensor->name);
    }
    return MGPU_OK;
}

mgpu_status mgpu_layers_check_activation(const mgpu_layers *l, mgpu_activation activation) {
    MGPU_REQUIRE(l->count < 2 || activation != MGPU_ACTIVATION_DEFAULT,
                 "%s holds bare weights, which do not record their activation; name it "
                 "(activation, --activation). That asserts a plain chain of dense layers with that "
                 "activation after each but the last: no skip (residual) connection, and no other "
                 "step, since weights show neither",
                 l->path);
    if (l->order != MGPU_ORDER_GIVEN && activation != MGPU_ACTIVATION_NONE)
        MGPU_TRY(check_room_for_activations(l));
    return MGPU_OK;
}

static mgpu_status describe_bare(const mgpu_layers *l, const mgpu_model_options *o,
                                 mgpu_description *d) {
    mgpu_widths widths;
    MGPU_TRY(mgpu_layers_widths(l, &widths));
    MGPU_TRY(mgpu_layers_check_activation(l, o->activation));
    json_t *provenance = mgpu_provenance_of_chain(l, o);
    const mgpu_status status =
        provenance ? mgpu_description_from_json(json_object_get(provenance, "model"), l->path, d)
                   : MGPU_OUT_OF_MEMORY(l->path);
    json_decref(provenance);
    d->options.input_scale = o->input_scale;
    return status;
}

static mgpu_status check_activation(const char *what, mgpu_activation given) {
    MGPU_REQUIRE(given == MGPU_ACTIVATION_DEFAULT || mgpu_activation_name(given), "unknown %s %d",
                 what, (int)given);
    return MGPU_OK;
}

mgpu_status mgpu_source_describe(const mgpu_source *source, const mgpu_model_options *o,
                                 mgpu_description *d) {
    MGPU_TRY(check_activation("activation", o->activation));
    MGPU_TRY(check_activation("output_activation", o->output_activation));
    MGPU_REQUIRE(isfinite(o->leaky_slope) && isfinite(o->input_scale),
                 "leaky_slope is %g and input_scale %g, but both must be finite",
                 (double)o->leaky_slope, (double)o->input_scale);
    if (!source->provenance)
        return describe_bare(&source->layers, o, d);
    MGPU_TRY(mgpu_source_recorded(source, d));
    return check_options(json_object_get(source->provenance, "model"), o, d, source->path.text);
}
