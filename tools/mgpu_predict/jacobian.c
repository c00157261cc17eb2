#include "tools/mgpu_predict/jacobian.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "host/core/mapping.h"
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "mgpu/derivatives.h"

enum { ENTRIES_AT_ONCE = 1 << 20 };

/* Neither file need exist, so their folders are made and compared. */
static mgpu_status make_place_apart(const char *path, const char *output_path) {
    mgpu_path folder, output_folder;
    MGPU_TRY(mgpu_make_folders_for(path));
    MGPU_TRY(mgpu_make_folders_for(output_path));
    MGPU_TRY(mgpu_path_folder(path, &folder));
    MGPU_TRY(mgpu_path_folder(output_path, &output_folder));
    const bool same_name = mgpu_is_same_file(folder.text, output_folder.text) &&
                           strcmp(mgpu_path_base(path), mgpu_path_base(output_path)) == 0;
    MGPU_REQUIRE(!same_name && !mgpu_is_same_file(path, output_path),
                 "--jacobian %s would replace the output; name another file", path);
    return MGPU_OK;
}

/* Multiplies one output's derivatives, which start at `first`, and says whether all are finite. */
static bool scale(const mgpu_array *array, int64_t first, int64_t count, double factor) {
    bool finite = true;
    if (array->type == MGPU_ELEMENT_F64) {
        double *values = (double *)array->data + first;
        for (int64_t i = 0; i < count; i++)
            finite &= isfinite(values[i] *= factor) != 0;
    } else {
        float *values = (float *)array->data + first;
        for (int64_t i = 0; i < count; i++)
            finite &= isfinite(values[i] *= (float)factor) != 0;
    }
    return finite;
}

static double sigmoid_slope(double logit) {
    const double e = exp(-fabs(logit));
    return e / ((1 + e) * (1 + e));
}

static mgpu_status find_rows(jacobian_file *f, int64_t first, int64_t count) {
    const mgpu_matrix x = mgpu_matrix_rows(mgpu_data_matrix(&f->data->test.inputs), first, count);
    const mgpu_matrix y = mgpu_matrix_rows(mgpu_data_matrix(&f->outputs), 0, count);
    MGPU_TRY(mgpu_model_jacobian(f->model, x, y,
                                 mgpu_matrix_rows(mgpu_data_matrix(&f->jacobians), 0, count)));
    for (int64_t i = 0; i < count * y.cols; i++) {
        const int64_t row = first + i / y.cols;
        const bool is_missing = f->data->is_missing && f->data->is_missing[row];
        const double factor = is_missing      ? NAN
                              : f->of_sigmoid ? sigmoid_slope(mgpu_array_get(&f->outputs, i))
                                              : 1;
        if (!scale(&f->jacobians, i * x.cols, x.cols, factor) && !is_missing)
            return MGPU_FAIL(MGPU_ERROR_NON_FINITE,
                             "the Jacobian of row %" PRId64 " (from 0) of %s is not finite; check "
                             "that row's scale, and that the network has a derivative there",
                             row, f->options->input.text);
    }
    return mgpu_mapping_check(f->data->test.inputs.mapping);
}

mgpu_status jacobian_write(jacobian_file *f) {
    const char *path = f->options->jacobian.text;
    const mgpu_model_info *info = mgpu_model_describe(f->model);
    const mgpu_element type = f->doubles ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32;
    const int64_t rows = f->data->test.inputs.shape[0], entries = info->outputs * info->inputs;
    const int64_t at_once = mgpu_min(rows, mgpu_ceil_div(ENTRIES_AT_ONCE, entries));
    f->outputs = (mgpu_array){.type = type, .rank = 2, .shape = {at_once, info->outputs}};
    f->jacobians = (mgpu_array){.type = type, .rank = 2, .shape = {at_once, entries}};
    MGPU_TRY(mgpu_array_allocate(&f->outputs, "the Jacobians"));
    MGPU_TRY(mgpu_array_allocate(&f->jacobians, "the Jacobians"));
    MGPU_TRY(make_place_apart(path, f->options->output.text));
    const mgpu_array whole = {
        .type = type, .rank = 3, .shape = {rows, info->outputs, info->inputs}};
    MGPU_TRY(output_begin_values(&f->output, path, &whole, NULL, ""));
    for (int64_t first = 0; first < rows; first += at_once) {
        const int64_t count = mgpu_min(at_once, rows - first);
        MGPU_TRY(find_rows(f, first, count));
        MGPU_TRY(output_add_values(&f->output, &f->jacobians, count));
    }
    return MGPU_OK;
}

void jacobian_release(jacobian_file *f) {
    output_release(&f->output);
    mgpu_array_free(&f->outputs);
    mgpu_array_free(&f->jacobians);
}
