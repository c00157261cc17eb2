/* Fixed shifts and positive factors at either end of the network become its statistics, which are
 * applied in double. A factor of 0 or below cannot be a deviation, and stays a node. */
#include <math.h>

#include "host/convert/onnx/terms.h"

/* factor x + shift, where x is the cell. */
typedef struct line {
    mgpu_cell x;
    double factor, shift;
} line;

static line line_of(mgpu_importer *im, const mgpu_term *map, int64_t column) {
    const int side = map->in[0].varies ? 0 : 1;
    const mgpu_cell x = mgpu_view_at(map->in[side], column);
    const double c = mgpu_cell_number(im, mgpu_view_at(map->in[1 - side], column));
    /* clang-format off */
    switch (map->function) {
    case MGPU_FUNCTION_add: return (line){x, 1, c};
    case MGPU_FUNCTION_sub: return (line){x, 1, -c};
    case MGPU_FUNCTION_mul: return (line){x, c, 0};
    default:                return (line){x, 1 / c, 0};
    }
    /* clang-format on */
}

static line compose(line outer, line inner) {
    return (line){inner.x, outer.factor * inner.factor, outer.factor * inner.shift + outer.shift};
}

static bool is_usable(line l) {
    return l.factor > 0 && isnormal(l.factor) && isnormal(1 / l.factor) &&
           isfinite(l.shift / l.factor);
}

static bool is_scaling(mgpu_importer *im, const mgpu_term *t) {
    if (t->uses == 0 || t->kind != MGPU_TERM_MAP || t->is_trained ||
        t->in[0].varies == t->in[1].varies)
        return false;
    const bool commutes = t->function == MGPU_FUNCTION_add || t->function == MGPU_FUNCTION_mul;
    const bool inverts = t->function == MGPU_FUNCTION_sub || t->function == MGPU_FUNCTION_div;
    bool is_so = commutes || (inverts && t->in[0].varies);
    for (int64_t j = 0; j < t->cols && is_so; j++)
        is_so = is_usable(line_of(im, t, j));
    return is_so;
}

/* For the scalings that follow `ends`, or any terms if that is negative: each column as a line of
 * the cell where its chain of scalings starts. NULL for the other terms. */
static line **trace(mgpu_importer *im, int32_t ends) {
    line **lines = MGPU_NEW(im, line *, im->term_count);
    for (int32_t t = 0; t < im->term_count; t++) {
        const mgpu_term *term = im->terms[t];
        if (!is_scaling(im, term))
            continue;
        lines[t] = MGPU_NEW(im, line, term->cols);
        for (int64_t j = 0; j < term->cols && lines[t]; j++) {
            const line l = line_of(im, term, j);
            lines[t][j] = lines[l.x.term] ? compose(l, lines[l.x.term][l.x.column]) : l;
            if (!is_usable(lines[t][j]) || (ends >= 0 && lines[t][j].x.term != ends))
                lines[t] = NULL;
        }
    }
    return lines;
}

static line line_at(line *const *lines, mgpu_cell cell) {
    return lines[cell.term] ? lines[cell.term][cell.column] : (line){cell, 1, 0};
}

static bool is_identity(line l) {
    return l.factor == 1 && l.shift == 0;
}

static mgpu_scaling statistics_of(mgpu_importer *im, const line *lines, int64_t count,
                                  mgpu_side side) {
    mgpu_scaling s = {MGPU_NEW(im, double, count), MGPU_NEW(im, double, count)};
    bool scales = false;
    for (int64_t j = 0; j < count; j++) {
        const line l = lines[j];
        scales |= !is_identity(l);
        s.mean[j] = side == MGPU_SIDE_INPUTS ? 0 - l.shift / l.factor : l.shift;
        s.deviation[j] = side == MGPU_SIDE_INPUTS ? 1 / l.factor : l.factor;
    }
    return scales ? s : (mgpu_scaling){0};
}

/* An input can be standardised only if all that read it get it scaled in the same way. */
typedef struct input_scalings {
    line **lines;
    line *read; /* of each input */
    enum { UNREAD, AGREED, DISPUTED } * state;
} input_scalings;

static void note_readings(mgpu_importer *im, input_scalings *s, mgpu_view *view) {
    (void)im;
    for (int64_t i = 0; i < view->count; i++) {
        const line l = line_at(s->lines, mgpu_view_at(*view, i));
        if (l.x.term != MGPU_INPUT_TERM)
            continue;
        line *read = &s->read[l.x.column];
        if (s->state[l.x.column] == UNREAD)
            *read = l, s->state[l.x.column] = AGREED;
        else if (read->factor != l.factor || read->shift != l.shift)
            *read = (line){l.x, 1, 0}, s->state[l.x.column] = DISPUTED;
    }
}

static void skip_scalings(mgpu_importer *im, input_scalings *s, mgpu_view *view) {
    if (!view->cells && !s->lines[view->term])
        return;
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, view->count);
    for (int64_t i = 0; i < view->count; i++) {
        const mgpu_cell cell = mgpu_view_at(*view, i), x = line_at(s->lines, cell).x;
        cells[i] = x.term == MGPU_INPUT_TERM && s->state[x.column] == AGREED ? x : cell;
    }
    *view = mgpu_view_of(im, cells, view->count);
}

static void for_each_reader(mgpu_importer *im, input_scalings *s, mgpu_view *outputs,
                            void (*visit)(mgpu_importer *, input_scalings *, mgpu_view *)) {
    for (int32_t t = 0; t < im->term_count; t++)
        for (int i = 0; i < MGPU_MAX_ARGUMENTS; i++)
            if (im->terms[t]->uses > 0 && !s->lines[t] && im->terms[t]->in[i].varies)
                visit(im, s, &im->terms[t]->in[i]);
    visit(im, s, outputs);
}

static mgpu_scaling take_from_inputs(mgpu_importer *im, mgpu_view *outputs) {
    const int64_t count = im->terms[MGPU_INPUT_TERM]->cols;
    input_scalings s = {trace(im, MGPU_INPUT_TERM), MGPU_NEW(im, line, count),
                        mgpu_importer_allocate(im, count, sizeof *s.state)};
    for (int64_t j = 0; j < count; j++)
        s.read[j].factor = 1;
    for_each_reader(im, &s, outputs, note_readings);
    for_each_reader(im, &s, outputs, skip_scalings);
    return statistics_of(im, s.read, count, MGPU_SIDE_INPUTS);
}

static mgpu_scaling take_from_outputs(mgpu_importer *im, mgpu_view *outputs) {
    line **lines = trace(im, -1), *written = MGPU_NEW(im, line, outputs->count);
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, outputs->count);
    for (int64_t j = 0; j < outputs->count; j++) {
        written[j] = line_at(lines, mgpu_view_at(*outputs, j));
        cells[j] = written[j].x;
    }
    *outputs = mgpu_view_of(im, cells, outputs->count);
    return statistics_of(im, written, outputs->count, MGPU_SIDE_TARGETS);
}

void mgpu_terms_take_scalings(mgpu_importer *im, mgpu_view *outputs,
                              mgpu_scaling scalings[MGPU_SIDES]) {
    mgpu_terms_count_uses(im, *outputs);
    scalings[MGPU_SIDE_INPUTS] = take_from_inputs(im, outputs);
    mgpu_terms_count_uses(im, *outputs);
    scalings[MGPU_SIDE_TARGETS] = take_from_outputs(im, outputs);
}
