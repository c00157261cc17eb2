/* Writing a model as an ONNX file that takes and gives the user's units. */
#include "host/convert/export.h"

#include <math.h>
#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/convert/exported_model.h"
#include "host/convert/onnx_export/nodes.h"
#include "host/model/model.h"

enum { OPSET = 13 }; /* of 2020, and ONNX Runtime 1.6 */

/* Of a mean from 0. Up to there, a float is within 2^-15 deviations of the double. */
static const double most_deviations = 512;

typedef struct exporter {
    const mgpu_source *source;
    const mgpu_export_options *options;
    mgpu_exported_model made;
    mgpu_onnx_writer writer;
    mgpu_buffer file;
} exporter;

static bool suits_floats(double mean, double deviation) {
    return fabs(mean) <= most_deviations * deviation && deviation > 1e-30 && deviation < 1e30;
}

/* Users of ONNX expect floats, so a side has doubles only if floats would lose its variation. */
static mgpu_element type_of(const exporter *e, mgpu_side side) {
    const mgpu_saved_statistics *s = &e->made.saved[side];
    for (int64_t col = 0; s->mean && !e->options->allow_rounding && col < s->count; col++)
        if (!suits_floats(s->mean[col], s->deviation[col]))
            return MGPU_ELEMENT_F64;
    return MGPU_ELEMENT_F32;
}

static int count_ranges(const exporter *e, mgpu_side side) {
    return (int)mgpu_max(1, e->made.model->network.ranges[side].count);
}

static mgpu_column_range range_at(const exporter *e, mgpu_side side, int index) {
    const mgpu_column_ranges *ranges = &e->made.model->network.ranges[side];
    if (ranges->count > 0)
        return ranges->list[index];
    return (mgpu_column_range){side == MGPU_SIDE_INPUTS ? "input" : "output", 0,
                               mgpu_model_columns(e->made.model, side)};
}

static mgpu_array row_at(const exporter *e, mgpu_side side, int index) {
    const mgpu_image_shape image = mgpu_network_image(&e->made.model->network);
    const mgpu_element type = type_of(e, side);
    if (side == MGPU_SIDE_INPUTS && mgpu_image_is_given(image) && count_ranges(e, side) == 1)
        return (mgpu_array){
            .type = type, .rank = 3, .shape = {image.height, image.width, image.channels}};
    return (mgpu_array){.type = type, .rank = 1, .shape = {range_at(e, side, index).count}};
}

/* ---- The graph ---- */

static mgpu_status write_inputs(exporter *e, const char **x) {
    mgpu_onnx_writer *w = &e->writer;
    const int count = count_ranges(e, MGPU_SIDE_INPUTS);
    const char **parts = calloc((size_t)count, sizeof *parts);
    if (!parts)
        return MGPU_OUT_OF_MEMORY("the export");
    for (int i = 0; i < count; i++) {
        const mgpu_array row = row_at(e, MGPU_SIDE_INPUTS, i);
        parts[i] = mgpu_onnx_write_input(w, range_at(e, MGPU_SIDE_INPUTS, i).name, &row);
        if (row.rank > 1)
            parts[i] = MGPU_ONNX_NODE(w, "Flatten", parts[i]);
    }
    *x = mgpu_onnx_write_concat(w, 1, count, parts);
    free(parts);
    return MGPU_OK;
}

static void write_outputs(exporter *e, const char *y) {
    const int count = count_ranges(e, MGPU_SIDE_TARGETS);
    for (int i = 0; i < count; i++) {
        const mgpu_column_range range = range_at(e, MGPU_SIDE_TARGETS, i);
        const mgpu_array row = row_at(e, MGPU_SIDE_TARGETS, i);
        mgpu_onnx_write_output(
            &e->writer, range.name, &row,
            count > 1 ? mgpu_onnx_write_slice(&e->writer, y, 1, range.first, range.count) : y);
    }
}

static const char *with_doubles(mgpu_onnx_writer *w, const char *op, const char *x,
                                const char *name, const double *values, int64_t count) {
    const mgpu_array array = {
        .type = MGPU_ELEMENT_F64, .rank = 1, .shape = {count}, .data = (double *)values};
    return MGPU_ONNX_NODE(w, op, x, mgpu_onnx_write_array(w, name, &array));
}

/* Standardising is in doubles, as in mgpu, whatever the file's inputs and outputs are. */
static const char *to_network_units(exporter *e, const char *x) {
    mgpu_onnx_writer *w = &e->writer;
    const mgpu_saved_statistics *s = &e->made.saved[MGPU_SIDE_INPUTS];
    const double scale = e->made.model->info.input_scale;
    const bool scales = scale != 0 && scale != 1;
    if (!s->mean)
        return scales ? MGPU_ONNX_NODE(w, "Mul", x, mgpu_onnx_write_float(w, (float)scale)) : x;
    if (type_of(e, MGPU_SIDE_INPUTS) == MGPU_ELEMENT_F32)
        x = mgpu_onnx_write_cast(w, x, MGPU_ELEMENT_F64);
    if (scales)
        x = with_doubles(w, "Mul", x, "inputs/scale", &scale, 1);
    x = with_doubles(w, "Sub", x, "inputs/mean", s->mean, s->count);
    x = with_doubles(w, "Div", x, "inputs/deviation", s->deviation, s->count);
    return mgpu_onnx_write_cast(w, x, MGPU_ELEMENT_F32);
}

static const char *to_users_units(exporter *e, const char *y) {
    mgpu_onnx_writer *w = &e->writer;
    const mgpu_saved_statistics *s = &e->made.saved[MGPU_SIDE_TARGETS];
    if (!s->mean)
        return y;
    y = mgpu_onnx_write_cast(w, y, MGPU_ELEMENT_F64);
    y = with_doubles(w, "Mul", y, "targets/deviation", s->deviation, s->count);
    y = with_doubles(w, "Add", y, "targets/mean", s->mean, s->count);
    return type_of(e, MGPU_SIDE_TARGETS) == MGPU_ELEMENT_F32
               ? mgpu_onnx_write_cast(w, y, MGPU_ELEMENT_F32)
               : y;
}

/* The graph is the network, so the description keeps only what a graph does not say. */
static mgpu_status write_provenance(exporter *e) {
    const mgpu_model_info *info = &e->made.model->info;
    json_t *provenance = e->source->provenance ? json_copy(e->source->provenance) : json_object();
    /* clang-format off */
    json_t *model = json_pack("{s:[I, I], s:f, s:s, s:f}",
        "widths", (json_int_t)info->inputs, (json_int_t)info->outputs,
        "input_scale", (double)info->input_scale,
        "loss", mgpu_loss_name(info->loss),
        "huber_delta", (double)info->huber_delta);
    /* clang-format on */
    char *text =
        json_object_set_new(provenance, "model", model) == 0 ? json_dumps(provenance, 0) : NULL;
    json_decref(provenance);
    if (!text)
        return MGPU_OUT_OF_MEMORY("an export's description");
    mgpu_onnx_write_metadata(&e->writer, MGPU_EXPORT_KEY, text);
    free(text);
    return MGPU_OK;
}

static mgpu_status write_graph(exporter *e) {
    const char *x, *y;
    MGPU_TRY(write_inputs(e, &x));
    MGPU_TRY(mgpu_onnx_write_network(&e->writer, e->made.model, to_network_units(e, x), &y));
    write_outputs(e, to_users_units(e, y));
    return write_provenance(e);
}

/* ---- The file ---- */

static void log_side(const exporter *e, mgpu_side side, const mgpu_logger *logger) {
    const char *verb = side == MGPU_SIDE_INPUTS ? "takes" : "gives";
    const bool doubles = type_of(e, side) == MGPU_ELEMENT_F64;
    for (int i = 0; i < count_ranges(e, side); i++) {
        const mgpu_array row = row_at(e, side, i);
        mgpu_log(logger, MGPU_LOG_INFO, "it %s %s: %s [batch, %s", verb, range_at(e, side, i).name,
                 doubles ? "float64" : "float32", mgpu_array_shape_text(&row).text + 1);
    }
    if (doubles)
        mgpu_log(logger, MGPU_LOG_INFO,
                 "it %s float64, since float32 would lose much of a column's variation; "
                 "--allow-rounding accepts that",
                 verb);
}

static mgpu_status export(exporter *e, const char *path, const mgpu_logger *logger) {
    MGPU_TRY(mgpu_exported_model_make(e->source, e->options->model, &e->made));
    MGPU_TRY(write_graph(e));
    MGPU_TRY(mgpu_onnx_writer_pack(&e->writer, e->source->path.text, &e->file));
    MGPU_TRY(mgpu_make_folders_for(path));
    MGPU_TRY(mgpu_write_file(NULL, path, &(mgpu_bytes){e->file.data, (int64_t)e->file.bytes}, 1));
    mgpu_log(logger, MGPU_LOG_INFO, "wrote %s from %s", path, e->source->path.text);
    log_side(e, MGPU_SIDE_INPUTS, logger);
    log_side(e, MGPU_SIDE_TARGETS, logger);
    const float scale = e->made.model->info.input_scale;
    if (scale != 0 && scale != 1)
        mgpu_log(logger, MGPU_LOG_INFO, "it multiplies the inputs by %.9g itself", (double)scale);
    return MGPU_OK;
}

mgpu_status mgpu_export_onnx(const mgpu_source *source, const mgpu_export_options *options,
                             const char *path, const mgpu_logger *logger) {
    exporter e = {.source = source, .options = options, .writer.opset = OPSET};
    const mgpu_status status = export(&e, path, logger);
    mgpu_buffer_free(&e.file);
    mgpu_onnx_writer_free(&e.writer);
    mgpu_exported_model_free(&e.made);
    return status;
}
