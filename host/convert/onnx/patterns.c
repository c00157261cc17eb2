/* Norms, softmax and sin(w x) that a file spells out. */
#include <float.h>

#include "host/convert/onnx/terms.h"

static const mgpu_term *map_of(const mgpu_importer *im, mgpu_view view, mgpu_function function) {
    const mgpu_term *t = mgpu_view_term(im, view);
    return t && t->kind == MGPU_TERM_MAP && t->function == (int)function && !t->activation &&
                   !t->is_trained
               ? t
               : NULL;
}

static const mgpu_term *row_of(const mgpu_importer *im, mgpu_view view,
                               mgpu_row_function function) {
    const mgpu_term *t = mgpu_view_term(im, view);
    return t && t->kind == MGPU_TERM_ROW && t->function == (int)function ? t : NULL;
}

/* The term whose columns the view repeats, each for a group of neighbours; or an empty view. */
static mgpu_view repeated(mgpu_importer *im, mgpu_view view) {
    const int64_t cols = im->terms[view.term]->cols;
    if (!view.varies || !view.cells || cols == 0 || view.count % cols != 0)
        return (mgpu_view){0};
    for (int64_t i = 0, width = view.count / cols; i < view.count; i++)
        if (!mgpu_cells_equal(view.cells[i], (mgpu_cell){view.term, (int32_t)(i / width)}))
            return (mgpu_view){0};
    return (mgpu_view){cols, NULL, view.term, true};
}

/* x, if the view is x less that reduction of each of its groups; or else an empty view. */
static mgpu_view less_its(mgpu_importer *im, mgpu_view view, mgpu_row_function function,
                          int64_t width) {
    const mgpu_term *sub = map_of(im, view, MGPU_FUNCTION_sub);
    const mgpu_term *row = sub ? row_of(im, repeated(im, sub->in[1]), function) : NULL;
    return row && row->width == width && mgpu_views_equal(im, row->in[MGPU_X], sub->in[0])
               ? sub->in[0]
               : (mgpu_view){0};
}

/* The other operand of a sum or product with one number; or an empty view. */
static mgpu_view beside_number(mgpu_importer *im, const mgpu_term *map, double *number) {
    for (int i = 0; map && i < 2; i++)
        if (mgpu_view_is_uniform(im, map->in[i], number))
            return map->in[1 - i];
    return (mgpu_view){0};
}

/* x / sqrt(mean(x x) + epsilon), where `root` is the divisor. */
static bool find_norm(mgpu_importer *im, mgpu_view x, mgpu_view root, mgpu_term *found) {
    const mgpu_term *sqrt = map_of(im, root, MGPU_FUNCTION_sqrt);
    if (!sqrt || root.count != 1)
        return false;
    double epsilon = 0;
    const mgpu_term *sum = map_of(im, sqrt->in[0], MGPU_FUNCTION_add);
    const mgpu_term *mean =
        row_of(im, sum ? beside_number(im, sum, &epsilon) : sqrt->in[0], MGPU_ROW_MEAN);
    const mgpu_term *square = mean ? map_of(im, mean->in[MGPU_X], MGPU_FUNCTION_mul) : NULL;
    if (!square || !mgpu_views_equal(im, square->in[0], square->in[1]) ||
        !(epsilon == 0 || (epsilon >= FLT_MIN && epsilon <= FLT_MAX)))
        return false;
    const mgpu_view raw = less_its(im, x, MGPU_ROW_MEAN, x.count);
    const bool centres =
        raw.count > 0 &&
        mgpu_views_equal(im, raw, less_its(im, square->in[0], MGPU_ROW_MEAN, x.count));
    *found = (mgpu_term){.kind = MGPU_TERM_ROW,
                         .cols = x.count,
                         .in = {centres ? raw : x},
                         .function = centres ? MGPU_ROW_NORM : MGPU_ROW_RMS_NORM,
                         .width = x.count,
                         .epsilon = (float)epsilon,
                         .is_trained = true};
    return centres || mgpu_views_equal(im, x, square->in[0]);
}

static bool find_softmax(mgpu_importer *im, mgpu_view x, mgpu_view divisor, mgpu_term *found) {
    const mgpu_term *exp = map_of(im, x, MGPU_FUNCTION_exp);
    const mgpu_term *sum = row_of(im, divisor, MGPU_ROW_SUM);
    if (!exp || !sum || !mgpu_views_equal(im, sum->in[MGPU_X], x))
        return false;
    const mgpu_view raw = less_its(im, exp->in[0], MGPU_ROW_MAX, sum->width);
    *found = (mgpu_term){.kind = MGPU_TERM_ROW,
                         .cols = x.count,
                         .in = {raw.count > 0 ? raw : exp->in[0]},
                         .function = MGPU_ROW_SOFTMAX,
                         .width = sum->width};
    return true;
}

/* What operand i of the map divides the other by, before it is repeated; or an empty view. */
static mgpu_view divisor_in(mgpu_importer *im, const mgpu_term *map, int i) {
    if (map->function == MGPU_FUNCTION_div && i == 1)
        return repeated(im, map->in[1]);
    const mgpu_term *inverse = map->function == MGPU_FUNCTION_mul
                                   ? map_of(im, repeated(im, map->in[i]), MGPU_FUNCTION_reciprocal)
                                   : NULL;
    return inverse ? inverse->in[0] : (mgpu_view){0};
}

static bool find_frequency(mgpu_importer *im, const mgpu_term *map, mgpu_term *found) {
    if (map->activation != MGPU_ACTIVATION_SIN)
        return false;
    double frequency = 0;
    *found = *map;
    found->in[0] = beside_number(im, map_of(im, map->in[0], MGPU_FUNCTION_mul), &frequency);
    found->alpha = (float)frequency;
    return found->in[0].count > 0 && frequency >= FLT_MIN && frequency <= FLT_MAX;
}

mgpu_term mgpu_patterns_replace(mgpu_importer *im, mgpu_term map) {
    mgpu_term found;
    for (int i = 0; i < 2; i++) {
        const mgpu_view x = map.in[1 - i], divisor = divisor_in(im, &map, i);
        if (find_norm(im, x, divisor, &found) || find_softmax(im, x, divisor, &found))
            return found;
    }
    if (find_frequency(im, &map, &found) || mgpu_patterns_find_activation(im, &map, &found))
        return found;
    return map;
}
