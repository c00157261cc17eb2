/* Writing a checkpoint as PyTorch's state_dict, with the module that it loads into. */
#include <stdlib.h>

#include "host/convert/dense_export.h"
#include "host/convert/export.h"
#include "host/convert/torch_module.h"
#include "host/formats/safetensors.h"
#include "kernels/ops.h"

static mgpu_status write_torch(const mgpu_plain *plain, const char *path, const mgpu_logger *logger,
                               mgpu_tensors *out) {
    const mgpu_source *source = plain->source;
    MGPU_TRY(mgpu_plain_add_layers(plain, MGPU_NAMING_TORCH, logger, out));
    MGPU_TRY(mgpu_plain_add_provenance(plain, false, out));
    char *module =
        mgpu_torch_module_text(plain->layers, plain->layer_count, &plain->description.options);
    const mgpu_status status =
        module ? mgpu_tensors_set_metadata(out, "module", module) : MGPU_OUT_OF_MEMORY(path);
    free(module);
    MGPU_TRY(status);
    MGPU_TRY(mgpu_tensors_set_metadata(out, "format", "pt"));
    MGPU_TRY(mgpu_make_folders_for(path));
    MGPU_TRY(mgpu_safetensors_write(NULL, path, out));
    mgpu_log(logger, MGPU_LOG_INFO, "wrote %s from %s", path, source->path.text);
    mgpu_log(logger, MGPU_LOG_INFO, "it loads into %s", mgpu_tensors_metadata(out, "module"));
    mgpu_plain_log_input_scale(plain, logger);
    return MGPU_OK;
}

mgpu_status mgpu_export_torch(const mgpu_source *source, const mgpu_export_options *options,
                              const char *path, const mgpu_logger *logger) {
    mgpu_plain plain;
    MGPU_TRY(mgpu_plain_read(source, options->model, options->allow_rounding, &plain));
    const mgpu_model_options *o = &plain.description.options;
    MGPU_REQUIRE(mgpu_is_basic_activation(o->activation) &&
                     mgpu_is_basic_activation(o->output_activation),
                 "the export to PyTorch has no module for %s; use --format onnx",
                 mgpu_activation_name(mgpu_is_basic_activation(o->activation) ? o->output_activation
                                                                              : o->activation));
    mgpu_tensors out = {0};
    const mgpu_status status = write_torch(&plain, path, logger, &out);
    mgpu_tensors_free(&out);
    return status;
}
