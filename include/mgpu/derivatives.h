/* Derivatives of a model's outputs by its inputs, and training on them. docs/derivatives.md shows
 * each use.
 *
 *     mgpu_derivatives wanted;
 *     mgpu_derivatives_init(&wanted, sizeof wanted);
 *     wanted.laplacian = outputs;
 *     mgpu_model_derivatives(model, inputs, &wanted);
 *
 * The calls on a model take the arrays, units and threads of mgpu_model_predict, but no result may
 * overlap another array. `outputs` may be empty. They are exact but for rounding, and compute in
 * fp32 whatever the model's precision. An ensemble gives those of its members' mean. A convolution,
 * pooling or a layer of your own gives MGPU_ERROR_UNSUPPORTED.
 *
 * The first call of each kind waits, and reserves memory that lasts as long as the model. Later
 * ones can be captured into a CUDA graph. */
#ifndef MGPU_DERIVATIVES_H
#define MGPU_DERIVATIVES_H

#include "mgpu/trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `jacobian` is [rows, outputs * inputs]. Column m * inputs + n is the derivative of output m by
 * input n. */
MGPU_API mgpu_status mgpu_model_jacobian(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix outputs,
                                         mgpu_matrix jacobian);

/* Each row's Jacobian times its own vector. `vectors` is shaped as the inputs, and `products` as
 * the outputs. */
MGPU_API mgpu_status mgpu_model_jvp(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix vectors,
                                    mgpu_matrix outputs, mgpu_matrix products);

/* Each row's vector times its Jacobian. `vectors` is shaped as the outputs, and `products` as the
 * inputs. */
MGPU_API mgpu_status mgpu_model_vjp(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix vectors,
                                    mgpu_matrix outputs, mgpu_matrix products);

/* Each array is empty by default, and is then left out. */
typedef struct mgpu_derivatives {
    size_t size;
    mgpu_matrix outputs;
    mgpu_matrix jacobian;
    /* [rows, outputs * chosen]. Column m * chosen + j is output m's second derivative along the
     * j-th chosen input. */
    mgpu_matrix second;
    mgpu_matrix laplacian; /* [rows, outputs]: the sum of those over the chosen inputs */
    const int *along;      /* NULL: all the inputs are chosen. Else their numbers, from 0. */
    int along_count;
    /* false. true: the columns are n * outputs + m and j * outputs + m, so each row's matrix is
     * column-major, as LAPACK takes it. */
    bool by_input;
} mgpu_derivatives;

MGPU_API void mgpu_derivatives_init(mgpu_derivatives *derivatives, size_t size);

/* Writes all the arrays that are given, in one pass through the network. */
MGPU_API mgpu_status mgpu_model_derivatives(mgpu_model *model, mgpu_matrix inputs,
                                            const mgpu_derivatives *derivatives);

/* The same on a trainer's model, as part of its step (mgpu/step.h). So with several ranks, a run's
 * first call has rank 0's weights. */
MGPU_API mgpu_status mgpu_trainer_forward_derivatives(mgpu_trainer *trainer, mgpu_matrix inputs,
                                                      const mgpu_derivatives *derivatives);

/* The backward pass of that call, as mgpu_trainer_backward is of a forward pass.
 * `gradients` holds the gradient of your own loss by each of those arrays, and the gradients of the
 * parameters are added to the current step. It keeps nothing from any earlier call, and takes any
 * number of rows. It refuses dropout, and second derivatives through any kind of ReLU. */
MGPU_API mgpu_status mgpu_trainer_backward_derivatives(mgpu_trainer *trainer, mgpu_matrix inputs,
                                                       const mgpu_derivatives *gradients);

#ifdef __cplusplus
}
#endif
#endif
