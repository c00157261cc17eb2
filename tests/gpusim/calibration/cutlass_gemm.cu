// CUTLASS's sm80 GEMM in bf16: a cp.async pipeline, swizzled ldmatrix and mma.sync.
#include "calibration/inputs.cuh"

#include <cutlass/gemm/device/gemm.h>

using cutlass::bfloat16_t;
using cutlass::gemm::GemmShape;
using cutlass::layout::RowMajor;

// With both operands row-major, A is read by plain ldmatrix and B by the transposing one.
using Gemm = cutlass::gemm::device::Gemm<
    bfloat16_t, RowMajor, bfloat16_t, RowMajor, float, RowMajor, float,
    cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, GemmShape<128, 128, 32>,
    GemmShape<64, 64, 32>, GemmShape<16, 8, 16>,
    cutlass::epilogue::thread::LinearCombination<float, 4, float, float>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 4>;

CASE(cutlass_gemm) {
    constexpr int m = 200, n = 136, k = 264; // ragged in every direction
    const Input<bfloat16_t> a(m * k, -4, 4), b(k * n, -4, 4);
    Buffer<float> c(m * n, 0);
    const Gemm::Arguments arguments({m, n, k}, {a.data(), k}, {b.data(), n}, {c.data(), n},
                                    {c.data(), n}, {1, 0});
    return Gemm()(arguments) == cutlass::Status::kSuccess &&
           holds(c, host_product(
                        m, n, k, [&](int i, int p) { return a.host[i * k + p]; },
                        [&](int p, int j) { return b.host[p * n + j]; }));
}
