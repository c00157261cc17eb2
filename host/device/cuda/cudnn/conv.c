/* A convolution's operations: cuDNN does the sums, and our kernels the rest. The workspace holds
 * the filters in cuDNN's layout and then the plan's memory, or the bias gradient's scratch. */
#include "host/core/sizes.h"
#include "host/device/cuda/cudnn/conv_plan.h"

static int64_t filter_length(const mgpu_window_shape *s) {
    return mgpu_size_mul((int64_t)s->size * s->size, s->channels);
}

static int64_t filter_elements(const mgpu_window_shape *s) {
    return mgpu_size_mul(filter_length(s), s->out_channels);
}

static int64_t filter_bytes(const mgpu_window_shape *s) {
    return mgpu_round_up(filter_elements(s) * (int64_t)sizeof(float), 256);
}

/* Shaped as ours, but each filter lies in one run. */
static mgpu_matrix staged_filters(const mgpu_conv *conv, const mgpu_cudnn_conv_plan *plan) {
    return mgpu_matrix_transposed(mgpu_matrix_packed(conv->workspace, mgpu_cudnn_type(&plan->form),
                                                     conv->window_shape.out_channels,
                                                     filter_length(&conv->window_shape)));
}

/* Output images with a row for each pixel, as a dense layer's outputs would lie. */
static mgpu_matrix as_pixels(const mgpu_window_shape *s, mgpu_matrix images) {
    return mgpu_matrix_packed(images.data, images.type, images.rows * s->out_height * s->out_width,
                              s->out_channels);
}

static int64_t bias_scratch_bytes(const mgpu_device *device, const mgpu_conv *conv) {
    const mgpu_window_shape *s = &conv->window_shape;
    const int64_t pixels = mgpu_size_mul(conv->max_rows, (int64_t)s->out_height * s->out_width);
    return device->backend->dense_scratch_size(device, pixels, 0, s->out_channels);
}

mgpu_status mgpu_cudnn_plan_conv(mgpu_device *device, const mgpu_conv *conv, bool trains,
                                 int64_t *workspace_bytes) {
    const mgpu_window_shape *s = &conv->window_shape;
    MGPU_TRY(mgpu_cudnn_open(device));
    if (filter_elements(s) > INT32_MAX)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%d filters of %dx%dx%d have more than the %d weights that cuDNN takes; "
                         "use fewer or smaller ones",
                         s->out_channels, s->size, s->size, s->channels, INT32_MAX);
    int64_t bytes = trains ? bias_scratch_bytes(device, conv) : 0;
    const mgpu_cudnn_pass last = trains ? MGPU_CUDNN_BACKWARD_FILTER : MGPU_CUDNN_FORWARD;
    for (mgpu_cudnn_pass pass = MGPU_CUDNN_FORWARD; pass <= last; pass++) {
        mgpu_cudnn_conv_plan plan;
        MGPU_TRY(mgpu_cudnn_find_conv_plan(device, conv, pass, &plan));
        bytes = mgpu_max(bytes, filter_bytes(s) + plan.workspace_bytes);
    }
    *workspace_bytes = bytes;
    return MGPU_OK;
}

static mgpu_status convert(mgpu_device *device, mgpu_matrix from, mgpu_matrix to) {
    const mgpu_convert_args args = {.from = from, .how = {.scale = 1}, .to = to};
    return device->backend->convert(device, &args);
}

/* `filters` is w, or for the filters' own pass dw. */
static mgpu_status convolve(mgpu_device *device, const mgpu_conv *conv, mgpu_cudnn_pass pass,
                            mgpu_matrix filters, mgpu_cudnn_work work) {
    mgpu_cudnn_conv_plan plan;
    MGPU_TRY(mgpu_cudnn_find_conv_plan(device, conv, pass, &plan));
    const mgpu_matrix staged = staged_filters(conv, &plan);
    const bool finds_filters = pass == MGPU_CUDNN_BACKWARD_FILTER;
    work.filters = staged.data;
    work.workspace = (char *)conv->workspace + filter_bytes(&conv->window_shape);
    if (!finds_filters || work.accumulate)
        MGPU_TRY(convert(device, filters, staged));
    MGPU_TRY(mgpu_cudnn_run_conv_plan(device, &plan, &work));
    return finds_filters ? convert(device, staged, filters) : MGPU_OK;
}

mgpu_status mgpu_cudnn_conv_forward(mgpu_device *device, const mgpu_conv_forward_args *args) {
    const bool saves = args->pre_activation.data != NULL;
    const mgpu_matrix sums = saves ? args->pre_activation : args->y;
    MGPU_TRY(convolve(device, &args->conv, MGPU_CUDNN_FORWARD, args->w,
                      (mgpu_cudnn_work){.in = args->x, .out = sums}));
    const mgpu_matrix pixels = as_pixels(&args->conv.window_shape, sums);
    const mgpu_activation_forward_args biased = {
        pixels, args->bias, saves ? (mgpu_nonlinearity){0} : args->after, pixels};
    MGPU_TRY(device->backend->activation_forward(device, &biased));
    const mgpu_activation_forward_args rest = {sums, NULL, args->after, args->y};
    return saves ? device->backend->activation_forward(device, &rest) : MGPU_OK;
}

mgpu_status mgpu_cudnn_conv_backward_input(mgpu_device *device,
                                           const mgpu_conv_backward_input_args *args) {
    MGPU_TRY(convolve(device, &args->conv, MGPU_CUDNN_BACKWARD_DATA, args->w,
                      (mgpu_cudnn_work){.in = args->dx, .out = args->dy}));
    if (args->before.activation == MGPU_ACTIVATION_NONE)
        return MGPU_OK;
    const mgpu_activation_backward_args rest = {args->before_saved, args->dx, args->before,
                                                args->dx};
    return device->backend->activation_backward(device, &rest);
}

/* That of a dense layer with no inputs. */
static mgpu_status bias_gradient(mgpu_device *device, const mgpu_conv_backward_weights_args *args) {
    const mgpu_matrix dy = as_pixels(&args->conv.window_shape, args->dy);
    const mgpu_dense_backward_weights_args dense = {
        .x = mgpu_rows_of(mgpu_matrix_packed(NULL, dy.type, dy.rows, 0)),
        .dy = dy,
        .dw = mgpu_matrix_packed(NULL, MGPU_F32, 0, dy.cols),
        .dbias = args->dbias,
        .accumulate = args->accumulate,
        .finite_check = args->finite_check,
        .scratch = bias_scratch_bytes(device, &args->conv) > 0 ? args->conv.workspace : NULL};
    return device->backend->dense_backward_weights(device, &dense);
}

mgpu_status mgpu_cudnn_conv_backward_weights(mgpu_device *device,
                                             const mgpu_conv_backward_weights_args *args) {
    if (args->dbias)
        MGPU_TRY(bias_gradient(device, args));
    if (args->dw.rows == 0)
        return MGPU_OK;
    MGPU_TRY(convolve(
        device, &args->conv, MGPU_CUDNN_BACKWARD_FILTER, args->dw,
        (mgpu_cudnn_work){.in = args->x, .out = args->dy, .accumulate = args->accumulate}));
    const mgpu_dense_backward_weights_args checked = {.dw = args->dw,
                                                      .finite_check = args->finite_check};
    return mgpu_cuda_check(mgpu_cuda_check_finite(&mgpu_cuda_state_of(device)->launch, &checked),
                           "launching check_finite");
}
