// What a product's descriptors must satisfy, whether it is being planned or run.
#include "cublaslt/standin.h"
#include "runtime/library.h"

#include <cuda_runtime_api.h>

namespace gpusim::lt {
namespace {

constexpr Epilogue kEpilogues[] = {
    {CUBLASLT_EPILOGUE_DEFAULT, "default", Epilogue::NoVector, false, Epilogue::NoMask},
    {CUBLASLT_EPILOGUE_BIAS, "bias", Epilogue::Bias, false, Epilogue::NoMask},
    {CUBLASLT_EPILOGUE_RELU_BIAS, "relu_bias", Epilogue::Bias, true, Epilogue::NoMask},
    {CUBLASLT_EPILOGUE_RELU_AUX_BIAS, "relu_aux_bias", Epilogue::Bias, true, Epilogue::WritesMask},
    {CUBLASLT_EPILOGUE_DRELU, "drelu", Epilogue::NoVector, false, Epilogue::ReadsMask},
    {CUBLASLT_EPILOGUE_BGRADA, "bgrada", Epilogue::SumOfA, false, Epilogue::NoMask},
    {CUBLASLT_EPILOGUE_BGRADB, "bgradb", Epilogue::SumOfB, false, Epilogue::NoMask},
};

int compute_capability_major() {
    int device = 0, major = 0;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    return major;
}

void check_types(const Problem &p) {
    const bool tf32 = p.operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
    const bool plain = p.operation.compute_type == CUBLAS_COMPUTE_32F;
    const bool fp32 = p.a.type == CUDA_R_32F && p.d.type == CUDA_R_32F;
    const bool bf16 =
        p.a.type == CUDA_R_16BF && (p.d.type == CUDA_R_32F || p.d.type == CUDA_R_16BF);
    require(p.a.type == p.b.type, "A and B differ in type");
    require(p.operation.scale_type == CUDA_R_32F && (plain ? fp32 || bf16 : tf32 && fp32),
            "the types are no row of cuBLASLt's table");
    require(!(tf32 || bf16) || compute_capability_major() >= 8,
            "TF32 and bf16 need compute capability 8.0");
}

void check_shapes(const Problem &p) {
    for (const Layout &layout : {p.a, p.b, p.c, p.d}) {
        require(layout.rows > 0 && layout.cols > 0, "a matrix is empty");
        require(layout.ld >= layout.rows, "a leading dimension is below the rows");
    }
    for (const int32_t transpose : {p.operation.transpose_a, p.operation.transpose_b})
        require(transpose == CUBLAS_OP_N || transpose == CUBLAS_OP_T, "an unknown transpose");
    const bool plain_a = p.operation.transpose_a == CUBLAS_OP_N;
    const bool plain_b = p.operation.transpose_b == CUBLAS_OP_N;
    require((plain_a ? p.a.rows : p.a.cols) == p.m() && (plain_b ? p.b.cols : p.b.rows) == p.n() &&
                (plain_b ? p.b.rows : p.b.cols) == p.k(),
            "m, n and k differ between the matrices");
    require(p.c.type == p.d.type && p.c.rows == p.d.rows && p.c.cols == p.d.cols,
            "C and D differ in type or shape");
}

bool is_set_and_aligned(const void *pointer) {
    return pointer && reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

void check_epilogue(const Problem &p) {
    const Epilogue &e = epilogue_of(p);
    const Operation &o = p.operation;
    require(e.vector == Epilogue::NoVector || is_set_and_aligned(o.vector),
            "the bias pointer is unset, or not aligned to 16 bytes");
    if (e.mask != Epilogue::NoMask) {
        require(is_set_and_aligned(o.mask), "the aux pointer is unset, or not aligned to 16 bytes");
        require(o.mask_ld % 128 == 0 && o.mask_ld >= p.m(),
                "AUX_LD counts bits, and must be a multiple of 128 and at least m");
    }
    require(e.mask != Epilogue::ReadsMask || p.k() > 1, "DRELU needs k above 1");
    if (e.vector == Epilogue::SumOfA || e.vector == Epilogue::SumOfB) {
        require(e.vector == Epilogue::SumOfA ? o.transpose_a == CUBLAS_OP_N
                                             : o.transpose_b == CUBLAS_OP_T,
                "BGRADA needs A as it is, and BGRADB needs B transposed");
        require(p.m() > 1 && p.n() > 1 && p.k() > 1, "a bias gradient needs m, n and k above 1");
    }
}

} // namespace

const Epilogue &epilogue_of(const Problem &problem) {
    for (const Epilogue &epilogue : kEpilogues)
        if (epilogue.code == problem.operation.epilogue)
            return epilogue;
    throw BrokenRule{"epilogue " + std::to_string(problem.operation.epilogue) +
                     " is not simulated"};
}

void check_problem(const Problem &problem) {
    check_types(problem);
    check_shapes(problem);
    check_epilogue(problem);
}

} // namespace gpusim::lt
