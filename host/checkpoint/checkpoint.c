#include "host/checkpoint/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/formats/json.h"
#include "host/formats/safetensors.h"

#define PREFIX "model.ckpt"

/* These names are part of the file format. A switch, so that the compiler notices a new value. */
static const char *activation_name(mgpu_activation activation) {
    switch (activation) {
    case MGPU_ACTIVATION_NONE:
        return "none";
    case MGPU_ACTIVATION_RELU:
        return "relu";
    }
    return NULL;
}

static const char *loss_name(mgpu_loss_kind loss) {
    switch (loss) {
    case MGPU_LOSS_CROSS_ENTROPY:
        return "cross_entropy";
    case MGPU_LOSS_SOFTMAX_MSE:
        return "softmax_mse";
    case MGPU_LOSS_MSE:
        return "mse";
    }
    return NULL;
}

/* The inputs, and then each layer's outputs. */
static json_t *widths_json(const mgpu_model *model) {
    json_t *widths = json_pack("[I]", (json_int_t)mgpu_model_parameter(model, 0)->rows);
    const mgpu_parameter_info *info;
    for (int i = 0; (info = mgpu_model_parameter(model, i)); i++) {
        if (info->rank == 2 && json_array_append_new(widths, json_integer(info->cols)) != 0) {
            json_decref(widths);
            return NULL;
        }
    }
    return widths;
}

static mgpu_status add_metadata(const mgpu_model *model, const mgpu_model_description *description,
                                int64_t step, mgpu_safetensors *contents) {
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, step);
    MGPU_TRY(mgpu_safetensors_set_metadata(contents, "step", number));

    const mgpu_model_options *options = description->options;
    /* clang-format off */
    json_t *json = json_pack("{s:o, s:s, s:s, s:f, s:o, s:o, s:f, s:s}",
        "widths", widths_json(model),
        "activation", activation_name(options->activation),
        "output_activation", activation_name(options->output_activation),
        "dropout_keep_prob", (double)options->dropout_keep_prob,
        "scope", mgpu_json_text(options->scope),
        "name", mgpu_json_text(options->name),
        "input_scale", (double)description->input_scale,
        "loss", loss_name(description->loss));
    /* clang-format on */
    char *text = json_dumps(json, JSON_REAL_PRECISION(9)); /* 9 digits give back any float */
    json_decref(json);
    if (!text)
        return MGPU_OUT_OF_MEMORY("the model's description");
    const mgpu_status status = mgpu_safetensors_set_metadata(contents, "model", text);
    free(text);
    return status;
}

static mgpu_status add_parameters(mgpu_model *model, mgpu_safetensors *contents) {
    const mgpu_parameter_info *info;
    for (int i = 0; (info = mgpu_model_parameter(model, i)); i++) {
        mgpu_array like = {.type = MGPU_ELEMENT_F32, .rank = info->rank, .shape = {info->rows}};
        like.shape[info->rank - 1] = info->cols;
        void *values;
        MGPU_TRY(mgpu_safetensors_add(contents, info->name, &like, &values));
        MGPU_TRY(mgpu_model_read_parameter(model, info->name, values, info->rows * info->cols));
    }
    return MGPU_OK;
}

mgpu_status mgpu_checkpoint_save(mgpu_model *model, const mgpu_model_description *description,
                                 const char *folder, int64_t step, mgpu_path *path) {
    MGPU_TRY(mgpu_path_format(path, "%s/" PREFIX "-%" PRId64 ".safetensors", folder, step));
    MGPU_TRY(mgpu_make_folders(folder));
    mgpu_safetensors contents = {0};
    mgpu_status status = add_metadata(model, description, step, &contents);
    if (status == MGPU_OK)
        status = add_parameters(model, &contents);
    if (status == MGPU_OK)
        status = mgpu_safetensors_write(path->text, &contents);
    mgpu_safetensors_free(&contents);
    return status;
}

bool mgpu_is_checkpoint_name(const char *name) {
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 || strcmp(name, "checkpoint") == 0;
}
