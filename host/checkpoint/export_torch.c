/* Writing a checkpoint as PyTorch's state_dict, with the module that it loads into. */
#include <inttypes.h>
#include <stdlib.h>

#include "host/checkpoint/export.h"
#include "host/checkpoint/plain.h"
#include "host/formats/safetensors.h"

static void print_function(FILE *out, mgpu_activation activation, float leaky_slope) {
    switch (activation) { /* so that the compiler notices a new value */
    case MGPU_ACTIVATION_NONE:
        fputs("nn.Identity()", out);
        break;
    case MGPU_ACTIVATION_RELU:
        fputs("nn.ReLU()", out);
        break;
    case MGPU_ACTIVATION_TANH:
        fputs("nn.Tanh()", out);
        break;
    case MGPU_ACTIVATION_SIGMOID:
        fputs("nn.Sigmoid()", out);
        break;
    case MGPU_ACTIVATION_GELU:
        fputs("nn.GELU()", out);
        break;
    case MGPU_ACTIVATION_SILU:
        fputs("nn.SiLU()", out);
        break;
    case MGPU_ACTIVATION_LEAKY_RELU:
        fprintf(out, "nn.LeakyReLU(%g)", (double)leaky_slope);
        break;
    }
}

/* Whatever follows a layer takes one place, so that the names do not depend on it. */
static void print_activation(FILE *out, mgpu_activation activation, float leaky_slope,
                             float keep_prob) {
    fputs(keep_prob < 1 ? ", nn.Sequential(" : ", ", out);
    print_function(out, activation, leaky_slope);
    if (keep_prob < 1)
        fprintf(out, ", nn.Dropout(%g))", 1 - (double)keep_prob);
}

/* As Python. From malloc, and NULL if there is no memory. */
static char *module_text(const mgpu_layers *layers, const mgpu_model_options *o) {
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    for (int i = 0; i < layers->count; i++) {
        fprintf(out, "%snn.Linear(%" PRId64 ", %" PRId64 ")", i ? ", " : "nn.Sequential(",
                layers->list[i].in, layers->list[i].out);
        if (i < layers->count - 1)
            print_activation(out, o->activation, o->leaky_slope, o->dropout_keep_prob);
    }
    if (o->output_activation != MGPU_ACTIVATION_NONE)
        print_activation(out, o->output_activation, o->leaky_slope, 1);
    fputc(')', out);
    fclose(out);
    return text;
}

static mgpu_status write_torch(const mgpu_source *source, const char *path,
                               const mgpu_logger *logger, mgpu_tensors *out) {
    mgpu_plain plain;
    MGPU_TRY(mgpu_plain_read(source, &plain));
    MGPU_TRY(mgpu_plain_add_layers(&plain, MGPU_NAMING_TORCH, logger, out));
    char *module = module_text(&source->layers, &plain.description.options);
    const mgpu_status status =
        module ? mgpu_tensors_set_metadata(out, "module", module) : MGPU_OUT_OF_MEMORY(path);
    free(module);
    MGPU_TRY(status);
    MGPU_TRY(mgpu_tensors_set_metadata(out, "format", "pt"));
    MGPU_TRY(mgpu_make_folders_for(path));
    MGPU_TRY(mgpu_safetensors_write(path, out));
    mgpu_log(logger, MGPU_LOG_INFO, "wrote %s from %s", path, source->path.text);
    mgpu_log(logger, MGPU_LOG_INFO, "it loads into %s", mgpu_tensors_metadata(out, "module"));
    mgpu_plain_log_input_scale(&plain, logger);
    return MGPU_OK;
}

mgpu_status mgpu_export_torch(const mgpu_source *source, const char *path,
                              const mgpu_logger *logger) {
    mgpu_tensors out = {0};
    const mgpu_status status = write_torch(source, path, logger, &out);
    mgpu_tensors_free(&out);
    return status;
}
