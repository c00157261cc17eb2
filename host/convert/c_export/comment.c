#include "host/convert/c_export/files.h"
#include "host/model/live_weights.h"

static const char usage[] =
    " *\n"
    " *     void @_predict_f64(const double *x, long long x_stride,\n"
    " *         double *y, long long y_stride);\n"
    " *\n"
    " * predicts one row, in your units: input j is x[j * x_stride], and output j is\n"
    " * y[j * y_stride]. The outputs may replace the inputs. It serves C, C++, CUDA kernels, and\n"
    " * OpenMP target and OpenACC loops. Each function has a twin for floats, whose name ends in "
    "f32.\n"
    " *\n"
    " * @_predict_live_f64 first takes the weights that mgpu_model_live_weights gives\n"
    " * for @_LAYOUT, and uses those in place of the ones in this file.\n"
    " *\n"
    " * With @_DEFINE defined, the functions have external linkage, as Fortran needs.\n";

static const char ensemble_usage[] =
    " *\n"
    " * The outputs are the mean of an ensemble. @_predict_ensemble_f64 takes one more\n"
    " * array and stride, for the members' standard deviation.\n";

static void write_names(mgpu_c_writer *w, const char *title, const json_t *names) {
    if (mgpu_list_length(names) > 0)
        mgpu_c_print(w, " *\n * %s:\n", title);
    for (int64_t i = 0; i < mgpu_list_length(names); i++) {
        const char *name = mgpu_name_at(names, i);
        mgpu_c_print(w, " *   %" PRId64 ": ", i);
        mgpu_c_quote(w, name ? name : "");
        mgpu_c_print(w, "\n");
    }
}

static void write_ranges(mgpu_c_writer *w, const char *title, const mgpu_column_ranges *ranges) {
    if (ranges->count > 0)
        mgpu_c_print(w, " *\n * %s:\n", title);
    for (int i = 0; i < ranges->count; i++) {
        const mgpu_column_range *r = &ranges->list[i];
        mgpu_c_print(w, " *   %" PRId64 " to %" PRId64 ": ", r->first, r->first + r->count - 1);
        mgpu_c_quote(w, r->name);
        mgpu_c_print(w, "\n");
    }
}

static mgpu_status write_columns(mgpu_c_writer *w, const mgpu_exported_model *e) {
    const mgpu_network *n = &e->model->network;
    mgpu_schema schema = {.inputs = n->inputs, .outputs = n->outputs};
    const mgpu_status status = mgpu_schema_from_json(
        json_object_get(e->source->provenance, "schema"), e->source->path.text, &schema);
    write_ranges(w, "Input ranges", &n->ranges[MGPU_SIDE_INPUTS]);
    write_names(w, "Inputs", schema.features);
    write_ranges(w, "Output ranges", &n->ranges[MGPU_SIDE_TARGETS]);
    write_names(w, "Targets", schema.targets);
    write_names(w, "Classes", schema.classes);
    mgpu_schema_free(&schema);
    return status;
}

mgpu_status mgpu_c_write_comment(mgpu_c_writer *w, const mgpu_exported_model *e) {
    const mgpu_network *n = &e->model->network;
    const float scale = mgpu_model_float_scale(e->model);
    mgpu_c_print(w, "/* " MGPU_C_EXPORT_MARK ", from ");
    mgpu_c_quote(w, e->source->path.text);
    mgpu_c_print(w, ".\n%s%s", usage, n->members > 1 ? ensemble_usage : "");
    if (scale != 1)
        mgpu_c_print(w, " *\n * It multiplies the inputs by %.9g itself.\n", (double)scale);
    if (mgpu_image_is_given(mgpu_network_image(n)))
        mgpu_c_print(w, " *\n * The inputs are an image of %s (height x width x channels).\n",
                     mgpu_image_text_of(mgpu_network_image(n)).text);
    MGPU_TRY(write_columns(w, e));
    mgpu_c_print(w, " */\n");
    return MGPU_OK;
}
