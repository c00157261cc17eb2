#include "host/convert/unused.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_NAMED = 4, MAX_WARNINGS = 20, NO_LAYER = -1 };

/* What a model takes of a file. */
typedef struct selection {
    const mgpu_layers *layers;
    bool taken[MGPU_MAX_LAYERS]; /* each layer, if its kernel or its bias is */
    int first, last;             /* of those; NO_LAYER if there are none */
    bool whole;                  /* there are layers, and all are taken */
    const mgpu_weight **weights; /* those that are taken, with or without a layer */
    int count;
} selection;

static bool is_taken(const mgpu_layers *l, const mgpu_weight_use *uses, const mgpu_weight *w) {
    return w && uses[w - l->weights] == MGPU_WEIGHT_TAKEN;
}

static mgpu_status select_taken(const mgpu_layers *l, const mgpu_weight_use *uses, selection *s) {
    *s = (selection){.layers = l, .first = NO_LAYER, .last = NO_LAYER, .whole = l->count > 0};
    if (!(s->weights = calloc((size_t)l->weight_count + 1, sizeof(mgpu_weight *))))
        return MGPU_OUT_OF_MEMORY(l->path);
    for (int i = 0; i < l->count; i++) {
        s->taken[i] = is_taken(l, uses, l->list[i].kernel) || is_taken(l, uses, l->list[i].bias);
        s->whole &= s->taken[i];
        s->first = s->taken[i] && s->first == NO_LAYER ? i : s->first;
        s->last = s->taken[i] ? i : s->last;
    }
    for (int64_t i = 0; i < l->weight_count; i++)
        if (uses[i] == MGPU_WEIGHT_TAKEN)
            s->weights[s->count++] = &l->weights[i];
    return MGPU_OK;
}

static int layer_of(const mgpu_layers *l, const mgpu_weight *w) {
    for (int i = 0; i < l->count; i++)
        if (l->list[i].kernel == w || l->list[i].bias == w)
            return i;
    return NO_LAYER;
}

/* ---- What names show ---- */

static size_t common_length(mgpu_text a, mgpu_text b) {
    size_t length = 0;
    while (length < a.length && length < b.length && a.start[length] == b.start[length])
        length++;
    return length;
}

static bool is_digit_at(mgpu_text text, size_t at) {
    return at < text.length && text.start[at] >= '0' && text.start[at] <= '9';
}

/* Whether the names first differ in a number, as "1.running_mean" and "10.weight" do. */
static bool are_numbered_apart(const mgpu_weight *a, const mgpu_weight *b) {
    const size_t at = common_length(a->name, b->name);
    const bool in_a = is_digit_at(a->name, at), in_b = is_digit_at(b->name, at);
    return (in_a && in_b) || ((in_a || in_b) && at > 0 && is_digit_at(a->name, at - 1)) ||
           mgpu_weights_in_series(a, b);
}

typedef enum place { UNKNOWN, BEFORE, WITHIN, AFTER } place;

static place place_by_name(const selection *s, const mgpu_weight *w) {
    int earlier = 0, later = 0; /* of the weights that are taken */
    for (int i = 0; i < s->count; i++) {
        const mgpu_weight *taken = s->weights[i];
        if (taken->role != MGPU_WEIGHT_UNKNOWN && mgpu_name_is_under(w->name, taken->layer))
            return WITHIN;
        if (are_numbered_apart(w, taken)) {
            earlier += taken < w;
            later += taken > w;
        }
    }
    if (earlier && later)
        return WITHIN;
    return earlier == s->count ? AFTER : later == s->count ? BEFORE : UNKNOWN;
}

/* The length of the scopes that two names share. */
static size_t common_scope(const mgpu_weight *a, const mgpu_weight *b) {
    size_t length = common_length(a->name, b->name);
    while (length > 0 && !strchr("/.", a->name.start[length - 1]))
        length--;
    return length;
}

/* Whether it is in a module, such as "decoder", that has other dense layers and none that is
 * taken. */
static bool is_in_other_module(const selection *s, const mgpu_weight *w, int layer) {
    size_t with_taken = 0;
    for (int i = 0; i < s->count; i++) {
        const size_t shared = common_scope(w, s->weights[i]);
        with_taken = shared > with_taken ? shared : with_taken;
    }
    for (int i = 0; i < s->layers->count; i++)
        if (i != layer && common_scope(w, s->layers->list[i].kernel) > with_taken)
            return true;
    return false;
}

/* ---- What shapes show ---- */

static bool is_width_of_taken(const selection *s, int64_t width, bool of_inputs) {
    const mgpu_found_layer *list = s->layers->list;
    for (int i = 0; i < s->layers->count; i++)
        if (s->taken[i] && (of_inputs ? list[i].in : list[i].out) == width)
            return true;
    return false;
}

static bool fits_among_taken(const selection *s, const mgpu_weight *w, int layer) {
    if (layer != NO_LAYER) {
        const int64_t out = s->layers->list[layer].out;
        return is_width_of_taken(s, out, true) && is_width_of_taken(s, out, false);
    }
    const mgpu_array *array = &w->tensor->array;
    bool fits = mgpu_array_count(array) == 1;
    for (int i = 0; i < array->rank; i++)
        fits |= is_width_of_taken(s, array->shape[i], true);
    return fits;
}

/* ---- The whole ---- */

/* Where the file leaves its place in doubt, it may. */
static bool may_act_on_taken(const selection *s, const mgpu_weight *w) {
    if (s->whole || s->count == 0)
        return s->whole;
    const int layer = layer_of(s->layers, w);
    if (layer != NO_LAYER && s->first != NO_LAYER &&
        (s->taken[layer] || s->layers->order >= MGPU_ORDER_INFERRED))
        return layer >= s->first && layer <= s->last;
    const place named = place_by_name(s, w);
    if (named == UNKNOWN)
        return !is_in_other_module(s, w, layer) && fits_among_taken(s, w, layer);
    /* What comes before the file's first dense layer prepares its inputs. */
    return named == WITHIN || (named == BEFORE && layer == NO_LAYER && s->first == 0);
}

static bool is_unused(const mgpu_layers *l, const mgpu_weight_use *uses, int64_t i) {
    return uses[i] == MGPU_WEIGHT_UNUSED && !l->weights[i].ignored;
}

mgpu_status mgpu_unused_check(const mgpu_layers *l, const mgpu_weight_use *uses) {
    selection s;
    MGPU_TRY(select_taken(l, uses, &s));
    char names[MAX_NAMED * 256] = "", *end = names;
    int found = 0;
    for (int64_t i = 0; i < l->weight_count && found <= MAX_NAMED; i++) {
        const mgpu_tensor *tensor = l->weights[i].tensor;
        if (is_unused(l, uses, i) && may_act_on_taken(&s, &l->weights[i]) && found++ < MAX_NAMED)
            end += sprintf(end, "%s%.200s %.40s", found > 1 ? ", " : "", tensor->name,
                           mgpu_array_shape_text(&tensor->array).text);
    }
    free(s.weights);
    if (found == 0)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s%s of %s would be left unused, and the layers that are taken may compute "
                     "another function without %s; give the model that layer and map it "
                     "(--var-map), fold any normalisation, weight_norm or scaling "
                     "into plain dense layers, or name what is no part of the network "
                     "(ignore_weights, --ignore-weights)",
                     names, found > MAX_NAMED ? " and more" : "", l->path,
                     found > 1 ? "them" : "it");
}

mgpu_status mgpu_unused_require_none(const mgpu_layers *l) {
    mgpu_weight_use *uses = calloc((size_t)l->weight_count + 1, sizeof *uses);
    if (!uses)
        return MGPU_OUT_OF_MEMORY(l->path);
    for (const mgpu_found_layer *layer = l->list; layer < l->list + l->count; layer++) {
        uses[layer->kernel - l->weights] = MGPU_WEIGHT_TAKEN;
        if (layer->bias)
            uses[layer->bias - l->weights] = MGPU_WEIGHT_TAKEN;
    }
    const mgpu_status status = mgpu_unused_check(l, uses);
    free(uses);
    return status;
}

void mgpu_unused_warn(const mgpu_layers *l, const mgpu_weight_use *uses,
                      const mgpu_logger *logger) {
    int64_t unused = 0;
    for (int64_t i = 0; i < l->weight_count; i++) {
        const mgpu_tensor *tensor = l->weights[i].tensor;
        if (is_unused(l, uses, i) && ++unused <= MAX_WARNINGS)
            mgpu_log(logger, MGPU_LOG_WARNING, "%s %s of %s is left unused", tensor->name,
                     mgpu_array_shape_text(&tensor->array).text, l->path);
    }
    if (unused > MAX_WARNINGS)
        mgpu_log(logger, MGPU_LOG_WARNING, "%" PRId64 " more weights of %s are left unused",
                 unused - MAX_WARNINGS, l->path);
}
