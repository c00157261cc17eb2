/* The bounds of a model's inputs: the lowest and highest value that each had in training. Outside
 * them the network extrapolates, and a solver can fall back on its physics.
 *
 *     mgpu_trainer *trainer;
 *     mgpu_trainer_create(model, NULL, NULL, &trainer);
 *     mgpu_trainer_step(trainer, inputs, labels, NULL);
 *     int32_t outside[4];
 *     inputs.rows = 4;
 *     mgpu_model_check_bounds(model, inputs, 0, mgpu_matrix_packed(outside, MGPU_I32, 4, 1));
 *
 * Training keeps them by itself. They hold every row of a data set, and those of your own arrays
 * that had a weight other than 0 in a step that was applied. Checkpoints and warm starts carry
 * them. Like the statistics, they are of input_scale * input.
 *
 * Ranks with their own arrays learn of each other's rows at mgpu_trainer_wait and at the end of a
 * run. A model folder's checkpoints have those of all the ranks. */
#ifndef MGPU_BOUNDS_H
#define MGPU_BOUNDS_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives each row the number of its inputs that lie outside their bounds, so 0 if all are inside.
 * NaN and the infinities are outside, and so is everything for a new model. `margin` moves each
 * bound outwards by that fraction of the distance between the two. A row that the model was trained
 * on is inside, both as floats and as doubles.
 *
 * `outside` is [rows, 1] or [1, rows] of MGPU_I32, MGPU_F32 or MGPU_F64, apart from the inputs.
 * Inputs, kinds of memory, threads and graphs are as for mgpu_model_predict.
 *
 * A model whose file had no bounds, as one from another framework or from release 0.1, gives
 * MGPU_ERROR_NOT_FOUND until it is trained further or you write some. */
MGPU_API mgpu_status mgpu_model_check_bounds(mgpu_model *model, mgpu_matrix inputs, double margin,
                                             mgpu_matrix outside);

/* Host arrays of `count` values, one an input. Both wait. Written bounds are finite, and training
 * widens them. An input with no value yet reads as from infinity to minus infinity. */
MGPU_API mgpu_status mgpu_model_read_bounds(mgpu_model *model, double *lowest, double *highest,
                                            int64_t count);
MGPU_API mgpu_status mgpu_model_write_bounds(mgpu_model *model, const double *lowest,
                                             const double *highest, int64_t count);

#ifdef __cplusplus
}
#endif
#endif
