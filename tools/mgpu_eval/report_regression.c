/* A report's table of outputs, parity plots and histograms of errors. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "tools/common/output_scores.h"
#include "tools/mgpu_eval/chart.h"
#include "tools/mgpu_eval/report_parts.h"

enum {
    MAX_ALL_PLOTTED = 24,
    WORST_PLOTTED = 12,
    CELLS = 96, /* a side of a parity plot, which counts the rows in each, and so shows them all */
    SHADES = 6,
    BINS = 41
};

/* A histogram spans so many times the RMSE on each side, or else a few outliers would squeeze it.
 */
static const double histogram_reach = 4;

typedef struct output_errors {
    axis range; /* of its targets and predictions */
    double absolute_sum, largest;
    int64_t non_finite;
} output_errors;

typedef struct panel {
    int64_t output;
    double reach;                /* of the histogram, on each side of 0 */
    int64_t cells[CELLS][CELLS]; /* by target, then by prediction */
    int64_t bins[BINS], beyond;
} panel;

typedef struct regression {
    mgpu_buffer *page;
    const scored_rows *rows;
    int64_t outputs, plotted;
    int64_t *order; /* from the worst */
    output_errors *errors;
    panel *panels;
} regression;

static const mgpu_output_scores *scores_of(const regression *r, int64_t output) {
    return mgpu_model_output_scores(r->rows->model, output);
}

/* ---- Counting ---- */

static void measure_row(void *context, const double *outputs, const double *targets) {
    const regression *r = context;
    for (int64_t i = 0; i < r->outputs; i++) {
        output_errors *e = &r->errors[i];
        const double error = fabs(outputs[i] - targets[i]);
        e->non_finite += !isfinite(error);
        e->absolute_sum += error;
        e->largest = isfinite(error) ? fmax(e->largest, error) : e->largest;
        axis_take(&e->range, targets[i]);
        axis_take(&e->range, outputs[i]);
    }
}

static int bin_of(double value, double low, double high, int bins) {
    return (int)fmin(fmax((value - low) / (high - low) * bins, 0), bins - 1);
}

static void count_row(void *context, const double *outputs, const double *targets) {
    const regression *r = context;
    for (panel *p = r->panels; p < r->panels + r->plotted; p++) {
        const double target = targets[p->output], prediction = outputs[p->output];
        const axis *a = &r->errors[p->output].range;
        if (!isfinite(prediction - target))
            continue;
        p->cells[bin_of(target, a->low, a->high, CELLS)]
                [bin_of(prediction, a->low, a->high, CELLS)]++;
        if (fabs(prediction - target) > p->reach)
            p->beyond++;
        else
            p->bins[bin_of(prediction - target, -p->reach, p->reach, BINS)]++;
    }
}

static mgpu_status count(regression *r) {
    for (int64_t i = 0; i < r->outputs; i++)
        r->errors[i].range = axis_for("target");
    MGPU_TRY(scored_rows_visit(r->rows, measure_row, r));
    for (int64_t i = 0; i < r->plotted; i++) {
        panel *p = &r->panels[i];
        p->output = r->plotted < r->outputs ? r->order[i] : i;
        output_errors *e = &r->errors[p->output];
        axis_pad(&e->range);
        p->reach = fmin(e->largest, histogram_reach * scores_of(r, p->output)->rmse);
        p->reach = p->reach > 0 ? p->reach : 1;
    }
    return scored_rows_visit(r->rows, count_row, r);
}

/* ---- The table ---- */

static void write_name(const regression *r, int64_t output) {
    html_name(r->page, output_name_of(r->rows->schema, r->rows->model, output).text);
}

static void write_table_row(const regression *r, int64_t output) {
    const mgpu_output_scores *s = scores_of(r, output);
    const output_errors *e = &r->errors[output];
    html(r->page, "<tr><th>");
    write_name(r, output);
    html(r->page, "</th>");
    if (s->deviation == 0)
        html(r->page, "<td>constant target</td>");
    else
        html_bar_cell(r->page, s->r_squared);
    const double values[] = {s->rmse, e->absolute_sum / (double)r->rows->scores.rows,
                             e->non_finite ? INFINITY : e->largest, s->bias, s->deviation};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        html(r->page, "<td>%s</td>", html_real(values[i]).text);
    html(r->page, "</tr>\n");
}

static void write_table(const regression *r) {
    const int64_t listed = mgpu_min(r->outputs, MAX_TABLE_ROWS);
    const bool ranked = r->plotted < r->outputs;
    html(r->page,
         "<h2>Scores for each output</h2>\n<p>In your units. An error is prediction &#8722; "
         "target, the bias their mean, and the deviation that of the targets.");
    if (listed < r->outputs)
        html(r->page, " These are the worst %" PRId64 " of %s.", listed,
             html_count(r->outputs).text);
    else if (ranked)
        html(r->page, " The worst come first.");
    html(r->page, "</p>\n<div class=\"table\"><table "
                  "id=\"outputs\"><thead><tr><th>Output</th><th>R&#178;</th>"
                  "<th>RMSE</th><th>Mean |error|</th><th>Largest |error|</th><th>Bias</th>"
                  "<th>Deviation</th></tr></thead><tbody>\n");
    for (int64_t i = 0; i < listed; i++)
        write_table_row(r, ranked ? r->order[i] : i);
    html(r->page, "</tbody></table></div>\n");
}

/* ---- The plots ---- */

/* By the logarithm of the count, so that a lone row still shows. */
static int shade_of(int64_t count, int64_t most) {
    return count == 0 ? -1 : (int)((SHADES - 1) * log((double)count) / log((double)most + 1) + 0.5);
}

/* A dot is a line of no length with round ends, in units of cells. */
static void draw_cells(const chart *c, const panel *p) {
    int64_t most = 0;
    for (int x = 0; x < CELLS; x++)
        for (int y = 0; y < CELLS; y++)
            most = mgpu_max(most, p->cells[x][y]);
    html(c->page,
         "<g class=\"a\" stroke-width=\"%g\" transform=\"translate(%g %g) scale(%g %g) "
         "translate(.5 .5)\">",
         most < 8 ? 2.0 : 1.4, c->left, c->bottom, (c->right - c->left) / CELLS,
         (c->top - c->bottom) / CELLS);
    for (int shade = 0; shade < SHADES; shade++) {
        html(c->page, "<path opacity=\"%.2f\" d=\"",
             most < 8 ? 0.6 + 0.08 * shade : 0.25 + 0.15 * shade);
        for (int x = 0; x < CELLS; x++)
            for (int y = 0; y < CELLS; y++)
                if (shade_of(p->cells[x][y], most) == shade)
                    html(c->page, "M%d %dh0", x, y);
        html(c->page, "\"/>");
    }
    html(c->page, "</g>");
}

static void draw_parity(const regression *r, const panel *p) {
    const axis range = r->errors[p->output].range;
    chart c = {.page = r->page, .width = 300, .height = 280, .x = range, .y = range};
    c.y.label = "prediction";
    chart_begin(&c, "Parity plot");
    draw_cells(&c, p);
    chart_guide(&c, range.low, range.low, range.high, range.high);
    chart_end(&c);
}

static void draw_histogram(const regression *r, const panel *p) {
    chart c = {.page = r->page,
               .width = 300,
               .height = 280,
               .x = {"prediction &#8722; target", -p->reach, p->reach, false, false},
               .y = {"rows", 0, 1, false, true}};
    for (int i = 0; i < BINS; i++)
        axis_take(&c.y, 1.05 * (double)p->bins[i]);
    chart_begin(&c, "Histogram of errors");
    const double width = (c.right - c.left) / BINS;
    html(c.page, "<path class=\"solid a\" d=\"");
    for (int i = 0; i < BINS; i++)
        if (p->bins[i] > 0) /* with a height that shows */
            html(c.page, "M%.1f %gV%.1fh%.1fV%gz", c.left + i * width + 0.4, c.bottom,
                 fmin(chart_y(&c, (double)p->bins[i]), c.bottom - 1), width - 0.8, c.bottom);
    html(c.page, "\"/>");
    chart_guide(&c, 0, 0, 0, c.y.high);
    chart_end(&c);
}

static void write_panel(const regression *r, const panel *p) {
    const mgpu_output_scores *s = scores_of(r, p->output);
    const int64_t non_finite = r->errors[p->output].non_finite;
    html(r->page, "<figure><h3>");
    write_name(r, p->output);
    html(r->page, "</h3><p>R&#178; %s &#183; RMSE %s &#183; bias %s",
         html_real(s->deviation == 0 ? NAN : s->r_squared).text, html_real(s->rmse).text,
         html_real(s->bias).text);
    if (p->beyond > 0)
        html(r->page, " &#183; rows beyond the histogram: %s", html_count(p->beyond).text);
    if (non_finite > 0)
        html(r->page, " &#183; <span class=\"d\">predictions that are not finite: %s</span>",
             html_count(non_finite).text);
    html(r->page, "</p>");
    draw_parity(r, p);
    draw_histogram(r, p);
    html(r->page, "</figure>\n");
}

static mgpu_status write_sections(regression *r) {
    MGPU_TRY(count(r));
    if (r->plotted < r->outputs)
        report_profile(r->page, r->rows);
    write_table(r);
    html(r->page, "<h2>Predictions against targets</h2>\n<p>");
    if (r->plotted < r->outputs)
        html(r->page, "The worst %" PRId64 " outputs. ", r->plotted);
    html(r->page,
         "Every test row is in the parity plot, and a stronger dot stands for more of them. A "
         "perfect prediction lies on the dashed line.</p>\n<div class=\"grid pairs\">\n");
    for (int64_t i = 0; i < r->plotted; i++)
        write_panel(r, &r->panels[i]);
    html(r->page, "</div>\n");
    return MGPU_OK;
}

mgpu_status report_regression(mgpu_buffer *page, const scored_rows *rows) {
    regression r = {
        .page = page, .rows = rows, .outputs = mgpu_model_describe(rows->model)->outputs};
    r.plotted = r.outputs > MAX_ALL_PLOTTED ? WORST_PLOTTED : r.outputs;
    r.order = outputs_by_merit(rows->model);
    r.errors = calloc((size_t)r.outputs, sizeof *r.errors);
    r.panels = calloc((size_t)r.plotted, sizeof *r.panels);
    const mgpu_status status =
        r.order && r.errors && r.panels ? write_sections(&r) : MGPU_OUT_OF_MEMORY("the report");
    free(r.panels);
    free(r.errors);
    free(r.order);
    return status;
}
