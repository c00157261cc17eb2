/* A report's learning curves. */
#include <math.h>
#include <stdlib.h>

#include "host/tool_api/checkpoints.h"
#include "tools/mgpu_eval/chart.h"
#include "tools/mgpu_eval/report_parts.h"

enum { MAX_CURVES = 3, MAX_DOTS = 40 };

typedef struct curve {
    const char *tag, *label, *colour;
} curve;

typedef struct plot {
    const char *title;
    bool is_log;
    bool is_setting; /* and so left out if it never changes */
    double floor;    /* the axis goes no lower, so that a bad start leaves room for the rest */
    curve curves[MAX_CURVES];
} plot;

/* clang-format off */
static const plot plots[] = {
    {"Loss", true, false, -INFINITY,
     {{"train/loss", "training", "a"}, {"validation/loss", "validation", "b"}, {"test/loss", "test", "c"}}},
    {"Accuracy", false, false, 0,
     {{"train/accuracy", "training", "a"}, {"validation/accuracy", "validation", "b"},
      {"test/accuracy", "test", "c"}}},
    {"R&#178;", false, false, -1,
     {{"validation/r_squared", "validation", "b"}, {"test/r_squared", "test", "c"},
      {"test/worst_r_squared", "worst output", "d"}}},
    {"Learning rate", true, true, 0, {{"learning_rate", "learning rate", "a"}}},
};
/* clang-format on */

enum { PLOTS = sizeof plots / sizeof *plots };

/* A value that is not finite leaves a gap. */
static void draw_curve(const chart *c, const mgpu_scalar_history *h, const char *colour) {
    html(c->page, "<path class=\"%s\" stroke-width=\"1.5\" d=\"", colour);
    for (int i = 0; i < h->count; i++) {
        const mgpu_history_point p = h->points[i];
        const bool joins = i > 0 && isfinite(h->points[i - 1].value);
        if (isfinite(p.value))
            html(c->page, "%c%.1f %.1f", joins ? 'L' : 'M', chart_x(c, (double)p.step),
                 chart_y(c, p.value));
    }
    html(c->page, "\"/>");
    for (int i = 0; i < h->count && h->count <= MAX_DOTS; i++)
        if (isfinite(h->points[i].value))
            html(c->page, "<circle class=\"solid %s\" r=\"2.2\" cx=\"%.1f\" cy=\"%.1f\"/>", colour,
                 chart_x(c, (double)h->points[i].step), chart_y(c, h->points[i].value));
}

static void draw_plot(mgpu_buffer *page, const plot *p, const mgpu_scalar_history *histories,
                      int64_t step) {
    chart c = {.page = page, .width = 400, .height = 280, .x = axis_for("step"), .y = axis_for("")};
    for (const mgpu_scalar_history *h = histories; h < histories + MAX_CURVES; h++) {
        for (int i = 0; i < h->count; i++) {
            axis_take(&c.x, (double)h->points[i].step);
            axis_take(&c.y, h->points[i].value);
        }
    }
    if (c.y.low > c.y.high || (c.y.low == c.y.high && p->is_setting))
        return;
    axis_take(&c.x, 0);
    axis_take(&c.x, (double)step);
    c.x.counts = true;
    c.y.is_log = p->is_log;
    c.y.low = c.y.high > p->floor ? fmax(c.y.low, p->floor) : c.y.low;
    axis_pad(&c.x);
    axis_pad(&c.y);
    html(page, "<figure><h3>%s</h3><p>", p->title);
    for (int i = 0; i < MAX_CURVES; i++)
        if (histories[i].count > 0)
            chart_key(page, p->curves[i].colour, p->curves[i].label);
    html(page, "</p>");
    chart_begin(&c, p->title);
    chart_guide(&c, (double)step, c.y.low, (double)step, c.y.high);
    for (int i = 0; i < MAX_CURVES; i++)
        if (histories[i].count > 0)
            draw_curve(&c, &histories[i], p->curves[i].colour);
    chart_end(&c);
    html(page, "</figure>\n");
}

static mgpu_status read_histories(const char *folder, mgpu_scalar_history (*histories)[MAX_CURVES],
                                  bool *any) {
    if (!histories)
        return MGPU_OUT_OF_MEMORY("the learning curves");
    for (int i = 0; i < PLOTS; i++)
        for (int j = 0; j < MAX_CURVES; j++)
            histories[i][j].tag = plots[i].curves[j].tag ? plots[i].curves[j].tag : "";
    MGPU_TRY(mgpu_scalar_history_read(folder, *histories, PLOTS * MAX_CURVES));
    for (int j = 0; j < MAX_CURVES; j++)
        *any |= histories[0][j].count > 0;
    return MGPU_OK;
}

void report_curves(mgpu_buffer *page, const char *folder, int64_t step) {
    mgpu_scalar_history(*histories)[MAX_CURVES] = calloc(PLOTS, sizeof *histories);
    bool any = false;
    html(page, "<h2>Learning curves</h2>\n<p>");
    if (read_histories(folder, histories, &any) != MGPU_OK) {
        html(page, "There are none, as the event log cannot be read: ");
        html_text(page, mgpu_last_error(), 400);
        html(page, ".</p>\n");
    } else if (!any) {
        html(page, "There are none, as the run's folder has no event log.</p>\n");
    } else {
        html(page,
             "From the run's event log, and so on the run's own data. The dashed line is this "
             "checkpoint.</p>\n<div class=\"grid\">\n");
        for (int i = 0; i < PLOTS; i++)
            draw_plot(page, &plots[i], histories[i], step);
        html(page, "</div>\n");
    }
    free(histories);
}
