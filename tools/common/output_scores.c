#include "tools/common/output_scores.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/core/utf8.h"
#include "host/tool_api/runtime.h"

/* A run's record must stay within what mgpu reads back, so it lists no more than the worst. */
enum { MAX_ALL_PRINTED = 24, WORST_PRINTED = 10, MAX_RECORDED = 10000 };

/* ---- Names ---- */

static void copy_printable(const char *text, output_name *name) {
    char *to = name->text;
    for (size_t left = strlen(text), bytes; left > 0; text += bytes, left -= bytes) {
        bytes = mgpu_utf8_character(text, left);
        const uint32_t code = bytes ? mgpu_utf8_decode(text, bytes) : 0;
        if (to + bytes + sizeof "?..." > name->text + sizeof name->text) {
            to = stpcpy(to, "...");
            break;
        }
        const bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
        to = is_control ? stpcpy(to, "?") : mempcpy(to, text, bytes);
        bytes += bytes == 0;
    }
    *to = '\0';
}

output_name output_name_of(const mgpu_schema *schema, const mgpu_model *model, int64_t index) {
    char text[256];
    snprintf(text, sizeof text, "output_%" PRId64, index);
    const char *given = mgpu_name_at(schema->targets, index);
    const mgpu_column_range *r;
    for (int i = 0; !given && (r = mgpu_model_range(model, MGPU_SIDE_TARGETS, i)); i++) {
        if (index == r->first && r->count == 1)
            given = r->name;
        else if (index >= r->first && index < r->first + r->count)
            snprintf(text, sizeof text, "%.200s_%" PRId64, r->name, index - r->first);
    }
    output_name name;
    copy_printable(given && *given ? given : text, &name);
    return name;
}

mgpu_status output_names_log(mgpu_events *events, const mgpu_schema *schema,
                             const mgpu_model *model) {
    const int64_t count = mgpu_min(mgpu_model_describe(model)->outputs, MGPU_MAX_TAGGED_OUTPUTS);
    output_name *names = calloc((size_t)count, sizeof *names);
    if (!names)
        return MGPU_OUT_OF_MEMORY("the outputs' names");
    mgpu_text texts[MGPU_MAX_TAGGED_OUTPUTS];
    for (int64_t i = 0; i < count; i++) {
        names[i] = output_name_of(schema, model, i);
        texts[i] = mgpu_text_of(names[i].text);
    }
    const mgpu_status status = mgpu_events_name_outputs(events, texts, count);
    free(names);
    return status;
}

/* ---- Order ---- */

static int64_t count_of(const mgpu_model *model) {
    return mgpu_model_output_scores(model, 0) ? mgpu_model_describe(model)->outputs : 0;
}

static int worst_first(const void *left, const void *right, void *model) {
    const int64_t i = *(const int64_t *)left, j = *(const int64_t *)right;
    const double a = mgpu_output_merit(mgpu_model_output_scores(model, i));
    const double b = mgpu_output_merit(mgpu_model_output_scores(model, j));
    return a != b ? (a > b) - (a < b) : (i > j) - (i < j);
}

int64_t *outputs_by_merit(const mgpu_model *model) {
    const int64_t count = count_of(model);
    int64_t *order = calloc((size_t)count + 1, sizeof *order);
    for (int64_t i = 0; order && i < count; i++)
        order[i] = i;
    if (order)
        qsort_r(order, (size_t)count, sizeof *order, worst_first, (void *)model);
    return order;
}

/* ---- Lines ---- */

worst_field output_scores_worst(const mgpu_schema *schema, const mgpu_model *model) {
    worst_field field = {""};
    const int64_t worst = mgpu_model_worst_output(model);
    const mgpu_output_scores *s = mgpu_model_output_scores(model, worst);
    if (s && count_of(model) > 1)
        snprintf(field.text, sizeof field.text,
                 isnan(s->accuracy) ? "  worst R^2 %#.5g (%s)" : "  worst accuracy %.4f (%s)",
                 isnan(s->accuracy) ? s->r_squared : s->accuracy,
                 output_name_of(schema, model, worst).text);
    return field;
}

/* The name comes last, so that the columns line up whatever its script. */
static void print_row(console *c, const mgpu_output_scores *s, const char *name) {
    if (!isnan(s->accuracy))
        console_line(c, "%10.4f  %s", s->accuracy, name);
    else if (s->deviation == 0)
        console_line(c, "%10s %#12.5g %#12.5g %12s  %s", "-", s->rmse, s->bias, "constant", name);
    else
        console_line(c, "%#10.5g %#12.5g %#12.5g %#12.5g  %s", s->r_squared, s->rmse, s->bias,
                     s->deviation, name);
}

static void print_distribution(console *c, const mgpu_model *model, const int64_t *order) {
    const int64_t count = count_of(model);
    int64_t varying = count;
    while (varying > 0 && mgpu_model_output_scores(model, order[varying - 1])->deviation == 0)
        varying--;
    double quartiles[3];
    for (int i = 0; i < 3; i++)
        quartiles[i] =
            mgpu_output_merit(mgpu_model_output_scores(model, order[varying * (i + 1) / 4]));
    if (varying > 0)
        console_line(c,
                     "the worst %d of %" PRId64
                     " outputs; the quartiles of all are %#.5g, %#.5g and %#.5g",
                     WORST_PRINTED, count, quartiles[0], quartiles[1], quartiles[2]);
    if (varying < count)
        console_line(c,
                     "%" PRId64 " of the %" PRId64
                     " outputs have a constant target, and so are not ranked",
                     count - varying, count);
}

mgpu_status output_scores_print(console *c, const mgpu_schema *schema, const mgpu_model *model,
                                bool all) {
    const int64_t count = count_of(model);
    if (count < 2)
        return MGPU_OK;
    int64_t *order = NULL;
    if (!all && count > MAX_ALL_PRINTED && !(order = outputs_by_merit(model)))
        return MGPU_OUT_OF_MEMORY("the scores");
    if (order)
        print_distribution(c, model, order);
    if (isnan(mgpu_model_output_scores(model, 0)->accuracy))
        console_line(c, "%10s %12s %12s %12s  output", "R^2", "RMSE", "bias", "deviation");
    else
        console_line(c, "%10s  output", "accuracy");
    for (int64_t i = 0; i < (order ? WORST_PRINTED : count); i++) {
        const int64_t index = order ? order[i] : i;
        print_row(c, mgpu_model_output_scores(model, index),
                  output_name_of(schema, model, index).text);
    }
    free(order);
    return MGPU_OK;
}

/* ---- JSON ---- */

static json_t *output_json(const mgpu_schema *schema, const mgpu_model *model, int64_t index) {
    const mgpu_output_scores *s = mgpu_model_output_scores(model, index);
    /* clang-format off */
    return json_pack("{s:I, s:s, s:o, s:o, s:o, s:o, s:o}",
        "index", (json_int_t)index,
        "name", output_name_of(schema, model, index).text,
        "r_squared", mgpu_json_number(s->r_squared),
        "rmse", mgpu_json_number(s->rmse),
        "bias", mgpu_json_number(s->bias),
        "deviation", mgpu_json_number(s->deviation),
        "accuracy", mgpu_json_number(s->accuracy));
    /* clang-format on */
}

json_t *output_scores_json(const mgpu_schema *schema, const mgpu_model *model) {
    const int64_t count = count_of(model);
    int64_t *order = NULL;
    if (count > MAX_RECORDED && !(order = outputs_by_merit(model)))
        return NULL;
    json_t *list = count > 0 ? json_array() : json_null();
    for (int64_t i = 0; list && i < mgpu_min(count, MAX_RECORDED); i++) {
        if (json_array_append_new(list, output_json(schema, model, order ? order[i] : i)) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    free(order);
    return list;
}
