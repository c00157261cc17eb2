#include "host/convert/import_part.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/state.h"
#include "host/checkpoint/statistics.h"
#include "host/core/buffer.h"
#include "host/model/standardizer.h"

/* ---- The network ---- */

/* "128:tanh,64:sin=30", with its closing zero. */
static mgpu_status spell_layers(const mgpu_layers *l, const char *activations, mgpu_buffer *text) {
    int count = 0;
    bool lacks_one = false;
    for (mgpu_text name; mgpu_next_item(&activations, &name); count++) {
        MGPU_REQUIRE(strcspn(name.start, "():") >= name.length, "'%.*s' is no activation",
                     (int)mgpu_min((int64_t)name.length, 40), name.start);
        lacks_one |= mgpu_is_one_of(name, "none,linear");
        if (count < l->count)
            mgpu_buffer_print(text, "%s%" PRId64 ":%.*s", count ? "," : "", l->list[count].out,
                              (int)name.length, name.start);
    }
    MGPU_REQUIRE(count == l->count - 1,
                 "%s has %d hidden layers, but %d activations are listed; give one for each, and "
                 "the last layer's as --output-activation",
                 l->path, l->count - 1, count);
    MGPU_TRY(
        mgpu_layers_check_activation(l, lacks_one ? MGPU_ACTIVATION_NONE : MGPU_ACTIVATION_RELU));
    mgpu_buffer_add(text, "", 1);
    return text->failed ? MGPU_OUT_OF_MEMORY("the layers") : MGPU_OK;
}

static mgpu_status make_chain(mgpu_import_part *p, mgpu_model_options options,
                              const char *activations) {
    mgpu_buffer text = {0};
    mgpu_status status = MGPU_OK;
    if (activations) {
        status = spell_layers(&p->source->layers, activations, &text);
        options.layers = text.data;
    }
    if (status == MGPU_OK)
        status = mgpu_network_from_options(&p->network, p->info.inputs, p->info.outputs, &options);
    mgpu_buffer_free(&text);
    MGPU_TRY(status);
    MGPU_REQUIRE(p->network.is_dense,
                 "an activation with weights of its own needs them matched; use mgpu_train "
                 "--warm-start-from with --layers and --steps 0");
    return MGPU_OK;
}

static mgpu_status read_network(mgpu_import_part *p, const mgpu_import_options *o) {
    const mgpu_source *source = p->source;
    const char *path = source->path.text;
    MGPU_REQUIRE(!o->activations || !source->provenance,
                 "%s records its activations, so none can be listed; drop the option", path);
    mgpu_model_options given = *o->model;
    if (o->activations) /* which are checked as they are spelled */
        given.activation = MGPU_ACTIVATION_NONE;
    mgpu_description d;
    MGPU_TRY(mgpu_source_describe(source, &given, &d));
    p->info = d.info;
    if (given.input_scale != 0)
        p->info.input_scale = given.input_scale;
    if (!mgpu_checkpoint_is_ours(&source->contents))
        return make_chain(p, d.options, o->activations);
    MGPU_TRY(mgpu_description_network(&source->contents, path, NULL, &p->network));
    return mgpu_state_check(&p->network.parameters, &source->contents, path);
}

/* ---- The statistics ---- */

static mgpu_status spread(const mgpu_array *given, double usual, const char *what, mgpu_side side,
                          int64_t cols, double *values) {
    const int64_t count = given->data ? mgpu_array_count(given) : 1;
    MGPU_REQUIRE(count == 1 || count == cols,
                 "the %s of the %s has %" PRId64 " numbers, but needs 1 or %" PRId64, what,
                 side == MGPU_SIDE_INPUTS ? "inputs" : "outputs", count, cols);
    for (int64_t col = 0; col < cols; col++)
        values[col] = given->data ? mgpu_array_get(given, col % count) : usual;
    return MGPU_OK;
}

static mgpu_status read_side(mgpu_import_part *p, mgpu_side side, const mgpu_given_scaling *given,
                             mgpu_saved_statistics saved) {
    const char *path = p->source->path.text;
    const char *name = side == MGPU_SIDE_INPUTS ? "inputs" : "outputs";
    const int64_t cols = side == MGPU_SIDE_INPUTS ? p->info.inputs : p->info.outputs;
    const bool is_given = given->mean.data || given->deviation.data;
    MGPU_REQUIRE(!is_given || !saved.standardized,
                 "%s scales its %s itself, so they would be scaled twice; drop those options", path,
                 name);
    MGPU_REQUIRE(!saved.standardized || saved.mean, "%s has no statistics of its %s yet", path,
                 name);
    p->standardizes[side] = is_given || saved.standardized;
    double *mean = p->mean[side] = malloc(2 * (size_t)cols * sizeof *mean);
    if (!mean)
        return MGPU_OUT_OF_MEMORY("the statistics");
    double *deviation = p->deviation[side] = mean + cols;
    if (saved.mean) {
        memcpy(mean, saved.mean, (size_t)cols * sizeof *mean);
        memcpy(deviation, saved.deviation, (size_t)cols * sizeof *mean);
        return MGPU_OK;
    }
    MGPU_TRY(spread(&given->mean, 0, "mean", side, cols, mean));
    MGPU_TRY(spread(&given->deviation, 1, "deviation", side, cols, deviation));
    const int64_t bad = mgpu_statistics_first_bad(mean, deviation, cols);
    MGPU_REQUIRE(bad == cols,
                 "column %" PRId64 " (from 0) of the %s has the mean %g and the deviation %g; both "
                 "must be finite, and the deviation above 0",
                 bad, name, mean[bad], deviation[bad]);
    return MGPU_OK;
}

/* ---- The whole ---- */

mgpu_status mgpu_import_part_read(const mgpu_import_file *file, const mgpu_import_options *options,
                                  mgpu_import_part *p) {
    p->source = &file->source;
    MGPU_TRY(read_network(p, options));
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_statistics_find(&p->source->contents, p->source->path.text, saved));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        MGPU_TRY(read_side(p, side, &file->scalings[side], saved[side]));
    const mgpu_given_scaling *given = &file->scalings[MGPU_SIDE_INPUTS];
    if (given->mean.data || given->deviation.data) /* its bounds are then in other units */
        return MGPU_OK;
    return mgpu_bounds_read(json_object_get(p->source->provenance, MGPU_BOUNDS_KEY), p->info.inputs,
                            p->source->path.text, &p->bounds);
}

void mgpu_import_part_release(mgpu_import_part *p) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        free(p->mean[side]);
    free(p->bounds);
    mgpu_network_release(&p->network);
}

mgpu_status mgpu_import_part_values(const mgpu_import_part *p, int member, int node, bool bias,
                                    float *values) {
    const mgpu_source *source = p->source;
    const mgpu_node *of = &p->network.nodes[node];
    if (mgpu_checkpoint_is_ours(&source->contents)) {
        const int index = mgpu_member_parameter(&p->network, member, bias ? of->bias : of->kernel);
        const mgpu_array *array =
            mgpu_tensors_find(&source->contents, p->network.parameters.list[index].name);
        memcpy(values, array->data, (size_t)mgpu_array_bytes(array));
        return MGPU_OK;
    }
    const mgpu_weight *w = bias ? source->layers.list[node].bias : source->layers.list[node].kernel;
    if (w)
        return mgpu_tensor_floats(w->tensor, w->transposed && !bias, source->path.text, values);
    memset(values, 0, (size_t)of->kernel_cols * sizeof *values); /* a layer without a bias */
    return MGPU_OK;
}
