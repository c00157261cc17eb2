/* How the options of mgpu_train bear on each other. */
#ifndef MGPU_TOOLS_TRAIN_SETTLE_H
#define MGPU_TOOLS_TRAIN_SETTLE_H

#include "tools/mgpu_train/options.h"

/* Refuses options that contradict each other, and unsets those that the others leave unused. */
mgpu_status options_validate(train_options *options);

#endif
