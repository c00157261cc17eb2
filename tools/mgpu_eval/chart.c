#include "tools/mgpu_eval/chart.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TICKS = 16, CHARACTER_WIDTH = 7 };

/* ---- Axes ---- */

axis axis_for(const char *label) {
    return (axis){.label = label, .low = INFINITY, .high = -INFINITY};
}

void axis_take(axis *a, double value) {
    if (!isfinite(value))
        return;
    a->low = fmin(a->low, value);
    a->high = fmax(a->high, value);
}

void axis_pad(axis *a) {
    if (a->low > a->high)
        a->low = a->high = 0;
    a->is_log = a->is_log && a->low > 0 && a->high >= 8 * a->low;
    if (a->is_log) {
        const double factor = pow(a->high / a->low, 0.03);
        a->low /= factor;
        a->high *= factor;
        return;
    }
    const double size = fmax(fabs(a->low), fabs(a->high)), range = a->high - a->low;
    const double room = range > 1e-12 * size ? 0.03 * range : size > 0 ? 0.05 * size : 1;
    a->low -= room;
    a->high += room;
}

/* From 0 to 1. */
static double place_on(const axis *a, double value) {
    const double place = a->is_log ? log(value / a->low) / log(a->high / a->low)
                                   : (value - a->low) / (a->high - a->low);
    return fmin(fmax(place, 0), 1);
}

double chart_x(const chart *c, double value) {
    return c->left + place_on(&c->x, value) * (c->right - c->left);
}

double chart_y(const chart *c, double value) {
    return c->bottom - place_on(&c->y, value) * (c->bottom - c->top);
}

/* ---- Ticks ---- */

typedef struct ticks {
    int count;
    int longest; /* label, in characters */
    double values[MAX_TICKS];
    char labels[MAX_TICKS][32];
} ticks;

static void add_tick(ticks *t, const axis *a, double value, int digits) {
    if (t->count == MAX_TICKS || value < a->low || value > a->high)
        return;
    const int length = snprintf(t->labels[t->count], sizeof *t->labels, "%.*g", digits, value);
    t->longest = length > t->longest ? length : t->longest;
    t->values[t->count++] = value;
}

/* At most `most` + 1, at multiples of 1, 2 or 5 times a power of ten. */
static ticks even_ticks(const axis *a, int most) {
    const double least = fmax((a->high - a->low) / most, a->counts),
                 power = pow(10, floor(log10(least)));
    const double step = power * (least <= power       ? 1
                                 : least <= 2 * power ? 2
                                 : least <= 5 * power ? 5
                                                      : 10);
    const double magnitude = floor(log10(fmax(fabs(a->low), fabs(a->high))));
    const double needed = magnitude - floor(log10(step)) + 1; /* to tell two ticks apart */
    const double digits = magnitude < 6 ? fmax(needed, magnitude + 1) : needed;
    ticks t = {0};
    for (int i = 0; i <= most; i++)
        add_tick(&t, a, (ceil(a->low / step) + i) * step + 0.0, (int)fmin(fmax(digits, 1), 17));
    return t;
}

static ticks log_ticks(const axis *a, int most) {
    const int first = (int)floor(log10(a->low)), decades = (int)ceil(log10(a->high)) - first;
    const double span = log10(a->high / a->low);
    ticks t = {0};
    for (int i = 0; i <= decades; i += (int)ceil(span / most)) {
        add_tick(&t, a, pow(10, first + i), 4);
        if (3 * span <= most + 2) {
            add_tick(&t, a, 2 * pow(10, first + i), 4);
            add_tick(&t, a, 5 * pow(10, first + i), 4);
        }
    }
    return t;
}

static ticks ticks_of(const axis *a, int most) {
    return a->is_log ? log_ticks(a, most) : even_ticks(a, most);
}

static bool are_crowded(const chart *c, const ticks *t) {
    return t->count > 1 && chart_x(c, t->values[1]) - chart_x(c, t->values[0]) <
                               fmax(t->longest + 1, 6) * CHARACTER_WIDTH;
}

/* As many as their labels have room for, but two at least, or there would be no scale. */
static ticks ticks_across(const chart *c) {
    ticks t = ticks_of(&c->x, MAX_TICKS - 4);
    for (int most = MAX_TICKS - 5; most >= 2 && are_crowded(c, &t); most--) {
        const ticks fewer = ticks_of(&c->x, most);
        t = fewer.count >= 2 ? fewer : t;
    }
    if (t.count > 2 && are_crowded(c, &t)) {
        t.values[1] = t.values[t.count - 1];
        memcpy(t.labels[1], t.labels[t.count - 1], sizeof *t.labels);
        t.count = 2;
    }
    return t;
}

/* ---- The frame ---- */

static void draw_ticks(const chart *c, const ticks *x, const ticks *y) {
    html(c->page, "<path class=\"rule\" d=\"M%g %gH%gV%gH%gz", c->left, c->top, c->right, c->bottom,
         c->left);
    for (int i = 0; i < x->count; i++)
        html(c->page, "M%.1f %gV%g", chart_x(c, x->values[i]), c->top, c->bottom);
    for (int i = 0; i < y->count; i++)
        html(c->page, "M%g %.1fH%g", c->left, chart_y(c, y->values[i]), c->right);
    html(c->page, "\"/><g text-anchor=\"end\">");
    for (int i = 0; i < y->count; i++)
        html(c->page, "<text x=\"%g\" y=\"%.1f\">%s</text>", c->left - 5,
             chart_y(c, y->values[i]) + 4, y->labels[i]);
    html(c->page, "</g><g text-anchor=\"middle\">");
    for (int i = 0; i < x->count; i++) {
        const double half = (double)strlen(x->labels[i]) * CHARACTER_WIDTH / 2;
        html(c->page, "<text x=\"%.1f\" y=\"%g\">%s</text>",
             fmin(chart_x(c, x->values[i]), c->width - half), c->bottom + 15, x->labels[i]);
    }
    html(c->page, "</g>");
}

void chart_begin(chart *c, const char *description) {
    const bool is_wide = c->width > 2 * c->height; /* those line up, and have labels above */
    const ticks y = ticks_of(&c->y, 6);
    c->left = 24 + CHARACTER_WIDTH * fmax(y.longest, is_wide ? 6 : 3);
    c->right = c->width - 12;
    c->top = is_wide ? 20 : 10;
    c->bottom = c->height - 38;
    const ticks x = ticks_across(c);
    html(c->page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">", c->width, c->height,
         description);
    draw_ticks(c, &x, &y);
    html(c->page,
         "<g text-anchor=\"middle\"><text x=\"%g\" y=\"%d\">%s</text>"
         "<text transform=\"translate(11 %g) rotate(-90)\">%s</text></g>",
         (c->left + c->right) / 2, c->height - 5, c->x.label, (c->top + c->bottom) / 2, c->y.label);
}

void chart_end(const chart *c) {
    html(c->page, "</svg>");
}

void chart_guide(const chart *c, double x1, double y1, double x2, double y2) {
    html(c->page, "<path class=\"guide\" d=\"M%.1f %.1fL%.1f %.1f\"/>", chart_x(c, x1),
         chart_y(c, y1), chart_x(c, x2), chart_y(c, y2));
}

void chart_key(mgpu_buffer *page, const char *colour, const char *label) {
    html(page, "<span class=\"key\"><span class=\"%s\">&#9679;</span> %s</span> ", colour, label);
}
