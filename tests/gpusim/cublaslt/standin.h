// A stand-in for the part of cuBLASLt that mgpu uses. It fails the run on anything that NVIDIA's
// documentation forbids or leaves open, and on a few things that would cost repeatability.
#pragma once

#include "runtime/library_rules.h"

#include <cublasLt.h>

#include <cstdint>
#include <string>
#include <vector>

namespace gpusim::lt {

struct Layout {
    cudaDataType type;
    int64_t rows, cols, ld;

    int64_t element_bytes() const { return type == CUDA_R_16BF ? 2 : 4; }
};

struct Operation {
    cublasComputeType_t compute_type;
    cudaDataType scale_type;
    int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    const void *vector = nullptr; // the bias, or its gradient
    const void *mask = nullptr;
    int64_t mask_ld = 0; // bits
};

struct Preference {
    uint64_t workspace_bytes = 0;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
    uint32_t alignments[4] = {256, 256, 256, 256}; // of A, B, C and D
};

struct Epilogue {
    enum Mask { NoMask, WritesMask, ReadsMask };
    enum Vector { NoVector, Bias, SumOfA, SumOfB };

    cublasLtEpilogue_t code;
    const char *name;
    Vector vector;
    bool relu;
    Mask mask;
};

// D = epilogue(alpha op(A) op(B) + beta C), with D of m x n and sums of k terms.
struct Problem {
    Operation operation;
    Layout a, b, c, d;

    int64_t m() const { return d.rows; }
    int64_t n() const { return d.cols; }
    int64_t k() const { return operation.transpose_a == CUBLAS_OP_N ? a.cols : a.rows; }
};

inline constexpr Checked<cublasStatus_t> checked = {"cuBLASLt", CUBLAS_STATUS_INVALID_VALUE};

// ---- rules.cpp

const Epilogue &epilogue_of(const Problem &problem);
void check_problem(const Problem &problem);

// ---- product.cpp

// Host addresses. `c` is null if beta is 0.
struct Arrays {
    const uint8_t *a, *b, *c;
    uint8_t *d, *vector, *mask;
};

// How an algorithm orders the terms of a sum.
struct SumOrder {
    uint32_t first_term; // modulo k
    bool splits_k;       // and then the order also follows n, and the column
};

void compute(const Problem &problem, SumOrder order, float alpha, float beta, const Arrays &arrays);

} // namespace gpusim::lt
