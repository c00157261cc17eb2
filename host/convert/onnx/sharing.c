/* Each node has parameters of its own, so weights that the file uses twice would come apart in
 * training. They are found here, and made fixed. */
#include "host/convert/onnx/terms.h"

enum { UNREAD = 0, SHARED = -1 };

struct mgpu_sharing {
    int32_t **readers; /* by term and column: one of the above, or the number of the only view */
};

/* A map's constant may repeat its numbers, since they are broadcast from one parameter. */
static void note_reader(mgpu_importer *im, mgpu_sharing *s, mgpu_view view, int32_t reader,
                        bool may_repeat) {
    for (int64_t i = 0; i < view.count && (view.cells || !view.varies); i++) {
        const mgpu_cell cell = mgpu_cell_origin(im, mgpu_view_at(view, i));
        const mgpu_term *term = im->terms[cell.term];
        if (term->kind != MGPU_TERM_CONSTANT)
            continue;
        if (!s->readers[cell.term])
            s->readers[cell.term] = MGPU_NEW(im, int32_t, term->cols);
        int32_t *known = &s->readers[cell.term][cell.column];
        *known = *known == UNREAD || (*known == reader && may_repeat) ? reader : SHARED;
    }
}

mgpu_sharing *mgpu_sharing_find(mgpu_importer *im) {
    mgpu_sharing *s = MGPU_NEW(im, mgpu_sharing, 1);
    s->readers = MGPU_NEW(im, int32_t *, im->term_count);
    int32_t reader = UNREAD;
    for (int32_t t = 0; t < im->term_count; t++)
        for (int i = 0; i < MGPU_MAX_ARGUMENTS && im->terms[t]->uses > 0; i++)
            note_reader(im, s, im->terms[t]->in[i], ++reader, im->terms[t]->kind == MGPU_TERM_MAP);
    return s;
}

bool mgpu_sharing_ties(const mgpu_importer *im, const mgpu_sharing *s, mgpu_view constant) {
    for (int64_t i = 0; i < constant.count; i++) {
        const mgpu_cell cell = mgpu_cell_origin(im, mgpu_view_at(constant, i));
        if (s->readers[cell.term][cell.column] == SHARED)
            return true;
    }
    return false;
}
