#include "tools/datafiles/jacobians.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "host/core/mapping.h"
#include "tools/datafiles/row_store.h"

/* Those of a row of targets and then of a row of inputs, as automatic differentiation gives them.
 */
static bool has_axes_of_both(const mgpu_split *split) {
    const mgpu_array *x = &split->inputs, *y = &split->targets, *dydx = &split->jacobians;
    bool same = dydx->rank == y->rank + x->rank - 1;
    for (int i = 1; same && i < dydx->rank; i++)
        same = dydx->shape[i] == (i < y->rank ? y->shape[i] : x->shape[i - y->rank + 1]);
    return same;
}

mgpu_status mgpu_jacobians_check_shape(const mgpu_split *split, const char *name) {
    const mgpu_array *dydx = &split->jacobians;
    const int64_t rows = split->inputs.shape[0], inputs = mgpu_array_columns(&split->inputs),
                  outputs = mgpu_array_columns(&split->targets);
    const bool fits = (dydx->rank == 3 && dydx->shape[1] == outputs && dydx->shape[2] == inputs) ||
                      (dydx->rank == 2 && outputs == 1 && dydx->shape[1] == inputs) ||
                      has_axes_of_both(split);
    if (fits && dydx->shape[0] == rows)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s has the shape %s, but must be [rows, outputs, inputs], which is [%" PRId64
                     ", %" PRId64 ", %" PRId64 "]; put NaN where a derivative is not known",
                     name, mgpu_array_shape_text(dydx).text, rows, outputs, inputs);
}

static mgpu_status require_no_infinity(const mgpu_split *split, const char *name, int64_t row) {
    const int64_t inputs = mgpu_array_columns(&split->inputs),
                  columns = mgpu_array_columns(&split->jacobians);
    for (int64_t i = 0; i < columns; i++) {
        const double value = mgpu_array_get(&split->jacobians, row * columns + i);
        if (fabs(value) > FLT_MAX)
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "%s: the derivative %g in row %" PRId64 ", of output %" PRId64
                             " by input %" PRId64 ", is not a finite 32-bit float; correct it, or "
                             "put NaN for one that is not known",
                             name, value, row, i / inputs, i % inputs);
    }
    return MGPU_OK;
}

static mgpu_status add_rows(mgpu_row_store *store, const mgpu_split *split, const char *name,
                            mgpu_element type) {
    const mgpu_array *y = &split->targets, *dydx = &split->jacobians;
    const int64_t outputs = mgpu_array_columns(y), entries = mgpu_array_columns(dydx);
    for (int64_t row = 0; row < y->shape[0]; row++) {
        MGPU_TRY(require_no_infinity(split, name, row));
        MGPU_TRY(mgpu_row_store_add_elements(store, y, row * outputs, outputs, type));
        MGPU_TRY(mgpu_row_store_add_elements(store, dydx, row * entries, entries, type));
    }
    MGPU_TRY(mgpu_mapping_check(y->mapping));
    return mgpu_mapping_check(dydx->mapping);
}

mgpu_status mgpu_jacobians_join(mgpu_split *split, const char *name, bool doubles) {
    mgpu_array *y = &split->targets, *dydx = &split->jacobians;
    const bool wide = doubles && (y->type == MGPU_ELEMENT_F64 || dydx->type == MGPU_ELEMENT_F64);
    mgpu_array joined = {.type = wide ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32,
                         .rank = 2,
                         .shape = {y->shape[0], mgpu_array_columns(y) + mgpu_array_columns(dydx)}};
    mgpu_row_store store =
        mgpu_row_store_for(name, mgpu_array_bytes(&joined), y->mapping || dydx->mapping);
    mgpu_mapping_expect_scan(dydx->mapping, true);
    mgpu_status status = add_rows(&store, split, name, joined.type);
    if (status == MGPU_OK)
        status = mgpu_row_store_finish(&store, &joined);
    mgpu_row_store_free(&store);
    MGPU_TRY(status);
    mgpu_array_free(y);
    mgpu_array_free(dydx);
    *y = joined;
    split->has_jacobians = true;
    return MGPU_OK;
}
