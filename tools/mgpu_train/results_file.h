/* The checks of --results-file. */
#ifndef MGPU_TOOLS_TRAIN_RESULTS_FILE_H
#define MGPU_TOOLS_TRAIN_RESULTS_FILE_H

#include "tools/mgpu_train/options.h"

/* Refuses a file that cannot take a line, or that a line would damage. A job should not learn that
 * only after its last step. */
mgpu_status results_file_check(const train_options *options);

#endif
