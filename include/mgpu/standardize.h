/* The means and standard deviations of a model that standardises its inputs or targets.
 *
 *     mgpu_model_options options;
 *     mgpu_model_options_init(&options, sizeof options);
 *     options.standardize_inputs = true;
 *     mgpu_model *model;
 *     mgpu_model_create(device, 784, 10, &options, &model);
 *     mgpu_model_observe(model, inputs, (mgpu_matrix){0}, (mgpu_matrix){0}); // once a batch
 *     mgpu_model_standardize(model, NULL);
 *
 * The network sees (input_scale * input - mean) / deviation, and learns (target - mean) /
 * deviation, column by column. Your own arrays, predictions included, stay in your units. A trainer
 * that is made on a data set takes the statistics from it, unless the model has them already. */
#ifndef MGPU_STANDARDIZE_H
#define MGPU_STANDARDIZE_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Adds rows to the model's running statistics. The arrays and the input scale are as for
 * mgpu_model_predict, and with device memory the call does not wait. Inputs or targets may be
 * empty, and are ignored if the model does not standardise them. `row_weights` is empty, [rows, 1]
 * or [1, rows]. A row of weight 0 is ignored, even if it holds NaN. */
MGPU_API mgpu_status mgpu_model_observe(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix targets,
                                        mgpu_matrix row_weights);

/* The same for this rank's rows of a data set, with its input scale. */
MGPU_API mgpu_status mgpu_model_observe_dataset(mgpu_model *model, const mgpu_dataset *dataset);

/* Sets the statistics from all that has been observed so far: with a communicator, by all its
 * ranks, and the call is then collective. A constant column gets a deviation of 1. A side with no
 * observations keeps the statistics that it has. Waits.
 *
 * A column whose statistics are not finite gives MGPU_ERROR_DATA. The observations are then
 * forgotten, so that you can start again.
 *
 * It refuses to change the statistics that a trainer has resumed with, until you write some. */
MGPU_API mgpu_status mgpu_model_standardize(mgpu_model *model, mgpu_comm *comm);

/* Host arrays of `count` values, one a column. A deviation is above 0. Writing waits. */
MGPU_API mgpu_status mgpu_model_write_statistics(mgpu_model *model, mgpu_side side,
                                                 const double *mean, const double *deviation,
                                                 int64_t count);
MGPU_API mgpu_status mgpu_model_read_statistics(mgpu_model *model, mgpu_side side, double *mean,
                                                double *deviation, int64_t count);

#ifdef __cplusplus
}
#endif
#endif
