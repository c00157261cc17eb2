#include "host/convert/onnx/terms.h"

mgpu_view mgpu_view_of(mgpu_importer *im, const mgpu_cell *cells, int64_t count) {
    mgpu_view view = {count, cells, count > 0 ? cells[0].term : 0, false};
    bool is_whole = count > 0 && im->terms[view.term]->cols == count;
    for (int64_t i = 0; i < count; i++) {
        is_whole &= cells[i].term == view.term && cells[i].column == i;
        view.varies |= im->terms[cells[i].term]->kind != MGPU_TERM_CONSTANT;
    }
    if (is_whole)
        view.cells = NULL;
    return view;
}

mgpu_view mgpu_view_part(mgpu_importer *im, mgpu_view view, int64_t first, int64_t count) {
    if (count == view.count)
        return view;
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, count);
    for (int64_t i = 0; i < count; i++)
        cells[i] = mgpu_view_at(view, first + i);
    return mgpu_view_of(im, cells, count);
}

bool mgpu_views_equal(mgpu_importer *im, mgpu_view a, mgpu_view b) {
    if (a.count != b.count || a.term != b.term || !a.cells != !b.cells)
        return false;
    if (a.cells == b.cells || !a.cells || !b.cells)
        return true;
    mgpu_importer_spend(im, a.count);
    return memcmp(a.cells, b.cells, (size_t)a.count * sizeof *a.cells) == 0;
}

bool mgpu_view_is_permutation(mgpu_importer *im, mgpu_view view) {
    if (!view.cells || !view.varies || view.term == MGPU_INPUT_TERM ||
        im->terms[view.term]->cols != view.count)
        return false;
    bool *seen = MGPU_NEW(im, bool, view.count);
    for (int64_t i = 0; i < view.count; i++) {
        if (view.cells[i].term != view.term || seen[view.cells[i].column])
            return false;
        seen[view.cells[i].column] = true;
    }
    return true;
}

mgpu_view mgpu_view_unpermute(mgpu_importer *im, mgpu_view view, mgpu_view permutation) {
    const int64_t block = view.count / permutation.count;
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, view.count);
    for (int64_t i = 0; i < permutation.count; i++)
        for (int64_t j = 0; j < block; j++)
            cells[mgpu_view_at(permutation, i).column * block + j] =
                mgpu_view_at(view, i * block + j);
    return mgpu_view_of(im, cells, view.count);
}

double mgpu_cell_factor(const mgpu_importer *im, mgpu_cell cell, bool *by_rows) {
    const mgpu_term *constant = im->terms[cell.term];
    *by_rows = constant->by_rows && constant->by_rows[cell.column];
    return mgpu_array_get(constant->values, cell.column);
}

double mgpu_cell_number(mgpu_importer *im, mgpu_cell cell) {
    bool by_rows;
    const double number = mgpu_cell_factor(im, cell, &by_rows);
    MGPU_ROWS_APART(im, !by_rows);
    return number;
}

bool mgpu_view_is_uniform(mgpu_importer *im, mgpu_view view, double *number) {
    if (view.varies || view.count == 0)
        return false;
    *number = mgpu_cell_number(im, mgpu_view_at(view, 0));
    int64_t same = 1;
    while (same < view.count && mgpu_cell_number(im, mgpu_view_at(view, same)) == *number)
        same++;
    mgpu_importer_spend(im, 2 * same);
    return same == view.count;
}

mgpu_cell mgpu_cell_origin(const mgpu_importer *im, mgpu_cell cell) {
    const mgpu_view origin = im->terms[cell.term]->origin;
    return origin.count > 0 ? mgpu_view_at(origin, cell.column) : cell;
}

bool mgpu_view_is_parameter(const mgpu_importer *im, mgpu_view view) {
    return view.count > 0 && !view.varies &&
           im->terms[mgpu_cell_origin(im, mgpu_view_at(view, 0)).term]->is_parameter;
}
