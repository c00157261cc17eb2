/* --config: options from a JSON object, or from a run record. */
#ifndef MGPU_TOOLS_TRAIN_CONFIG_H
#define MGPU_TOOLS_TRAIN_CONFIG_H

#include "tools/mgpu_train/options.h"

/* Those given on the command line stay as they are. */
mgpu_status config_read(const char *path, train_options *options);

#endif
