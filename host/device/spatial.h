/* A back end's convolution and pooling. */
#ifndef MGPU_HOST_DEVICE_SPATIAL_H
#define MGPU_HOST_DEVICE_SPATIAL_H

#include "kernels/spatial.h"

typedef struct mgpu_spatial {
    /* Planning comes before any of the operations, and may load a library. Both give
     * MGPU_ERROR_UNSUPPORTED, with the remedy, if the device cannot serve. The workspace is enough
     * for all three of a convolution's operations, on up to `max_rows` rows. */
    mgpu_status (*plan_conv)(mgpu_device *device, const mgpu_conv *conv, bool trains,
                             int64_t *workspace_bytes);
    mgpu_status (*plan_pool)(mgpu_device *device, const mgpu_window_shape *window_shape,
                             int64_t max_rows);
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name being declared. */
#define MGPU_DECLARE(name)                                                                         \
    mgpu_status (*name)(mgpu_device * device, const mgpu_##name##_args *args);
    /* NOLINTEND(bugprone-macro-parentheses) */
    MGPU_SPATIAL_OPERATIONS(MGPU_DECLARE)
#undef MGPU_DECLARE
} mgpu_spatial;

#endif
