/* Arithmetic on a tile's values, for the writer of a program for derivatives. Each function appends
 * the steps that it needs, if any, and gives their result. Places are as in tile_places.h. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_TILE_STEPS_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_TILE_STEPS_H

#include "host/executor/derivatives/setup.h"
#include "host/executor/derivatives/tile_places.h"

typedef struct mgpu_step_writer {
    mgpu_tile_writer tile; /* on the primitives, with the places of their values */
    const mgpu_derivative_setup *setup;
} mgpu_step_writer;

/* A tangent or a gradient is a place, or this if it is known to be zeros. */
enum { MGPU_ZEROS = MGPU_NO_PLACE };

/* What multiplies one. It need not be in the tile. */
typedef struct mgpu_factor {
    uint8_t kind; /* a mgpu_tile_operand */
    int32_t at;
} mgpu_factor;

/* A step that reads nothing yet. */
mgpu_tile_step mgpu_new_step(mgpu_tile_step_kind kind, int64_t cols);
int32_t mgpu_emit_step(mgpu_step_writer *w, mgpu_tile_step step);

/* An elementwise node's partial derivative, numbered as in MGPU_TILE_PARTIAL. */
mgpu_factor mgpu_emit_partial(mgpu_step_writer *w, const mgpu_node *node, int number);

/* x times the factor, plus `sum`. */
int32_t mgpu_emit_chain(mgpu_step_writer *w, int32_t x, mgpu_factor factor, int32_t sum,
                        int64_t cols);

/* Column `one` is 1, if there is such a column, and the others 0. */
int32_t mgpu_emit_unit_vector(mgpu_step_writer *w, int64_t one, int64_t cols);

/* A linear node on the tangents of its inputs, of which `tangents` has one for each value. */
int32_t mgpu_emit_linear(mgpu_step_writer *w, const mgpu_node *node, const int32_t *tangents);

/* Its transpose: from the gradient by its value, what that by one input gains. */
int32_t mgpu_emit_transposed(mgpu_step_writer *w, const mgpu_node *node, int input,
                             int32_t gradient, int32_t sum);

#endif
