#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/match.h"
#include "host/checkpoint/source.h"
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

static mgpu_status warm_start(mgpu_model *model, const mgpu_source *source,
                              const mgpu_warm_start_options *options) {
    mgpu_match *matches = calloc((size_t)model->network.parameters.count, sizeof *matches);
    if (!matches)
        return MGPU_OUT_OF_MEMORY("a warm start");
    mgpu_status status = mgpu_match_parameters(&model->network, &source->layers, options, matches);
    if (status == MGPU_OK)
        status = mgpu_matches_apply(model, &source->layers, matches);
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
