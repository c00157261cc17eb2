/* Finding a model's statistics from the rows that it observes. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/sizes.h"
#include "host/data/batch_reader.h"
#include "host/data/data_placement.h"
#include "host/device/dry_run.h"
#include "host/model/model.h"
#include "host/ops/checks.h"

/* A set of sides, with a bit for each. */
typedef unsigned sides;

static bool has_side(sides set, mgpu_side side) {
    return set >> side & 1;
}

static sides standardized(const mgpu_model *model) {
    return (sides)mgpu_model_standardizes(model, MGPU_SIDE_INPUTS) << MGPU_SIDE_INPUTS |
           (sides)mgpu_model_standardizes(model, MGPU_SIDE_TARGETS) << MGPU_SIDE_TARGETS;
}

static mgpu_status check_model(const mgpu_model *model) {
    MGPU_REQUIRE(standardized(model), "the model standardises nothing; make it with "
                                      "standardize_inputs or standardize_targets");
    MGPU_REQUIRE(model->device == model->owner->device,
                 "an instance on another device handle cannot gather statistics; use its model");
    return MGPU_OK;
}

static bool is_given(mgpu_matrix m) {
    return !mgpu_matrix_is_absent(m);
}

/* ---- The caller's arrays ---- */

static mgpu_status observe_pass(mgpu_model *model, mgpu_side side, mgpu_matrix x,
                                mgpu_matrix weights) {
    mgpu_rows rows, staged = {0};
    MGPU_TRY(mgpu_staging_keep_in(&model->stagings[side], x, &rows));
    if (weights.data)
        MGPU_TRY(mgpu_staging_keep_in(&model->weight_staging, weights, &staged));
    if (side == MGPU_SIDE_INPUTS)
        MGPU_TRY(mgpu_model_fix_scale(model, x, &rows.scale));
    return mgpu_column_moments_add(&model->owner->standardizer[side].observed, rows, x.rows,
                                   (mgpu_matrix){0}, staged.source);
}

/* Whole parts, where one fits in the staging buffers, give the bits of device memory. */
static int64_t rows_of_host_pass(const mgpu_model *model) {
    const int64_t room = model->inference.max_rows;
    return room < MGPU_MOMENT_ROWS ? room : room - room % MGPU_MOMENT_ROWS;
}

static mgpu_status observe_side(mgpu_model *model, mgpu_side side, mgpu_matrix x,
                                mgpu_matrix weights) {
    const bool held = mgpu_staging_holds(&model->stagings[side], x) &&
                      mgpu_staging_holds(&model->weight_staging, weights);
    const int64_t at_once = held ? x.rows : rows_of_host_pass(model);
    for (int64_t first = 0; first < x.rows; first += at_once) {
        const int64_t count = mgpu_min(at_once, x.rows - first);
        MGPU_TRY(observe_pass(model, side, mgpu_matrix_rows(x, first, count),
                              mgpu_matrix_rows_if_any(weights, first, count)));
    }
    return MGPU_OK;
}

/* Empties the arrays that are not needed. */
static mgpu_status check_arrays(const mgpu_model *model, mgpu_matrix *x, mgpu_matrix *weights) {
    MGPU_TRY(check_model(model));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (!mgpu_model_standardizes(model, side))
            x[side] = (mgpu_matrix){0};
    x[MGPU_SIDE_TARGETS] = mgpu_without_jacobians(model, x[MGPU_SIDE_TARGETS]);
    const bool any = is_given(x[MGPU_SIDE_INPUTS]) || is_given(x[MGPU_SIDE_TARGETS]);
    MGPU_REQUIRE(any, "mgpu_model_observe has no array of a side that the model standardises");
    const int64_t rows =
        x[is_given(x[MGPU_SIDE_INPUTS]) ? MGPU_SIDE_INPUTS : MGPU_SIDE_TARGETS].rows;
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (is_given(x[side]))
            MGPU_TRY(mgpu_matrix_check_shape(mgpu_side_name(side), &x[side],
                                             side == MGPU_SIDE_INPUTS ? MGPU_ROLE_GIVEN
                                                                      : MGPU_ROLE_REALS,
                                             rows, mgpu_model_columns(model, side)));
    if (weights->rows == 1)
        *weights = mgpu_matrix_transposed(*weights);
    return is_given(*weights)
               ? mgpu_matrix_check_shape("row_weights", weights, MGPU_ROLE_REALS, rows, 1)
               : MGPU_OK;
}

mgpu_status mgpu_model_observe(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix targets,
                               mgpu_matrix row_weights) {
    MGPU_REQUIRE_POINTER(model);
    mgpu_matrix x[MGPU_SIDES] = {inputs, targets};
    MGPU_TRY(check_arrays(model, x, &row_weights));
    const mgpu_matrix arrays[] = {x[MGPU_SIDE_INPUTS], x[MGPU_SIDE_TARGETS], row_weights};
    pthread_mutex_lock(&model->device->predict_lock);
    mgpu_status status = mgpu_device_order_reads(model->device, arrays, 3);
    for (mgpu_side side = 0; status == MGPU_OK && side < MGPU_SIDES; side++)
        status = observe_side(model, side, x[side], row_weights);
    pthread_mutex_unlock(&model->device->predict_lock);
    return status;
}

/* ---- A data set ---- */

/* The batch reader hands over whole parts, so streaming changes no bit. */
static mgpu_status observe_batches(mgpu_model *model, mgpu_batch_reader *reader, sides wanted) {
    const mgpu_matrix none = {0};
    for (int64_t first = 0, count; first < reader->dataset->rows; first += count) {
        MGPU_TRY(mgpu_batch_reader_reach(reader, 0, first, reader->dataset->rows - first, &count));
        mgpu_batch batch = mgpu_batch_reader_batch(
            reader, (mgpu_counter){mgpu_batch_reader_position(reader, first), NULL}, count);
        batch.targets.source = mgpu_without_jacobians(model, batch.targets.source);
        for (mgpu_side side = 0; side < MGPU_SIDES; side++)
            if (has_side(wanted, side))
                MGPU_TRY(mgpu_column_moments_add(
                    &model->owner->standardizer[side].observed,
                    side == MGPU_SIDE_INPUTS ? batch.inputs : batch.targets, count, none, none));
    }
    return mgpu_data_placement_check(reader->dataset);
}

static mgpu_status observe_dataset(mgpu_model *model, const mgpu_dataset *dataset, sides wanted) {
    MGPU_TRY(check_model(model));
    MGPU_TRY(mgpu_model_check_inputs(model, dataset));
    MGPU_TRY(mgpu_model_check_scale(model, dataset));
    if (has_side(wanted, MGPU_SIDE_TARGETS))
        MGPU_TRY(mgpu_targets_check(MGPU_SCORE_MSE, mgpu_without_jacobians(model, dataset->targets),
                                    model->network.outputs));
    mgpu_batch_reader reader;
    mgpu_status status = mgpu_batch_reader_init(
        &reader, dataset, (mgpu_batch_reader_options){.batch_size = MGPU_MOMENT_ROWS});
    if (status == MGPU_OK && !mgpu_is_dry_run(model->device))
        status = observe_batches(model, &reader, wanted);
    mgpu_batch_reader_release(&reader);
    return status;
}

mgpu_status mgpu_model_observe_dataset(mgpu_model *model, const mgpu_dataset *dataset) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(dataset);
    MGPU_TRY(observe_dataset(model, dataset, standardized(model)));
    if (model->owner->info.input_scale == 0 && mgpu_model_standardizes(model, MGPU_SIDE_INPUTS))
        mgpu_model_take_scale(model->owner, dataset); /* the statistics are in its units */
    return MGPU_OK;
}

/* ---- Statistics ---- */

/* A spread within the rounding of the mean is none. */
static bool is_constant(mgpu_moments m) {
    return !(sqrt(m.squares / m.weight) > fmax(4 * DBL_EPSILON * fabs(m.mean), DBL_MIN));
}

static double deviation_of(mgpu_moments m) {
    return is_constant(m) ? 1 : sqrt(m.squares / m.weight);
}

static mgpu_status clear_constant_columns(mgpu_model *model, int index,
                                          const mgpu_moments *moments) {
    mgpu_parameter_info *info = &model->network.parameters.list[index].info;
    float *values = malloc((size_t)(info->rows * info->cols) * sizeof *values);
    if (!values)
        return MGPU_OUT_OF_MEMORY(info->name);
    mgpu_status status = mgpu_model_read_flat(model, model->weights, index, values);
    for (int64_t i = 0; i < info->rows * info->cols; i++)
        if (is_constant(moments[i % info->cols]))
            values[i] = 0;
    if (status == MGPU_OK)
        status = mgpu_model_write_flat(model, model->weights, index, values);
    info->filled = false;
    free(values);
    return status;
}

/* A constant target has no deviation to scale its output by, so random weights would leave it an
 * error of about 1, in whatever units. With zeros it is exact, and has no gradient until it varies.
 */
static mgpu_status start_constant_targets_exact(mgpu_model *model, const mgpu_moments *moments) {
    const mgpu_network *n = &model->network;
    const mgpu_node *last = mgpu_network_last(n);
    bool any = false;
    for (int64_t col = 0; col < n->outputs; col++)
        any |= is_constant(moments[col]);
    for (int member = 0; any && last->op == &mgpu_dense_op && member < n->members; member++) {
        const int kernel = mgpu_member_parameter(n, member, last->kernel);
        if (!n->parameters.list[kernel].info.filled)
            MGPU_TRY(clear_constant_columns(model, kernel, moments));
    }
    return MGPU_OK;
}

static mgpu_status forget_and_refuse(const mgpu_model *model, mgpu_side side, int64_t col) {
    for (mgpu_side each = 0; each < MGPU_SIDES; each++)
        if (mgpu_model_standardizes(model, each))
            MGPU_TRY(mgpu_column_moments_reset(&model->owner->standardizer[each].observed));
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "column %" PRId64
                     " (from 0) of the %s cannot be standardised: it holds NaN or "
                     "an infinite value, or a row's weight is negative or not finite",
                     col, mgpu_side_name(side));
}

/* A program that restarts often repeats its set-up, on other rows than at first. */
static mgpu_status check_unchanged(const mgpu_model *model, mgpu_side side, const double *values) {
    const int64_t cols = mgpu_model_columns(model, side),
                  bytes = 2 * cols * (int64_t)sizeof(double);
    double *held = malloc((size_t)bytes);
    if (!held)
        return MGPU_OUT_OF_MEMORY("the statistics");
    const mgpu_status status =
        mgpu_device_copy(model->device, held, model->owner->standardizer[side].mean, bytes);
    bool same = status == MGPU_OK;
    for (int64_t i = 0; same && i < 2 * cols; i++) /* another number of ranks rounds otherwise */
        same = fabs(held[i] - values[i]) <= 1e-9 * held[cols + i % cols];
    free(held);
    MGPU_TRY(status);
    MGPU_REQUIRE(same,
                 "the trainer has resumed with statistics of the %s, and other ones would change "
                 "what the network computes; standardise before resuming, or only at step 0. To "
                 "change them on purpose, call mgpu_model_write_statistics",
                 mgpu_side_name(side));
    return MGPU_OK;
}

/* `values` receives the means and then the deviations, unless the side keeps its statistics. */
static mgpu_status find_side(const mgpu_model *model, mgpu_comm *comm, mgpu_side side,
                             mgpu_moments *moments, double *values) {
    const mgpu_standardizer *standardizer = &model->owner->standardizer[side];
    const int64_t cols = standardizer->observed.cols;
    MGPU_TRY(mgpu_column_moments_read(&standardizer->observed, comm, moments));
    if (moments[0].weight == 0) {
        MGPU_REQUIRE(standardizer->known,
                     "the model has observed no row of its %s with a weight above 0; call "
                     "mgpu_model_observe first",
                     mgpu_side_name(side));
        return MGPU_OK;
    }
    for (int64_t col = 0; col < cols; col++) {
        if (!mgpu_moments_are_finite(moments[col]))
            return forget_and_refuse(model, side, col);
        values[col] = moments[col].mean;
        values[cols + col] = deviation_of(moments[col]);
    }
    if (standardizer->resumed) {
        MGPU_TRY(check_unchanged(model, side, values));
        values[cols] = 0;
    }
    return MGPU_OK;
}

/* Neither side changes unless both can. Each has `most` places for its means in `values`, and as
 * many for its deviations. */
static mgpu_status find_and_write(mgpu_model *model, mgpu_comm *comm, sides wanted, int64_t most,
                                  mgpu_moments *moments, double *values) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (has_side(wanted, side))
            MGPU_TRY(mgpu_comm_agree(
                comm, find_side(model, comm, side, moments, values + 2 * most * side), NULL, 0));
    /* The targets came last, and a model without their statistics has not been trained. */
    if (has_side(wanted, MGPU_SIDE_TARGETS) && !model->owner->standardizer[MGPU_SIDE_TARGETS].known)
        MGPU_TRY(start_constant_targets_exact(model->owner, moments));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        const int64_t cols = mgpu_model_columns(model, side);
        const double *mean = values + 2 * most * side, *deviation = mean + cols;
        if (deviation[0] > 0)
            MGPU_TRY(mgpu_model_write_statistics(model, side, mean, deviation, cols));
    }
    return MGPU_OK;
}

static mgpu_status standardize(mgpu_model *model, mgpu_comm *comm, sides wanted) {
    const int64_t most = mgpu_max(model->network.inputs, model->network.outputs);
    mgpu_moments *moments = calloc((size_t)most, sizeof *moments);
    double *values = calloc((size_t)(2 * most * MGPU_SIDES), sizeof *values);
    const mgpu_term terms[] = {{"the sides that they standardise", wanted},
                               {"the model's inputs", model->network.inputs},
                               {"the model's outputs", model->network.outputs}};
    mgpu_status status = mgpu_comm_agree(
        comm, moments && values ? check_model(model) : MGPU_OUT_OF_MEMORY("the statistics"), terms,
        sizeof terms / sizeof *terms);
    if (moments && values && status == MGPU_OK)
        status = find_and_write(model, comm, wanted, most, moments, values);
    free(values);
    free(moments);
    return status;
}

mgpu_status mgpu_model_standardize(mgpu_model *model, mgpu_comm *comm) {
    MGPU_REQUIRE_POINTER(model);
    return standardize(model, comm, standardized(model));
}

/* ---- For a trainer ---- */

mgpu_status mgpu_model_complete_statistics(mgpu_model *model, const mgpu_dataset *dataset) {
    if (!standardized(model))
        return MGPU_OK;
    sides lacking = 0;
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        lacking |= (sides)!model->owner->standardizer[side].known << side & standardized(model);
    /* Rank 0 decides, since the others will take its statistics with its weights. */
    MGPU_TRY(mgpu_comm_combine(dataset->comm, &lacking, 1, sizeof lacking, NULL));
    if (!lacking)
        return MGPU_OK;
    MGPU_TRY(mgpu_comm_agree(dataset->comm, observe_dataset(model, dataset, lacking), NULL, 0));
    if (mgpu_is_dry_run(model->device))
        return MGPU_OK;
    /* Ranks with the same rows each find the bits that one would. */
    return standardize(model, dataset->same_rows ? NULL : dataset->comm, lacking);
}
