#include "tools/datafiles/table_checks.h"

#include <math.h>

#include "host/core/sizes.h"

enum { LEAST_ROWS = 8, COMPARED_ROWS = 1024, LEAST_FAR_COLUMNS = 3 };

static double value_at(const mgpu_array *array, int64_t row, int64_t column) {
    return mgpu_array_get(array, row * array->shape[1] + column);
}

/* A simulation's first row may lie apart too, but seldom in whole numbers. */
static bool starts_far_off(const mgpu_array *array, int64_t column) {
    double low = NAN, high = NAN;
    for (int64_t row = 1; row < mgpu_min(array->shape[0], COMPARED_ROWS); row++) {
        low = fmin(low, value_at(array, row, column));
        high = fmax(high, value_at(array, row, column));
    }
    const double top = value_at(array, 0, column);
    return fmax(low - top, top - high) > (top == floor(top) ? 1 : 10) * (high - low);
}

/* One input may be near, as the corner above a column of times is. */
bool mgpu_first_row_seems_header(const mgpu_array *inputs, const mgpu_array *targets) {
    int64_t far = 0, near = 0, rises = 0;
    double last = NAN;
    for (int64_t column = 0; column < inputs->shape[1] && near < 2; column++) {
        if (!starts_far_off(inputs, column)) {
            near++;
            continue;
        }
        const double top = value_at(inputs, 0, column);
        far++;
        rises += (top > last) - (top < last);
        last = top;
    }
    const bool is_ordered = rises == far - 1 || rises == 1 - far;
    for (int64_t column = 0; column < targets->shape[1] && far > near; column++)
        far += starts_far_off(targets, column);
    return inputs->shape[0] > LEAST_ROWS && near < 2 && far >= LEAST_FAR_COLUMNS && is_ordered;
}

bool mgpu_column_counts_rows(const mgpu_array *array, int64_t column) {
    const int64_t rows = array->shape[0];
    if (rows < LEAST_ROWS)
        return false;
    const double first = value_at(array, 0, column),
                 first_step = value_at(array, 1, column) - first;
    bool is_even = true;
    for (int64_t row = 1; row < rows; row++) {
        const double value = value_at(array, row, column),
                     step = value - value_at(array, row - 1, column);
        if (value != floor(value) || !(step * first_step > 0))
            return false;
        is_even &= step == first_step;
    }
    return is_even || fabs(value_at(array, rows - 1, column) - first) < 2 * (double)rows;
}
