#include "host/convert/onnx/merged_parameters.h"

typedef Mgpu__Onnx__Node node;

static const mgpu_nd *read_copy(mgpu_importer *im, const mgpu_initializer *initializer) {
    mgpu_nd *x = MGPU_NEW(im, mgpu_nd, 1);
    *x = mgpu_nd_read(im, initializer->stored);
    return x;
}

/* Other values are equal only where parameters share their storage. */
static bool has_initial_values(mgpu_importer *im, const mgpu_nd *x) {
    double number;
    return mgpu_nd_type_is_real(x->type) && mgpu_view_is_uniform(im, x->view, &number) &&
           (number == 0 || number == 1 || number == 0.25);
}

/* A fresh BatchNormalization's mean and variance equal its shift and scale. */
static bool is_statistic(const node *n, size_t input) {
    return strcmp(mgpu_or_empty(n->op_type), "BatchNormalization") == 0 && input >= 3;
}

/* The older exporter gives the second parameter's name to an Identity of the first, outside any
 * module. What it has folded is called "onnx::...", and may be of one parameter in two places. */
static bool renames_parameter(const mgpu_importer *im, const node *n) {
    return strcmp(mgpu_or_empty(im->model->producer_name), "pytorch") == 0 &&
           strcmp(mgpu_or_empty(n->op_type), "Identity") == 0 &&
           mgpu_starts_with(mgpu_or_empty(n->name), "Identity_") && n->n_output == 1 &&
           !mgpu_starts_with(n->output[0], "onnx::");
}

/* The newer one keeps the call that a node came from, as "...(args = (%x, %p_norm_weight), ...". */
static const char *recorded_call(mgpu_importer *im, const node *n) {
    mgpu_importer_spend(im, 32 * (int64_t)n->n_metadata_props);
    for (size_t i = 0; i < n->n_metadata_props; i++)
        if (strcmp(mgpu_or_empty(n->metadata_props[i]->key), "pkg.torch.onnx.fx_node") == 0)
            return mgpu_or_empty(n->metadata_props[i]->value);
    return "";
}

/* Moves `call` past the parameter. NULL after the last. */
static const char *next_parameter(mgpu_importer *im, const char **call) {
    const char *start = strstr(*call, "%p_");
    if (!start)
        return NULL;
    const size_t length = strcspn(start, ",)] ");
    *call = start + length;
    return memcpy(MGPU_NEW(im, char, (int64_t)length + 1), start, length);
}

/* Calls that have any parameter in common get the same tensor, and so stay tied. */
static const mgpu_nd *copy_for_call(mgpu_importer *im, mgpu_initializer *initializer,
                                    const char *call) {
    const mgpu_nd *copy = initializer->copies ? NULL : initializer->first;
    if (!initializer->copies)
        initializer->copies = mgpu_importer_table(im);
    for (const char *rest = call, *name; !copy && (name = next_parameter(im, &rest));)
        copy = mgpu_importer_get(im, initializer->copies, name);
    if (!copy)
        copy = read_copy(im, initializer);
    for (const char *name; (name = next_parameter(im, &call));)
        mgpu_importer_put(im, initializer->copies, name, copy);
    return copy;
}

const mgpu_nd *mgpu_initializer_read(mgpu_importer *im, mgpu_initializer *initializer,
                                     const node *reader, size_t input) {
    if (!initializer->first)
        initializer->first = read_copy(im, initializer);
    if (!reader || !has_initial_values(im, initializer->first))
        return initializer->first;
    if (renames_parameter(im, reader) || is_statistic(reader, input))
        return read_copy(im, initializer);
    const char *call = recorded_call(im, reader);
    mgpu_importer_spend(im, 4 * (int64_t)strlen(call));
    return strstr(call, "%p_") ? copy_for_call(im, initializer, call) : initializer->first;
}
