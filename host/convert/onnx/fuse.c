/* Moves a bias, a norm's scale and shift, and an activation into the term before them. The later
 * term becomes the whole, so that its readers need not change. */
#include "host/convert/onnx/terms.h"

static mgpu_term *used_only_here(const mgpu_importer *im, mgpu_view view) {
    mgpu_term *term = mgpu_view_term(im, view);
    return term && term->uses == 1 && !term->activation ? term : NULL;
}

static bool is_product(const mgpu_term *t) {
    return t->kind == MGPU_TERM_DENSE || t->kind == MGPU_TERM_CONV;
}

/* Where the term has room for the constant that `function` applies to it, or 0. */
static int place_for(const mgpu_term *t, int function) {
    const bool is_norm =
        t->kind == MGPU_TERM_ROW && mgpu_row_normalizes((mgpu_row_function)t->function);
    if (t->in[MGPU_BIAS].count > 0 || !t->is_trained)
        return 0;
    if (function == MGPU_FUNCTION_mul)
        return is_norm && t->in[MGPU_KERNEL].count == 0 ? MGPU_KERNEL : 0;
    return function == MGPU_FUNCTION_add &&
                   (is_product(t) || (is_norm && t->function == MGPU_ROW_NORM))
               ? MGPU_BIAS
               : 0;
}

/* One number for all channels is not a layer's own, and would come apart in training. */
static bool is_per_channel(mgpu_view constant, int64_t channels) {
    for (int64_t i = channels; i < constant.count; i++)
        if (!mgpu_cells_equal(mgpu_view_at(constant, i), mgpu_view_at(constant, i - channels)))
            return false;
    return channels == 1 || !mgpu_cells_equal(mgpu_view_at(constant, 0), mgpu_view_at(constant, 1));
}

static void replace(mgpu_term *later, mgpu_term *earlier) {
    earlier->uses = later->uses;
    *later = *earlier;
    earlier->uses = 0;
}

static void fuse_constant(mgpu_importer *im, mgpu_term *map) {
    const int side = map->in[0].varies ? 0 : 1;
    const mgpu_view constant = map->in[1 - side];
    mgpu_term *layer = used_only_here(im, map->in[side]);
    const int place = layer && !constant.varies ? place_for(layer, map->function) : 0;
    if (place == 0 || !is_per_channel(constant, mgpu_term_channels(layer)))
        return;
    layer->in[place] = mgpu_view_part(im, constant, 0, mgpu_term_channels(layer));
    replace(map, layer);
}

static void fuse_activation(mgpu_importer *im, mgpu_term *map) {
    mgpu_term *before = used_only_here(im, map->in[0]);
    if (!before || !(is_product(before) || before->kind == MGPU_TERM_MAP))
        return;
    before->activation = map->activation;
    before->alpha = map->alpha;
    replace(map, before);
}

/* The product that a sine or cosine reads, perhaps scaled; or else the inputs' term. */
static int32_t phase_of(const mgpu_importer *im, const mgpu_term *map) {
    mgpu_view x = map->in[0];
    const mgpu_term *t = mgpu_view_term(im, x);
    if (t && t->kind == MGPU_TERM_MAP && t->function == MGPU_FUNCTION_mul &&
        t->in[0].varies != t->in[1].varies)
        t = mgpu_view_term(im, x = t->in[t->in[1].varies]);
    return t && is_product(t) && t->in[MGPU_BIAS].count == 0 ? x.term : MGPU_INPUT_TERM;
}

/* A product without a bias whose sine and cosine are both taken makes Fourier features. */
static void fix_fourier_features(mgpu_importer *im) {
    enum { SINE = 1, COSINE = 2 };
    unsigned char *taken = MGPU_NEW(im, unsigned char, im->term_count);
    for (int32_t t = 0; t < im->term_count; t++) {
        const mgpu_term *map = im->terms[t];
        const bool is_sine = map->activation == MGPU_ACTIVATION_SIN;
        if (map->uses == 0 || map->kind != MGPU_TERM_MAP ||
            map->function != (is_sine ? MGPU_FUNCTION_identity : MGPU_FUNCTION_cos))
            continue;
        const int32_t phase = phase_of(im, map);
        if ((taken[phase] |= is_sine ? SINE : COSINE) == (SINE | COSINE))
            im->terms[phase]->is_trained = false;
    }
}

static void fuse_each(mgpu_importer *im, bool activations) {
    for (int32_t t = 0; t < im->term_count; t++) {
        mgpu_term *map = im->terms[t];
        if (map->uses > 0 && map->kind == MGPU_TERM_MAP && !map->activation == !activations)
            (activations ? fuse_activation : fuse_constant)(im, map);
    }
}

void mgpu_terms_fuse_constants(mgpu_importer *im, mgpu_view outputs) {
    mgpu_terms_count_uses(im, outputs);
    fuse_each(im, false);
    fix_fourier_features(im);
}

void mgpu_terms_fuse_activations(mgpu_importer *im, mgpu_view outputs) {
    mgpu_terms_count_uses(im, outputs);
    fuse_each(im, true);
}
