/* The results file. */
#ifndef MGPU_HOST_TRAIN_RESULTS_H
#define MGPU_HOST_TRAIN_RESULTS_H

#include <stdbool.h>

#include "mgpu/results.h"

/* As mgpu_results_append. With `once`, a line that the file has already is not added again. */
mgpu_status mgpu_results_add(const char *path, double accuracy, const char *tag,
                             const char *parameters, bool once);

#endif
