/* A report's profile: the scores of many outputs, against their order. */
#include <math.h>

#include "host/core/sizes.h"
#include "host/tool_api/runtime.h"
#include "tools/common/output_variables.h"
#include "tools/mgpu_eval/chart.h"
#include "tools/mgpu_eval/report_parts.h"

enum { MAX_POINTS = 500 };

/* An R squared below this is drawn at it, or one such output would flatten all the others. */
static const double lowest_r_squared = -1;

typedef struct profile {
    mgpu_buffer *page;
    const scored_rows *rows;
    int64_t outputs;
    int count;
    int64_t shown[MAX_POINTS]; /* outputs: of too many, the worst of each span of neighbours */
    output_variables variables;
} profile;

typedef struct series {
    const char *label, *colour;
    double (*value)(const mgpu_output_scores *s); /* NaN leaves a gap */
} series;

static const mgpu_output_scores *scores_of(const profile *p, int64_t output) {
    return mgpu_model_output_scores(p->rows->model, output);
}

static output_name name_of(const profile *p, int64_t output) {
    return output_name_of(p->rows->schema, p->rows->model, output);
}

static void choose_points(profile *p) {
    const int64_t span = mgpu_ceil_div(p->outputs, MAX_POINTS);
    for (int64_t i = 0; i < p->outputs; i++) {
        if (i % span == 0)
            p->shown[p->count++] = i;
        else if (mgpu_output_merit(scores_of(p, i)) <
                 mgpu_output_merit(scores_of(p, p->shown[p->count - 1])))
            p->shown[p->count - 1] = i;
    }
}

static void draw_variables(const profile *p, const chart *c) {
    for (int v = 0; v < p->variables.count && p->variables.count > 1; v++) {
        const double begin = (double)p->variables.starts[v] - 0.5,
                     end = (double)p->variables.starts[v + 1] - 0.5;
        if (v > 0)
            chart_guide(c, begin, c->y.low, begin, c->y.high);
        const int room = (int)((chart_x(c, end) - chart_x(c, begin)) / 8) - 1;
        if (room < 1)
            continue;
        html(p->page, "<text text-anchor=\"middle\" font-weight=\"600\" x=\"%.1f\" y=\"%g\">",
             chart_x(c, (begin + end) / 2), c->top - 5);
        html_text(
            p->page,
            output_variable_name(p->rows->schema, p->rows->model, p->variables.starts[v]).text,
            room);
        html(p->page, "</text>");
    }
}

/* The line breaks between variables. Only the first series of a page names its dots, for size. */
static void draw_series(const profile *p, const chart *c, const series *s, bool names_dots) {
    html(p->page, "<g class=\"%s\"><path opacity=\".5\" d=\"", s->colour);
    bool joins = false;
    for (int i = 0, v = 1; i < p->count; i++) {
        const double value = s->value(scores_of(p, p->shown[i]));
        for (; p->shown[i] >= p->variables.starts[v]; v++)
            joins = false;
        if (!isnan(value))
            html(p->page, "%c%.1f %.1f", joins ? 'L' : 'M', chart_x(c, (double)p->shown[i]),
                 chart_y(c, value));
        joins = !isnan(value);
    }
    html(p->page, "\"/>");
    for (int i = 0; i < p->count; i++) {
        const double value = s->value(scores_of(p, p->shown[i]));
        if (isnan(value))
            continue;
        html(p->page, "<circle class=\"solid\" r=\"%g\" cx=\"%.1f\" cy=\"%.1f\">",
             p->count > 200 ? 1.8 : 2.6, chart_x(c, (double)p->shown[i]), chart_y(c, value));
        if (names_dots) {
            html(p->page, "<title>");
            html_text(p->page, name_of(p, p->shown[i]).text, 60);
            html(p->page, ": %s</title>", html_real(scores_of(p, p->shown[i])->r_squared).text);
        }
        html(p->page, "</circle>");
    }
    html(p->page, "</g>");
}

static double r_squared_of(const mgpu_output_scores *s) {
    return s->deviation == 0 ? NAN : fmax(s->r_squared, lowest_r_squared);
}

static double rmse_of(const mgpu_output_scores *s) {
    return s->deviation > 0 && s->rmse > 0 ? s->rmse : NAN;
}

static double deviation_of(const mgpu_output_scores *s) {
    return s->deviation > 0 ? s->deviation : NAN;
}

static double relative_bias_of(const mgpu_output_scores *s) {
    return s->deviation > 0 ? s->bias / s->deviation : NAN;
}

/* `y` has the value that the axis must reach, if any. */
static void draw_plot(const profile *p, const char *title, axis y, const series *list, int count) {
    chart c = {
        .page = p->page, .width = 1100, .height = 250, .x = axis_for("output, from 0"), .y = y};
    c.x.low = -1;
    c.x.high = (double)p->outputs;
    c.x.counts = true;
    html(p->page, "<figure><h3>%s</h3><p>", title);
    for (const series *s = list; s < list + count; s++) {
        for (int i = 0; i < p->count; i++)
            axis_take(&c.y, s->value(scores_of(p, p->shown[i])));
        if (count > 1)
            chart_key(p->page, s->colour, s->label);
    }
    html(p->page, "</p>");
    axis_pad(&c.y);
    chart_begin(&c, title);
    draw_variables(p, &c);
    for (const series *s = list; s < list + count; s++)
        draw_series(p, &c, s, s->value == r_squared_of);
    chart_end(&c);
    html(p->page, "</figure>\n");
}

void report_profile(mgpu_buffer *page, const scored_rows *rows) {
    profile p = {.page = page, .rows = rows, .outputs = mgpu_model_describe(rows->model)->outputs};
    choose_points(&p);
    p.variables = output_variables_of(p.rows->schema, p.rows->model);
    html(
        page,
        "<h2>Profile over the outputs</h2>\n<p>Outputs with a constant target are left out, and an "
        "R&#178; below %g is drawn there.%s</p>\n<div class=\"grid stack\">\n",
        lowest_r_squared,
        p.count < p.outputs ? " Each dot is the output with the worst R&#178; among its neighbours."
                            : "");
    static const series r_squared = {"", "a", r_squared_of}, bias = {"", "a", relative_bias_of};
    static const series sizes[] = {{"deviation of the targets", "c", deviation_of},
                                   {"RMSE", "a", rmse_of}};
    draw_plot(&p, "R&#178;", (axis){"", 1, 1, false, false}, &r_squared, 1);
    draw_plot(&p, "Errors, in your units", (axis){"", INFINITY, -INFINITY, true, false}, sizes, 2);
    draw_plot(&p, "Bias, in deviations of the targets", (axis){"", 0, 0, false, false}, &bias, 1);
    html(page, "</div>\n");
}
