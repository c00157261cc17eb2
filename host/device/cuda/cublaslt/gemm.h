/* A GEMM for cuBLASLt, in this library's row-major terms. */
#ifndef MGPU_HOST_DEVICE_CUDA_CUBLASLT_GEMM_H
#define MGPU_HOST_DEVICE_CUDA_CUBLASLT_GEMM_H

#include "kernels/ops.h"

typedef enum mgpu_epilogue {
    MGPU_EPILOGUE_NONE,
    MGPU_EPILOGUE_BIAS,
    MGPU_EPILOGUE_BIAS_RELU,
    MGPU_EPILOGUE_BIAS_RELU_MASK, /* also writes the mask */
    MGPU_EPILOGUE_APPLY_MASK,     /* zero where the mask is clear */
    MGPU_EPILOGUE_SUM_RIGHT,      /* vector[c] = the sum of column c of `right` */
    MGPU_EPILOGUE_SUM_LEFT        /* vector[r] = the sum of row r of `left` */
} mgpu_epilogue;

/* result (+)= epilogue(left right). An epilogue ignores the arrays that it has no use for. */
typedef struct mgpu_blaslt_gemm {
    mgpu_matrix left, right, result;
    mgpu_epilogue epilogue;
    const void *vector; /* the bias, or the sums; of the result's type */
    void *mask;         /* a row of mgpu_blaslt_mask_ld() bits for each row of the result */
    bool accumulate;
    bool sums_batch; /* the batch's rows are those of `right`, and not of `left` and the result */
    mgpu_gemm_context gemm_context;
} mgpu_blaslt_gemm;

static inline int64_t mgpu_blaslt_mask_ld(int64_t cols) {
    return (cols + 127) / 128 * 128;
}

#endif
