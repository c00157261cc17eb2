#include "tools/mgpu_train/validation_set.h"

#include <inttypes.h>
#include <math.h>

#include "host/core/sizes.h"
#include "tools/common/data.h"

/* ---- From a file ---- */

static mgpu_status require_like_training_rows(const mgpu_split *rows, const mgpu_data *data,
                                              const char *path) {
    const mgpu_split *train = &data->train;
    MGPU_REQUIRE(
        mgpu_element_is_float(rows->inputs.type) == mgpu_element_is_float(train->inputs.type) &&
            mgpu_array_columns(&rows->inputs) == mgpu_array_columns(&train->inputs) &&
            mgpu_split_outputs(rows) == mgpu_split_outputs(train),
        "--validation-data %s has %s inputs %s and targets %s, which do not match the training "
        "set's %s %s and %s; use rows of the same kind",
        path, mgpu_element_name(rows->inputs.type), mgpu_array_shape_text(&rows->inputs).text,
        mgpu_array_shape_text(&rows->targets).text, mgpu_element_name(train->inputs.type),
        mgpu_array_shape_text(&train->inputs).text, mgpu_array_shape_text(&train->targets).text);
    return require_image_shape(&rows->inputs, image_shape_of(&train->inputs));
}

static mgpu_status read_file(validation_set *v, const train_options *o, mgpu_data_request request,
                             const mgpu_data *data) {
    mgpu_logger logger = request.logger;
    request.source.test_data = o->validation_data.text;
    request.label_columns = request.input_columns = request.ignored_columns =
        NULL; /* the schema has them */
    request.feature_dims = NULL;
    request.earlier_schema = NULL;
    request.task = data->task;
    request.doubles = o->standardize.integer;
    request.reads_jacobians = data->train.has_jacobians;
    request.chooses_standardizing = false;
    request.logger = mgpu_warnings_to(&logger); /* its other messages would say "test set" */
    MGPU_TRY(data_load_validation(request, &data->schema, &v->own));
    if (v->own.ignores_jacobians && !data->ignores_jacobians)
        mgpu_log(&logger, MGPU_LOG_WARNING,
                 "the derivatives in %s are not used, as the training set has none",
                 o->validation_data.text);
    v->rows = v->own.test;
    MGPU_TRY(require_like_training_rows(&v->rows, data, o->validation_data.text));
    mgpu_log(&logger, MGPU_LOG_INFO, "validation set: %" PRId64 " rows from %s",
             mgpu_split_rows(&v->rows), o->validation_data.text);
    return MGPU_OK;
}

/* ---- From the training rows ---- */

/* Takes more rows out of use: those just before the ones that are held out already. */
static mgpu_status hold_out(mgpu_split *rows, int64_t count, const train_options *o) {
    MGPU_REQUIRE(
        count<mgpu_split_rows(rows), "no row of %s is left to train on; add rows, or lower %s",
              o->data.text, o->hold_out_gap.integer> 0
            ? "--hold-out-gap"
            : "--validation-fraction");
    rows->held_out += count;
    return MGPU_OK;
}

static mgpu_status split_off(validation_set *v, const train_options *o, const mgpu_logger *logger) {
    mgpu_split *train = &v->training_rows;
    const int64_t all = train->inputs.shape[0];
    const int64_t count = mgpu_max(1, llround(o->validation_fraction.real * (double)all));
    v->rows = *train;
    MGPU_TRY(hold_out(train, count, o));
    if (!train->holds_out_last) {
        MGPU_TRY(mgpu_split_copy_held_out(train, (uint64_t)o->seed.integer, count, &v->own.test));
        v->rows = v->own.test;
        mgpu_log(logger, MGPU_LOG_INFO,
                 "validation set: %" PRId64 " rows, picked by the seed, which leaves %" PRId64
                 " to train on",
                 count, mgpu_split_rows(train));
        return MGPU_OK;
    }
    v->rows.first_row = mgpu_split_rows(train);
    MGPU_TRY(hold_out(train, o->hold_out_gap.integer, o));
    mgpu_log(logger, MGPU_LOG_INFO,
             "validation set: rows %" PRId64 " to %" PRId64 ", which leaves the first %" PRId64
             " to train on",
             v->rows.first_row + 1, v->rows.first_row + count, mgpu_split_rows(train));
    return MGPU_OK;
}

mgpu_status validation_set_make(validation_set *v, const train_options *o,
                                mgpu_data_request request, const mgpu_data *data) {
    *v = (validation_set){.training_rows = data->train};
    v->training_rows.holds_out_last = request.holds_out_last;
    const bool holds_out_test = data->train.held_out > 0;
    MGPU_REQUIRE(!request.holds_out_last || holds_out_test || o->validation_fraction.set,
                 "--hold-out last has no effect, as the run has a test set of its own, and no "
                 "--validation-fraction; drop it");
    if (holds_out_test)
        MGPU_TRY(hold_out(&v->training_rows, o->hold_out_gap.integer, o));
    if (o->validation_data.set)
        return read_file(v, o, request, data);
    return o->validation_fraction.set ? split_off(v, o, &request.logger) : MGPU_OK;
}

void validation_set_free(validation_set *v) {
    mgpu_data_free(&v->own);
    *v = (validation_set){0};
}
