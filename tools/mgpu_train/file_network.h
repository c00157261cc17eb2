/* Without --layers, a warm start from a file that lists its nodes takes that network too. Its run
 * then resumes with the network of its own checkpoint. The calls come in this order. */
#ifndef MGPU_TOOLS_TRAIN_FILE_NETWORK_H
#define MGPU_TOOLS_TRAIN_FILE_NETWORK_H

#include "tools/datafiles/load.h"
#include "tools/mgpu_train/start_point.h"
#include "tools/ranks/world.h"

/* Zeros if the options describe the network. */
typedef struct file_network {
    json_t *description; /* as in a checkpoint */
    mgpu_path path;
    bool resumes;
} file_network;

/* For rank 0, after start_point_find. */
mgpu_status file_network_find(file_network *n, const start_point *start);

/* Collective: every rank gets rank 0's. */
mgpu_status file_network_share(file_network *n, world *w);

/* Refuses options that contradict it, and unsets those that it takes the place of. */
mgpu_status file_network_apply(const file_network *n, train_options *options);

/* Whether two classes are to be told apart by its one output, which is a sigmoid's. */
bool file_network_is_binary(const file_network *n, const mgpu_data *data);

/* Checks it against the data, gives an excluded last layer the data's width, and settles the input
 * scale. */
mgpu_status file_network_fit(const file_network *n, const mgpu_data *data, train_options *options);

/* Of `options` it replaces the standardising; the targets' only if `options` allows that. */
mgpu_status file_network_make_model(const file_network *n, mgpu_device *device,
                                    mgpu_model_options options, mgpu_model **model);

#endif
