#include "tools/datafiles/missing.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/core/text.h"
#include "tools/datafiles/decimal.h"
#include "tools/datafiles/split.h"

/* One fill value may hide a smaller one in its column. */
enum { MOST_ROUNDS = 4, MOST_NAMED_VALUES = 16 };

bool mgpu_missing_rules_find_fills(const mgpu_missing_rules *rules) {
    return !rules->values || strcmp(rules->values, MGPU_NO_FILL_VALUES) != 0;
}

bool mgpu_missing_rules_drop(const mgpu_missing_rules *rules) {
    return rules->drop || (rules->values && mgpu_missing_rules_find_fills(rules));
}

/* ---- Marking ---- */

/* As floats, since a file may round 9.96921e36 either way. */
static mgpu_status mark_named(const mgpu_missing_rules *rules, const mgpu_array *array,
                              bool nan_is_name, bool *is_missing) {
    float named[MOST_NAMED_VALUES];
    int count = 0;
    const char *list = rules->values;
    for (mgpu_text item; mgpu_next_item(&list, &item);) {
        mgpu_decimal number;
        MGPU_REQUIRE(count < MOST_NAMED_VALUES, "--missing-value may list %d numbers; give fewer",
                     MOST_NAMED_VALUES);
        if (mgpu_decimal_parse(item, &number))
            named[count++] = (float)number.value;
    }
    const int64_t columns = mgpu_array_columns(array), elements = mgpu_array_count(array);
    for (int64_t at = 0; at < elements; at++) {
        const float value = (float)mgpu_array_get(array, at);
        bool found = !nan_is_name && !isfinite(value);
        for (int i = 0; i < count; i++)
            found |= value == named[i];
        if (found)
            is_missing[at / columns] = true;
    }
    return MGPU_OK;
}

/* Gives the first that is not yet marked. With `marks`, it marks them all. */
static mgpu_fill locate(const mgpu_array *array, const float *fills, bool *is_missing, bool marks) {
    const int64_t columns = mgpu_array_columns(array);
    mgpu_fill first = {0};
    int64_t start = 0;
    while (start < columns && fills[start] == 0)
        start++;
    for (int64_t row = 0; start < columns && row < array->shape[0]; row++) {
        for (int64_t column = start; column < columns && !(is_missing && is_missing[row]);
             column++) {
            if (fills[column] == 0 ||
                (float)mgpu_array_get(array, row * columns + column) != fills[column])
                continue;
            first = first.array ? first : (mgpu_fill){array, row, column};
            if (!marks)
                return first;
            is_missing[row] = true;
        }
    }
    return first;
}

static mgpu_status search_array(const mgpu_missing_rules *rules, mgpu_missing_search *s,
                                const mgpu_array *array) {
    const bool is_inputs = array == s->inputs;
    float *fills = calloc((size_t)mgpu_array_columns(array), sizeof *fills);
    mgpu_status status = fills ? MGPU_OK : MGPU_OUT_OF_MEMORY(s->path);
    for (int round = 1; status == MGPU_OK; round++) {
        bool are_finite;
        status = mgpu_fill_values_find(array, s->is_missing,
                                       is_inputs ? rules->usual_inputs : (mgpu_usual_values){0},
                                       fills, &are_finite);
        s->inputs_are_finite |= is_inputs && are_finite;
        const bool marks = rules->drop && round < MOST_ROUNDS;
        s->fill = locate(array, fills, s->is_missing, marks);
        if (!s->fill.array || !marks)
            break;
    }
    free(fills);
    return status;
}

/* ---- Dropping ---- */

static mgpu_status keep_rows(const mgpu_missing_search *s, mgpu_array *array) {
    mgpu_array kept;
    const mgpu_status status = mgpu_rows_copy(array, s->is_missing, false, s->path, &kept);
    mgpu_array_free(array);
    *array = kept;
    return status;
}

static mgpu_status drop_rows(mgpu_missing_search *s) {
    const int64_t rows = s->inputs->shape[0];
    int64_t kept = rows;
    for (int64_t row = 0; s->is_missing && row < rows; row++)
        kept -= s->is_missing[row];
    if (kept == 0 && s->targets)
        return mgpu_missing_refuse_all(s->path);
    mgpu_log(s->logger, kept < rows + s->dropped ? MGPU_LOG_WARNING : MGPU_LOG_INFO,
             "%s: %" PRId64 " of %" PRId64 " rows have a missing value, and %s", s->path,
             rows + s->dropped - kept, rows + s->dropped,
             s->targets ? "are dropped" : "get no prediction");
    if (kept == rows || !s->targets)
        return MGPU_OK;
    MGPU_TRY(mgpu_vocabulary_drop_rows(s->words, s->is_missing));
    MGPU_TRY(keep_rows(s, s->inputs));
    if (s->jacobians)
        MGPU_TRY(keep_rows(s, s->jacobians));
    return keep_rows(s, s->targets);
}

static mgpu_status find_and_drop(const mgpu_missing_rules *rules, mgpu_missing_search *s) {
    const bool has_targets = s->targets && !s->targets_are_text, drops = s->is_missing != NULL;
    if (drops)
        MGPU_TRY(mark_named(rules, s->inputs, false, s->is_missing));
    if (drops && has_targets)
        MGPU_TRY(mark_named(rules, s->targets, s->words->count > 0, s->is_missing));
    if (drops && s->jacobians)
        MGPU_TRY(mark_named(rules, s->jacobians, true, s->is_missing));
    s->inputs_are_finite = drops;
    if (mgpu_missing_rules_find_fills(rules)) {
        MGPU_TRY(search_array(rules, s, s->inputs));
        if (has_targets && !s->fill.array)
            MGPU_TRY(search_array(rules, s, s->targets));
        if (s->jacobians && !s->fill.array)
            MGPU_TRY(search_array(rules, s, s->jacobians));
    }
    return (drops || s->dropped > 0) && !s->fill.array ? drop_rows(s) : MGPU_OK;
}

mgpu_status mgpu_missing_handle(const mgpu_missing_rules *rules, mgpu_missing_search *s) {
    if ((mgpu_missing_rules_drop(rules) || s->has_gaps) &&
        !(s->is_missing = calloc((size_t)s->inputs->shape[0], sizeof(bool))))
        return MGPU_OUT_OF_MEMORY(s->path);
    const mgpu_status status = find_and_drop(rules, s);
    if (status != MGPU_OK || s->fill.array || s->targets) {
        free(s->is_missing);
        s->is_missing = NULL;
    }
    return status;
}

mgpu_status mgpu_missing_refuse(mgpu_fill fill, const char *path, const char *place) {
    const double value =
        mgpu_array_get(fill.array, fill.row * mgpu_array_columns(fill.array) + fill.column);
    char text[32];
    for (int digits = 6; digits == 6 || (digits < 10 && strtof(text, NULL) != (float)value);
         digits++)
        snprintf(text, sizeof text, "%.*g", digits, value);
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s, %s: %s seems a fill value, far from the rest of its column; give "
                     "--missing-value=%s or --drop-missing to drop such rows, or "
                     "--missing-value=" MGPU_NO_FILL_VALUES " if it is data",
                     path, place, text, text);
}

mgpu_status mgpu_missing_refuse_all(const char *path) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "every row of %s has a missing value; leave out the columns that lack most",
                     path);
}
