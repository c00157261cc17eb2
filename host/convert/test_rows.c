#include "host/convert/test_rows.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/statistics.h"
#include "host/formats/json.h"
#include "host/model/model.h"

#define INPUTS_NAME "test_inputs"
#define OUTPUTS_NAME "test_outputs"
#define SETTINGS_KEY "test_rows"

static const double usual_tolerance = 1e-4;

mgpu_test_rows mgpu_test_rows_in(const mgpu_tensors *contents) {
    if (!mgpu_checkpoint_has_nodes(contents))
        return (mgpu_test_rows){0};
    json_t *settings = mgpu_checkpoint_json(contents, SETTINGS_KEY);
    const mgpu_test_rows rows = {mgpu_tensors_find(contents, INPUTS_NAME),
                                 mgpu_tensors_find(contents, OUTPUTS_NAME),
                                 json_number_value(json_object_get(settings, "tolerance"))};
    json_decref(settings);
    return rows;
}

static bool has_shape(const mgpu_array *array, int64_t rows, int64_t cols) {
    return array && array->rank > 0 && mgpu_element_is_number(array->type) && rows > 0 &&
           array->shape[0] == rows && mgpu_array_columns(array) == cols;
}

static bool fit(mgpu_test_rows t, int64_t inputs, int64_t outputs) {
    const int64_t rows = t.inputs ? t.inputs->shape[0] : 0;
    return has_shape(t.inputs, rows, inputs) && has_shape(t.outputs, rows, outputs);
}

static mgpu_status add_doubles(const char *name, const mgpu_array *from, mgpu_tensors *contents) {
    const mgpu_array shape = {
        .type = MGPU_ELEMENT_F64, .rank = 2, .shape = {from->shape[0], mgpu_array_columns(from)}};
    void *data;
    MGPU_TRY(mgpu_tensors_add(contents, name, &shape, &data));
    double *values = data;
    for (int64_t i = 0, count = mgpu_array_count(from); i < count; i++) {
        values[i] = mgpu_array_get(from, i);
        MGPU_REQUIRE(isfinite(values[i]), "test row %" PRId64 " (from 0) holds %g; leave it out",
                     i / shape.shape[1], values[i]);
    }
    return MGPU_OK;
}

mgpu_status mgpu_test_rows_add(mgpu_test_rows rows, int64_t inputs, int64_t outputs,
                               mgpu_tensors *contents) {
    MGPU_REQUIRE(rows.inputs && rows.outputs, "the test rows lack their inputs or their outputs");
    MGPU_REQUIRE(fit(rows, inputs, outputs),
                 "the test rows are %s and %s, but the network needs [rows, %" PRId64
                 "] and [rows, %" PRId64 "]",
                 mgpu_array_shape_text(rows.inputs).text, mgpu_array_shape_text(rows.outputs).text,
                 inputs, outputs);
    MGPU_TRY(add_doubles(INPUTS_NAME, rows.inputs, contents));
    MGPU_TRY(add_doubles(OUTPUTS_NAME, rows.outputs, contents));
    return mgpu_checkpoint_set_json(
        contents, SETTINGS_KEY,
        json_pack("{s:f}", "tolerance", rows.tolerance > 0 ? rows.tolerance : usual_tolerance));
}

/* ---- Checking ---- */

/* The factors of a GEMM have 11 bits in tf32 and 8 in bf16, and a deep network adds up some tens of
 * such roundings. */
static double tolerance_in(mgpu_precision precision, double of_fp32) {
    return fmax(of_fp32, precision == MGPU_PRECISION_BF16   ? 0.1
                         : precision == MGPU_PRECISION_TF32 ? 0.0125
                                                            : 0);
}

/* In the network's own units, so that neither a large mean nor a large column hides an error. */
static double largest_output(const mgpu_array *outputs, mgpu_saved_statistics s) {
    const double *values = outputs->data;
    double largest = s.mean ? 1 : 0;
    for (int64_t i = 0, count = mgpu_array_count(outputs); i < count; i++) {
        const int64_t col = i % s.count;
        largest =
            fmax(largest, fabs(s.mean ? (values[i] - s.mean[col]) / s.deviation[col] : values[i]));
    }
    return largest;
}

static mgpu_status compare(const mgpu_model *model, mgpu_test_rows t, const double *found,
                           mgpu_saved_statistics s, const char *path) {
    const double *expected = t.outputs->data;
    const double tolerance =
        tolerance_in(model->precision, t.tolerance) * largest_output(t.outputs, s);
    for (int64_t i = 0, count = mgpu_array_count(t.outputs); i < count; i++) {
        const int64_t col = i % s.count;
        const bool was_float = (double)(float)expected[i] == expected[i];
        const double allowed = tolerance * (s.mean ? s.deviation[col] : 1) +
                               2 * (was_float ? FLT_EPSILON : DBL_EPSILON) * fabs(expected[i]);
        if (!(fabs(found[i] - expected[i]) <= allowed))
            return MGPU_FAIL(
                MGPU_ERROR_DATA,
                "%s fails its test rows on %s: output %" PRId64 " of row %" PRId64
                " (both from 0) is %.9g, but should be within %.2g of %.9g; %s",
                path, model->device->info.name, col, i / s.count, found[i], allowed, expected[i],
                model->precision == MGPU_PRECISION_FP32
                    ? "check the activations, layout and scalings that it is imported with"
                    : "this precision may be too coarse for it, so use fp32");
    }
    return MGPU_OK;
}

/* The rows are doubles, whatever type of inputs the file's scale is for. */
static mgpu_status predict(mgpu_model *model, mgpu_test_rows t, double *found) {
    const int64_t rows = t.inputs->shape[0];
    const bool was_given = model->scale_is_given;
    model->scale_is_given = true;
    const mgpu_status status = mgpu_model_predict(
        model, mgpu_matrix_packed(t.inputs->data, MGPU_F64, rows, model->network.inputs),
        mgpu_matrix_packed(found, MGPU_F64, rows, model->network.outputs));
    model->scale_is_given = was_given;
    return status == MGPU_OK ? mgpu_device_synchronize(model->device) : status;
}

mgpu_status mgpu_test_rows_check(mgpu_model *model, const mgpu_tensors *contents,
                                 const char *path) {
    const mgpu_test_rows t = mgpu_test_rows_in(contents);
    if (!t.inputs && !t.outputs)
        return MGPU_OK;
    if (!t.inputs || !t.outputs || !fit(t, model->network.inputs, model->network.outputs) ||
        t.inputs->type != MGPU_ELEMENT_F64 || t.outputs->type != MGPU_ELEMENT_F64)
        return MGPU_FAIL(MGPU_ERROR_DATA, "the test rows of %s do not fit its network", path);
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_statistics_find(contents, path, saved));
    double *found = malloc((size_t)mgpu_array_bytes(t.outputs));
    if (!found)
        return MGPU_OUT_OF_MEMORY("the test rows");
    mgpu_status status = predict(model, t, found);
    if (status == MGPU_OK)
        status = compare(model, t, found, saved[MGPU_SIDE_TARGETS], path);
    free(found);
    return status;
}
