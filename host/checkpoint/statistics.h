/* A checkpoint's tensors "[<scope>/]<name>/<side>/mean" and ".../deviation": F64, a value a column.
 * `path` is for messages. */
#ifndef MGPU_HOST_CHECKPOINT_STATISTICS_H
#define MGPU_HOST_CHECKPOINT_STATISTICS_H

#include "host/checkpoint/description.h"

/* Of one side. It borrows the tensors. */
typedef struct mgpu_saved_statistics {
    bool standardized;
    const double *mean, *deviation; /* NULL unless the model had them by then */
    int64_t count;
} mgpu_saved_statistics;

/* Adds those that the model has. Waits. */
mgpu_status mgpu_statistics_add(const mgpu_model *model, mgpu_tensors *contents);

/* Adds one side's, which are on the host, for a network that has no model. */
mgpu_status mgpu_statistics_add_side(const mgpu_network *network, mgpu_side side,
                                     mgpu_saved_statistics saved, mgpu_tensors *contents);

/* Finds and checks those of both sides. Another framework's file standardises neither. */
mgpu_status mgpu_statistics_find(const mgpu_tensors *contents, const char *path,
                                 mgpu_saved_statistics saved[MGPU_SIDES]);

/* That the model standardises the same sides. */
mgpu_status mgpu_statistics_check(const mgpu_model *model,
                                  const mgpu_saved_statistics saved[MGPU_SIDES], const char *path);

/* Does nothing if there are none. */
mgpu_status mgpu_statistics_restore(mgpu_model *model, mgpu_side side, mgpu_saved_statistics saved);

/* Changes the first or the last layer, so that it does the standardising by itself. Both arrays are
 * F32; the kernel is [out, in] if `transposed`. */
void mgpu_statistics_fold(mgpu_side side, mgpu_saved_statistics saved, const mgpu_array *kernel,
                          bool transposed, const mgpu_array *bias);

#endif
