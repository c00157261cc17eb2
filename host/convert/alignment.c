#include "host/convert/alignment.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Finding ---- */

/* The caller's reference. Classes without names are called by their numbers. */
static json_t *class_names(const json_t *classes, int64_t count) {
    if (classes)
        return json_deep_copy(classes);
    json_t *numbers = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(numbers, json_sprintf("%" PRId64, i));
    return numbers;
}

static mgpu_status pair_names(const mgpu_source *source, const json_t *theirs, const json_t *ours,
                              const char *what, mgpu_alignment *a) {
    if (!theirs || !ours || mgpu_list_length(theirs) != mgpu_list_length(ours))
        return MGPU_OK;
    MGPU_TRY(mgpu_name_order_find(theirs, ours, strcmp(what, "class") != 0, &a->order));
    const int64_t place = a->order.first_unmatched;
    if (place >= 0)
        snprintf(a->disagreement, sizeof a->disagreement,
                 "the data has the %s '%.60s' where %.120s has '%.60s'", what,
                 mgpu_name_at(ours, place), source->path.text,
                 mgpu_name_at(theirs, a->order.theirs[place]));
    return MGPU_OK;
}

static mgpu_status pair_classes(const mgpu_source *source, const mgpu_schema *theirs,
                                const mgpu_schema *ours, mgpu_alignment *a) {
    const int64_t count = ours->outputs > 1 ? ours->outputs : 2;
    json_t *their_names = class_names(theirs->classes, count);
    json_t *our_names = class_names(ours->classes, count);
    const mgpu_status status =
        mgpu_list_length(their_names) == count && mgpu_list_length(our_names) == count
            ? pair_names(source, their_names, our_names, "class", a)
            : MGPU_OUT_OF_MEMORY("the names of the classes");
    json_decref(our_names);
    json_decref(their_names);
    if (ours->outputs > 1)
        return status;
    /* One output tells two classes apart, and has no order to change. */
    if (a->order.first_moved >= 0 && !*a->disagreement)
        snprintf(a->disagreement, sizeof a->disagreement,
                 "%.120s has the two classes the other way round", source->path.text);
    a->order.first_moved = -1;
    return status;
}

static mgpu_status pair_outputs(const mgpu_source *source, const mgpu_schema *theirs,
                                const mgpu_schema *ours, mgpu_alignment *a) {
    if (theirs->outputs != ours->outputs)
        return MGPU_OK;
    if (theirs->classes || ours->classes)
        return pair_classes(source, theirs, ours, a);
    /* One column of labels does not name several outputs. */
    const bool named = mgpu_list_length(ours->targets) == ours->outputs;
    return named ? pair_names(source, theirs->targets, ours->targets, "target", a) : MGPU_OK;
}

mgpu_status mgpu_alignment_find(const mgpu_source *source, const mgpu_schema *ours, mgpu_side side,
                                mgpu_alignment *a) {
    *a = (mgpu_alignment){.order = {.first_unmatched = -1, .first_moved = -1}};
    const bool is_trained = json_object_get(source->provenance, "schema") != NULL;
    if (!ours || (!is_trained && !source->layers.has_nodes))
        return MGPU_OK;
    mgpu_description d;
    MGPU_TRY(mgpu_source_recorded(source, &d));
    mgpu_schema theirs;
    mgpu_status status = mgpu_source_schema(source, &d, &theirs);
    if (status == MGPU_OK && (is_trained || side == MGPU_SIDE_INPUTS || !ours->classes))
        status = side == MGPU_SIDE_INPUTS
                     ? pair_names(source, theirs.features, ours->features, "column", a)
                     : pair_outputs(source, &theirs, ours, a);
    if (theirs.has_network_names && a->order.unmatched == a->order.count)
        *a->disagreement = '\0';
    mgpu_schema_free(&theirs);
    return status;
}

mgpu_status mgpu_alignment_require_same(const mgpu_source *source, const mgpu_schema *ours) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        mgpu_alignment a;
        const mgpu_status status = mgpu_alignment_find(source, ours, side, &a);
        free(a.order.theirs);
        MGPU_TRY(status);
        MGPU_REQUIRE(!*a.disagreement, "%s; give the data that it was trained on, or warm-start",
                     a.disagreement);
        MGPU_REQUIRE(a.order.first_moved < 0,
                     "%s has the data's %s in another order; a warm start would match them by name",
                     source->path.text, mgpu_side_name(side));
    }
    return MGPU_OK;
}

/* ---- Reordering ---- */

/* `data` is [groups, order->count, bytes]. */
static mgpu_status reorder(const mgpu_name_order *order, void *data, int64_t groups,
                           int64_t bytes) {
    const int64_t group_bytes = order->count * bytes;
    char *before = malloc((size_t)group_bytes + 1), *group = data;
    if (!before)
        return MGPU_OUT_OF_MEMORY("a warm start");
    for (int64_t g = 0; g < groups; g++, group += group_bytes) {
        memcpy(before, group, (size_t)group_bytes);
        for (int64_t i = 0; i < order->count; i++)
            memcpy(group + i * bytes, before + order->theirs[i] * bytes, (size_t)bytes);
    }
    free(before);
    return MGPU_OK;
}

static mgpu_status reorder_weight(const mgpu_name_order *order, const mgpu_weight *weight, int axis,
                                  const char *path) {
    const mgpu_array *array = &weight->tensor->array;
    if (axis >= array->rank || array->shape[axis] != order->count)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s names columns or classes that do not fit %s", path,
                         weight->tensor->name);
    const int64_t groups = axis == 0 ? 1 : array->shape[0];
    return groups == 0 ? MGPU_OK
                       : reorder(order, array->data, groups,
                                 mgpu_array_bytes(array) / groups / order->count);
}

mgpu_status mgpu_alignment_apply(const mgpu_name_order *order, const mgpu_source *source,
                                 mgpu_side side, mgpu_saved_statistics saved) {
    const bool outputs = side == MGPU_SIDE_TARGETS;
    const mgpu_found_layer *layer = &source->layers.list[outputs ? source->layers.count - 1 : 0];
    const char *path = source->path.text;
    MGPU_TRY(reorder_weight(order, layer->kernel, outputs != layer->kernel->transposed, path));
    if (outputs && layer->bias)
        MGPU_TRY(reorder_weight(order, layer->bias, 0, path));
    if (!saved.mean)
        return MGPU_OK;
    MGPU_TRY(reorder(order, (double *)saved.mean, 1, sizeof(double)));
    return reorder(order, (double *)saved.deviation, 1, sizeof(double));
}

mgpu_status mgpu_alignment_apply_to_bounds(const mgpu_name_order *order, uint64_t *keys) {
    return reorder(order, keys, 2, sizeof *keys);
}
