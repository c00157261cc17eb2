/* Checking the caller's rows against a model's bounds. */
#include <math.h>

#include "host/core/sizes.h"
#include "host/model/bounds.h"
#include "host/model/model.h"
#include "host/model/overlap.h"

/* The model's outputs of a pass have room for the counts. */
static mgpu_status check_pass(mgpu_model *model, mgpu_count_outside_args args) {
    const mgpu_matrix callers = args.counts;
    mgpu_rows staged;
    MGPU_TRY(mgpu_staging_keep_in(&model->stagings[MGPU_SIDE_INPUTS], args.x, &staged));
    args.x = staged.source;
    if (!mgpu_staging_holds(&model->weight_staging, callers))
        args.counts = mgpu_matrix_packed(model->outputs, MGPU_I32, callers.rows, 1);
    MGPU_TRY(model->device->backend->count_outside(model->device, &args));
    return args.counts.data == callers.data
               ? MGPU_OK
               : mgpu_staging_start_out(&model->weight_staging, args.counts,
                                        (mgpu_column_transform){.scale = 1}, callers);
}

static mgpu_status check_passes(mgpu_model *model, const mgpu_count_outside_args *all) {
    const bool is_held = mgpu_staging_holds(&model->stagings[MGPU_SIDE_INPUTS], all->x) &&
                         mgpu_staging_holds(&model->weight_staging, all->counts);
    if (!is_held)
        MGPU_TRY(mgpu_device_order_reads(model->device, &all->x, 1));
    const int64_t rows = all->x.rows, pass_rows = is_held ? rows : model->inference.max_rows;
    for (int64_t first = 0; first < rows; first += pass_rows) {
        mgpu_count_outside_args part = *all;
        part.x = mgpu_matrix_rows(all->x, first, mgpu_min(pass_rows, rows - first));
        part.counts = mgpu_matrix_rows(all->counts, first, part.x.rows);
        MGPU_TRY(check_pass(model, part));
    }
    return MGPU_OK;
}

static mgpu_status check_rows(mgpu_model *model, void *args) {
    return mgpu_staging_finish_out(&model->weight_staging, check_passes(model, args));
}

mgpu_status mgpu_model_check_bounds(mgpu_model *model, mgpu_matrix inputs, double margin,
                                    mgpu_matrix outside) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_TRY(mgpu_matrix_check_shape("inputs", &inputs, MGPU_ROLE_GIVEN, inputs.rows,
                                     model->network.inputs));
    if (outside.rows == 1 && outside.cols != 1)
        outside = mgpu_matrix_transposed(outside);
    MGPU_TRY(mgpu_matrix_check_shape("outside", &outside, MGPU_ROLE_COUNTS, inputs.rows, 1));
    MGPU_REQUIRE(mgpu_arrays_are_apart(outside, inputs),
                 "outside overlaps the inputs; give it an array of its own");
    MGPU_REQUIRE(isfinite(margin) && margin >= 0, "margin is %g, but must be finite and at least 0",
                 margin);
    mgpu_count_outside_args args = {
        .table = model->owner->bounds.table, .x = inputs, .margin = margin, .counts = outside};
    MGPU_TRY(mgpu_model_scale_for(model, inputs, &args.scale));
    MGPU_TRY(mgpu_model_require_bounds(model));
    return mgpu_model_run_where_idle(model, check_rows, &args);
}
