#include "host/checkpoint/layers.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/formats/tf_bundle.h"

enum { MAX_WARNINGS = 20 };

/* ---- What a name says ---- */

mgpu_text mgpu_variable_name(mgpu_text name) {
    static const char *const endings[] = {"/.ATTRIBUTES/VARIABLE_VALUE", ":0"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (mgpu_text_ends_with(name, mgpu_text_of(endings[i])))
            name.length -= strlen(endings[i]);
    return name;
}

/* Takes the last part off a name. TensorFlow joins parts with '/', and PyTorch with '.'. */
static mgpu_text take_last_part(mgpu_text *name) {
    size_t start = name->length;
    while (start > 0 && !strchr("/.", name->start[start - 1]))
        start--;
    const mgpu_text part = {name->start + start, name->length - start};
    name->length = start > 0 ? start - 1 : 0;
    return part;
}

static mgpu_weight_role role_of(mgpu_text part) {
    if (mgpu_is_one_of(part, "kernel,_kernel,weight,weights,w,W"))
        return MGPU_WEIGHT_KERNEL;
    return mgpu_is_one_of(part, "bias,_bias,biases,b") ? MGPU_WEIGHT_BIAS : MGPU_WEIGHT_UNKNOWN;
}

/* TensorFlow 1 names a slot "<variable>/<optimizer>[_<n>]", and Keras ends one in "kernel/m". */
static bool is_slot(mgpu_text name) {
    mgpu_text last = take_last_part(&name);
    if (last.length > 2 && last.start[last.length - 2] == '_')
        last.length -= 2;
    return mgpu_is_one_of(last, "Adam,AdamW,Momentum,RMSProp,Adagrad,Adadelta,Ftrl,"
                                "ExponentialMovingAverage,exp_avg,exp_avg_sq,momentum_buffer") ||
           (mgpu_is_one_of(take_last_part(&name), "kernel,bias") &&
            !mgpu_is_one_of(last, "Variable"));
}

static bool is_bookkeeping(mgpu_text name) {
    if (is_slot(name))
        return true;
    while (name.length > 0) {
        const mgpu_text part = take_last_part(&name);
        /* Keras 3 may store the weights themselves as those that the optimizer updates. */
        if (mgpu_is_one_of(part, "_trainable_variables"))
            return false;
        if (mgpu_is_one_of(part, "OPTIMIZER_SLOT,optimizer,keras_api"))
            return true;
    }
    return false;
}

/* False if the tensor is no weight. */
static bool describe_weight(const mgpu_tensors *contents, const mgpu_tensor *tensor,
                            mgpu_weight *w) {
    *w = (mgpu_weight){.tensor = tensor, .name = mgpu_variable_name(mgpu_text_of(tensor->name))};
    w->layer = w->name;
    const mgpu_text last = take_last_part(&w->layer);
    w->role = role_of(last);
    w->is_torchs = !mgpu_is_from_tensorflow(contents) && mgpu_is_one_of(last, "weight") &&
                   !strchr(tensor->name, '/');
    w->transposed = w->is_torchs && tensor->array.rank == 2;
    if (mgpu_checkpoint_is_ours(contents))
        return w->role != MGPU_WEIGHT_UNKNOWN; /* whatever its scopes are called */
    /* A quantised kernel counts, so that using it fails for the right reason. */
    return tensor->array.rank > 0 && !is_bookkeeping(w->name) &&
           (w->role != MGPU_WEIGHT_UNKNOWN || mgpu_element_is_float(tensor->array.type));
}

static int by_natural_order(const void *a, const void *b) {
    return strverscmp(((const mgpu_weight *)a)->tensor->name,
                      ((const mgpu_weight *)b)->tensor->name);
}

/* ---- Layers ---- */

static const mgpu_weight *bias_beside(const mgpu_layers *l, const mgpu_weight *kernel) {
    for (const mgpu_weight *w = l->weights; w < l->weights + l->weight_count; w++)
        if (w->role == MGPU_WEIGHT_BIAS && mgpu_text_equal(w->layer, kernel->layer))
            return w;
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

/* For names such as "Variable_3" or "W1" and "b1": the nth vector goes with the nth matrix, if all
 * of them fit. */
static void pair_in_order(mgpu_layers *l) {
    int paired = 0;
    bool fit = true;
    for (const mgpu_weight *w = l->weights; fit && w < l->weights + l->weight_count; w++) {
        if (w->tensor->array.rank != 1)
            continue;
        fit = paired < l->count && w->tensor->array.shape[0] == l->list[paired].out;
        if (fit)
            l->list[paired++].bias = w;
    }
    for (int i = 0; (!fit || paired < l->count) && i < paired; i++)
        l->list[i].bias = NULL;
}

/* The first layer that does not take what the one before it gives, or else the count. */
static int first_break(const mgpu_found_layer *list, int count) {
    int i = count > 0;
    while (i < count && list[i].in == list[i - 1].out)
        i++;
    return i;
}

static bool is_fed(const mgpu_layers *l, int64_t width) {
    for (int i = 0; i < l->count; i++)
        if (l->list[i].out == width && l->list[i].in != width)
            return true;
    return false;
}

/* The first layer that takes this width. Square ones go first: nothing leads back to them. */
static int next_layer(const mgpu_layers *l, const bool *taken, int64_t width) {
    int next = -1;
    for (int i = 0; i < l->count; i++) {
        if (taken[i] || l->list[i].in != width)
            continue;
        if (l->list[i].out == width)
            return i;
        next = next < 0 ? i : next;
    }
    return next;
}

/* For names such as "input", "hidden" and "head". It changes nothing unless every layer fits. */
static void order_by_shapes(mgpu_layers *l) {
    mgpu_found_layer ordered[MGPU_MAX_LAYERS];
    bool taken[MGPU_MAX_LAYERS] = {false};
    int first = 0;
    while (first < l->count - 1 && is_fed(l, l->list[first].in))
        first++;
    int64_t width = l->list[first].in;
    for (int i = 0; i < l->count; i++) {
        const int next = next_layer(l, taken, width);
        if (next < 0)
            return;
        taken[next] = true;
        ordered[i] = l->list[next];
        width = ordered[i].out;
    }
    memcpy(l->list, ordered, (size_t)l->count * sizeof *ordered);
}

mgpu_status mgpu_layers_find(const mgpu_tensors *contents, const char *path, mgpu_layers *l) {
    *l = (mgpu_layers){.path = path,
                       .weights = calloc((size_t)contents->count + 1, sizeof *l->weights),
                       .list = calloc(MGPU_MAX_LAYERS, sizeof *l->list)};
    if (!l->weights || !l->list)
        return MGPU_OUT_OF_MEMORY(path);
    for (int64_t i = 0; i < contents->count; i++)
        l->weight_count +=
            describe_weight(contents, &contents->tensors[i], &l->weights[l->weight_count]);
    qsort(l->weights, (size_t)l->weight_count, sizeof *l->weights, by_natural_order);

    collect_kernels(l, MGPU_WEIGHT_KERNEL);
    if (l->count == 0) {
        collect_kernels(l, MGPU_WEIGHT_UNKNOWN);
        pair_in_order(l);
    }
    if (first_break(l->list, l->count) < l->count)
        order_by_shapes(l);
    return MGPU_OK;
}

void mgpu_layers_free(mgpu_layers *layers) {
    free(layers->list);
    free(layers->weights);
    *layers = (mgpu_layers){0};
}

static mgpu_status require_floats(const mgpu_tensor *tensor, const char *path) {
    if (mgpu_element_is_float(tensor->array.type))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s of %s has the type %s; save it as F32, F16, BF16 or F64",
                     tensor->name, path, mgpu_element_name(tensor->array.type));
}

/* The widths of a kernel that passes are bounded by the size of its file. */
static mgpu_status check_layer(const mgpu_layers *l, const mgpu_found_layer *layer) {
    MGPU_TRY(require_floats(layer->kernel->tensor, l->path));
    if (layer->in == 0 || layer->out == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s of %s is empty, and so is no layer",
                         layer->kernel->tensor->name, l->path);
    const mgpu_tensor *bias = layer->bias ? layer->bias->tensor : NULL;
    if (!bias || mgpu_array_count(&bias->array) == layer->out)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s of %s is %s, but %s gives %" PRId64
                     " values; a kernel is [in, out], and PyTorch's weight [out, in]",
                     bias->name, l->path, mgpu_array_shape_text(&bias->array).text,
                     layer->kernel->tensor->name, layer->out);
}

mgpu_status mgpu_layers_widths(const mgpu_layers *l, mgpu_widths *widths) {
    if (l->count == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s holds no dense layers, or more than the %d that a model may have; "
                         "`mgpu_ckpt list` shows what it does hold",
                         l->path, MGPU_MAX_LAYERS);
    for (int i = 0; i < l->count; i++)
        MGPU_TRY(check_layer(l, &l->list[i]));
    const int broken = first_break(l->list, l->count);
    if (broken < l->count)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is not one chain of dense layers: %s gives %" PRId64
                         " values, and %s takes %" PRId64
                         "; warm-start a model from it, with a variable map",
                         l->path, l->list[broken - 1].kernel->tensor->name, l->list[broken - 1].out,
                         l->list[broken].kernel->tensor->name, l->list[broken].in);
    widths->inputs = l->list[0].in;
    widths->outputs = l->list[l->count - 1].out;
    char *end = strcpy(widths->hidden, "none");
    for (int i = 1; i < l->count; i++)
        end += sprintf(end, "%s%" PRId64, i > 1 ? "," : "", l->list[i].in);
    return MGPU_OK;
}

void mgpu_layers_warn_unused(const mgpu_layers *l, const bool *used, const mgpu_logger *logger) {
    int64_t unused = 0;
    for (int64_t i = 0; i < l->weight_count; i++) {
        const mgpu_tensor *tensor = l->weights[i].tensor;
        if (!used[i] && ++unused <= MAX_WARNINGS)
            mgpu_log(logger, MGPU_LOG_WARNING, "%s %s of %s is left unused", tensor->name,
                     mgpu_array_shape_text(&tensor->array).text, l->path);
    }
    if (unused > MAX_WARNINGS)
        mgpu_log(logger, MGPU_LOG_WARNING, "%" PRId64 " more weights of %s are left unused",
                 unused - MAX_WARNINGS, l->path);
}

/* ---- Values ---- */

mgpu_status mgpu_tensor_floats(const mgpu_tensor *tensor, bool transposed, const char *path,
                               float *values) {
    const mgpu_array *array = &tensor->array;
    MGPU_TRY(require_floats(tensor, path));
    const int64_t count = mgpu_array_count(array), rows = transposed ? array->shape[0] : 1;
    for (int64_t i = 0, row = 0, col = 0; i < count; i++) {
        const double value = mgpu_array_get(array, i);
        if (!(fabs(value) <= FLT_MAX))
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "%s of %s holds %g at index %" PRId64
                             ", which is not finite in fp32; use an earlier checkpoint",
                             tensor->name, path, value, i);
        values[col * rows + row] = (float)value;
        if (++col * rows == count) {
            col = 0;
            row++;
        }
    }
    return MGPU_OK;
}
