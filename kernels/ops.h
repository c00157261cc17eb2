/* The table of operations, and each one's arguments. kernels/cpu and kernels/cuda both implement
 * all of it. The host has checked the arguments. Every pointer in them is device memory.
 *
 * A matrix is MGPU_F32 with col_stride 1 unless its field says otherwise. An optional one is
 * absent when its data is NULL. Any size may be 0: a sum over nothing is 0. Nothing is read or
 * written between the end of one row and the start of the next.
 *
 * A back end that stores bf16 also takes MGPU_BF16 wherever mgpu/ops.h allows it. */
#ifndef MGPU_KERNELS_OPS_H
#define MGPU_KERNELS_OPS_H

#include "kernels/columns.h"
#include "kernels/derivatives.h"
#include "kernels/expression.h"
#include "kernels/replay.h"
#include "kernels/row_functions.h"
#include "kernels/step.h"
#include "mgpu/statistics.h"

/* X(name) has the arguments mgpu_<name>_args, and the kernels mgpu_cpu_<name>, mgpu_cuda_<name>. */
#define MGPU_OPERATIONS(X)                                                                         \
    X(dense_forward)                                                                               \
    X(dense_backward_input)                                                                        \
    X(dense_backward_weights)                                                                      \
    X(activation_forward)                                                                          \
    X(activation_backward)                                                                         \
    MGPU_EXPRESSION_OPERATIONS(X)                                                                  \
    MGPU_ROW_OPERATIONS(X)                                                                         \
    MGPU_DERIVATIVE_OPERATIONS(X)                                                                  \
    X(softmax)                                                                                     \
    X(argmax)                                                                                      \
    X(loss)                                                                                        \
    X(gather)                                                                                      \
    X(shuffle)                                                                                     \
    X(glorot)                                                                                      \
    MGPU_STEP_OPERATIONS(X)                                                                        \
    MGPU_COLUMN_OPERATIONS(X)                                                                      \
    MGPU_BOUND_OPERATIONS(X)                                                                       \
    MGPU_REPLAY_OPERATIONS(X)                                                                      \
    X(count_zeros)                                                                                 \
    X(histogram)                                                                                   \
    X(pr_count)                                                                                    \
    X(montage)                                                                                     \
    X(image_pixels)

/* An activation, then inverted dropout; kernels/random.h defines the mask. All zeros is neither.
 * Every activation passes NaN on, so that a diverged run shows in its loss. ReLU's gradient is 0
 * unless the saved output is above 0; as that covers dropped elements too, it needs no mask. The
 * other gradients draw the mask again. */
typedef struct mgpu_nonlinearity {
    mgpu_activation activation;
    float alpha; /* the leaky slope, or the alpha of mgpu_activation_options; else unused */
    bool dropout;
    uint32_t keep_below; /* an element is kept if its random word is below this, else it is +0 */
    float keep_prob, keep_scale; /* the latter is 1 / the former */
    uint32_t layer;
    uint64_t seed;
    mgpu_counter step;
    int64_t first_row;
} mgpu_nonlinearity;

/* Whether an activation's gradient is found from what went into it, and not from what came out. The
 * backward operations then take that pre-activation in place of the saved output. */
MGPU_INLINE bool mgpu_gradient_needs_input(mgpu_activation activation) {
    return activation == MGPU_ACTIVATION_GELU || activation == MGPU_ACTIVATION_SILU ||
           activation >= MGPU_ACTIVATION_GELU_TANH;
}

/* Those that every executor has, and that checkpoint format 1 can name. */
MGPU_INLINE bool mgpu_is_basic_activation(mgpu_activation activation) {
    return activation <= MGPU_ACTIVATION_LEAKY_RELU;
}

MGPU_INLINE bool mgpu_activation_has_alpha(mgpu_activation activation) {
    return activation == MGPU_ACTIVATION_LEAKY_RELU || activation == MGPU_ACTIVATION_ELU ||
           activation == MGPU_ACTIVATION_CELU || activation == MGPU_ACTIVATION_SIN;
}

/* Whether it is one of those that share a back end's general path, and not ReLU or none. */
MGPU_INLINE bool mgpu_is_general_activation(mgpu_activation activation) {
    return activation > MGPU_ACTIVATION_RELU;
}

/* Turns what was saved for a kept element's gradient into what it would be without dropout. */
MGPU_INLINE float mgpu_saved_scale(const mgpu_nonlinearity *f) {
    return f->dropout && !mgpu_gradient_needs_input(f->activation) ? f->keep_prob : 1.0f;
}

/* Sets *flag to 1 when a result is NaN or larger in magnitude than `limit`. Never clears it. */
typedef struct mgpu_finite_check {
    int32_t *flag; /* optional */
    float limit;
} mgpu_finite_check;

/* How a back end may do a GEMM, and what lets it hand that to a vendor's library. That library's
 * ReLU may turn NaN into 0. A NaN in x still reaches the finite check, since dw multiplies every x.
 */
typedef struct mgpu_gemm_context {
    void *workspace; /* optional; the back end's workspace_bytes, 256-byte aligned, not cleared */
    bool tf32;       /* fp32 factors may be rounded to 10 bits of fraction */
    /* At least the batch's rows. The library's algorithm is chosen for this many, and serves any
     * fewer. */
    int64_t planned_rows;
    /* Only forward, and with a row-major w: the order of each sum follows the shape of w alone.
     * With a workspace it may also follow the alignment of x and y. */
    bool independent_rows;
    bool bf16; /* fp32 factors are rounded to it; only for a back end that does not store bf16 */
} mgpu_gemm_context;

/* Where a ReLU let its input through, in the back end's own layout. This record is host memory. */
typedef struct mgpu_relu_mask {
    void *bits;   /* optional; the input_mask_bytes of the layer above */
    bool written; /* by the latest forward pass */
} mgpu_relu_mask;

/* One GEMM for each member of an ensemble, in one launch. A member's arrays start this far after
 * those of the one before, and its dropout has mgpu_member_seed. In the backward operations its
 * other matrices follow on down the rows. Only for a back end that `batches_members`. */
typedef struct mgpu_member_batch {
    int count;          /* 0 for a single GEMM */
    int64_t x_rows;     /* 0 if the members share x; else x has no index */
    int64_t weights, y; /* in elements: of w, the bias and their gradients; of y and its input */
} mgpu_member_batch;

/* y (+)= after(x w + bias) */
typedef struct mgpu_dense_forward_args {
    mgpu_rows x;       /* [rows, in], MGPU_F32 or MGPU_U8 */
    mgpu_matrix w;     /* [in, out]; either stride is 1 */
    const float *bias; /* optional */
    mgpu_nonlinearity after;
    mgpu_matrix y;              /* [rows, out] */
    mgpu_matrix pre_activation; /* optional: receives x w + bias */
    bool accumulate;
    mgpu_gemm_context gemm_context;
    const void *bias_bf16; /* optional: the bias, rounded; it may be used for a y of MGPU_BF16 */
    mgpu_relu_mask
        *mask; /* optional; only if dw has a finite check, as ReLU may then turn NaN to 0 */
    mgpu_member_batch members;
} mgpu_dense_forward_args;

/* dx (+)= the gradient of `before`, applied to dy w^T */
typedef struct mgpu_dense_backward_input_args {
    mgpu_matrix dy;           /* [rows, out] */
    mgpu_matrix w;            /* [in, out]; either stride is 1 */
    mgpu_nonlinearity before; /* the one that made x */
    mgpu_matrix x;            /* [rows, in]; as y in mgpu_activation_backward_args */
    mgpu_matrix dx;           /* [rows, in] */
    bool accumulate;
    mgpu_gemm_context gemm_context;
    const mgpu_relu_mask *mask; /* optional: the one given to the forward pass that made x */
    mgpu_member_batch members;
} mgpu_dense_backward_input_args;

/* dw (+)= x^T dy; dbias (+)= the sum of dy's rows. With in = 0 it computes dbias alone. */
typedef struct mgpu_dense_backward_weights_args {
    mgpu_rows x;    /* [rows, in], MGPU_F32 or MGPU_U8 */
    mgpu_matrix dy; /* [rows, out] */
    mgpu_matrix dw; /* [in, out]; either stride is 1 */
    float *dbias;   /* optional */
    bool accumulate;
    mgpu_finite_check finite_check; /* over dw and dbias */
    void *scratch; /* optional; the back end's dense_scratch_size, 16-byte aligned, not cleared */
    mgpu_gemm_context gemm_context; /* its workspace may overlap `scratch` */
    mgpu_member_batch members;      /* the scratch is then sized for the rows of them all */
} mgpu_dense_backward_weights_args;

/* y = after(x + bias); y may be x */
typedef struct mgpu_activation_forward_args {
    mgpu_matrix x;
    const float *bias; /* optional */
    mgpu_nonlinearity after;
    mgpu_matrix y;
} mgpu_activation_forward_args;

/* dx = the gradient of `before`, applied to dy; dx may be dy */
typedef struct mgpu_activation_backward_args {
    mgpu_matrix y; /* what `before` made, or took; needed only if it has an activation */
    mgpu_matrix dy;
    mgpu_nonlinearity before;
    mgpu_matrix dx;
} mgpu_activation_backward_args;

/* y may be x */
typedef struct mgpu_softmax_args {
    mgpu_matrix x, y;
} mgpu_softmax_args;

/* x has at least one column. */
typedef struct mgpu_argmax_args {
    mgpu_matrix x;
    int64_t *index;
} mgpu_argmax_args;

/* The public losses, and one more that serves the streaming mean. */
typedef enum mgpu_row_score {
    MGPU_SCORE_CROSS_ENTROPY = MGPU_LOSS_CROSS_ENTROPY,
    MGPU_SCORE_SOFTMAX_MSE = MGPU_LOSS_SOFTMAX_MSE,
    MGPU_SCORE_MSE = MGPU_LOSS_MSE,
    MGPU_SCORE_L1 = MGPU_LOSS_L1,
    MGPU_SCORE_HUBER = MGPU_LOSS_HUBER,
    MGPU_SCORE_SIGMOID_CROSS_ENTROPY = MGPU_LOSS_SIGMOID_CROSS_ENTROPY,
    MGPU_SCORE_MEAN /* the mean of the row; has no targets and no gradient */
} mgpu_row_score;

MGPU_INLINE bool mgpu_score_takes_labels(mgpu_row_score score) {
    return score == MGPU_SCORE_CROSS_ENTROPY || score == MGPU_SCORE_SOFTMAX_MSE;
}

/* What shapes a loss besides its kind. All zeros weighs nothing. */
typedef struct mgpu_loss_terms {
    float huber_delta; /* above 0, for MGPU_SCORE_HUBER */
    /* Optional; [rows of this call], whatever the targets' index is. It multiplies the row's loss
     * and gradient. A row of weight 0 is not counted, and has no loss and a gradient of zeros
     * whatever its outputs and targets hold. */
    const float *row_weights;
    /* Optional; [outputs]. With values it multiplies that column's term, and 0 hides a NaN too.
     * With labels, the label's entry multiplies the row's loss and gradient. */
    const float *column_weights;
} mgpu_loss_terms;

/* Row losses are floats, and are summed as doubles. */
typedef struct mgpu_loss_args {
    mgpu_row_score score;
    mgpu_loss_terms terms;
    mgpu_matrix outputs;  /* at least one column */
    mgpu_rows targets;    /* MGPU_U8 or MGPU_I32 labels, or MGPU_F32 values */
    mgpu_matrix gradient; /* optional: gradient_scale * d(row loss) / d(outputs); may be outputs */
    float gradient_scale;
    float *row_losses; /* optional */
    mgpu_loss_sums *sums;
    bool accumulate;
    int32_t *non_finite; /* optional: set to 1 if this batch's loss is not finite; never cleared */
    void *scratch;       /* optional; the back end's loss_scratch_size, as for dense */
    bool rejects_negatives; /* a row's loss below 0 counts as minus infinity */
    /* Only for a back end that `batches_members`: each member's outputs and gradient follow on down
     * the rows, and it needs scratch of its own. The sums are over them all. */
    int members;
} mgpu_loss_args;

/* A row whose place in the source is outside [0, source.rows) is set to `fill`. */
typedef struct mgpu_gather_args {
    mgpu_rows rows; /* MGPU_F32 or MGPU_U8 */
    float fill;
    mgpu_matrix batch;
} mgpu_gather_args;

/* With p = mgpu_permute(i, population, key): order[i] = source ? source[p] : p, for i < count. */
typedef struct mgpu_shuffle_args {
    int64_t *order;
    int64_t count, population; /* count <= population */
    const int64_t *source;     /* optional */
    uint64_t key;
} mgpu_shuffle_args;

/* w[r][c] = mgpu_uniform(word c % 4 of Philox(mgpu_weight_counter(layer, r, c), seed), limit) */
typedef struct mgpu_glorot_args {
    mgpu_matrix w; /* either stride is 1 */
    float limit;
    uint64_t seed;
    uint32_t layer;
} mgpu_glorot_args;

/* The three operations that count read MGPU_F32 or MGPU_BF16 with any strides, on every device.
 * They get at most this many values a call, so their indices and tallies fit in 32 bits. */
enum { MGPU_MOST_COUNTED = 1 << 30 };

typedef struct mgpu_count_zeros_args {
    mgpu_matrix x;
    mgpu_zero_counts *counts;
    bool accumulate;
} mgpu_count_zeros_args;

typedef enum mgpu_bucket_kind {
    MGPU_BUCKETS_DEFAULT,
    MGPU_BUCKETS_EVEN,
    MGPU_BUCKETS_GIVEN
} mgpu_bucket_kind;

/* kernels/statistics.h has the arithmetic. */
typedef struct mgpu_buckets {
    mgpu_bucket_kind kind;
    int count;
    double low, high;     /* of even ones */
    const double *limits; /* of given ones */
} mgpu_buckets;

typedef struct mgpu_histogram_args {
    mgpu_matrix x;
    mgpu_buckets buckets;
    int64_t *counts;
    mgpu_histogram_sums *sums;
    bool accumulate;
    void *scratch; /* optional; the back end's histogram_scratch_size, as for dense */
} mgpu_histogram_args;

typedef struct mgpu_pr_count_args {
    mgpu_pr_kind kind;
    mgpu_matrix predictions;
    /* MGPU_U8 or MGPU_I32, with any strides, and shaped as the predictions: for MGPU_PR_CLASSES its
     * col_stride is 0. */
    mgpu_matrix labels;
    int thresholds;
    int64_t *counts;
    bool accumulate;
} mgpu_pr_count_args;

/* Neither matrix is empty. Their type is any but MGPU_I32, and `images` has any strides. */
typedef struct mgpu_montage_args {
    mgpu_matrix images;
    int64_t height, line; /* of an image; a line counts its elements */
    mgpu_matrix montage;
} mgpu_montage_args;

typedef struct mgpu_image_pixels_args {
    mgpu_matrix images; /* MGPU_F32 or MGPU_BF16, with any strides; not empty */
    int channels;
    mgpu_matrix pixels; /* MGPU_U8 */
} mgpu_image_pixels_args;

#endif
