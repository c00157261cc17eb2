#include "tools/mgpu_predict/tally.h"

#include <inttypes.h>
#include <math.h>

static bool is_pooled(const tally *t) {
    return t->columns > TALLIED_OUTPUTS;
}

void tally_add(tally *t, const mgpu_array *values, int64_t rows) {
    t->columns = values->shape[1];
    for (int64_t row = 0; row < rows; row++) {
        if (isnan(mgpu_array_get(values, row * t->columns)))
            continue;
        t->rows++;
        for (int64_t column = 0; column < t->columns; column++) {
            const double value = mgpu_array_get(values, row * t->columns + column);
            const int64_t place = is_pooled(t) ? 0 : column;
            t->positive += value > 0;
            t->sums[place] += value;
            t->largest[place] = fmax(t->largest[place], value);
        }
    }
}

void tally_print_spread(const tally *t, console *c, const mgpu_schema *schema,
                        const mgpu_model *model) {
    if (t->rows == 0)
        return;
    console_info(c, "%12s %12s  output", "mean spread", "largest");
    if (is_pooled(t)) {
        console_info(c, "%#12.5g %#12.5g  all %" PRId64,
                     t->sums[0] / (double)t->rows / (double)t->columns, t->largest[0], t->columns);
        return;
    }
    for (int64_t i = 0; i < t->columns; i++)
        console_info(c, "%#12.5g %#12.5g  %s", t->sums[i] / (double)t->rows, t->largest[i],
                     output_name_of(schema, model, i).text);
}

void tally_print_outside(const tally *t, console *c) {
    console_info(c, "%" PRId64 " of %" PRId64 " rows have an input outside the bounds", t->positive,
                 t->rows);
}
