#include "host/model/initial_weights.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/random.h"

/* Glorot's rule. Where the kernel slides, an input reaches each column at every place in it. */
static mgpu_status draw_kernel(mgpu_device *device, const mgpu_node *node, uint64_t seed,
                               mgpu_matrix kernel) {
    const int64_t places = mgpu_max(1, node->kernel_image.height * node->kernel_image.width);
    const double fans = (double)node->kernel_rows + (double)node->kernel_cols * (double)places;
    const mgpu_glorot_args args = {kernel, (float)sqrt(6 / fans), seed, node->key};
    return device->backend->glorot(device, &args);
}

/* Close to a standard normal number: the sum of 12 uniform ones, which needs no function whose bits
 * could differ between C libraries. */
static float nearly_normal(uint64_t stream, int64_t place) {
    double sum = -6;
    for (uint64_t i = 0; i < 12; i++)
        sum += 0x1p-32 * (double)(mgpu_mix(stream + 12 * (uint64_t)place + i) >> 32);
    return (float)sum;
}

/* Element (row, col) of a parameter that is made on the host. */
static float initial_value(const mgpu_node *node, bool is_bias, uint64_t seed, int64_t row,
                           int64_t col) {
    if (!node->attributes.is_fourier)
        return node->attributes.initial;
    const int64_t frequencies = node->kernel_cols / 2;
    if (is_bias)
        return col < frequencies ? 0 : (float)(M_PI / 2 / node->after.alpha);
    return nearly_normal(mgpu_order_key(mgpu_mix(seed), node->key),
                         row * frequencies + col % frequencies);
}

static mgpu_status fill(mgpu_device *device, const mgpu_node *node, bool is_bias, uint64_t seed,
                        mgpu_matrix to) {
    const int64_t bytes = to.rows * to.row_stride * (int64_t)sizeof(float);
    float *values = calloc((size_t)bytes, 1);
    if (!values)
        return MGPU_OUT_OF_MEMORY("the initial weights");
    for (int64_t row = 0; row < to.rows; row++)
        for (int64_t col = 0; col < to.cols; col++)
            values[row * to.row_stride + col] = initial_value(node, is_bias, seed, row, col);
    const mgpu_status status = mgpu_device_copy(device, to.data, values, bytes);
    free(values);
    return status;
}

static mgpu_status draw_member(mgpu_device *device, const mgpu_network *network, uint64_t seed,
                               float *weights) {
    const mgpu_parameter *list = network->parameters.list;
    for (const mgpu_node *node = network->nodes; node < network->nodes + network->count; node++) {
        if (node->kernel == MGPU_NO_PARAMETER)
            continue;
        const mgpu_matrix kernel = mgpu_parameter_in(&list[node->kernel], weights, MGPU_F32);
        if (node->attributes.is_fourier)
            MGPU_TRY(fill(device, node, true, seed,
                          mgpu_parameter_in(&list[node->bias], weights, MGPU_F32)));
        MGPU_TRY(node->attributes.is_fourier || node->op->vector_name
                     ? fill(device, node, false, seed, kernel)
                     : draw_kernel(device, node, seed, kernel));
    }
    return MGPU_OK;
}

mgpu_status mgpu_draw_weights(mgpu_device *device, const mgpu_network *network, uint64_t seed,
                              float *weights) {
    for (int member = 0; member < network->members; member++)
        MGPU_TRY(draw_member(device, network, mgpu_member_seed(seed, member),
                             weights + member * network->member_floats));
    return MGPU_OK;
}
