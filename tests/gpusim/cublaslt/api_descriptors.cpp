// cuBLASLt's calls that need no GPU. As in the real library, a setter checks sizes and not values.
#include "cublaslt/standin.h"

#include <cstring>

using namespace gpusim;
using namespace gpusim::lt;

namespace {

Descriptors<cublasStatus_t> descriptors = {checked};

[[gnu::destructor]] void report_leaks() {
    descriptors.report_leaks();
}

struct Value {
    const void *bytes;
    size_t size;

    template <class Field>
    cublasStatus_t store_in(Field &field) const {
        require(bytes && size == sizeof(Field), "an attribute's size is not exactly its type's");
        memcpy(&field, bytes, size);
        return CUBLAS_STATUS_SUCCESS;
    }
};

BrokenRule not_simulated(int attribute) {
    return {"attribute " + std::to_string(attribute) + " is not simulated"};
}

} // namespace

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value) {
    return checked(__func__, [&] {
        behind<int>(value) = type == MAJOR_VERSION   ? CUBLAS_VER_MAJOR
                             : type == MINOR_VERSION ? CUBLAS_VER_MINOR
                                                     : CUBLAS_VER_PATCH;
        return CUBLAS_STATUS_SUCCESS;
    });
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
    switch (status) {
#define NAME(code)                                                                                 \
    case code:                                                                                     \
        return #code
        NAME(CUBLAS_STATUS_SUCCESS);
        NAME(CUBLAS_STATUS_ALLOC_FAILED);
        NAME(CUBLAS_STATUS_INVALID_VALUE);
        NAME(CUBLAS_STATUS_EXECUTION_FAILED);
        NAME(CUBLAS_STATUS_NOT_SUPPORTED);
#undef NAME
    default:
        return "a status that the stand-in never returns";
    }
}

// There is no setter for a layout, so every matrix is in column order.
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
    return descriptors.create(
        __func__, matLayout,
        Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    return descriptors.destroy<Layout>(__func__, matLayout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
    return descriptors.create(__func__, matmulDesc, Operation{computeType, scaleType});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    return descriptors.destroy<Operation>(__func__, matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    return checked(__func__, [&] {
        Operation &operation = behind<Operation>(matmulDesc);
        const Value value{buf, sizeInBytes};
        switch (attr) {
        case CUBLASLT_MATMUL_DESC_TRANSA:
            return value.store_in(operation.transpose_a);
        case CUBLASLT_MATMUL_DESC_TRANSB:
            return value.store_in(operation.transpose_b);
        case CUBLASLT_MATMUL_DESC_EPILOGUE:
            return value.store_in(operation.epilogue);
        case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
            return value.store_in(operation.vector);
        case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER:
            return value.store_in(operation.mask);
        case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD:
            return value.store_in(operation.mask_ld);
        default:
            throw not_simulated(attr);
        }
    });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    return descriptors.create(__func__, pref, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    return descriptors.destroy<Preference>(__func__, pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    return checked(__func__, [&] {
        Preference &preference = behind<Preference>(pref);
        const Value value{buf, sizeInBytes};
        switch (attr) {
        case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
            return value.store_in(preference.workspace_bytes);
        case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
            return value.store_in(preference.reductions);
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
            return value.store_in(
                preference.alignments[attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
        default:
            throw not_simulated(attr);
        }
    });
}
