#include "host/convert/layers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/convert/layer_order.h"
#include "host/convert/pairing.h"
#include "host/convert/unused.h"

/* ---- Finding ---- */

static int by_natural_order(const void *a, const void *b) {
    return strverscmp(((const mgpu_weight *)a)->tensor->name,
                      ((const mgpu_weight *)b)->tensor->name);
}

static bool is_listed(const mgpu_weight *w, const char *scopes) {
    for (mgpu_text scope; mgpu_next_item(&scopes, &scope);)
        if (scope.length > 0 && mgpu_name_is_under(w->name, mgpu_variable_name(scope)))
            return true;
    return false;
}

static mgpu_text after(mgpu_text text, size_t skipped) {
    return (mgpu_text){text.start + skipped, text.length > skipped ? text.length - skipped : 0};
}

/* The layers of our own file are what it says, so a weight that is ignored keeps its place. */
static void collect_weights(mgpu_layers *l, const mgpu_tensors *contents, bool described,
                            const char *scope, const char *ignored) {
    for (int64_t i = 0; i < contents->count; i++) {
        mgpu_weight *w = &l->weights[l->weight_count];
        if (!mgpu_starts_with(contents->tensors[i].name, scope) ||
            !mgpu_weight_describe(contents, &contents->tensors[i], described, w))
            continue;
        w->name = after(w->name, strlen(scope));
        w->layer = after(w->layer, strlen(scope));
        w->ignored = is_listed(w, ignored);
        l->weight_count += described || !w->ignored;
    }
    qsort(l->weights, (size_t)l->weight_count, sizeof *l->weights, by_natural_order);
}

static mgpu_status index_weights(mgpu_layers *l) {
    const int64_t count = l->weight_count;
    mgpu_indexed_name *both = calloc(2 * (size_t)count + 1, sizeof *both);
    if (!both)
        return MGPU_OUT_OF_MEMORY(l->path);
    l->by_name = (mgpu_name_index){both, both + count};
    l->by_layer = (mgpu_name_index){both + count, both + 2 * count};
    for (int64_t i = 0; i < count; i++) {
        l->by_name.begin[i] = (mgpu_indexed_name){l->weights[i].name, i};
        l->by_layer.begin[i] = (mgpu_indexed_name){l->weights[i].layer, i};
    }
    mgpu_name_index_sort(l->by_name);
    mgpu_name_index_sort(l->by_layer);
    return MGPU_OK;
}

static const mgpu_weight *bias_beside(const mgpu_layers *l, const mgpu_weight *kernel) {
    const mgpu_name_index beside = mgpu_names_equal_to(l->by_layer, kernel->layer);
    for (const mgpu_indexed_name *each = beside.begin; each < beside.end; each++)
        if (l->weights[each->place].role == MGPU_WEIGHT_BIAS)
            return &l->weights[each->place];
    return NULL;
}

/* A file with more matrices than a model has layers is no dense network, and is given none. */
static void collect_kernels(mgpu_layers *l, mgpu_weight_role role) {
    for (const mgpu_weight *w = l->weights; w < l->weights + l->weight_count; w++) {
        const mgpu_array *array = &w->tensor->array;
        if (w->role != role || array->rank != 2)
            continue;
        if (l->count == MGPU_MAX_LAYERS) {
            l->count = 0;
            return;
        }
        l->list[l->count++] =
            (mgpu_found_layer){w, role == MGPU_WEIGHT_KERNEL ? bias_beside(l, w) : NULL,
                               array->shape[w->transposed], array->shape[!w->transposed]};
    }
}

/* The first layer that does not take what the one before it gives, or else the count. */
static int first_break(const mgpu_found_layer *list, int count) {
    int i = count > 0;
    while (i < count && list[i].in == list[i - 1].out)
        i++;
    return i;
}

static mgpu_status apply_layout(mgpu_layers *l, mgpu_kernel_layout layout, bool described) {
    const bool transposed = layout == MGPU_KERNEL_LAYOUT_OUT_IN;
    MGPU_REQUIRE(transposed || layout == MGPU_KERNEL_LAYOUT_IN_OUT, "unknown kernel_layout %d",
                 (int)layout);
    for (mgpu_weight *w = l->weights; w < l->weights + l->weight_count; w++) {
        if (w->tensor->array.rank != 2)
            continue;
        MGPU_REQUIRE(!described || w->transposed == transposed,
                     "the kernel layout contradicts %s, which records its own; drop the option",
                     l->path);
        w->transposed = transposed;
        w->layout_open = false;
    }
    return MGPU_OK;
}

/* Reads the kernels whose layout is open in this way, and tells whether all shapes then agree. */
static bool try_layout(mgpu_layers *l, bool transposed) {
    for (mgpu_weight *w = l->weights; w < l->weights + l->weight_count; w++)
        w->transposed = w->layout_open ? transposed : w->transposed;
    bool biases_fit = true;
    for (mgpu_found_layer *layer = l->list; layer < l->list + l->count; layer++) {
        layer->in = layer->kernel->tensor->array.shape[layer->kernel->transposed];
        layer->out = layer->kernel->tensor->array.shape[!layer->kernel->transposed];
        biases_fit &= !layer->bias || mgpu_array_count(&layer->bias->tensor->array) == layer->out;
    }
    if (!biases_fit || l->order == MGPU_ORDER_GIVEN)
        return biases_fit && first_break(l->list, l->count) == l->count;
    mgpu_found_layer copy[MGPU_MAX_LAYERS];
    memcpy(copy, l->list, (size_t)l->count * sizeof *copy);
    return mgpu_layer_order_infer(copy, l->count) != MGPU_ORDER_BROKEN;
}

static const mgpu_weight *kernel_of_open_layout(const mgpu_layers *l) {
    for (int i = 0; i < l->count; i++)
        if (l->list[i].kernel->layout_open)
            return l->list[i].kernel;
    return NULL;
}

/* One that stays open is read as [in, out]. */
static void infer_layout(mgpu_layers *l) {
    const bool out_in = try_layout(l, true), in_out = try_layout(l, false);
    if (out_in == in_out)
        return;
    (void)try_layout(l, out_in);
    for (int i = 0; i < l->count; i++)
        l->weights[l->list[i].kernel - l->weights].layout_open = false;
}

mgpu_status mgpu_layers_find_within(const mgpu_tensors *contents, const char *path, bool described,
                                    const char *scope, mgpu_layer_hints hints, mgpu_layers *l) {
    *l = (mgpu_layers){.path = path,
                       .weights = calloc((size_t)contents->count + 1, sizeof *l->weights),
                       .list = calloc(MGPU_MAX_LAYERS, sizeof *l->list),
                       .order = described ? MGPU_ORDER_GIVEN : MGPU_ORDER_BROKEN,
                       .is_export = described && !mgpu_checkpoint_is_ours(contents),
                       .has_nodes = mgpu_checkpoint_has_nodes(contents)};
    if (!l->weights || !l->list)
        return MGPU_OUT_OF_MEMORY(path);
    collect_weights(l, contents, described, scope, hints.ignored);
    MGPU_TRY(index_weights(l));
    if (hints.layout != MGPU_KERNEL_LAYOUT_AUTO)
        MGPU_TRY(apply_layout(l, hints.layout, described));
    collect_kernels(l, MGPU_WEIGHT_KERNEL);
    if (l->count == 0) {
        collect_kernels(l, MGPU_WEIGHT_UNKNOWN);
        mgpu_pair_biases(l);
    }
    if (hints.order && *hints.order)
        MGPU_TRY(mgpu_layer_order_apply(l, hints.order));
    if (kernel_of_open_layout(l))
        infer_layout(l);
    if (l->order != MGPU_ORDER_GIVEN)
        l->order = mgpu_layer_order_infer(l->list, l->count);
    return MGPU_OK;
}

mgpu_status mgpu_layers_find(const mgpu_tensors *contents, const char *path, bool described,
                             mgpu_layer_hints hints, mgpu_layers *layers) {
    return mgpu_layers_find_within(contents, path, described, "", hints, layers);
}

void mgpu_layers_free(mgpu_layers *layers) {
    free(layers->list);
    free(layers->weights);
    free(layers->by_name.begin);
    *layers = (mgpu_layers){0};
}

/* ---- Checking ---- */

mgpu_status mgpu_layers_refuse_order(const mgpu_layers *l) {
    char names[400] = "";
    size_t length = 0;
    for (int i = 0; i < l->count && length < sizeof names; i++) {
        const mgpu_text label = mgpu_weight_label(l->list[i].kernel);
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%.*s", i ? ", " : "",
                                   (int)label.length, label.start);
    }
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "%s does not record the order of its layers, and their names and widths allow "
                     "more than one (%s%s); list them from the input on (layer_order, "
                     "--layer-order)",
                     l->path, names, length < sizeof names ? "" : "...");
}

mgpu_status mgpu_layers_refuse_layout(const mgpu_layers *l, const mgpu_weight *kernel) {
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "%s %s of %s could be [in, out] or [out, in]; give its orientation "
                     "(kernel_layout, --kernel-layout in_out or out_in)",
                     kernel->tensor->name, mgpu_array_shape_text(&kernel->tensor->array).text,
                     l->path);
}

/* The widths of a kernel that passes are bounded by the size of its file. */
static mgpu_status check_layer(const mgpu_layers *l, const mgpu_found_layer *layer) {
    MGPU_TRY(mgpu_tensor_require_floats(layer->kernel->tensor, l->path));
    if (layer->in == 0 || layer->out == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s of %s is empty, and so is no layer",
                         layer->kernel->tensor->name, l->path);
    const mgpu_tensor *bias = layer->bias ? layer->bias->tensor : NULL;
    if (!bias || mgpu_array_count(&bias->array) == layer->out)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s of %s is %s, but %s gives %" PRId64
                     " values; if the kernels are stored the other way round, say so "
                     "(kernel_layout, --kernel-layout)",
                     bias->name, l->path, mgpu_array_shape_text(&bias->array).text,
                     layer->kernel->tensor->name, layer->out);
}

static mgpu_status check_chain(const mgpu_layers *l) {
    const int broken = first_break(l->list, l->count);
    if (broken < l->count && l->order != MGPU_ORDER_OPEN)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is not one chain of dense layers: %s gives %" PRId64
                         " values, and %s takes %" PRId64
                         "; give their order (layer_order, --layer-order), or warm-start a model "
                         "from it, with a variable map",
                         l->path, l->list[broken - 1].kernel->tensor->name, l->list[broken - 1].out,
                         l->list[broken].kernel->tensor->name, l->list[broken].in);
    const mgpu_weight *open = kernel_of_open_layout(l);
    if (open)
        return mgpu_layers_refuse_layout(l, open);
    return l->order == MGPU_ORDER_OPEN ? mgpu_layers_refuse_order(l) : MGPU_OK;
}

mgpu_status mgpu_layers_widths(const mgpu_layers *l, mgpu_widths *widths) {
    if (l->count == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s holds no dense layers, or more than the %d that a model may have; "
                         "`mgpu_ckpt list` shows what it does hold",
                         l->path, MGPU_MAX_LAYERS);
    for (int i = 0; i < l->count; i++)
        MGPU_TRY(check_layer(l, &l->list[i]));
    MGPU_TRY(mgpu_unused_require_none(l));
    MGPU_TRY(check_chain(l));
    widths->inputs = l->list[0].in;
    widths->outputs = l->list[l->count - 1].out;
    char *end = strcpy(widths->hidden, "none");
    for (int i = 1; i < l->count; i++)
        end += sprintf(end, "%s%" PRId64, i > 1 ? "," : "", l->list[i].in);
    return MGPU_OK;
}
