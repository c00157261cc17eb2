#include "host/device/cuda/spatial.h"

#if MGPU_HAVE_CUDNN

static mgpu_status plan_conv(mgpu_device *device, const mgpu_conv *conv, bool trains,
                             int64_t *workspace_bytes) {
    MGPU_RETURN_SHIELDED(device, mgpu_cudnn_plan_conv(device, conv, trains, workspace_bytes));
}

static mgpu_status plan_pool(mgpu_device *device, const mgpu_window_shape *window_shape,
                             int64_t max_rows) {
    MGPU_RETURN_SHIELDED(device, mgpu_cudnn_plan_pool(device, window_shape, max_rows));
}

#define DEFINE(name)                                                                               \
    static mgpu_status run_##name(mgpu_device *device, const mgpu_##name##_args *args) {           \
        MGPU_RETURN_SHIELDED(device, mgpu_cudnn_##name(device, args));                             \
    }
MGPU_SPATIAL_OPERATIONS(DEFINE)

#define ENTRY(name) .name = run_##name,
const mgpu_spatial mgpu_cuda_spatial = {
    .plan_conv = plan_conv, .plan_pool = plan_pool, MGPU_SPATIAL_OPERATIONS(ENTRY)};

#else

static mgpu_status plan_pool(mgpu_device *device, const mgpu_window_shape *window_shape,
                             int64_t max_rows) {
    (void)device, (void)window_shape, (void)max_rows;
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     MGPU_NEEDS_CUDNN ", and mgpu was built without it; " MGPU_INSTALL_CUDNN
                                      " and build again with -DMGPU_CUDNN=ON -DCUDNN_ROOT=FOLDER");
}

static mgpu_status plan_conv(mgpu_device *device, const mgpu_conv *conv, bool trains,
                             int64_t *workspace_bytes) {
    (void)trains, (void)workspace_bytes;
    return plan_pool(device, &conv->window_shape, conv->max_rows);
}

const mgpu_spatial mgpu_cuda_spatial = {.plan_conv = plan_conv, .plan_pool = plan_pool};

void mgpu_cuda_close_spatial(mgpu_device *device) {
    (void)device;
}

#endif
