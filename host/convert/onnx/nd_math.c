/* Arithmetic on tensors. Integers and booleans are numbers like any other. */
#include <math.h>

#include "host/convert/onnx/nd.h"

enum { EXACT_IN_FP32 = 1 << 24 };

static bool compares(int function) {
    return function == MGPU_FUNCTION_less || function == MGPU_FUNCTION_less_equal ||
           function == MGPU_FUNCTION_equal;
}

static bool only_chooses(int function) {
    return compares(function) || function == MGPU_FUNCTION_min || function == MGPU_FUNCTION_max ||
           function == MGPU_FUNCTION_where || function == MGPU_FUNCTION_sign;
}

static bool is_wide_integer(mgpu_nd_type type) {
    return type == MGPU_ND_INT32 || type == MGPU_ND_INT64;
}

static void require_arithmetic(mgpu_importer *im, mgpu_nd_type type, bool may_overflow) {
    MGPU_SUPPORTED(im, type != MGPU_ND_STRING, "mgpu does not compute with strings");
    MGPU_SUPPORTED(im, !may_overflow || mgpu_nd_type_is_real(type) || is_wide_integer(type),
                   "mgpu does no arithmetic on small or unsigned integers, which wrap around; cast "
                   "them to float first");
}

/* A folded constant is computed in double, and one that meets the inputs in fp32. */
static void require_exact(mgpu_importer *im, const mgpu_nd *x, bool varies) {
    if (x->view.varies || mgpu_nd_type_is_real(x->type))
        return;
    const double most = varies ? EXACT_IN_FP32 : x->type == MGPU_ND_INT32 ? INT32_MAX : 0x1p53;
    mgpu_importer_spend(im, 4 * x->view.count);
    for (int64_t i = 0; i < x->view.count; i++) {
        bool by_rows;
        const double number = mgpu_cell_factor(im, mgpu_view_at(x->view, i), &by_rows);
        MGPU_SUPPORTED(im, fabs(number) <= most,
                       "the integer %.17g is too large to be exact in mgpu's arithmetic", number);
    }
}

mgpu_nd mgpu_nd_apply(mgpu_importer *im, mgpu_term map, const mgpu_nd *operands, int count) {
    mgpu_nd x[MGPU_MAX_ARGUMENTS];
    mgpu_nd_type type = MGPU_ND_UNTYPED;
    bool varies = false;
    for (int i = 0; i < count; i++) {
        x[i] = operands[i];
        varies |= x[i].view.varies;
        require_arithmetic(im, x[i].type, false);
        if (type == MGPU_ND_UNTYPED && (i > 0 || map.function != MGPU_FUNCTION_where))
            type = x[i].type;
    }
    require_arithmetic(im, type, !only_chooses(map.function));
    for (int i = 0; i < count && varies; i++)
        require_exact(im, &x[i], true);
    mgpu_nd_broadcast(im, x, count, 0);
    for (int i = 0; i < count; i++)
        map.in[i] = x[i].view;
    mgpu_nd y = mgpu_nd_as(x[0], compares(map.function) ? MGPU_ND_BOOL : type);
    y.view = mgpu_term_map(im, map);
    if (!only_chooses(map.function))
        require_exact(im, &y, false);
    if (y.type == MGPU_ND_FLOAT && !y.view.varies && map.function != MGPU_FUNCTION_where)
        y.view = mgpu_fold_to_float(im, y.view);
    return y;
}

mgpu_nd mgpu_nd_unary(mgpu_importer *im, mgpu_function function, mgpu_nd x) {
    return mgpu_nd_apply(im, (mgpu_term){.function = (int)function}, &x, 1);
}

mgpu_nd mgpu_nd_binary(mgpu_importer *im, mgpu_function function, mgpu_nd a, mgpu_nd b) {
    return mgpu_nd_apply(im, (mgpu_term){.function = (int)function}, (mgpu_nd[]){a, b}, 2);
}

mgpu_nd mgpu_nd_where(mgpu_importer *im, mgpu_nd condition, mgpu_nd a, mgpu_nd b) {
    return mgpu_nd_apply(im, (mgpu_term){.function = MGPU_FUNCTION_where},
                         (mgpu_nd[]){condition, a, b}, 3);
}

mgpu_nd mgpu_nd_activate(mgpu_importer *im, mgpu_activation activation, float alpha, mgpu_nd x) {
    const mgpu_term map = {
        .function = MGPU_FUNCTION_identity, .activation = activation, .alpha = alpha};
    return mgpu_nd_apply(im, map, &x, 1);
}

mgpu_nd mgpu_nd_with(mgpu_importer *im, mgpu_function function, mgpu_nd a, double b) {
    const bool scales = function == MGPU_FUNCTION_mul || function == MGPU_FUNCTION_div;
    const bool shifts = function == MGPU_FUNCTION_add || function == MGPU_FUNCTION_sub;
    if ((scales && b == 1) || (shifts && b == 0))
        return a;
    return mgpu_nd_binary(im, function, a, mgpu_nd_number(im, b));
}

mgpu_nd mgpu_nd_trained(mgpu_importer *im, mgpu_function function, mgpu_nd a, mgpu_nd b) {
    const mgpu_term map = {.function = (int)function, .is_trained = !b.view.varies};
    return mgpu_nd_apply(im, map, (mgpu_nd[]){a, b}, 2);
}

mgpu_nd mgpu_nd_along(mgpu_importer *im, mgpu_row_function function, mgpu_nd x, mgpu_axes axes) {
    MGPU_ROWS_APART(im, x.row_axis == MGPU_NO_AXIS || !(axes >> x.row_axis & 1));
    require_arithmetic(im, x.type, function != MGPU_ROW_MAX);
    int order[MGPU_MAX_ONNX_RANK] = {0}, back[MGPU_MAX_ONNX_RANK] = {0}, placed = 0;
    for (unsigned chosen = 0; chosen < 2; chosen++)
        for (int i = 0; i < x.rank; i++)
            if ((axes >> i & 1) == chosen)
                back[i] = placed, order[placed++] = i;
    mgpu_nd y = mgpu_nd_transpose(im, x, order);
    const int kept = x.rank - __builtin_popcount(axes);
    y.view = mgpu_term_row(im, function, y.view, mgpu_nd_span(&y, kept, y.rank));
    for (int i = kept; i < y.rank && mgpu_row_reduces(function); i++)
        y.dims[i] = 1;
    return mgpu_nd_transpose(im, y, back);
}

/* Each maximum is marked by its distance from the end that is not wanted, and the largest mark
 * wins. */
mgpu_nd mgpu_nd_argmax(mgpu_importer *im, mgpu_nd x, int axis, bool takes_last) {
    const int64_t count = x.dims[axis];
    const mgpu_nd top = mgpu_nd_along(im, MGPU_ROW_MAX, x, 1u << axis);
    mgpu_nd marks =
        mgpu_nd_range(im, takes_last ? 0 : (double)count - 1, takes_last ? 1 : -1, count);
    for (int i = axis + 1; i < x.rank; i++)
        marks = mgpu_nd_insert_axis(im, marks, 1);
    const mgpu_nd is_top = mgpu_nd_binary(im, MGPU_FUNCTION_equal, x, top);
    marks = mgpu_nd_binary(im, MGPU_FUNCTION_mul, mgpu_nd_as(is_top, MGPU_ND_INT64), marks);
    const mgpu_nd best = mgpu_nd_along(im, MGPU_ROW_MAX, marks, 1u << axis);
    return takes_last
               ? best
               : mgpu_nd_binary(im, MGPU_FUNCTION_sub, mgpu_nd_number(im, (double)count - 1), best);
}

static bool counts_from_zero(mgpu_importer *im, const mgpu_nd *table) {
    bool counts = table->rank == 1 && !mgpu_nd_type_is_real(table->type);
    mgpu_importer_spend(im, 4 * table->view.count);
    for (int64_t i = 0; i < table->view.count && counts; i++)
        counts = mgpu_cell_number(im, mgpu_view_at(table->view, i)) == (double)i;
    return counts;
}

static mgpu_nd index_or_nan(mgpu_importer *im, mgpu_nd x, int64_t size) {
    mgpu_nd nearest = mgpu_nd_unary(im, MGPU_FUNCTION_floor, x);
    nearest = mgpu_nd_with(im, MGPU_FUNCTION_max, nearest, 0);
    nearest = mgpu_nd_with(im, MGPU_FUNCTION_min, nearest, (double)size - 1);
    return mgpu_nd_where(im, mgpu_nd_binary(im, MGPU_FUNCTION_equal, x, nearest), x,
                         mgpu_nd_number(im, NAN));
}

/* A product with one-hot rows. An index that is out of range gives NaN. */
mgpu_nd mgpu_nd_look_up(mgpu_importer *im, mgpu_nd table, mgpu_nd indices, bool is_trained) {
    MGPU_SUPPORTED(im, !table.view.varies && table.row_axis == MGPU_NO_AXIS,
                   "indices that depend on the inputs can only choose among constants");
    const int64_t size = table.dims[0];
    const mgpu_nd from_end = mgpu_nd_with(im, MGPU_FUNCTION_less, indices, 0);
    indices = mgpu_nd_where(im, from_end,
                            mgpu_nd_with(im, MGPU_FUNCTION_add, indices, (double)size), indices);
    if (counts_from_zero(im, &table))
        return mgpu_nd_as(index_or_nan(im, indices, size), table.type);
    require_exact(im, &table, true);
    mgpu_importer_spend(im, 4 * table.view.count);
    for (int64_t i = 0; i < table.view.count; i++)
        MGPU_SUPPORTED(im, isfinite(mgpu_cell_number(im, mgpu_view_at(table.view, i))),
                       "its table holds a number that is not finite");
    mgpu_nd y = mgpu_nd_insert_axis(im, indices, indices.rank);
    y = mgpu_nd_binary(im, MGPU_FUNCTION_equal, y, mgpu_nd_range(im, 0, 1, size));
    y.type = MGPU_ND_FLOAT;
    y = mgpu_nd_binary(im, MGPU_FUNCTION_div, y,
                       mgpu_nd_along(im, MGPU_ROW_MAX, y, 1u << indices.rank));
    indices.view = mgpu_term_product(im, y.view, size, table.view, is_trained);
    for (int i = 1; i < table.rank; i++) {
        indices = mgpu_nd_insert_axis(im, indices, indices.rank);
        indices.dims[indices.rank - 1] = table.dims[i];
    }
    return mgpu_nd_as(indices, table.type);
}

mgpu_nd mgpu_nd_divide_unless_zero(mgpu_importer *im, mgpu_nd x, mgpu_nd by) {
    const mgpu_nd is_zero = mgpu_nd_with(im, MGPU_FUNCTION_equal, by, 0);
    return mgpu_nd_binary(im, MGPU_FUNCTION_div, x,
                          mgpu_nd_where(im, is_zero, mgpu_nd_number(im, 1), by));
}

/* Exporters store equal tensors once, so statistics that are still 0 and 1 may have a weight's
 * name. A copy has none. */
mgpu_nd mgpu_nd_fixed(mgpu_importer *im, mgpu_function function, mgpu_nd a, mgpu_nd b) {
    double *numbers = MGPU_NEW(im, double, b.view.count);
    for (int64_t i = 0; i < b.view.count; i++)
        numbers[i] = mgpu_cell_number(im, mgpu_view_at(b.view, i));
    b.view = mgpu_term_constant(im, numbers, b.view.count);
    return mgpu_nd_binary(im, function, a, b);
}
