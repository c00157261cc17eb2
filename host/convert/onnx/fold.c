/* Constant folding. */
#include <math.h>

#include "host/convert/onnx/terms.h"

enum { WORK_PER_NUMBER = 16 }; /* in bytes of the allowance, besides the result's own */

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

double mgpu_fold_activation(mgpu_activation activation, double alpha, double x) {
    /* clang-format off */
    switch (activation) {
    case MGPU_ACTIVATION_RELU:       return x < 0 ? 0 : x;
    case MGPU_ACTIVATION_TANH:       return tanh(x);
    case MGPU_ACTIVATION_SIGMOID:    return 1 / (1 + exp(-x));
    case MGPU_ACTIVATION_GELU:       return x * erfc(-x * M_SQRT1_2) / 2;
    case MGPU_ACTIVATION_SILU:       return x / (1 + exp(-x));
    case MGPU_ACTIVATION_LEAKY_RELU: return x > 0 ? x : alpha * x;
    case MGPU_ACTIVATION_ELU:        return x > 0 ? x : alpha * expm1(x);
    case MGPU_ACTIVATION_CELU:       return x > 0 ? x : alpha * expm1(x / alpha);
    case MGPU_ACTIVATION_SELU:       return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * expm1(x));
    case MGPU_ACTIVATION_SOFTPLUS:   return softplus(x);
    case MGPU_ACTIVATION_SOFTSIGN:   return x / (1 + fabs(x));
    case MGPU_ACTIVATION_GELU_TANH:  return x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
    case MGPU_ACTIVATION_SIN:        return sin(alpha * x);
    case MGPU_ACTIVATION_MISH:       return x * tanh(softplus(x));
    default:                         return x;
    }
    /* clang-format on */
}

static double function_value(mgpu_function function, double a, double b, double c) {
    /* clang-format off */
    switch (function) {
    case MGPU_FUNCTION_neg:        return -a;
    case MGPU_FUNCTION_abs:        return fabs(a);
    case MGPU_FUNCTION_sign:       return a > 0 ? 1 : a < 0 ? -1 : a;
    case MGPU_FUNCTION_floor:      return floor(a);
    case MGPU_FUNCTION_ceil:       return ceil(a);
    case MGPU_FUNCTION_round:      return rint(a);
    case MGPU_FUNCTION_reciprocal: return 1 / a;
    case MGPU_FUNCTION_sqrt:       return sqrt(a);
    case MGPU_FUNCTION_exp:        return exp(a);
    case MGPU_FUNCTION_log:        return log(a);
    case MGPU_FUNCTION_erf:        return erf(a);
    case MGPU_FUNCTION_cos:        return cos(a);
    case MGPU_FUNCTION_tan:        return tan(a);
    case MGPU_FUNCTION_asin:       return asin(a);
    case MGPU_FUNCTION_acos:       return acos(a);
    case MGPU_FUNCTION_atan:       return atan(a);
    case MGPU_FUNCTION_sinh:       return sinh(a);
    case MGPU_FUNCTION_cosh:       return cosh(a);
    case MGPU_FUNCTION_asinh:      return asinh(a);
    case MGPU_FUNCTION_acosh:      return acosh(a);
    case MGPU_FUNCTION_atanh:      return atanh(a);
    case MGPU_FUNCTION_add:        return a + b;
    case MGPU_FUNCTION_sub:        return a - b;
    case MGPU_FUNCTION_mul:        return a * b;
    case MGPU_FUNCTION_div:        return a / b;
    case MGPU_FUNCTION_pow:        return pow(a, b);
    case MGPU_FUNCTION_min:        return isnan(b) || b < a ? b : a;
    case MGPU_FUNCTION_max:        return isnan(b) || b > a ? b : a;
    case MGPU_FUNCTION_prelu:      return a > 0 ? a : a * b;
    case MGPU_FUNCTION_less:       return a < b;
    case MGPU_FUNCTION_less_equal: return a <= b;
    case MGPU_FUNCTION_equal:      return a == b;
    case MGPU_FUNCTION_where:      return a != 0 ? b : c;
    case MGPU_FUNCTION_identity:
    case MGPU_FUNCTION_ACTIVATION: break;
    }
    /* clang-format on */
    return a;
}

double mgpu_fold_number(const mgpu_term *map, const double *x) {
    return mgpu_fold_activation(map->activation, map->alpha,
                                function_value((mgpu_function)map->function, x[0], x[1], x[2]));
}

/* The arithmetic of shapes, where a or b is a multiple of the batch size: only that whose result is
 * such a multiple too, or the same for every batch. */
static double fold_size(mgpu_importer *im, int function, const double *x, const bool *is_multiple,
                        bool *by_rows) {
    const bool both = is_multiple[0] && is_multiple[1];
    if (function == MGPU_FUNCTION_equal) {
        MGPU_ROWS_APART(im, both || x[is_multiple[0]] <= 0);
        return both && x[0] == x[1];
    }
    const bool divides = function == MGPU_FUNCTION_div && is_multiple[0] && fmod(x[0], x[1]) == 0;
    MGPU_ROWS_APART(im, divides || (function == MGPU_FUNCTION_mul && !both));
    const double factor = divides ? x[0] / x[1] : x[0] * x[1];
    MGPU_ROWS_APART(im, factor >= 1 && factor == floor(factor));
    *by_rows = !both;
    return factor;
}

/* A weight that is scaled or cast is still that weight, for whatever else reads it. Of the operands
 * that are not broadcast, it is the first that has a parameter's name, or else the first. */
static void set_origin(mgpu_importer *im, mgpu_view folded, const mgpu_view *operands, int count) {
    const mgpu_view *x = NULL;
    for (const mgpu_view *each = operands; each < operands + count && each->count > 0; each++)
        if (im->terms[mgpu_cell_origin(im, mgpu_view_at(*each, 0)).term]->cols >= each->count &&
            (!x || (mgpu_view_is_parameter(im, *each) && !mgpu_view_is_parameter(im, *x))))
            x = each;
    if (!x)
        return;
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, x->count);
    for (int64_t i = 0; i < x->count; i++)
        cells[i] = mgpu_cell_origin(im, mgpu_view_at(*x, i));
    im->terms[folded.term]->origin = mgpu_view_of(im, cells, x->count);
}

mgpu_view mgpu_fold_map(mgpu_importer *im, const mgpu_term *map) {
    mgpu_importer_spend(im, map->cols * WORK_PER_NUMBER);
    double *numbers = MGPU_NEW(im, double, map->cols);
    bool *by_rows = NULL;
    for (int64_t i = 0; i < map->cols; i++) {
        double x[MGPU_MAX_ARGUMENTS] = {0};
        bool is_multiple[MGPU_MAX_ARGUMENTS] = {0};
        for (int j = 0; j < MGPU_MAX_ARGUMENTS && map->in[j].count > 0; j++)
            x[j] = mgpu_cell_factor(im, mgpu_view_at(map->in[j], i), &is_multiple[j]);
        if (is_multiple[0] || is_multiple[1]) {
            by_rows = by_rows ? by_rows : MGPU_NEW(im, bool, map->cols);
            numbers[i] = fold_size(im, map->function, x, is_multiple, &by_rows[i]);
        } else {
            numbers[i] = mgpu_fold_number(map, x);
        }
    }
    const mgpu_view folded = mgpu_term_constant(im, numbers, map->cols);
    im->terms[folded.term]->by_rows = by_rows;
    set_origin(im, folded, map->in, MGPU_MAX_ARGUMENTS);
    return folded;
}

static mgpu_view fold_rounding(mgpu_importer *im, mgpu_view x, bool to_integer) {
    double *numbers = MGPU_NEW(im, double, x.count);
    bool *by_rows = MGPU_NEW(im, bool, x.count);
    bool any = false;
    for (int64_t i = 0; i < x.count; i++) {
        const double number = mgpu_cell_factor(im, mgpu_view_at(x, i), &by_rows[i]);
        numbers[i] = to_integer ? trunc(number) : (float)number;
        any |= by_rows[i];
    }
    const mgpu_view folded = mgpu_term_constant(im, numbers, x.count);
    im->terms[folded.term]->by_rows = any ? by_rows : NULL;
    set_origin(im, folded, &x, 1);
    return folded;
}

mgpu_view mgpu_fold_to_float(mgpu_importer *im, mgpu_view x) {
    return fold_rounding(im, x, false);
}

mgpu_view mgpu_fold_to_integer(mgpu_importer *im, mgpu_view x) {
    return fold_rounding(im, x, true);
}

mgpu_view mgpu_fold_reduction(mgpu_importer *im, mgpu_row_function function, mgpu_view x,
                              int64_t width) {
    mgpu_importer_spend(im, x.count * (int64_t)sizeof(double));
    const mgpu_function step = function == MGPU_ROW_MAX ? MGPU_FUNCTION_max : MGPU_FUNCTION_add;
    double *numbers = MGPU_NEW(im, double, x.count / width);
    for (int64_t group = 0; group < x.count / width; group++) {
        double result = function == MGPU_ROW_MAX ? -INFINITY : 0;
        for (int64_t i = group * width; i < (group + 1) * width; i++)
            result = function_value(step, result, mgpu_cell_number(im, mgpu_view_at(x, i)), 0);
        numbers[group] = function == MGPU_ROW_MEAN ? result / (double)width : result;
    }
    return mgpu_term_constant(im, numbers, x.count / width);
}

mgpu_view mgpu_fold_product(mgpu_importer *im, mgpu_view x, int64_t width, mgpu_view kernel) {
    const int64_t rows = x.count / width, cols = kernel.count / width;
    mgpu_importer_spend(im, mgpu_size_mul(rows, 4 * kernel.count));
    double *numbers = MGPU_NEW(im, double, (rows * cols));
    for (int64_t i = 0; i < x.count; i++) {
        const double factor = mgpu_cell_number(im, mgpu_view_at(x, i));
        double *sums = numbers + i / width * cols;
        for (int64_t j = 0, first = i % width * cols; j < cols; j++)
            sums[j] += factor * mgpu_cell_number(im, mgpu_view_at(kernel, first + j));
    }
    return mgpu_term_constant(im, numbers, rows * cols);
}
