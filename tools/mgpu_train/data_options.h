/* The options about the data whose defaults depend on the run: on where it starts from, and on what
 * it reads. */
#ifndef MGPU_TOOLS_TRAIN_DATA_OPTIONS_H
#define MGPU_TOOLS_TRAIN_DATA_OPTIONS_H

#include "tools/datafiles/load.h"
#include "tools/mgpu_train/start_point.h"

/* Weights that exist already decide the standardising, and a resumed run keeps its missing values.
 * For rank 0, after start_point_find. */
mgpu_status data_options_inherit(const start_point *o);

/* Sets those that were left to the data. */
void data_options_take_from_data(train_options *options, const mgpu_data *data);

/* Sets --derivative-weight if the data has derivatives, and else unsets or refuses it. */
mgpu_status data_options_weigh_derivatives(train_options *options, const mgpu_data *data);

#endif
