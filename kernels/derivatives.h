/* The arguments of the operations that carry derivatives through a network.
 *
 * A value travels with its tangents: its derivatives along some directions of the inputs. They are
 * further *channels* of the same shape, which follow it in memory. So a dense layer takes them for
 * more rows, and only an elementwise function has to tell them apart. */
#ifndef MGPU_KERNELS_DERIVATIVES_H
#define MGPU_KERNELS_DERIVATIVES_H

#include "kernels/columns.h"
#include "kernels/expression.h"

/* As MGPU_OPERATIONS in kernels/ops.h, which includes them. */
/* clang-format off */
#define MGPU_DERIVATIVE_OPERATIONS(X)                                                              \
    X(prepare_derivatives) X(convert_channels) X(chain_rule) X(chain_rule_backward)                \
    X(derivative_loss)
/* clang-format on */

/* Channel 0 is the value, and a first derivative along each direction follows. Then come the second
 * derivatives along the first `chosen` directions, and last their weighted sum. */
typedef struct mgpu_channels {
    int32_t directions, chosen;
    bool has_seconds, has_laplacian;
} mgpu_channels;

MGPU_INLINE int mgpu_second_channel(mgpu_channels c, int direction) {
    return 1 + c.directions + direction;
}

MGPU_INLINE int mgpu_laplacian_channel(mgpu_channels c) {
    return mgpu_second_channel(c, c.has_seconds ? c.chosen : 0);
}

MGPU_INLINE int mgpu_channel_count(mgpu_channels c) {
    return mgpu_laplacian_channel(c) + c.has_laplacian;
}

/* Channels of MGPU_F32. A constant has only one, with strides as in mgpu_map_args. */
typedef struct mgpu_stack {
    mgpu_matrix first;
    int64_t apart; /* floats from one channel to the next; 0 if the others are zeros */
} mgpu_stack;

MGPU_INLINE float *mgpu_stack_at(const mgpu_stack *s, int channel, int64_t row, int64_t col) {
    return (float *)s->first.data + channel * s->apart + row * s->first.row_stride +
           col * s->first.col_stride;
}

/* y = the instruction's function of x, with all its channels. The instruction's arguments are not
 * read: they are x, in order. */
typedef struct mgpu_chain_rule_args {
    mgpu_instruction instruction;
    mgpu_channels channels;
    const float *laplacian_weights; /* [chosen] */
    const float *row_weights;       /* as in mgpu_map_args */
    mgpu_stack x[MGPU_MAX_ARGUMENTS], y;
} mgpu_chain_rule_args;

/* The gradient by each channel of x, from that by each of y. It reads only channel 0 of y itself.
 */
typedef struct mgpu_chain_rule_backward_args {
    mgpu_chain_rule_args forward;
    mgpu_stack dy, dx[MGPU_MAX_ARGUMENTS]; /* each dx is optional */
    uint32_t accumulate;                   /* a bit for each */
    /* Reverse mode: dy and dx have a gradient by the value for each direction, and nothing else. */
    bool is_reverse;
} mgpu_chain_rule_backward_args;

/* ---- A caller's units ---- */

/* Derivatives go between the network's units and the caller's by the product of two entries of one
 * table of doubles. An input's *rate* is the network's units of it in one of the caller's. The
 * table has 1, each output's deviation, each input's rate, the square of each chosen input's, and
 * the largest such square, which is the Laplacian's unit. */
typedef struct mgpu_unit_table {
    int32_t inputs, outputs, chosen;
    double *entries;
} mgpu_unit_table;

enum { MGPU_UNIT_ONE = 0, MGPU_OUTPUT_UNITS = 1 };

MGPU_INLINE int32_t mgpu_input_units(const mgpu_unit_table *t) {
    return MGPU_OUTPUT_UNITS + t->outputs;
}

MGPU_INLINE int32_t mgpu_second_units(const mgpu_unit_table *t) {
    return mgpu_input_units(t) + t->inputs;
}

MGPU_INLINE int32_t mgpu_laplacian_unit(const mgpu_unit_table *t) {
    return mgpu_second_units(t) + t->chosen;
}

/* [rows, cols] floats of a member's weights, and where a copy of them goes. */
typedef struct mgpu_weight_block {
    int64_t rows, cols, from, from_ld, to, to_row_stride, to_col_stride;
} mgpu_weight_block;

/* All that a call derives from the model as it is now, in one launch. */
typedef struct mgpu_prepare_derivatives_args {
    mgpu_column_transform in, out; /* as in mgpu_prediction */
    const int32_t *order;          /* the input that each direction follows */
    mgpu_unit_table units;
    /* Optional; [outputs * (1 + inputs)]. They standardise a row of targets and its Jacobian. */
    double *target_means, *target_factors;
    bool by_input; /* that Jacobian is column-major */

    /* Each member's copy gets the blocks, and each chosen direction's weight in the Laplacian. */
    const mgpu_weight_block *blocks;
    int32_t block_count, members;
    int64_t largest_block; /* in floats */
    const float *weights;
    float *copy;
    int64_t member_floats, copy_floats, laplacian_weights;
} mgpu_prepare_derivatives_args;

/* Between some channels and an array of MGPU_F32 or MGPU_F64, or of bytes if it is only read. With
 * j = order ? order[channel] : channel, a channel's column c is the array's column
 * j * channel_step + c * col_step. A value goes through `how`, and is multiplied by units[j]. With
 * no array, the channel's column j becomes 1, and the others 0. */
typedef struct mgpu_convert_channels_args {
    mgpu_stack stack;
    int32_t count;
    mgpu_rows array; /* its scale is not used */
    int64_t channel_step, col_step;
    const int32_t *order;
    mgpu_column_transform how; /* its row weights apply only on the way to the channels */
    const double *units;       /* optional */
    bool to_array, accumulate; /* the second only with the first */
} mgpu_convert_channels_args;

/* Adds `weight` times the sum of the Jacobian's squared errors to each row's loss. A target that is
 * NaN has no error. Channels are matched with the Jacobian's entries as above. */
typedef struct mgpu_derivative_loss_args {
    mgpu_stack jacobian;
    int32_t count, inputs, outputs;
    int64_t channel_step, col_step;
    bool by_input;                             /* the targets' Jacobian is column-major */
    mgpu_rows targets;                         /* MGPU_F32: the outputs, and then the Jacobian */
    const float *row_weights, *column_weights; /* optional; the first only for the gradient */
    float weight, gradient_scale;
    mgpu_stack gradient; /* optional */
    float *row_losses;
} mgpu_derivative_loss_args;

#endif
