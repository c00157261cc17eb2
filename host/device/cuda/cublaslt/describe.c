/* Describing a GEMM to cuBLASLt. A row-major matrix is its own transpose in column-major order,
 * so result = left right is asked for as result^T = right^T left^T: A is right, and B is left. */
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/device/cuda/cublaslt/api.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const cublasStatus_t tried_ = (call);                                                      \
        if (tried_ != CUBLAS_STATUS_SUCCESS)                                                       \
            return tried_;                                                                         \
    } while (0)

static const struct {
    cublasLtEpilogue_t code;
    bool has_vector, has_mask;
} epilogues[] = {[MGPU_EPILOGUE_NONE] = {CUBLASLT_EPILOGUE_DEFAULT, false, false},
                 [MGPU_EPILOGUE_BIAS] = {CUBLASLT_EPILOGUE_BIAS, true, false},
                 [MGPU_EPILOGUE_BIAS_RELU] = {CUBLASLT_EPILOGUE_RELU_BIAS, true, false},
                 [MGPU_EPILOGUE_BIAS_RELU_MASK] = {CUBLASLT_EPILOGUE_RELU_AUX_BIAS, true, true},
                 [MGPU_EPILOGUE_APPLY_MASK] = {CUBLASLT_EPILOGUE_DRELU, false, true},
                 [MGPU_EPILOGUE_SUM_RIGHT] = {CUBLASLT_EPILOGUE_BGRADA, true, false},
                 [MGPU_EPILOGUE_SUM_LEFT] = {CUBLASLT_EPILOGUE_BGRADB, true, false}};

/* The largest power of two, up to 256, that divides both. */
static int64_t alignment_of(const void *pointer, int64_t stride_bytes) {
    const uintptr_t bits = (uintptr_t)pointer | (uintptr_t)stride_bytes | 256;
    return (int64_t)(bits & -bits);
}

static bool operand_of(mgpu_matrix m, mgpu_blaslt_operand *operand) {
    const bool as_it_is = mgpu_matrix_is_row_major(m);
    if (!as_it_is)
        m = mgpu_matrix_transposed(m);
    if (!mgpu_matrix_is_row_major(m) || mgpu_min(m.rows, m.cols) < 1 ||
        mgpu_max(m.rows, m.row_stride) > INT32_MAX || (m.type != MGPU_F32 && m.type != MGPU_BF16))
        return false;
    *operand = (mgpu_blaslt_operand){
        .rows = m.cols,
        .cols = m.rows,
        .ld = m.row_stride,
        .type = m.type == MGPU_BF16 ? CUDA_R_16BF : CUDA_R_32F,
        .operation = as_it_is ? CUBLAS_OP_N : CUBLAS_OP_T,
        .alignment = alignment_of(m.data, m.row_stride * mgpu_dtype_size(m.type))};
    return true;
}

static bool epilogue_fits(const mgpu_blaslt_gemm *g, const mgpu_blaslt_form *form) {
    if (g->epilogue == MGPU_EPILOGUE_NONE)
        return true;
    if (epilogues[g->epilogue].has_vector && (!g->vector || form->vector_alignment < 16))
        return false;
    const int64_t depth = g->left.cols;
    const bool can_sum = !g->accumulate && depth > 1 && form->d.rows > 1 && form->d.cols > 1;
    switch (g->epilogue) {
    case MGPU_EPILOGUE_SUM_RIGHT:
        return can_sum && form->a.operation == CUBLAS_OP_N;
    case MGPU_EPILOGUE_SUM_LEFT:
        return can_sum && form->b.operation == CUBLAS_OP_T;
    case MGPU_EPILOGUE_APPLY_MASK:
        return !g->accumulate && depth > 1;
    default: /* cuBLASLt adds the old result before a ReLU, and our operations after it */
        return !g->accumulate || g->epilogue == MGPU_EPILOGUE_BIAS;
    }
}

bool mgpu_blaslt_form_of(const mgpu_blaslt_gemm *g, mgpu_blaslt_form *form) {
    const bool floats = g->left.type == MGPU_F32;
    *form = (mgpu_blaslt_form){
        .compute_type =
            floats && g->gemm_context.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        .epilogue = (int32_t)epilogues[g->epilogue].code,
        .vector_alignment = epilogues[g->epilogue].has_vector ? alignment_of(g->vector, 0) : 0,
        .mask_alignment = epilogues[g->epilogue].has_mask ? alignment_of(g->mask, 0) : 0,
        .reductions = g->gemm_context.independent_rows ? CUBLASLT_REDUCTION_SCHEME_NONE
                                                       : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE};
    return g->left.type == g->right.type && (!floats || g->result.type == MGPU_F32) &&
           operand_of(g->right, &form->a) && operand_of(g->left, &form->b) &&
           operand_of(g->result, &form->d) && form->d.operation == CUBLAS_OP_N &&
           epilogue_fits(g, form);
}

static void set_batch(mgpu_blaslt_operand *operand, bool along_columns, int64_t rows) {
    if (along_columns)
        operand->rows = operand->ld = rows;
    else
        operand->cols = rows;
}

mgpu_blaslt_form mgpu_blaslt_form_with_rows(mgpu_blaslt_form form, int64_t rows) {
    form.b.cols = form.d.cols = rows;
    return form;
}

/* A usual pass of a wide network. The real one follows the memory that is free. */
enum { ROWS_OF_INFERENCE = 8192 };

/* The batch is k of A and B, or else n of B and D. Where it runs along a column, an algorithm may
 * load 16 bytes of it at once, so the planned count keeps the actual one's divisor below 8. */
mgpu_blaslt_form mgpu_blaslt_planned_form(const mgpu_blaslt_gemm *g, mgpu_blaslt_form form) {
    if (g->gemm_context.independent_rows)
        return mgpu_blaslt_form_with_rows(form, ROWS_OF_INFERENCE);
    mgpu_blaslt_operand *other = g->sums_batch ? &form.a : &form.d;
    const bool along_other = g->sums_batch && form.a.operation == CUBLAS_OP_T;
    const bool along_b = (form.b.operation == CUBLAS_OP_N) == g->sums_batch;
    const int64_t actual = g->sums_batch ? g->left.cols : g->left.rows;
    int64_t rows = mgpu_max(actual, mgpu_min(g->gemm_context.planned_rows, 1 << 30));
    if (along_other || along_b)
        rows = mgpu_min(mgpu_round_up(rows, 8) + (actual & -actual) % 8, INT32_MAX);
    set_batch(other, along_other, rows);
    set_batch(&form.b, along_b, rows);
    return form;
}

static cublasStatus_t make_layout(const mgpu_blaslt_api *api, const mgpu_blaslt_operand *operand,
                                  cublasLtMatrixLayout_t *layout) {
    return api->MatrixLayoutCreate(layout, (cudaDataType)operand->type, (uint64_t)operand->rows,
                                   (uint64_t)operand->cols, operand->ld);
}

/* The pointers are set even for choosing an algorithm, which looks at their alignment. */
cublasStatus_t mgpu_blaslt_describe(const mgpu_blaslt_api *api, const mgpu_blaslt_gemm *gemm,
                                    const mgpu_blaslt_form *form, mgpu_blaslt_descriptors *d) {
    TRY(make_layout(api, &form->a, &d->a));
    TRY(make_layout(api, &form->b, &d->b));
    TRY(make_layout(api, &form->d, &d->d));
    TRY(api->MatmulDescCreate(&d->operation, (cublasComputeType_t)form->compute_type, CUDA_R_32F));
#define SET(name, value)                                                                           \
    TRY(api->MatmulDescSetAttribute(d->operation, CUBLASLT_MATMUL_DESC_##name, &(value),           \
                                    sizeof(value)))
    SET(TRANSA, form->a.operation);
    SET(TRANSB, form->b.operation);
    SET(EPILOGUE, form->epilogue);
    if (form->vector_alignment)
        SET(BIAS_POINTER, gemm->vector);
    if (form->mask_alignment) {
        const int64_t mask_ld = mgpu_blaslt_mask_ld(form->d.rows);
        SET(EPILOGUE_AUX_POINTER, gemm->mask);
        SET(EPILOGUE_AUX_LD, mask_ld);
    }
#undef SET
    return CUBLAS_STATUS_SUCCESS;
}

/* Left alone, the preference assumes 256-byte alignment, and allows partial sums in bf16. */
cublasStatus_t mgpu_blaslt_prefer(const mgpu_blaslt_api *api, const mgpu_blaslt_form *form,
                                  uint64_t workspace_bytes, mgpu_blaslt_descriptors *d) {
    const uint32_t reductions = (uint32_t)form->reductions;
    const uint32_t a_bytes = (uint32_t)form->a.alignment, b_bytes = (uint32_t)form->b.alignment,
                   d_bytes = (uint32_t)form->d.alignment;
    TRY(api->MatmulPreferenceCreate(&d->preference));
#define SET(name, value)                                                                           \
    TRY(api->MatmulPreferenceSetAttribute(d->preference, CUBLASLT_MATMUL_PREF_##name, &(value),    \
                                          sizeof(value)))
    SET(MAX_WORKSPACE_BYTES, workspace_bytes);
    SET(REDUCTION_SCHEME_MASK, reductions);
    SET(MIN_ALIGNMENT_A_BYTES, a_bytes);
    SET(MIN_ALIGNMENT_B_BYTES, b_bytes);
    SET(MIN_ALIGNMENT_C_BYTES, d_bytes);
    SET(MIN_ALIGNMENT_D_BYTES, d_bytes);
#undef SET
    return CUBLAS_STATUS_SUCCESS;
}

void mgpu_blaslt_release(const mgpu_blaslt_api *api, const mgpu_blaslt_descriptors *d) {
    if (d->preference)
        api->MatmulPreferenceDestroy(d->preference);
    if (d->operation)
        api->MatmulDescDestroy(d->operation);
    const cublasLtMatrixLayout_t layouts[] = {d->a, d->b, d->d};
    for (int i = 0; i < 3; i++)
        if (layouts[i])
            api->MatrixLayoutDestroy(layouts[i]);
}
