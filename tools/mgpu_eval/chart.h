/* A chart as inline SVG: its frame, ticks and labels, and where a value lies in it. */
#ifndef MGPU_TOOLS_EVAL_CHART_H
#define MGPU_TOOLS_EVAL_CHART_H

#include "tools/mgpu_eval/html.h"

typedef struct axis {
    const char *label; /* our own text */
    double low, high;
    bool is_log; /* if `low` is above 0, and the range is wide enough to need it */
    bool counts; /* so its ticks are whole numbers */
} axis;

/* With no range yet. Each finite value that it takes widens that. */
axis axis_for(const char *label);
void axis_take(axis *a, double value);

/* Leaves a little room at both ends, and gives a range of one value some width. */
void axis_pad(axis *a);

typedef struct chart {
    /* The caller's to set. */
    mgpu_buffer *page;
    int width, height;
    axis x, y;

    double left, right, top, bottom; /* of the area within the axes */
} chart;

/* `description` is our own text, for those who cannot see the chart. */
void chart_begin(chart *c, const char *description);
void chart_end(const chart *c);

/* A value beyond an axis is put at its end. */
double chart_x(const chart *c, double value);
double chart_y(const chart *c, double value);

/* A dashed line between two points, which are given as values. */
void chart_guide(const chart *c, double x1, double y1, double x2, double y2);

/* An entry of a legend, outside the SVG. A colour is one of the style sheet's classes "a" to "d".
 */
void chart_key(mgpu_buffer *page, const char *colour, const char *label);

#endif
