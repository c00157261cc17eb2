/* Making the model that a checkpoint holds. */
#include <stdlib.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/state.h"
#include "host/convert/match.h"
#include "host/convert/source.h"
#include "host/convert/test_rows.h"
#include "host/core/options.h"

static mgpu_status check_standardizing(const mgpu_model_options *given,
                                       const mgpu_model_options *recorded, const char *path) {
    const bool inputs = given->standardize_inputs && !recorded->standardize_inputs;
    MGPU_REQUIRE(!inputs && (!given->standardize_targets || recorded->standardize_targets),
                 "standardize_%s contradicts %s, which does not; drop the option",
                 inputs ? "inputs" : "targets", path);
    return MGPU_OK;
}

/* This and the next leave `model` for the caller to destroy if they fail. */
static mgpu_status make_from_checkpoint(const mgpu_source *source, mgpu_description *d,
                                        mgpu_device *device, const mgpu_model_options *options,
                                        mgpu_model **model) {
    MGPU_TRY(check_standardizing(options, &d->options, source->path.text));
    d->options.precision = options->precision;
    d->options.executor = options->executor;
    d->options.inference_batch_size = options->inference_batch_size;
    d->options.beside = options->beside;
    d->options.input_scale = options->input_scale;
    mgpu_network network;
    mgpu_status status = mgpu_description_network(&source->contents, source->path.text,
                                                  options->layer_types, &network);
    if (status == MGPU_OK) /* first, since the description alone could ask for terabytes */
        status = mgpu_state_check(&network.parameters, &source->contents, source->path.text);
    if (status == MGPU_OK)
        status = mgpu_model_from_network(device, &network, &d->options, model);
    mgpu_network_release(&network);
    MGPU_TRY(status);
    (*model)->info = d->info;
    MGPU_TRY(mgpu_state_restore(*model, NULL, &source->contents, source->path.text));
    return mgpu_test_rows_check(*model, &source->contents, source->path.text);
}

/* For an export or bare weights. The caller chooses the names, and may add standardising. */
static mgpu_status make_from_layers(const mgpu_source *source, const mgpu_description *d,
                                    mgpu_device *device, mgpu_model_options options,
                                    mgpu_model **model) {
    const mgpu_layers *layers = &source->layers;
    options.layers = d->layers;
    options.activation = d->options.activation;
    options.output_activation = d->options.output_activation;
    options.leaky_slope = d->options.leaky_slope;
    MGPU_TRY(mgpu_model_create(device, d->info.inputs, d->info.outputs, &options, model));
    (*model)->info = d->info;
    const json_t *bounds = json_object_get(source->provenance, MGPU_BOUNDS_KEY);
    MGPU_TRY(mgpu_bounds_restore(*model, options.standardize_inputs ? NULL : bounds, layers->path));
    const mgpu_network *network = &(*model)->network;
    mgpu_match *matches = calloc((size_t)network->parameters.count, sizeof *matches);
    if (!matches)
        return MGPU_OUT_OF_MEMORY(layers->path);
    for (int i = 0; i < layers->count; i++) {
        /* A layer without a bias is one whose bias stays zero. */
        const mgpu_found_layer *found = &layers->list[i];
        matches[network->nodes[i].kernel] =
            (mgpu_match){.weight = found->kernel, .rule = "layer order"};
        matches[network->nodes[i].bias] =
            (mgpu_match){.weight = found->bias, .rule = "layer order", .excluded = !found->bias};
    }
    const mgpu_status status = mgpu_matches_apply(*model, layers, matches);
    free(matches);
    return status;
}

mgpu_status mgpu_source_make_model(const mgpu_source *source, mgpu_device *device,
                                   const mgpu_model_options *o, mgpu_model **model) {
    MGPU_REQUIRE(
        !o->reuse,
        "loading makes new variables, and so cannot reuse any; load the model, and then share it");
    mgpu_description d;
    MGPU_TRY(mgpu_source_describe(source, o, &d));
    MGPU_REQUIRE(o->members == 1 || o->members == d.info.members,
                 "members is %d, but %s has %d; drop the option, or warm-start a new model",
                 o->members, source->path.text, d.info.members);
    mgpu_model *made = NULL;
    const mgpu_status status = mgpu_checkpoint_is_ours(&source->contents)
                                   ? make_from_checkpoint(source, &d, device, o, &made)
                                   : make_from_layers(source, &d, device, *o, &made);
    if (status != MGPU_OK) {
        mgpu_model_destroy(made);
        return status;
    }
    if (o->input_scale != 0)
        made->info.input_scale = o->input_scale;
    made->info.targets_by_input = o->targets_by_input;
    made->classifies = json_is_true(json_object_get(source->provenance, "classifies"));
    *model = made;
    return MGPU_OK;
}

mgpu_status mgpu_description_make_model(json_t *description, const char *path, mgpu_device *device,
                                        const mgpu_model_options *options, mgpu_model **model) {
    mgpu_network network;
    mgpu_status status =
        mgpu_description_json_network(description, path, options->layer_types, &network);
    if (status == MGPU_OK)
        status = mgpu_model_from_network(device, &network, options, model);
    mgpu_network_release(&network);
    return status;
}

mgpu_status mgpu_model_load(mgpu_device *device, const char *path,
                            const mgpu_model_options *options, mgpu_model **model) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(path);
    MGPU_REQUIRE_POINTER(model);
    mgpu_model_options o;
    mgpu_model_options_init(&o, sizeof o);
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_model_options"));
    mgpu_source source;
    mgpu_status status = mgpu_source_read(path, mgpu_layer_hints_in(&o), &source);
    if (status == MGPU_OK) {
        mgpu_source_log_choice(&source, &device->logger);
        status = mgpu_source_make_model(&source, device, &o, model);
    }
    mgpu_source_free(&source);
    return status;
}
