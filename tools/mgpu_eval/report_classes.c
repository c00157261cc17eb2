/* A report's confusion matrix, and its tables of right and wrong answers. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/tool_api/runtime.h"
#include "tools/common/output_scores.h"
#include "tools/mgpu_eval/report_parts.h"

enum { MAX_MATRIX_CLASSES = 30, MAX_MATRIX_NAME = 24, MAX_UPRIGHT_NAME = 4 };

/* Of a class, or of an output that says yes or no. */
typedef struct tally {
    int64_t index;
    int64_t actual, predicted, both; /* rows */
} tally;

typedef struct classes {
    mgpu_buffer *page;
    const scored_rows *rows;
    int64_t outputs, count;
    double threshold; /* above which one output says yes */
    tally *tallies;
    int shown;   /* in the matrix; all other classes share one more row and column */
    int *places; /* each class's there */
    int64_t matrix[MAX_MATRIX_CLASSES + 1][MAX_MATRIX_CLASSES + 1];
} classes;

static double ratio(int64_t part, int64_t whole) {
    return whole > 0 ? (double)part / (double)whole : NAN;
}

static mgpu_status begin(classes *c, mgpu_buffer *page, const scored_rows *rows, int64_t count) {
    *c = (classes){.page = page,
                   .rows = rows,
                   .outputs = mgpu_model_describe(rows->model)->outputs,
                   .count = count,
                   .threshold = mgpu_model_outline_of(rows->model).gives_probabilities ? 0.5 : 0,
                   .tallies = calloc((size_t)count, sizeof *c->tallies),
                   .places = calloc((size_t)count, sizeof *c->places)};
    if (!c->tallies || !c->places)
        return MGPU_OUT_OF_MEMORY("the report");
    for (int64_t i = 0; i < count; i++)
        c->tallies[i].index = i;
    return MGPU_OK;
}

static mgpu_status end(classes *c, mgpu_status status) {
    free(c->tallies);
    free(c->places);
    return status;
}

/* ---- Classes ---- */

/* The first of equals, and never NaN before a number. */
static int64_t predicted_class(const classes *c, const double *outputs) {
    int64_t best = 0;
    for (int64_t i = 1; i < c->outputs; i++)
        best = outputs[i] > fmax(outputs[best], -INFINITY) ? i : best;
    return c->outputs == 1 ? outputs[0] > c->threshold : best;
}

static int64_t actual_class(const classes *c, const double *targets) {
    return c->outputs == 1 ? targets[0] > 0.5 : (int64_t)targets[0];
}

static void tally_class(void *context, const double *outputs, const double *targets) {
    const classes *c = context;
    const int64_t actual = actual_class(c, targets), predicted = predicted_class(c, outputs);
    c->tallies[actual].actual++;
    c->tallies[predicted].predicted++;
    c->tallies[actual].both += actual == predicted;
}

static void count_pair(void *context, const double *outputs, const double *targets) {
    classes *c = context;
    c->matrix[c->places[actual_class(c, targets)]][c->places[predicted_class(c, outputs)]]++;
}

static int most_missed_first(const void *left, const void *right) {
    const tally *a = left, *b = right;
    const int64_t difference = (b->actual - b->both) - (a->actual - a->both);
    return difference != 0 ? (difference > 0) - (difference < 0)
                           : (a->index > b->index) - (a->index < b->index);
}

static void choose_shown(classes *c) {
    c->shown = (int)mgpu_min(c->count, MAX_MATRIX_CLASSES);
    if (c->shown < c->count)
        qsort(c->tallies, (size_t)c->count, sizeof *c->tallies, most_missed_first);
    for (int64_t i = 0; i < c->count; i++)
        c->places[c->tallies[i].index] = (int)mgpu_min(i, c->shown);
}

/* That of the class at this place in the tallies. `number` is room for one that has none. */
static const char *class_name(const classes *c, int64_t place, html_number *number) {
    const char *name = mgpu_name_at(c->rows->schema->classes, c->tallies[place].index);
    snprintf(number->text, sizeof number->text, "%" PRId64, c->tallies[place].index);
    return name ? name : number->text;
}

static void write_heading(const classes *c, int place) {
    html_number number;
    html(c->page, "<th><bdi>");
    html_text(c->page, place < c->shown ? class_name(c, place, &number) : "(others)",
              MAX_MATRIX_NAME);
    html(c->page, "</bdi></th>");
}

/* The square root lets a small share of mistakes show. */
static void write_matrix_row(const classes *c, int row, int side) {
    int64_t total = 0;
    for (int column = 0; column < side; column++)
        total += c->matrix[row][column];
    html(c->page, "<tr>");
    write_heading(c, row);
    for (int column = 0; column < side; column++) {
        const int64_t count = c->matrix[row][column];
        const char *colour = row != column    ? "217,100,10"
                             : row < c->shown ? "33,102,196"
                                              : "128,128,128";
        if (count == 0)
            html(c->page, "<td></td>");
        else
            html(c->page,
                 "<td style=\"background:rgba(%s,%.2f)\" title=\"%.3g%% of the row\">%s</td>",
                 colour, 0.6 * sqrt(ratio(count, total)), 100 * ratio(count, total),
                 html_count(count).text);
    }
    html(c->page, "</tr>\n");
}

static void write_matrix(const classes *c) {
    const int side = c->shown + (c->shown < c->count);
    bool turned = side > c->shown;
    for (int i = 0; i < c->shown && side > 6; i++)
        turned |= strlen(class_name(c, i, &(html_number){""})) > MAX_UPRIGHT_NAME;
    html(c->page,
         "<h2>Confusion matrix</h2>\n<p>Test rows by their class, down, and by the model's "
         "answer, across. The colour shows the share of each row.");
    if (c->shown < c->count)
        html(c->page, " Of %s classes, these are the %d that were missed most often.",
             html_count(c->count).text, c->shown);
    html(c->page,
         "</p>\n<div class=\"table whole\"><table id=\"confusion\" class=\"matrix%s\"><thead><tr>"
         "<th>actual \\ predicted</th>",
         turned ? " turned" : "");
    for (int column = 0; column < side; column++)
        write_heading(c, column);
    html(c->page, "</tr></thead><tbody>\n");
    for (int row = 0; row < side; row++)
        write_matrix_row(c, row, side);
    html(c->page, "</tbody></table></div>\n");
}

static void write_class_table(const classes *c) {
    const int64_t listed = mgpu_min(c->count, MAX_TABLE_ROWS);
    html(c->page,
         "<h2>Scores for each class</h2>\n<p>Recall is the share of a class's rows that the model "
         "finds, and precision the share of its answers of that class that are right.");
    if (listed < c->count)
        html(c->page, " These are the %" PRId64 " that were missed most often.", listed);
    html(c->page,
         "</p>\n<div class=\"table\"><table id=\"classes\"><thead><tr><th>Class</th><th>Rows</th>"
         "<th>Recall</th><th>Precision</th></tr></thead><tbody>\n");
    for (int64_t i = 0; i < listed; i++) {
        const tally *t = &c->tallies[i];
        html(c->page, "<tr><th>");
        html_name(c->page, class_name(c, i, &(html_number){""}));
        html(c->page, "</th><td>%s</td>", html_count(t->actual).text);
        html_bar_cell(c->page, ratio(t->both, t->actual));
        html_bar_cell(c->page, ratio(t->both, t->predicted));
        html(c->page, "</tr>\n");
    }
    html(c->page, "</tbody></table></div>\n");
}

static mgpu_status write_classes(classes *c) {
    MGPU_TRY(scored_rows_visit(c->rows, tally_class, c));
    choose_shown(c);
    MGPU_TRY(scored_rows_visit(c->rows, count_pair, c));
    write_matrix(c);
    write_class_table(c);
    return MGPU_OK;
}

mgpu_status report_classes(mgpu_buffer *page, const scored_rows *rows) {
    classes c;
    const mgpu_status status =
        begin(&c, page, rows, mgpu_max(mgpu_model_describe(rows->model)->outputs, 2));
    return end(&c, status == MGPU_OK ? write_classes(&c) : status);
}

/* ---- Outputs that say yes or no ---- */

static void tally_answers(void *context, const double *outputs, const double *targets) {
    const classes *c = context;
    for (int64_t i = 0; i < c->count; i++) {
        const bool actual = targets[i] > 0.5, predicted = outputs[i] > c->threshold;
        c->tallies[i].actual += actual;
        c->tallies[i].predicted += predicted;
        c->tallies[i].both += actual && predicted;
    }
}

static void write_answers(const classes *c, const tally *t) {
    const int64_t rows = c->rows->scores.rows, neither = rows - t->actual - t->predicted + t->both;
    html(c->page, "<tr><th>");
    html_name(c->page, output_name_of(c->rows->schema, c->rows->model, t->index).text);
    html(c->page, "</th>");
    html_bar_cell(c->page, ratio(t->both + neither, rows));
    html(c->page, "<td>%s</td><td>%s</td>", html_real(ratio(t->both, t->actual)).text,
         html_real(ratio(t->both, t->predicted)).text);
    const int64_t counts[] = {t->both, t->actual - t->both, t->predicted - t->both, neither};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        html(c->page, "<td>%s</td>", html_count(counts[i]).text);
    html(c->page, "</tr>\n");
}

static mgpu_status write_sigmoids(classes *c) {
    MGPU_TRY(scored_rows_visit(c->rows, tally_answers, c));
    int64_t *order = outputs_by_merit(c->rows->model);
    if (!order)
        return MGPU_OUT_OF_MEMORY("the report");
    const int64_t listed = mgpu_min(c->count, MAX_TABLE_ROWS);
    html(c->page,
         "<h2>Confusion for each output</h2>\n<p>A probability or a target above 1/2 is a yes. "
         "The worst outputs come first.");
    if (listed < c->count)
        html(c->page, " These are %" PRId64 " of %s.", listed, html_count(c->count).text);
    html(c->page,
         "</p>\n<div class=\"table\"><table "
         "id=\"outputs\"><thead><tr><th>Output</th><th>Accuracy</th>"
         "<th>Recall</th><th>Precision</th><th>True yes</th><th>False no</th><th>False yes</th>"
         "<th>True no</th></tr></thead><tbody>\n");
    for (int64_t i = 0; i < listed; i++)
        write_answers(c, &c->tallies[order[i]]);
    html(c->page, "</tbody></table></div>\n");
    free(order);
    return MGPU_OK;
}

mgpu_status report_sigmoids(mgpu_buffer *page, const scored_rows *rows) {
    classes c;
    const mgpu_status status = begin(&c, page, rows, mgpu_model_describe(rows->model)->outputs);
    return end(&c, status == MGPU_OK ? write_sigmoids(&c) : status);
}
