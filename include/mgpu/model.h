/* A network and its parameters.
 *
 *     mgpu_model_options options;
 *     mgpu_model_options_init(&options, sizeof options);
 *     options.layers = "256,128";
 *     mgpu_model *model;
 *     mgpu_model_create(device, 784, 10, &options, &model);
 *     mgpu_model_predict(model, inputs, outputs);
 *     mgpu_model_destroy(model);
 *
 * Layer i has the parameters "[<scope>/]<name>/<name>_l<i>/kernel", [in, out] and Glorot-uniform at
 * first, and ".../bias", [1, out] and zero at first.
 *
 * `layers` may also give a layer its own activation, as "128:sin", and hold residual blocks, norms
 * and Fourier features, as "fourier32,128:sin,res(128,128),norm". docs/networks.md lists them.
 *
 * Before its dense layers it may have convolutions, "conv<filters>k<size>[s<stride>][v]", and max
 * pooling, "pool<size>[s<stride>]". A convolution pads by size / 2 on every side, or with "v" not
 * at all. Its kernel is [size * size * channels, filters], and it has no dropout. */
#ifndef MGPU_MODEL_H
#define MGPU_MODEL_H

#include "mgpu/callbacks.h"
#include "mgpu/dataset.h"
#include "mgpu/ops.h"
#include "mgpu/statistics.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_model mgpu_model;

/* How a network runs. The executors agree within rounding, and each repeats bit for bit. */
typedef enum mgpu_executor {
    MGPU_EXECUTOR_AUTO = 0,    /* by rule, from the shapes and the device; never by timing */
    MGPU_EXECUTOR_LAYERED = 1, /* an operation a layer: any network */
    MGPU_EXECUTOR_FUSED = 2,   /* narrow networks: a tile of rows through every layer at once */
    MGPU_EXECUTOR_RESIDENT = 3 /* small networks and batches: many training steps a launch */
} mgpu_executor;

/* "auto", "layered", "fused" or "resident". NULL for any other value. */
MGPU_API const char *mgpu_executor_name(mgpu_executor executor);

/* How a file of bare weights stores its kernels. */
typedef enum mgpu_kernel_layout {
    MGPU_KERNEL_LAYOUT_AUTO = 0,   /* as names or shapes show; if they do not, it is refused */
    MGPU_KERNEL_LAYOUT_IN_OUT = 1, /* [inputs, outputs], as in TensorFlow */
    MGPU_KERNEL_LAYOUT_OUT_IN = 2  /* [outputs, inputs], as in PyTorch */
} mgpu_kernel_layout;

typedef struct mgpu_model_options {
    size_t size;
    const char *layers;                /* "64": hidden ones, as "256,128". "" or "none": none. */
    mgpu_activation activation;        /* MGPU_ACTIVATION_DEFAULT; after each hidden layer */
    mgpu_activation output_activation; /* MGPU_ACTIVATION_DEFAULT; after the last layer */
    float leaky_slope;                 /* 0.01: of MGPU_ACTIVATION_LEAKY_RELU below 0 */
    float dropout_keep_prob;           /* 1; on each hidden dense layer, in training only */
    const char *scope;                 /* "": none. Nested scopes are joined by '/'. */
    const char *name;                  /* "mlp" */
    uint64_t seed;                     /* 0; for the initial weights */
    int64_t inference_batch_size;      /* 0: by memory. Rows predicted or scored at once. */
    /* MGPU_PRECISION_FP32. In bf16 the GEMMs' factors are rounded, and a GPU also stores them so.
     * The sums, the parameters, their gradients and the outputs stay fp32. */
    mgpu_precision precision;
    /* MGPU_EXECUTOR_AUTO. One that cannot serve the model, or a trainer made from it, gives
     * MGPU_ERROR_UNSUPPORTED and says why. The resident one only trains. */
    mgpu_executor executor;
    /* NULL. Else the new model joins that one's family: a namespace in which each
     * "[<scope>/]<name>" is unique. */
    mgpu_model *beside;
    /* false: the name must be new to the family. true: it must be there already, with the same
     * layers, and you get an instance of that model, as from mgpu_model_share. */
    bool reuse;
    bool standardize_inputs;  /* false; see mgpu/standardize.h */
    bool standardize_targets; /* false; for a regression */
    /* It multiplies your own arrays of inputs. 0: 1/255 if the model is trained on bytes, and 1 if
     * on floats; inputs of the other type are then refused. A data set's own explicit scale applies
     * to that data set, and a trainer on it gives the model that scale. */
    float input_scale;
    const mgpu_layer_type *layer_types; /* NULL; else your own, which `layers` may name. Copied. */
    /* Zeros: the inputs are no images. Convolution and pooling need their shape. An image is one
     * row of the inputs, in height-width-channel (NHWC) order. */
    mgpu_image_shape image;

    /* Only mgpu_model_load reads these three, for bare weights (mgpu/load.h). */
    const char *layer_order;          /* "": as names and widths show. Else "stem,body,head". */
    const char *ignore_weights;       /* "": none. Names or scopes that are not the network's. */
    mgpu_kernel_layout kernel_layout; /* MGPU_KERNEL_LAYOUT_AUTO */

    int members; /* 1. More make an ensemble (mgpu/ensemble.h). A loaded model has its file's. */

    /* false. true: where targets go on with their Jacobian (derivative_weight), it is column-major,
     * as `by_input` gives it (mgpu/derivatives.h). No file records this. Fortran always sets it. */
    bool targets_by_input;
} mgpu_model_options;

/* The model owns it, and it lasts as long as the model. */
typedef struct mgpu_parameter_info {
    const char *name;
    int rank; /* 2 for a kernel; 1 for a bias or another vector, which has one row */
    int64_t rows, cols;
    bool filled;    /* from a checkpoint or by you; else it began with its initial values */
    int64_t member; /* of an ensemble, from 0; else 0 */
    bool fixed;     /* it is never trained: a constant, or the bias of a layer that has none */
} mgpu_parameter_info;

/* The model owns this too. A trainer or a checkpoint sets the loss and the scale. */
typedef struct mgpu_model_info {
    int64_t inputs, outputs;
    float huber_delta;       /* of the loss that it is trained with; 1 if not known */
    float input_scale;       /* of its inputs; 0: 1/255 for bytes, else 1 */
    mgpu_loss_kind loss;     /* that it is trained with; MGPU_LOSS_CROSS_ENTROPY if not known */
    mgpu_image_shape image;  /* of its inputs; zeros unless it has convolution or pooling */
    int members;             /* of an ensemble (mgpu/ensemble.h); else 1 */
    float derivative_weight; /* that it is trained with; else 0 */
    bool targets_by_input;   /* as in its options */
} mgpu_model_info;

/* A model's inputs, or its outputs and their targets. */
typedef enum mgpu_side { MGPU_SIDE_INPUTS = 0, MGPU_SIDE_TARGETS = 1 } mgpu_side;

/* One of a file's named inputs or outputs, which lie side by side in a row. The model owns it,
 * and it lasts as long as the model. */
typedef struct mgpu_column_range {
    const char *name;
    int64_t first, count; /* columns, from 0 */
} mgpu_column_range;

/* Means over rows; NaN over none. The accuracy is for labels. With sigmoid cross-entropy it is the
 * fraction of outputs on their target's side of 1/2. mgpu/scores.h has each output's scores. */
typedef struct mgpu_scores {
    double loss;
    double accuracy;
    int64_t rows;
    /* Of evaluating a regression; else NaN. These two are in your units, while the loss is
     * standardised if the targets are. */
    double rmse;      /* over all columns */
    double r_squared; /* the mean of the columns' */
} mgpu_scores;

MGPU_API void mgpu_model_options_init(mgpu_model_options *options, size_t size);

/* `inputs` is the features a row, and `outputs` the classes or the values to predict. */
MGPU_API mgpu_status mgpu_model_create(mgpu_device *device, int64_t inputs, int64_t outputs,
                                       const mgpu_model_options *options, mgpu_model **model);
MGPU_API void mgpu_model_destroy(mgpu_model *model);

/* Another instance of the model, with the same parameters and statistics, and buffers of its own.
 * `device` is the model's, or another handle of the same processor, and then the two can predict
 * at the same time. Order that handle's work after any that changes the parameters. They last until
 * the model and all its instances are destroyed, and the model's device must too. Waits. */
MGPU_API mgpu_status mgpu_model_share(mgpu_model *model, mgpu_device *device,
                                      mgpu_model **instance);

/* NULL for a NULL model. */
MGPU_API const mgpu_model_info *mgpu_model_describe(const mgpu_model *model);

/* Parameters in layer order, with the fixed ones last, from index 0. NULL past the last. */
MGPU_API const mgpu_parameter_info *mgpu_model_parameter(const mgpu_model *model, int index);

/* An imported model's named inputs, or with MGPU_SIDE_TARGETS its outputs, in the file's order,
 * from index 0. NULL past the last; a model that was made from `layers` has none. */
MGPU_API const mgpu_column_range *mgpu_model_range(const mgpu_model *model, mgpu_side side,
                                                   int index);

/* The same by name. MGPU_ERROR_NOT_FOUND if there is no such input or output. */
MGPU_API mgpu_status mgpu_model_find_range(const mgpu_model *model, mgpu_side side,
                                           const char *name, const mgpu_column_range **range);

/* Copy a parameter from and to `count` = rows * cols packed floats, on host or device. Wait. */
MGPU_API mgpu_status mgpu_model_read_parameter(mgpu_model *model, const char *name, float *values,
                                               int64_t count);
MGPU_API mgpu_status mgpu_model_write_parameter(mgpu_model *model, const char *name,
                                                const float *values, int64_t count);

/* The model's weights and statistics where they lie, for the "predict_live" functions of a header
 * from `mgpu_ckpt export --format c`. `layout` is that header's <prefix>_LAYOUT. A header of
 * another network, input scale or choice of standardising is refused.
 *
 * `*weights` is memory of the model's device, and lasts as long as the model. A kernel on the
 * device's stream sees every earlier step and no later one. Order any other reader after the steps
 * that it should see, and before the next. The first call waits. Call again after giving the model
 * another input scale, as a data set can. */
MGPU_API mgpu_status mgpu_model_live_weights(mgpu_model *model, const char *layout,
                                             const void **weights);

/* outputs = the network of (input_scale * inputs), for any number of rows, without dropout, and
 * with a softmax only if an imported network ends in one.
 *
 * The arrays are host, device or managed memory, of MGPU_F32 or MGPU_F64 (inputs may be MGPU_U8
 * too), with any strides, and in your own units. A row's outputs may replace its own inputs; any
 * other overlap is refused. Host arrays are read after the stream's earlier work, and written by
 * the return. With the others the call neither waits nor allocates, so it can be captured into a
 * CUDA graph. Any threads may call it at once. On the CPU they run at the same time, unless the
 * model has a layer of your own or the memory cap has no room. On a GPU handle they take turns. */
MGPU_API mgpu_status mgpu_model_predict(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix outputs);

/* Scores every row of the data set once, without dropout. Waits. It is collective if the data set
 * is sharded over ranks, and then covers the rows of all. Here and in training, a cross-entropy
 * loss gets the logits of a network that ends in its softmax or sigmoid. If the model is trained
 * with a derivative_weight, the targets may have Jacobians too, and the loss then includes them. */
MGPU_API mgpu_status mgpu_model_evaluate(mgpu_model *model, const mgpu_dataset *dataset,
                                         mgpu_loss_kind loss, mgpu_scores *scores);

#ifdef __cplusplus
}
#endif
#endif
