/* Max pooling through cuDNN. */
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/device/cuda/cudnn/cudnn.h"

mgpu_status mgpu_cudnn_plan_pool(mgpu_device *device, const mgpu_window_shape *window_shape,
                                 int64_t max_rows) {
    MGPU_TRY(mgpu_cudnn_open(device));
    const mgpu_cudnn_form form = {MGPU_CUDNN_POOL_FORWARD, MGPU_PRECISION_FP32, *window_shape,
                                  (int32_t)mgpu_min(max_rows, mgpu_cudnn_most_rows(window_shape))};
    mgpu_cudnn_method *method;
    return mgpu_cudnn_choose(device, &form, 0, true, &method); /* cuDNN checks the shapes */
}

/* The forward pass has no dy and no dx. */
static mgpu_status pool(mgpu_device *device, mgpu_cudnn_pass pass,
                        const mgpu_pool_backward_args *args) {
    const bool bf16 = args->x.type == MGPU_BF16;
    mgpu_cudnn_form form = {pass, bf16 ? MGPU_PRECISION_BF16 : MGPU_PRECISION_FP32,
                            args->window_shape, 0};
    for (int64_t first = 0; first < args->x.rows; first += form.rows) {
        form.rows =
            (int32_t)mgpu_min(args->x.rows - first, mgpu_cudnn_most_rows(&args->window_shape));
        mgpu_cudnn_arrays arrays = {.x = mgpu_matrix_rows(args->x, first, form.rows).data,
                                    .y = mgpu_matrix_rows(args->y, first, form.rows).data};
        if (pass == MGPU_CUDNN_POOL_BACKWARD) {
            arrays.dx = mgpu_matrix_rows(args->dx, first, form.rows).data;
            arrays.dy = mgpu_matrix_rows(args->dy, first, form.rows).data;
        }
        mgpu_cudnn_method *method;
        MGPU_TRY(mgpu_cudnn_choose(device, &form, 0, false, &method));
        MGPU_TRY(mgpu_cudnn_run(device, &form, method, &arrays));
    }
    return MGPU_OK;
}

mgpu_status mgpu_cudnn_pool_forward(mgpu_device *device, const mgpu_pool_forward_args *args) {
    const mgpu_pool_backward_args arrays = {
        .window_shape = args->window_shape, .x = args->x, .y = args->y};
    return pool(device, MGPU_CUDNN_POOL_FORWARD, &arrays);
}

mgpu_status mgpu_cudnn_pool_backward(mgpu_device *device, const mgpu_pool_backward_args *args) {
    MGPU_TRY(pool(device, MGPU_CUDNN_POOL_BACKWARD, args));
    if (args->before.activation == MGPU_ACTIVATION_NONE)
        return MGPU_OK;
    const mgpu_activation_backward_args rest = {args->before_saved, args->dx, args->before,
                                                args->dx};
    return device->backend->activation_backward(device, &rest);
}
