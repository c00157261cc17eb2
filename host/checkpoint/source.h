/* A checkpoint of any kind that a user may name: see mgpu/load.h. */
#ifndef MGPU_HOST_CHECKPOINT_SOURCE_H
#define MGPU_HOST_CHECKPOINT_SOURCE_H

#include "host/checkpoint/layers.h"
#include "host/core/files.h"

/* `layers` points into the struct, so it must not be copied. */
typedef struct mgpu_source {
    mgpu_path path; /* the file or prefix that was read */
    mgpu_tensors contents;
    mgpu_layers layers;
    int64_t step; /* -1 if it records none */
} mgpu_source;

/* MGPU_ERROR_NOT_FOUND if there is nothing at the path, or a folder has no checkpoint. The logger
 * hears of damaged ones that are passed over. After a failure too, the source must be freed. */
mgpu_status mgpu_source_read(const char *path, const mgpu_logger *logger, mgpu_source *source);
void mgpu_source_free(mgpu_source *source);

/* mgpu_model_load, for a source that has been read. */
mgpu_status mgpu_source_make_model(const mgpu_source *source, mgpu_device *device,
                                   const mgpu_model_options *options, mgpu_model **model);

#endif
