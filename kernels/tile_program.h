/* A whole network as a list of steps on a tile of rows that stays on chip. The tile is
 * [columns][rows] floats, and a *place* is one of its columns. host/executor/tile_program.c writes
 * the steps, and gives each value its places.
 *
 * Every sum runs over its terms in one order, so a row's bits do not depend on the tile's size. */
#ifndef MGPU_KERNELS_TILE_PROGRAM_H
#define MGPU_KERNELS_TILE_PROGRAM_H

#include "kernels/ops.h"

/* Places come in whole groups, and a dense step may write to the end of its last. */
enum { MGPU_TILE_GROUP = 8, MGPU_MAX_TILE_WIDTH = 256, MGPU_NO_PLACE = -1 };

/* Each writes `cols` places from `to` on, and none that it reads, unless it says otherwise. */
typedef enum mgpu_tile_step_kind {
    MGPU_TILE_LOAD, /* the inputs from column `first` on */
    /* activation(bias + from[0] kernel + from[1]), over `depth` places of from[0]. from[1] is a
     * residual, or MGPU_NO_PLACE. With a bias of MGPU_NO_PLACE it goes on from the sums at `to`. */
    MGPU_TILE_DENSE,
    MGPU_TILE_FUNCTION, /* activation(function(from[0], ...)) */
    MGPU_TILE_GATHER,   /* what the table lists from `first` on: a place, or ~ a weight's offset */
    /* A mgpu_row_function of groups of `depth` places of from[0], with alpha for its epsilon. Its
     * gamma and beta are the kernel and the bias, or MGPU_NO_PLACE. */
    MGPU_TILE_ROW,
    /* Adds a member's outputs at from[0] to the mean at `to` and the spread at from[1]. */
    MGPU_TILE_COMBINE,
    /* From from[0] to these arrays of the prediction, from column `first` on, if they are given. */
    MGPU_TILE_STORE_OUTPUTS,
    MGPU_TILE_STORE_SPREAD,
    MGPU_TILE_STORE_MEMBER,

    /* Only a program for derivatives has the rest, and it is in fp32. */

    /* The function's partial derivative number `first`, from its first two arguments and its value
     * at from[2]. If the function is an activation, `depth` says which. */
    MGPU_TILE_PARTIAL,
    MGPU_TILE_CHAIN, /* chained(from[0], from[1]) + from[2]; the first is in the tile */
    /* Between the tile and the mgpu_derivative_array `function`. Column c is the array's column
     * first + c * ld, and is multiplied by the units numbered kernel + c and bias. */
    MGPU_TILE_LOAD_DERIVATIVE,
    MGPU_TILE_STORE_DERIVATIVE
} mgpu_tile_step_kind;

/* The first partial derivatives have the numbers of their arguments, and these follow. */
enum { MGPU_BY_A_TWICE = MGPU_MAX_ARGUMENTS, MGPU_BY_A_AND_B, MGPU_BY_B_TWICE };

/* What from[j] is: a place, or the offset of a weight for each column, or of one for all. */
typedef enum mgpu_tile_operand { MGPU_IN_TILE, MGPU_IN_WEIGHTS, MGPU_ONE_WEIGHT } mgpu_tile_operand;

typedef struct mgpu_tile_step {
    uint8_t kind, function, activation;
    uint8_t operands[MGPU_MAX_ARGUMENTS]; /* a mgpu_tile_operand each */
    bool may_round;                       /* a dense step's factors, to the program's precision */
    float alpha;
    int32_t to, cols, from[MGPU_MAX_ARGUMENTS];
    int32_t first, depth;
    int32_t kernel, bias, ld; /* in a member's weights; the kernel is [depth, ld] */
} mgpu_tile_step;

typedef struct mgpu_tile_program {
    const mgpu_tile_step *steps;
    const int32_t *table;
    /* Steps [member_begin, member_end) run for each member of an ensemble, and the others once. */
    int32_t member_begin, member_end, count;
    int32_t places;
    int32_t widest; /* of a dense step, in whole groups; at most MGPU_MAX_TILE_WIDTH */
    int32_t members, member_floats;
    mgpu_precision precision;
    const float *weights;     /* flat */
    const void *weights_bf16; /* the same, rounded; only where bf16 is stored */
} mgpu_tile_program;

/* The arrays of one call. The last three have the same rows, and may lie on their own rows' inputs.
 * An ensemble's outputs are the mean of its members'. */
typedef struct mgpu_prediction {
    mgpu_rows inputs;
    mgpu_column_transform in, out; /* Each standardises as a model does, or not at all. The first
                                      has the inputs' scale. */
    mgpu_matrix outputs;
    mgpu_matrix spread;  /* optional; it is multiplied as the outputs are, and nothing is added */
    mgpu_matrix members; /* optional: one member's outputs after another's, along a row */
} mgpu_prediction;

/* The first is given. The second has the Jacobians, or their products with those vectors. */
typedef enum mgpu_derivative_array {
    MGPU_VECTORS,
    MGPU_FIRSTS,
    MGPU_SECONDS,
    MGPU_LAPLACIANS,
    MGPU_DERIVATIVE_ARRAYS
} mgpu_derivative_array;

typedef struct mgpu_derivative_arrays {
    mgpu_matrix of[MGPU_DERIVATIVE_ARRAYS]; /* each is optional */
    const double *units;                    /* the entries of a mgpu_unit_table */
} mgpu_derivative_arrays;

/* For any number of rows, with any strides. The inputs are MGPU_F32, MGPU_F64 or MGPU_U8, and the
 * other arrays of the first two types. */
typedef struct mgpu_tile_forward_args {
    mgpu_tile_program program;
    mgpu_prediction arrays; /* with derivatives, its outputs may have rows and no data */
    mgpu_derivative_arrays derivatives;
} mgpu_tile_forward_args;

#endif
