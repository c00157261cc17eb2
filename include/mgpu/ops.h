/* Operations: mgpu's kernels on the caller's own buffers.
 *
 *     mgpu_matrix weights = mgpu_matrix_packed(w, MGPU_F32, 784, 10);
 *     mgpu_dense_forward(device, inputs, weights, bias, outputs, NULL);
 *     mgpu_softmax(device, outputs, outputs);
 *     mgpu_device_synchronize(device);
 *
 * Every array, result and scratch buffer is memory that the device can reach. The calls neither
 * allocate nor wait, so they can be captured in a CUDA graph. Any size, 0 included, and any
 * alignment of the element type works; rows that start at multiples of 16 bytes are fastest.
 * Matrices are MGPU_F32 and row-major (col_stride 1) unless a call says otherwise. An output must
 * not overlap an input unless a call says so. The same call on the same device gives the same bits,
 * whatever the number of CPU threads.
 *
 * Where a call takes MGPU_BF16, that needs a GPU of compute capability 8.0 or more, and is
 * MGPU_ERROR_UNSUPPORTED elsewhere. Arithmetic is still in fp32, and results round to nearest. */
#ifndef MGPU_OPS_H
#define MGPU_OPS_H

#include "mgpu/device.h"
#include "mgpu/matrix.h"
#include "mgpu/optimizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The input type of dense layers' GEMMs. They always accumulate in fp32. */
typedef enum mgpu_precision {
    MGPU_PRECISION_FP32 = 0,
    MGPU_PRECISION_TF32 = 1, /* fp32 arrays, of which a GEMM may use just 10 mantissa bits */
    MGPU_PRECISION_BF16 = 2
} mgpu_precision;

/* ---- Activations and dropout ----
 *
 * Each matrix is MGPU_F32 or MGPU_BF16. Every activation passes NaN on.
 *
 * A gradient is found from one matrix that is saved from the forward call. For both GELUs, SiLU,
 * sine and Mish that is the pre-activation, x + bias or x w + bias. For all the others it is the
 * result. */

typedef enum mgpu_activation {
    MGPU_ACTIVATION_NONE = 0,
    MGPU_ACTIVATION_RELU = 1,
    MGPU_ACTIVATION_TANH = 2,
    MGPU_ACTIVATION_SIGMOID = 3,
    MGPU_ACTIVATION_GELU = 4,       /* x (1 + erf(x / sqrt(2))) / 2 */
    MGPU_ACTIVATION_SILU = 5,       /* x sigmoid(x) */
    MGPU_ACTIVATION_LEAKY_RELU = 6, /* x above 0, else leaky_slope x */
    MGPU_ACTIVATION_ELU = 7,        /* x above 0, else alpha (e^x - 1) */
    MGPU_ACTIVATION_CELU = 8,       /* x above 0, else alpha (e^(x / alpha) - 1) */
    MGPU_ACTIVATION_SELU = 9,       /* 1.0507 times the ELU whose alpha is 1.6733 */
    MGPU_ACTIVATION_SOFTPLUS = 10,  /* log(1 + e^x) */
    MGPU_ACTIVATION_SOFTSIGN = 11,  /* x / (1 + |x|) */
    MGPU_ACTIVATION_GELU_TANH = 12, /* GELU's approximation by tanh */
    MGPU_ACTIVATION_SIN = 13,       /* sin(alpha x) */
    MGPU_ACTIVATION_MISH = 14,      /* x tanh(softplus(x)) */
    /* Only for a model's options. A new model then has ReLU after its hidden layers and nothing
     * after the last, and a loaded one what its file records. */
    MGPU_ACTIVATION_DEFAULT = 255
} mgpu_activation;

/* What follows a layer's GEMM: an activation, then inverted dropout. The mask is a function of
 * (seed, step, layer, row, column) and is the same on every device. */
typedef struct mgpu_activation_options {
    size_t size;
    mgpu_activation activation; /* MGPU_ACTIVATION_NONE */
    float leaky_slope;          /* 0.01: of MGPU_ACTIVATION_LEAKY_RELU below 0. In [0, 1]. */
    float dropout_keep_prob;    /* 1: no dropout. In (0, 1]. */
    uint64_t seed;              /* 0 */
    int64_t step;               /* 0 */
    const int64_t *step_offset; /* NULL; else device memory, added to `step` when the work runs */
    int layer;                  /* 0; below 65,536 */
    int64_t first_row;          /* 0: the place of row 0 in a batch that several calls share */
    float alpha;                /* 1: of ELU, CELU and sine. Above 0. */
} mgpu_activation_options;

MGPU_API void mgpu_activation_options_init(mgpu_activation_options *options, size_t size);

/* y = dropout(activation(x + bias)). `bias` is [cols] or NULL. y may be x. */
MGPU_API mgpu_status mgpu_activation_forward(mgpu_device *device, mgpu_matrix x, const float *bias,
                                             mgpu_matrix y, const mgpu_activation_options *options);

/* That call's gradient with respect to x, given the same options. `saved` is its y or its
 * x + bias, as said above. dx may be dy. */
MGPU_API mgpu_status mgpu_activation_backward(mgpu_device *device, mgpu_matrix saved,
                                              mgpu_matrix dy, mgpu_matrix dx,
                                              const mgpu_activation_options *options);

/* ---- Dense layers ----
 *
 * x is [rows, in]: MGPU_F32 or MGPU_U8, with any strides. y and dy are [rows, out]. w and dw are
 * [in, out]; for weights stored as [out, in], pass mgpu_matrix_transposed() of them.
 *
 * With two operands of MGPU_BF16 the GEMM runs on tensor cores. x is then row-major, and takes no
 * scale or index: mgpu_gather_rows() applies those as it converts. y and dx may be of either type,
 * whatever the operands are; dw and the biases are always MGPU_F32.
 *
 * On a GPU, a call that is given scratch passes a large GEMM to cuBLASLt, if that is installed.
 * Large means that in and out are at least 256, and rows * in * out at least 2^21 times two thirds
 * of the multiprocessor count; x must also be MGPU_F32 or MGPU_BF16, with a stride of 1 and no
 * scale or index. The bits then depend on cuBLASLt's version and on the arrays' alignment (up to
 * 256 bytes) too, and an MGPU_BF16 result may be rounded before its bias and activation as well. */

typedef struct mgpu_dense_options {
    size_t size;
    bool accumulate;          /* false: overwrite the output; true: add the result to it */
    float input_scale;        /* 1; multiplies x as it is read */
    const int64_t *row_index; /* NULL; else [rows], and row r is x[row_index[r]], within x */
    /* NULL: none. Forward applies it to y. The input gradient applies the gradient of the one that
     * made x, and then needs `input`. */
    const mgpu_activation_options *activation;
    mgpu_matrix input;          /* empty; for that: x or its pre-activation, as said above */
    mgpu_matrix pre_activation; /* empty; else forward also stores x w + bias here */
    /* NULL; else at least mgpu_dense_scratch_size() bytes, aligned to 16. With it the weight
     * gradient of a tall batch is split over the whole device, and a large GEMM goes to cuBLASLt.
     * Both sum in another order. Calls that may run at the same time need one each. */
    void *scratch;
    int64_t scratch_bytes;
    bool allow_tf32; /* false; true: an MGPU_F32 GEMM that goes to cuBLASLt is done in TF32 */
} mgpu_dense_options;

MGPU_API void mgpu_dense_options_init(mgpu_dense_options *options, size_t size);

/* Enough for any batch of up to `rows` rows. For a large layer this loads cuBLASLt, which allocates
 * and takes a moment, so that the calls below need not. */
MGPU_API mgpu_status mgpu_dense_scratch_size(const mgpu_device *device, int64_t rows, int64_t in,
                                             int64_t out, int64_t *bytes);

/* y = x w + bias. `bias` is [out] or NULL. */
MGPU_API mgpu_status mgpu_dense_forward(mgpu_device *device, mgpu_matrix x, mgpu_matrix w,
                                        const float *bias, mgpu_matrix y,
                                        const mgpu_dense_options *options);

/* dx = dy w^T. */
MGPU_API mgpu_status mgpu_dense_backward_input(mgpu_device *device, mgpu_matrix dy, mgpu_matrix w,
                                               mgpu_matrix dx, const mgpu_dense_options *options);

/* dw = x^T dy, and dbias, [out] or NULL, = the sum of dy's rows. */
MGPU_API mgpu_status mgpu_dense_backward_weights(mgpu_device *device, mgpu_matrix x, mgpu_matrix dy,
                                                 mgpu_matrix dw, float *dbias,
                                                 const mgpu_dense_options *options);

/* dbias alone. Its scratch size is that of a layer with no inputs. */
MGPU_API mgpu_status mgpu_dense_backward_bias(mgpu_device *device, mgpu_matrix dy, float *dbias,
                                              const mgpu_dense_options *options);

/* ---- Softmax and losses ---- */

/* The softmax of each row. y may be x. */
MGPU_API mgpu_status mgpu_softmax(mgpu_device *device, mgpu_matrix x, mgpu_matrix y);

/* index[r] = the column of row r's first maximum. NaN counts as minus infinity. */
MGPU_API mgpu_status mgpu_argmax(mgpu_device *device, mgpu_matrix x, int64_t *index);

/* The loss of one row of outputs z. Labels are [rows, 1], MGPU_U8 or MGPU_I32; one that is no
 * column of z makes that row's loss NaN. Values are MGPU_F32 and shaped as z. Both take any
 * strides. */
typedef enum mgpu_loss_kind {
    MGPU_LOSS_CROSS_ENTROPY = 0, /* -log softmax(z)[label] */
    MGPU_LOSS_SOFTMAX_MSE = 1,   /* the mean over columns of (softmax(z) - one_hot(label))^2 */
    /* The rest take values, and are the mean over columns of a term in d = z - value. */
    MGPU_LOSS_MSE = 2,   /* d^2 */
    MGPU_LOSS_L1 = 3,    /* |d| */
    MGPU_LOSS_HUBER = 4, /* d^2 / 2 where |d| <= delta, else delta (|d| - delta / 2) */
    /* log(1 + e^z) - z value, for logits z and values in [0, 1] */
    MGPU_LOSS_SIGMOID_CROSS_ENTROPY = 5
} mgpu_loss_kind;

/* The mean loss is loss / rows, and the accuracy correct / rows; of a sigmoid, / outputs too. */
typedef struct mgpu_loss_sums {
    double loss;
    int64_t correct; /* rows whose argmax is their label; sigmoids on their side of 1/2 */
    int64_t rows;    /* neither counts a row of weight 0 */
} mgpu_loss_sums;

typedef struct mgpu_loss_options {
    size_t size;
    mgpu_loss_kind kind;      /* MGPU_LOSS_CROSS_ENTROPY */
    bool accumulate;          /* false: overwrite the sums; true: add to them */
    const int64_t *row_index; /* NULL; else [rows], and row r's target is targets[row_index[r]] */
    float *row_losses;        /* NULL; else [rows], which receives each row's loss */
    /* Empty; else it receives the mean loss's gradient: as MGPU_BF16, or as MGPU_F32 and then
     * perhaps in place of `outputs`. */
    mgpu_matrix gradient;
    int64_t total_rows; /* 0: this call's rows. The count that the mean is taken over. */
    /* NULL; else at least mgpu_loss_scratch_size() bytes, aligned to 16. A GPU needs it to spread
     * a large batch over more than one multiprocessor. */
    void *scratch;
    int64_t scratch_bytes;
    float huber_delta; /* 1; above 0 */
    /* NULL; else [rows], whatever row_index is. It multiplies a row's loss and gradient; no mean is
     * divided by the weights. A row of weight 0 has no loss and a gradient of zeros, whatever its
     * outputs and targets hold. */
    const float *row_weights;
    /* NULL; else [cols]. With values it multiplies that column's term, and 0 hides a NaN too. With
     * labels, the label's entry multiplies the row's loss and gradient. */
    const float *column_weights;
} mgpu_loss_options;

MGPU_API void mgpu_loss_options_init(mgpu_loss_options *options, size_t size);

/* Enough for a batch of any size. */
MGPU_API mgpu_status mgpu_loss_scratch_size(const mgpu_device *device, int64_t *bytes);

/* Loss, accuracy and gradient in one pass. */
MGPU_API mgpu_status mgpu_loss(mgpu_device *device, mgpu_matrix outputs, mgpu_matrix targets,
                               mgpu_loss_sums *sums, const mgpu_loss_options *options);

/* ---- Batches and initial weights ---- */

/* batch[r] = scale * source[row_index[r]]. `source` is MGPU_F32 or MGPU_U8, with any strides, and
 * `batch` MGPU_F32 or MGPU_BF16. A row whose index is outside `source`, such as -1, is padding and
 * is set to `fill`. A NULL `row_index` means 0, 1, 2, ..., so a batch taller than `source` ends in
 * padding. */
MGPU_API mgpu_status mgpu_gather_rows(mgpu_device *device, mgpu_matrix source,
                                      const int64_t *row_index, float scale, float fill,
                                      mgpu_matrix batch);

/* Fills w, [in, out] or a transposed view, uniformly within +-sqrt(6 / (in + out)). The values are
 * a function of (seed, layer, row, column), and are the same on every device. */
MGPU_API mgpu_status mgpu_glorot_uniform(mgpu_device *device, mgpu_matrix w, uint64_t seed,
                                         int layer);

#ifdef __cplusplus
}
#endif
#endif
