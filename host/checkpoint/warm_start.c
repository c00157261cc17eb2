#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/match.h"
#include "host/checkpoint/source.h"
#include "host/checkpoint/statistics.h"
#include "host/core/options.h"

static const mgpu_warm_start_options defaults = {
    .size = sizeof defaults, .exclude = "", .var_map = ""};

void mgpu_warm_start_options_init(mgpu_warm_start_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static void warn_of_other_activation(const mgpu_model *model, const mgpu_source *source) {
    mgpu_description theirs;
    if (mgpu_checkpoint_is_ours(&source->contents) &&
        mgpu_description_read(&source->contents, source->path.text, &theirs) == MGPU_OK &&
        *theirs.layers && model->network.depth > 1 &&
        theirs.options.activation != model->network.activation)
        mgpu_log(&model->device->logger, MGPU_LOG_WARNING,
                 "%s was trained with the activation %s, and this model has %s", source->path.text,
                 mgpu_activation_name(theirs.options.activation),
                 mgpu_activation_name(model->network.activation));
}

/* The first or the last, since a user's layer may have none. */
static int outer_kernel(const mgpu_network *network, bool first) {
    int kernel = MGPU_NO_PARAMETER;
    for (int i = 0; kernel == MGPU_NO_PARAMETER && i < network->depth; i++)
        kernel = network->layers[first ? i : network->depth - 1 - i].kernel;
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

static mgpu_status take_statistics(mgpu_model *model, mgpu_side side, mgpu_saved_statistics saved,
                                   const char *path) {
    const mgpu_logger *logger = &model->device->logger;
    const bool ours = mgpu_model_standardizes(model, side);
    if (ours && saved.mean && saved.count == mgpu_model_columns(model, side)) {
        mgpu_log(logger, MGPU_LOG_INFO, "taking the statistics of the %s too",
                 mgpu_side_name(side));
        return mgpu_statistics_restore(model, side, saved);
    }
    if (ours != saved.standardized || saved.mean)
        mgpu_log(logger, MGPU_LOG_WARNING,
                 "the %s of %s are %sstandardised, and this model's are %s, so it starts as "
                 "another function",
                 mgpu_side_name(side), path, saved.standardized ? "" : "not ",
                 !ours                ? "not"
                 : saved.standardized ? "of another width"
                                      : "standardised");
    return MGPU_OK;
}

static void take_input_scale(mgpu_model *model, const mgpu_source *source) {
    mgpu_description theirs;
    float *ours = &model->owner->info.input_scale;
    if (*ours == 0 && mgpu_checkpoint_is_ours(&source->contents) &&
        mgpu_description_read(&source->contents, source->path.text, &theirs) == MGPU_OK)
        *ours = theirs.info.input_scale;
}

static mgpu_status apply(mgpu_model *model, const mgpu_source *source, const mgpu_match *matches) {
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_statistics_find(&source->contents, source->path.text, saved));
    MGPU_TRY(mgpu_matches_apply(model, &source->layers, matches));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        if (!takes_outer_layer(&model->network, &source->layers, matches, side))
            continue;
        MGPU_TRY(take_statistics(model, side, saved[side], source->path.text));
        if (side == MGPU_SIDE_INPUTS)
            take_input_scale(model, source);
    }
    return MGPU_OK;
}

static mgpu_status warm_start(mgpu_model *model, const mgpu_source *source,
                              const mgpu_warm_start_options *options) {
    mgpu_match *matches = calloc((size_t)model->network.parameters.count, sizeof *matches);
    if (!matches)
        return MGPU_OUT_OF_MEMORY("a warm start");
    mgpu_status status = mgpu_match_parameters(&model->network, &source->layers, options, matches);
    if (status == MGPU_OK)
        status = apply(model, source, matches);
    if (status == MGPU_OK)
        warn_of_other_activation(model, source);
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
    mgpu_status status = mgpu_source_read(path, &model->device->logger, &source);
    if (status == MGPU_OK)
        status = warm_start(model, &source, &o);
    mgpu_source_free(&source);
    return status;
}
