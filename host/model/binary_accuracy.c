#include "host/model/binary_accuracy.h"

#include <math.h>
#include <stdlib.h>

#include "host/core/matrix.h"

/* `host` has room for both matrices, and then for a byte a value. */
static mgpu_status count(mgpu_device *device, mgpu_matrix outputs, mgpu_matrix targets, float *host,
                         mgpu_loss_sums *sums) {
    const int64_t values = targets.rows * targets.cols;
    float *z = host + values;
    uint8_t *truths = (uint8_t *)z + mgpu_matrix_span(outputs);
    MGPU_TRY(mgpu_device_copy(device, host, targets.data, mgpu_matrix_span(targets)));
    MGPU_TRY(mgpu_device_copy(device, z, outputs.data, mgpu_matrix_span(outputs)));
    for (int64_t row = 0, i = 0; row < outputs.rows; row++) {
        for (int64_t col = 0; col < outputs.cols; col++, i++) {
            const bool truth = isgreater(host[i], 0.5f);
            truths[i] = truth;
            sums->correct += truth == (bool)isgreater(z[row * outputs.row_stride + col], 0.0f);
        }
    }
    sums->rows += values;
    return mgpu_device_copy(device, targets.data, truths, values);
}

mgpu_status mgpu_binary_accuracy_add(mgpu_staging_buffer *staging, mgpu_matrix outputs,
                                     mgpu_rows targets, mgpu_loss_sums *sums, mgpu_matrix *truths) {
    const int64_t rows = outputs.rows, cols = outputs.cols;
    const mgpu_matrix packed = mgpu_matrix_packed(staging->floats, MGPU_F32, rows, cols);
    *truths = mgpu_matrix_packed(staging->floats, MGPU_U8, rows, cols);
    MGPU_TRY(
        mgpu_rows_convert(staging->device, targets, (mgpu_column_transform){.scale = 1}, packed));
    float *host =
        malloc((size_t)(mgpu_matrix_span(packed) + mgpu_matrix_span(outputs) + rows * cols));
    if (!host)
        return MGPU_OUT_OF_MEMORY("the scores");
    const mgpu_status status = count(staging->device, outputs, packed, host, sums);
    free(host);
    return status;
}
