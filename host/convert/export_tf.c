/* Writing a checkpoint as TensorFlow's Saver would. */
#include <math.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/state.h"
#include "host/convert/dense_export.h"
#include "host/convert/export.h"
#include "host/formats/json.h"
#include "host/formats/tensorflow/bundle.h"
#include "host/formats/tensorflow/state.h"

static mgpu_status add_copies(const mgpu_source *source, const mgpu_logger *logger,
                              mgpu_tensors *out) {
    for (int64_t i = 0; i < source->contents.count; i++) {
        const mgpu_tensor *t = &source->contents.tensors[i];
        if (mgpu_element_is_number(t->array.type))
            MGPU_TRY(mgpu_tensors_add_copy(out, t->name, &t->array));
        else
            mgpu_log(logger, MGPU_LOG_WARNING, "%s is left out, as it holds no numbers", t->name);
    }
    return MGPU_OK;
}

/* After t updates TensorFlow's Adam holds beta^(t + 1), ready for the next. */
static mgpu_status add_beta_powers(const mgpu_source *source, mgpu_tensors *out) {
    json_t *training = mgpu_checkpoint_json(&source->contents, "training");
    const char *kind = "";
    double betas[2];
    const bool adam = json_unpack(training, "{s:{s:s, s:F, s:F}}", "optimizer", "kind", &kind,
                                  "beta1", &betas[0], "beta2", &betas[1]) == 0 &&
                      mgpu_starts_with(kind, "adam");
    const int64_t updates = source->step - json_integer_value(json_object_get(training, "skipped"));
    json_decref(training);
    for (int i = 0; adam && i < 2; i++) {
        float power = (float)pow(betas[i], (double)updates + 1);
        MGPU_TRY(mgpu_tensors_add_copy(out, i == 0 ? "beta1_power" : "beta2_power",
                                       &(mgpu_array){.type = MGPU_ELEMENT_F32, .data = &power}));
    }
    return MGPU_OK;
}

/* Whether a Saver could use the names as they are: they are ours, or a Saver's own. */
static bool has_variable_names(const mgpu_tensors *contents) {
    return mgpu_checkpoint_is_ours(contents) ||
           (mgpu_is_from_tensorflow(contents) &&
            !mgpu_tensors_find(contents, "_CHECKPOINTABLE_OBJECT_GRAPH"));
}

/* A Saver's own file is copied whole, as bare as it was, if nothing is said of it. */
static bool is_copied_bare(const mgpu_source *source, const mgpu_model_options *o) {
    return !source->provenance && has_variable_names(&source->contents) &&
           o->activation == MGPU_ACTIVATION_DEFAULT &&
           o->output_activation == MGPU_ACTIVATION_DEFAULT && !*o->layer_order &&
           !*o->ignore_weights && o->kernel_layout == MGPU_KERNEL_LAYOUT_AUTO;
}

/* The optimizer's slots would not suit the weights once the statistics are folded in. */
static mgpu_status add_variables(const mgpu_plain *plain, const mgpu_logger *logger,
                                 mgpu_tensors *out) {
    const mgpu_source *source = plain->source;
    if (plain->saved[MGPU_SIDE_INPUTS].mean || plain->saved[MGPU_SIDE_TARGETS].mean) {
        mgpu_log(logger, MGPU_LOG_WARNING,
                 "%s is standardised, so the export has no state of the optimizer",
                 source->path.text);
        return mgpu_plain_add_layers(plain, MGPU_NAMING_KEPT, logger, out);
    }
    MGPU_TRY(source->provenance && has_variable_names(&source->contents)
                 ? add_copies(source, logger, out)
                 : mgpu_plain_add_layers(plain, MGPU_NAMING_OURS, logger, out));
    return add_beta_powers(source, out);
}

static mgpu_status add_described(const mgpu_source *source, const mgpu_export_options *options,
                                 const mgpu_logger *logger, mgpu_tensors *out) {
    mgpu_plain plain;
    MGPU_TRY(mgpu_plain_read(source, options->model, options->allow_rounding, &plain));
    MGPU_TRY(add_variables(&plain, logger, out));
    mgpu_plain_log_input_scale(&plain, logger);
    return mgpu_plain_add_provenance(&plain, true, out);
}

static mgpu_status write_tf(const mgpu_source *source, const mgpu_export_options *options,
                            const char *prefix, const mgpu_logger *logger, mgpu_tensors *out) {
    MGPU_TRY(is_copied_bare(source, options->model) ? add_copies(source, logger, out)
                                                    : add_described(source, options, logger, out));
    int64_t step = source->step < 0 ? 0 : source->step;
    if (!mgpu_tensors_find(out, MGPU_STEP_NAME))
        MGPU_TRY(mgpu_tensors_add_copy(out, MGPU_STEP_NAME,
                                       &(mgpu_array){.type = MGPU_ELEMENT_I64, .data = &step}));
    MGPU_TRY(mgpu_make_folders_for(prefix));
    MGPU_TRY(mgpu_tf_bundle_write(prefix, out));
    mgpu_log(logger, MGPU_LOG_INFO, "wrote %s from %s", prefix, source->path.text);
    return mgpu_tf_set_latest(prefix);
}

mgpu_status mgpu_export_tf(const mgpu_source *source, const mgpu_export_options *options,
                           const char *prefix, const mgpu_logger *logger) {
    mgpu_tensors out = {0};
    const mgpu_status status = write_tf(source, options, prefix, logger, &out);
    mgpu_tensors_free(&out);
    return status;
}
