#include "host/convert/onnx/terms.h"

static void make_room(mgpu_importer *im) {
    im->term_room = 2 * im->term_room + 64;
    mgpu_term **terms = MGPU_NEW(im, mgpu_term *, im->term_room);
    for (int32_t i = 0; i < im->term_count; i++)
        terms[i] = im->terms[i];
    im->terms = terms;
}

/* So the node that computes with the batch size is refused, and not a later pass. */
static void require_numbers(mgpu_importer *im, mgpu_view view) {
    mgpu_importer_spend(im, view.count);
    for (int64_t i = 0; i < view.count; i++)
        if (im->terms[mgpu_view_at(view, i).term]->by_rows)
            mgpu_cell_number(im, mgpu_view_at(view, i));
}

mgpu_view mgpu_term_add(mgpu_importer *im, mgpu_term term) {
    const bool varies = term.kind != MGPU_TERM_CONSTANT;
    MGPU_SUPPORTED(im, term.cols > 0 || !varies, "its result is empty");
    MGPU_VALID(im, term.cols <= (varies ? MGPU_MAX_GATHERED : INT32_MAX),
               "a tensor of %" PRId64 " numbers passes the limit of %d", term.cols,
               varies ? MGPU_MAX_GATHERED : INT32_MAX);
    for (int i = 0; i < MGPU_MAX_ARGUMENTS; i++)
        require_numbers(im, term.in[i]);
    if (im->term_count == im->term_room)
        make_room(im);
    term.node = im->node;
    *(im->terms[im->term_count] = MGPU_NEW(im, mgpu_term, 1)) = term;
    return (mgpu_view){term.cols, NULL, im->term_count++, varies};
}

mgpu_view mgpu_term_constant(mgpu_importer *im, const double *numbers, int64_t count) {
    mgpu_array *values = MGPU_NEW(im, mgpu_array, 1);
    *values = (mgpu_array){
        .type = MGPU_ELEMENT_F64, .rank = 1, .shape = {count}, .data = (double *)numbers};
    return mgpu_term_add(im,
                         (mgpu_term){.kind = MGPU_TERM_CONSTANT, .cols = count, .values = values});
}

/* A map of a permuted term, such as an image whose channels the file has first, works in the term's
 * own order, and its result is permuted. */
static mgpu_view map_in_order(mgpu_importer *im, mgpu_term map, mgpu_view permutation) {
    for (int i = 0; i < MGPU_MAX_ARGUMENTS && map.in[i].count > 0; i++)
        map.in[i] = mgpu_view_unpermute(im, map.in[i], permutation);
    const mgpu_view result = mgpu_term_add(im, mgpu_patterns_replace(im, map));
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, map.cols);
    for (int64_t i = 0; i < map.cols; i++)
        cells[i] = (mgpu_cell){result.term, mgpu_view_at(permutation, i).column};
    return mgpu_view_of(im, cells, map.cols);
}

static mgpu_view choose_cells(mgpu_importer *im, const mgpu_term *where) {
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, where->cols);
    for (int64_t i = 0; i < where->cols; i++)
        cells[i] = mgpu_view_at(
            where->in[mgpu_cell_number(im, mgpu_view_at(where->in[0], i)) != 0 ? 1 : 2], i);
    return mgpu_view_of(im, cells, where->cols);
}

/* PyTorch's GroupNorm is a norm with no scale, then a product and a sum with constants that have
 * lost their names. */
static void complete_norm(mgpu_importer *im, mgpu_term *map, const mgpu_view *x) {
    const bool scales = map->function == MGPU_FUNCTION_mul;
    double number;
    if ((!scales && map->function != MGPU_FUNCTION_add) ||
        im->terms[x->term]->lacks != (scales ? MGPU_LACKS_SCALE : MGPU_LACKS_SHIFT))
        return;
    const mgpu_view by = map->in[x == map->in];
    if (by.varies || mgpu_view_is_uniform(im, by, &number))
        return;
    map->is_trained = true;
    map->lacks = scales ? MGPU_LACKS_SHIFT : MGPU_LACKS_NOTHING;
}

mgpu_view mgpu_term_map(mgpu_importer *im, mgpu_term map) {
    map.kind = MGPU_TERM_MAP;
    map.cols = map.in[0].count;
    if (map.function == MGPU_FUNCTION_where && !map.in[0].varies)
        return choose_cells(im, &map);
    const mgpu_view *first = NULL;
    for (int i = MGPU_MAX_ARGUMENTS - 1; i >= 0; i--) {
        first = map.in[i].varies ? &map.in[i] : first;
        map.is_trained |= mgpu_view_is_parameter(im, map.in[i]);
    }
    if (!first)
        return mgpu_fold_map(im, &map);
    complete_norm(im, &map, first);
    if (mgpu_view_is_permutation(im, *first))
        return map_in_order(im, map, *first);
    return mgpu_term_add(im, mgpu_patterns_replace(im, map));
}

mgpu_view mgpu_term_row(mgpu_importer *im, mgpu_row_function function, mgpu_view x, int64_t width) {
    MGPU_SUPPORTED(im, width > 0 && x.count > 0, "its input is empty");
    const bool reduces = mgpu_row_reduces(function);
    if (reduces && width == 1)
        return x;
    if (reduces && !x.varies)
        return mgpu_fold_reduction(im, function, x, width);
    return mgpu_term_add(im, (mgpu_term){.kind = MGPU_TERM_ROW,
                                         .cols = reduces ? x.count / width : x.count,
                                         .in = {x},
                                         .function = (int)function,
                                         .width = width});
}

/* Groups that share a kernel are the pixels of a 1 x 1 convolution, which can train it. */
mgpu_view mgpu_term_product(mgpu_importer *im, mgpu_view x, int64_t width, mgpu_view kernel,
                            bool is_trained) {
    MGPU_SUPPORTED(im, width > 0 && x.count > 0 && kernel.count > 0, "its input is empty");
    if (!x.varies)
        return mgpu_fold_product(im, x, width, kernel);
    const int64_t groups = x.count / width;
    mgpu_term term = {.kind = MGPU_TERM_DENSE,
                      .cols = mgpu_size_mul(groups, kernel.count / width),
                      .in = {x, kernel},
                      .is_trained = is_trained};
    if (groups > 1) {
        term.kind = MGPU_TERM_CONV;
        term.image = (mgpu_image_shape){groups, 1, (int)width};
        term.size = term.stride = 1;
    } else if (mgpu_view_is_permutation(im, x)) {
        term.in[MGPU_X] = mgpu_view_unpermute(im, x, x);
        term.in[MGPU_KERNEL] = mgpu_view_unpermute(im, kernel, x);
    }
    return mgpu_term_add(im, term);
}

/* A view that returns to a term counts again, so only 0 and 1 are exact. */
static void count_view(mgpu_importer *im, mgpu_view view) {
    const int64_t count = view.cells ? view.count : view.count > 0;
    for (int64_t i = 0; i < count; i++) {
        mgpu_term *term = im->terms[mgpu_view_at(view, i).term];
        if (i == 0 || mgpu_view_at(view, i - 1).term != mgpu_view_at(view, i).term)
            term->uses += term->uses < INT32_MAX;
    }
}

void mgpu_terms_count_uses(mgpu_importer *im, mgpu_view outputs) {
    for (int32_t t = 0; t < im->term_count; t++)
        im->terms[t]->uses = 0;
    count_view(im, outputs);
    for (int32_t t = im->term_count - 1; t >= 0; t--)
        for (int i = 0; i < MGPU_MAX_ARGUMENTS && im->terms[t]->uses > 0; i++)
            count_view(im, im->terms[t]->in[i]);
}
