/* A model in float64, by plain loops, one row at a time: what the networks' rows are checked by. */
#ifndef MGPU_PERF_BENCH_REFERENCE_H
#define MGPU_PERF_BENCH_REFERENCE_H

#include "kernels/spatial.h"
#include "perf/bench/bench.h"

enum { MOST_LAYERS = 12 };

/* A dense layer is a convolution over one pixel. */
typedef struct reference_layer {
    int64_t in, out;
    mgpu_window_shape sweep;
    int64_t count;     /* of its parameters; 0 for pooling */
    float *parameters; /* the kernel, then the bias */
    double *gradient;  /* the same shape */
    double *x;         /* [in] */
    double *z, *dz;    /* [out], before the activation */
} reference_layer;

typedef struct reference {
    int count;
    mgpu_activation activation; /* ReLU, tanh or GELU */
    bool bf16; /* the forward pass rounds its factors, so that its ReLUs are those of the device */
    reference_layer layers[MOST_LAYERS];
} reference;

/* Copies the model's parameters as they are now. The gradients start at zero. */
reference mgpu_reference_create(mgpu_model *model, bool bf16);
void mgpu_reference_destroy(reference *net);

/* Takes layers[0].x to the last layer's z. Returns the least distance of a ReLU's input from 0, as
 * a share of its layer's root mean square; with a smooth activation, infinity. */
double mgpu_reference_forward(reference *net);

/* The members' mean outputs for packed rows, of any model of dense layers and residual sums. The
 * caller frees them. */
double *mgpu_reference_predict(mgpu_model *model, const double *inputs, int64_t rows);

/* Adds the gradient that follows from the last layer's dz. */
void mgpu_reference_backward(reference *net);

/* Rounding could flip a ReLU that is nearer to its corner than this. */
double mgpu_reference_least_margin(const reference *net);

/* Float64 loops over a whole batch would take minutes. So a step is checked on a batch of the full
 * size in which a few rows repeat, and the loops work out the gradient of just those. */
enum { DISTINCT_ROWS = 7 };

/* Of the i-th of those rows, in the mean over the batch. */
double mgpu_reference_share(int64_t i, int64_t batch);

/* An Adam whose first step is -g / (|g| + 1), and not just the sign of g. */
mgpu_optimizer_options mgpu_reference_adam(void);

/* Compares how each parameter has moved from `before` to `model` with that Adam's first step. */
void mgpu_reference_compare_step(bench_row *row, const reference *before, mgpu_model *model);

#endif
