/* What the file computes for one row. A term is a list of numbers: the inputs, a constant, or the
 * result of one operation. A view picks numbers from any terms in any order, so reshapes,
 * transposes, slices and concatenations are no terms, and those that undo each other vanish. */
#ifndef MGPU_HOST_CONVERT_ONNX_TERMS_H
#define MGPU_HOST_CONVERT_ONNX_TERMS_H

#include "host/convert/onnx/importer.h"
#include "host/formats/tensors.h"

typedef struct mgpu_cell {
    int32_t term, column;
} mgpu_cell;

typedef struct mgpu_view {
    int64_t count;
    const mgpu_cell *cells; /* NULL if it is the whole of `term`, in order */
    int32_t term;
    bool varies; /* some cell is no constant */
} mgpu_view;

typedef enum mgpu_term_kind {
    MGPU_TERM_INPUT,
    MGPU_TERM_CONSTANT,
    MGPU_TERM_ROW_NUMBER, /* for indices; the outputs may not depend on it */
    MGPU_TERM_MAP,        /* an elementwise function; `identity` for an activation alone */
    MGPU_TERM_ROW,        /* a row function */
    MGPU_TERM_DENSE,
    MGPU_TERM_CONV,
    MGPU_TERM_POOL
} mgpu_term_kind;

/* Terms are numbered in running order, from the inputs. */
enum { MGPU_INPUT_TERM = 0 };

/* The places in `in` of the operands of all but a map. Those that a term lacks have no cells. */
enum { MGPU_X, MGPU_KERNEL, MGPU_BIAS };

typedef struct mgpu_term {
    mgpu_term_kind kind;
    int64_t cols;
    mgpu_view in[MGPU_MAX_ARGUMENTS];
    int function;               /* a mgpu_function or a mgpu_row_function */
    mgpu_activation activation; /* which follows */
    float alpha, epsilon;
    int64_t width;          /* of a row function's groups */
    mgpu_image_shape image; /* that a convolution or pooling reads */
    int size, stride;
    bool is_padded;
    bool is_trained; /* its constant operands are */
    enum { MGPU_LACKS_NOTHING, MGPU_LACKS_SCALE, MGPU_LACKS_SHIFT } lacks; /* of a norm's result */
    const Mgpu__Onnx__Node *node;

    /* Of a constant. */
    const mgpu_array *values;
    const bool *by_rows; /* optional: the values that stand for so many times the batch size */
    bool is_parameter;   /* by its name */
    mgpu_view origin;    /* optional: the file's numbers that it was folded from, one for one */

    int uses; /* by views, as mgpu_terms_count_uses last found */
} mgpu_term;

/* The numbers in a layer's bias. */
static inline int64_t mgpu_term_channels(const mgpu_term *t) {
    return t->kind == MGPU_TERM_CONV
               ? t->in[MGPU_KERNEL].count / t->size / t->size / t->image.channels
               : t->cols;
}

/* ---- views.c ---- */

static inline mgpu_cell mgpu_view_at(mgpu_view view, int64_t i) {
    return view.cells ? view.cells[i] : (mgpu_cell){view.term, (int32_t)i};
}

static inline bool mgpu_cells_equal(mgpu_cell a, mgpu_cell b) {
    return a.term == b.term && a.column == b.column;
}

/* The term that the view is the whole of, or NULL. */
static inline mgpu_term *mgpu_view_term(const mgpu_importer *im, mgpu_view view) {
    return view.cells || view.count == 0 ? NULL : im->terms[view.term];
}

/* It keeps the cells. */
mgpu_view mgpu_view_of(mgpu_importer *im, const mgpu_cell *cells, int64_t count);
mgpu_view mgpu_view_part(mgpu_importer *im, mgpu_view view, int64_t first, int64_t count);
bool mgpu_views_equal(mgpu_importer *im, mgpu_view a, mgpu_view b);

/* Whether the view is the columns of one computed term in another order. */
bool mgpu_view_is_permutation(mgpu_importer *im, mgpu_view view);

/* Moves block i of `view` to the place that cell i of such a permutation names. */
mgpu_view mgpu_view_unpermute(mgpu_importer *im, mgpu_view view, mgpu_view permutation);

/* Of a constant. The first refuses a number that depends on the batch size. */
double mgpu_cell_number(mgpu_importer *im, mgpu_cell cell);
double mgpu_cell_factor(const mgpu_importer *im, mgpu_cell cell, bool *by_rows);

/* Whether it is a constant whose numbers are all the same. */
bool mgpu_view_is_uniform(mgpu_importer *im, mgpu_view view, double *number);

/* The number in the file that a constant's cell comes from, or else the cell. */
mgpu_cell mgpu_cell_origin(const mgpu_importer *im, mgpu_cell cell);
bool mgpu_view_is_parameter(const mgpu_importer *im, mgpu_view view);

/* ---- terms.c. Each gives the view of its result. ---- */

mgpu_view mgpu_term_add(mgpu_importer *im, mgpu_term term);

/* It keeps the numbers. */
mgpu_view mgpu_term_constant(mgpu_importer *im, const double *numbers, int64_t count);

/* `map` gives the function, activation and operands, which have one count. */
mgpu_view mgpu_term_map(mgpu_importer *im, mgpu_term map);
mgpu_view mgpu_term_row(mgpu_importer *im, mgpu_row_function function, mgpu_view x, int64_t width);

/* Each group of `width` neighbours in x, times the constant kernel of [width, any]. */
mgpu_view mgpu_term_product(mgpu_importer *im, mgpu_view x, int64_t width, mgpu_view kernel,
                            bool is_trained);

/* Terms that the outputs do not depend on get 0. */
void mgpu_terms_count_uses(mgpu_importer *im, mgpu_view outputs);

/* ---- fold.c: the same operations on constants, in double ---- */

double mgpu_fold_activation(mgpu_activation activation, double alpha, double x);
double mgpu_fold_number(const mgpu_term *map, const double *x);
mgpu_view mgpu_fold_map(mgpu_importer *im, const mgpu_term *map);
mgpu_view mgpu_fold_reduction(mgpu_importer *im, mgpu_row_function function, mgpu_view x,
                              int64_t width);
mgpu_view mgpu_fold_product(mgpu_importer *im, mgpu_view x, int64_t width, mgpu_view kernel);
mgpu_view mgpu_fold_to_float(mgpu_importer *im, mgpu_view x);
mgpu_view mgpu_fold_to_integer(mgpu_importer *im, mgpu_view x);

/* ---- Passes, in their order ---- */

/* One term for what a new map spells out together with those before it, or else the map. */
mgpu_term mgpu_patterns_replace(mgpu_importer *im, mgpu_term map);
bool mgpu_patterns_find_activation(mgpu_importer *im, const mgpu_term *map, mgpu_term *found);

void mgpu_terms_fuse_constants(mgpu_importer *im, mgpu_view outputs);

/* Of one side; NULL if it is not scaled. */
typedef struct mgpu_scaling {
    double *mean, *deviation;
} mgpu_scaling;

void mgpu_terms_take_scalings(mgpu_importer *im, mgpu_view *outputs,
                              mgpu_scaling scalings[MGPU_SIDES]);
void mgpu_terms_fuse_activations(mgpu_importer *im, mgpu_view outputs);

/* Which numbers of the file are read in several places. */
typedef struct mgpu_sharing mgpu_sharing;
mgpu_sharing *mgpu_sharing_find(mgpu_importer *im);
bool mgpu_sharing_ties(const mgpu_importer *im, const mgpu_sharing *sharing, mgpu_view constant);

/* Adds the nodes to im->network, ends it, and adds its parameters to `contents`. */
void mgpu_terms_emit(mgpu_importer *im, mgpu_view outputs, mgpu_tensors *contents);

#endif
