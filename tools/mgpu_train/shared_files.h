/* No file may serve two of the training, validation and test sets. */
#ifndef MGPU_TOOLS_TRAIN_SHARED_FILES_H
#define MGPU_TOOLS_TRAIN_SHARED_FILES_H

#include "tools/mgpu_train/options.h"

/* Refuses one that does, under any names. A test set that is the whole training set is allowed, as
 * that is no oversight. Data that cannot be found is left for the loader to report. */
mgpu_status shared_files_check(const train_options *options);

#endif
