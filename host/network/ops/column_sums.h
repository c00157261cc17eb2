/* The gradient by a parameter that every row shares is a sum down the rows. */
#ifndef MGPU_HOST_NETWORK_OPS_COLUMN_SUMS_H
#define MGPU_HOST_NETWORK_OPS_COLUMN_SUMS_H

#include "host/core/sizes.h"
#include "host/network/node.h"

/* A multiple of 256, so that more may follow it in the scratch memory. */
static inline int64_t mgpu_column_sums_bytes(const mgpu_device *device, int64_t rows,
                                             int64_t cols) {
    return mgpu_round_up(device->backend->dense_scratch_size(device, rows, 0, cols), 256);
}

/* As a dense layer's bias gradient, with the call's accumulation and finite check. It uses the
 * start of the call's scratch memory, if there is any. */
static inline mgpu_status mgpu_column_sums(const mgpu_op_call *p, mgpu_matrix terms, float *sums) {
    const mgpu_dense_backward_weights_args args = {
        .x = mgpu_rows_of(mgpu_matrix_packed(NULL, terms.type, terms.rows, 0)),
        .dy = terms,
        .dw = mgpu_matrix_packed(NULL, MGPU_F32, 0, terms.cols),
        .dbias = sums,
        .accumulate = p->accumulate,
        .finite_check = p->finite_check,
        .scratch = p->scratch};
    return p->device->backend->dense_backward_weights(p->device, &args);
}

#endif
