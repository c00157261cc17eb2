/* cuBLASLt's functions, and a GEMM in its column-major terms. None of this needs a GPU. */
#ifndef MGPU_HOST_DEVICE_CUDA_CUBLASLT_API_H
#define MGPU_HOST_DEVICE_CUDA_CUBLASLT_API_H

#include <cublasLt.h>

#include "host/core/error.h"
#include "host/device/cuda/cublaslt/gemm.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MGPU_BLASLT_FUNCTIONS(X)                                                                   \
    X(GetProperty)                                                                                 \
    X(GetStatusName)                                                                               \
    X(Create)                                                                                      \
    X(Destroy)                                                                                     \
    X(MatrixLayoutCreate)                                                                          \
    X(MatrixLayoutDestroy)                                                                         \
    X(MatmulDescCreate)                                                                            \
    X(MatmulDescSetAttribute)                                                                      \
    X(MatmulDescDestroy)                                                                           \
    X(MatmulPreferenceCreate)                                                                      \
    X(MatmulPreferenceSetAttribute)                                                                \
    X(MatmulPreferenceDestroy)                                                                     \
    X(MatmulAlgoGetHeuristic)                                                                      \
    X(MatmulAlgoCheck)                                                                             \
    X(Matmul)

typedef struct mgpu_blaslt_api {
    void *library;
#define MGPU_DECLARE(name) __typeof__(cublasLt##name) *name; // NOLINT(bugprone-macro-parentheses)
    MGPU_BLASLT_FUNCTIONS(MGPU_DECLARE)
#undef MGPU_DECLARE
} mgpu_blaslt_api;

mgpu_status mgpu_blaslt_load(mgpu_blaslt_api *api);

/* Turns a failure into a status and a message. */
mgpu_status mgpu_blaslt_check(const mgpu_blaslt_api *api, cublasStatus_t status, const char *what);

/* A matrix as it is stored, in columns. */
typedef struct mgpu_blaslt_operand {
    int64_t rows, cols, ld;
    int32_t type, operation;
    int64_t alignment; /* bytes, of every column */
} mgpu_blaslt_operand;

/* All that the choice of an algorithm depends on. It has no padding, so memcmp can compare two. */
typedef struct mgpu_blaslt_form {
    mgpu_blaslt_operand a, b, d; /* right, left and result: columns of d are rows of the result */
    int32_t compute_type, epilogue;
    int64_t vector_alignment, mask_alignment; /* 0 if the epilogue has none */
    int64_t reductions; /* the mask of those allowed; with none, k is not split */
} mgpu_blaslt_form;

/* False if the GEMM is outside what cuBLASLt documents. */
bool mgpu_blaslt_form_of(const mgpu_blaslt_gemm *gemm, mgpu_blaslt_form *form);

/* The GEMM's form if its batch had the planned rows, or with independent rows a fixed number. */
mgpu_blaslt_form mgpu_blaslt_planned_form(const mgpu_blaslt_gemm *gemm, mgpu_blaslt_form form);

/* The form of a GEMM whose left factor and result are row-major, for another number of their rows.
 */
mgpu_blaslt_form mgpu_blaslt_form_with_rows(mgpu_blaslt_form form, int64_t rows);

typedef struct mgpu_blaslt_descriptors {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
    cublasLtMatmulPreference_t preference; /* only for choosing an algorithm */
} mgpu_blaslt_descriptors;

/* The descriptors start as zeros. After a failure too, they must be released. */
cublasStatus_t mgpu_blaslt_describe(const mgpu_blaslt_api *api, const mgpu_blaslt_gemm *gemm,
                                    const mgpu_blaslt_form *form, mgpu_blaslt_descriptors *d);
cublasStatus_t mgpu_blaslt_prefer(const mgpu_blaslt_api *api, const mgpu_blaslt_form *form,
                                  uint64_t workspace_bytes, mgpu_blaslt_descriptors *d);
void mgpu_blaslt_release(const mgpu_blaslt_api *api, const mgpu_blaslt_descriptors *d);

#ifdef __cplusplus
}
#endif
#endif
