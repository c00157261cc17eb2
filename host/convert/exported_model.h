/* A source as a model on the CPU, for the exports that take any network. */
#ifndef MGPU_HOST_CONVERT_EXPORTED_MODEL_H
#define MGPU_HOST_CONVERT_EXPORTED_MODEL_H

#include "host/checkpoint/statistics.h"
#include "host/convert/source.h"

/* It borrows the source. */
typedef struct mgpu_exported_model {
    const mgpu_source *source;
    mgpu_device *device;
    mgpu_model *model;
    mgpu_saved_statistics saved[MGPU_SIDES];
} mgpu_exported_model;

/* Refuses one that lacks its statistics. After a failure too, it must be freed. So may all zeros.
 */
mgpu_status mgpu_exported_model_make(const mgpu_source *source, const mgpu_model_options *options,
                                     mgpu_exported_model *exported);
void mgpu_exported_model_free(mgpu_exported_model *exported);

#endif
