#include "host/convert/onnx/exported.h"

#include <float.h>
#include <math.h>

#include "host/convert/provenance.h"

static const char *find_text(const Mgpu__Onnx__Model *model) {
    for (size_t i = 0; i < model->n_metadata_props; i++)
        if (strcmp(mgpu_or_empty(model->metadata_props[i]->key), MGPU_EXPORT_KEY) == 0)
            return mgpu_or_empty(model->metadata_props[i]->value);
    return NULL;
}

/* (x - m) / d is (s x - s m) / (s d). So the function stays the graph's, even if another program
 * has changed that, and bytes are again known to be the inputs of a model whose scale is 1/255. */
static void take_out_scale(mgpu_importer *im, double scale, mgpu_scaling *s) {
    const int64_t count = im->network.inputs;
    const mgpu_scaling scaled = {MGPU_NEW(im, double, count), MGPU_NEW(im, double, count)};
    bool is_needed = false;
    for (int64_t j = 0; j < count; j++) {
        scaled.mean[j] = s->mean ? scale * s->mean[j] : 0;
        scaled.deviation[j] = s->mean ? scale * s->deviation[j] : scale;
        is_needed |= scaled.mean[j] != 0 || fabs(scaled.deviation[j] - 1) > 4 * DBL_EPSILON;
    }
    *s = is_needed ? scaled : (mgpu_scaling){0};
}

void mgpu_exported_read(mgpu_importer *im, mgpu_scaling *inputs, mgpu_model_info *info,
                        mgpu_tensors *contents) {
    const char *text = find_text(im->model);
    if (!text)
        return;
    json_t *kept = mgpu_importer_table(im);
    json_t *provenance = mgpu_json_parse(text, strlen(text), &(json_error_t){0});
    json_int_t inputs_then, outputs_then;
    double scale, huber_delta;
    const char *loss;
    MGPU_VALID(im,
               json_object_set_new(kept, "", provenance) == 0 &&
                   json_unpack(provenance, "{s:{s:[I, I], s:F, s:s, s:F}}", "model", "widths",
                               &inputs_then, &outputs_then, "input_scale", &scale, "loss", &loss,
                               "huber_delta", &huber_delta) == 0 &&
                   fabs(scale) <= FLT_MAX && fabs(huber_delta) <= FLT_MAX,
               "its " MGPU_EXPORT_KEY " is damaged; export the model again");
    /* Other programs keep the metadata of a graph that they cut or extend. */
    if (inputs_then != im->network.inputs || outputs_then != im->network.outputs)
        return;
    MGPU_SUPPORTED(im, mgpu_loss_named(loss, &info->loss),
                   "it was trained with the loss '%.40s'; use the mgpu that wrote it", loss);
    info->huber_delta = (float)huber_delta;
    if (scale >= FLT_MIN && scale != 1) {
        info->input_scale = (float)scale;
        take_out_scale(im, info->input_scale, inputs);
    }
    mgpu_importer_try(im, mgpu_provenance_to_checkpoint(provenance, contents));
}
