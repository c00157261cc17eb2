#include "tools/mgpu_predict/tally.h"

#include <inttypes.h>
#include <math.h>

static output_variables groups_of(const mgpu_schema *schema, const mgpu_model *model,
                                  int64_t columns) {
    if (columns > MAX_VARIABLES)
        return output_variables_of(schema, model);
    output_variables each = {.count = (int)columns};
    for (int i = 0; i <= each.count; i++)
        each.starts[i] = i;
    return each;
}

void tally_add(tally *t, const mgpu_schema *schema, const mgpu_model *model,
               const mgpu_array *values, int64_t rows) {
    const int64_t columns = values->shape[1];
    if (t->groups.count == 0)
        t->groups = groups_of(schema, model, columns);
    for (int64_t row = 0; row < rows; row++) {
        if (isnan(mgpu_array_get(values, row * columns)))
            continue;
        t->rows++;
        for (int64_t column = 0, group = 0; column < columns; column++) {
            const double value = mgpu_array_get(values, row * columns + column);
            group += column == t->groups.starts[group + 1];
            t->positive += value > 0;
            t->sums[group] += value;
            t->largest[group] = fmax(t->largest[group], value);
        }
    }
}

static void print_group(const tally *t, console *c, const mgpu_schema *schema,
                        const mgpu_model *model, int group) {
    const int64_t first = t->groups.starts[group], count = t->groups.starts[group + 1] - first;
    console_info(c, "%#12.5g %#12.5g  %s%s%s", t->sums[group] / (double)t->rows / (double)count,
                 t->largest[group], output_name_of(schema, model, first).text,
                 count > 1 ? " to " : "",
                 count > 1 ? output_name_of(schema, model, first + count - 1).text : "");
}

void tally_print_spread(const tally *t, console *c, const mgpu_schema *schema,
                        const mgpu_model *model) {
    if (t->rows == 0)
        return;
    console_info(c, "%12s %12s  output", "mean spread", "largest");
    for (int group = 0; group < t->groups.count; group++)
        print_group(t, c, schema, model, group);
}

void tally_print_outside(const tally *t, console *c) {
    console_info(c, "%" PRId64 " of %" PRId64 " rows have an input outside the bounds", t->positive,
                 t->rows);
}
