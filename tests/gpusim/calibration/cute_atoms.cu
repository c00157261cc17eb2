// The other forms of ldmatrix, cp.async and mma. Which lane holds which element comes from CuTe's
// tables, so a misreading of the manual in gpusim gives a wrong product.
#include "calibration/inputs.cuh"

#include <cuda_pipeline_primitives.h>
#include <cute/tensor.hpp>
#include <cutlass/arch/memory_sm80.h>
#include <mma.h>

using namespace cute;
using Cache = cutlass::arch::CacheOperation;

constexpr int kSide = 32;
constexpr int kElements = kSide * kSide;
constexpr int kPresent = kElements - 64; // The copies turn the rest of A into zeros.

// One warp computes C[m][n] = A(m, k) B(n, k), with both operands laid out as Major says.
template <class Atom, class Load, class Major, class T>
__device__ void multiply_tiles(T *a, T *b, float *c) {
    const auto square = Shape<Int<kSide>, Int<kSide>>{};
    const Tensor tile_a = make_tensor(make_smem_ptr(a), square, Major{});
    const Tensor tile_b = make_tensor(make_smem_ptr(b), square, Major{});
    const auto mma = make_tiled_mma(Atom{}, Layout<Shape<_1, _1>>{}, Tile<_16, _16, _16>{});
    const auto mine = mma.get_slice(threadIdx.x);
    Tensor out = mine.partition_C(make_tensor(make_gmem_ptr(c), square, LayoutRight{}));
    Tensor part_a = mine.partition_fragment_A(tile_a);
    Tensor part_b = mine.partition_fragment_B(tile_b);
    Tensor sums = mine.make_fragment_C(out);
    const auto load = [](auto tiled_copy, const auto &tile, auto &part) {
        const auto slice = tiled_copy.get_slice(threadIdx.x);
        copy(tiled_copy, slice.partition_S(tile), slice.retile_D(part));
    };
    load(make_tiled_copy_A(Copy_Atom<Load, T>{}, mma), tile_a, part_a);
    load(make_tiled_copy_B(Copy_Atom<Load, T>{}, mma), tile_b, part_b);
    clear(sums);
    gemm(mma, part_a, part_b, sums);
    copy(sums, out);
}

template <class Load, class Major, int Bytes, Cache::Kind Kind>
__global__ void tile_product(const bfloat16_t *a, const bfloat16_t *b, float *c) {
    __shared__ __align__(16) bfloat16_t tiles[2][kElements];
    for (int i = threadIdx.x * Bytes / 2; i < kElements; i += 32 * Bytes / 2) {
        cutlass::arch::cp_async_zfill<Bytes, Kind>(&tiles[0][i], &a[i], i < kPresent);
        cutlass::arch::cp_async<Bytes, Kind>(&tiles[1][i], &b[i]);
    }
    cutlass::arch::cp_async_wait<0>();
    __syncthreads();

    multiply_tiles<SM80_16x8x16_F32BF16BF16F32_TN, Load, Major>(tiles[0], tiles[1], c);
}

template <class Load, class Major, int Bytes, Cache::Kind Kind = Cache::Always>
static bool product_is_exact() {
    const Input<bfloat16_t> a(kElements, -4, 4), b(kElements, -4, 4);
    Buffer<float> c(kElements, 0);
    tile_product<Load, Major, Bytes, Kind><<<1, 32>>>(a, b, c);
    const auto at = make_layout(make_shape(kSide, kSide), Major{});
    return holds(
        c, host_product(
               kSide, kSide, kSide,
               [&](int i, int p) { return at(i, p) < kPresent ? float(a.host[at(i, p)]) : 0; },
               [&](int p, int j) { return b.host[at(j, p)]; }));
}

CASE(one_tile) {
    return product_is_exact<SM75_U32x1_LDSM_N, LayoutRight, 4>();
}
CASE(two_tiles) {
    return product_is_exact<SM75_U32x2_LDSM_N, LayoutRight, 8>();
}
CASE(four_tiles) {
    return product_is_exact<SM75_U32x4_LDSM_N, LayoutRight, 16>();
}
CASE(one_transposed) {
    return product_is_exact<SM75_U16x2_LDSM_T, LayoutLeft, 4>();
}
CASE(two_transposed) {
    return product_is_exact<SM75_U16x4_LDSM_T, LayoutLeft, 8>();
}
CASE(four_transposed) {
    return product_is_exact<SM75_U16x8_LDSM_T, LayoutLeft, 16, Cache::Global>();
}

// The same product in tf32. CUTLASS's own rounding leaves the low bits for the tensor core to
// ignore; wmma's is cvt.rna.
template <bool ByInstruction>
__global__ void tf32_product(const float *a, const float *b, float *c) {
    __shared__ __align__(16) tfloat32_t tiles[2][kElements];
    for (int i = threadIdx.x; i < 2 * kElements; i += 32) {
        const float value = (i < kElements ? a : b)[i % kElements];
        tiles[i / kElements][i % kElements] =
            ByInstruction
                ? tfloat32_t::bitcast(__float_as_uint(nvcuda::wmma::__float_to_tf32(value)))
                : tfloat32_t::round_half_ulp_truncate(value);
    }
    __syncthreads();
    multiply_tiles<SM80_16x8x8_F32TF32TF32F32_TN, SM75_U32x4_LDSM_N, LayoutRight>(tiles[0],
                                                                                  tiles[1], c);
}

// One factor has 13 bits, and so is rounded, with ties among its values. The sums stay exact.
template <bool ByInstruction>
static bool tf32_product_is_exact(int largest_a, int largest_b) {
    const Input<float> a(kElements, -largest_a, largest_a), b(kElements, -largest_b, largest_b);
    Buffer<float> c(kElements, 0);
    tf32_product<ByInstruction><<<1, 32>>>(a, b, c);
    const auto round = tfloat32_t::round_half_ulp_truncate;
    return holds(c, host_product(
                        kSide, kSide, kSide,
                        [&](int i, int p) { return round(a.host[i * kSide + p]); },
                        [&](int p, int j) { return round(b.host[j * kSide + p]); }));
}

CASE(tf32_rounded_by_cvt) {
    return tf32_product_is_exact<true>(8191, 4) && tf32_product_is_exact<true>(4, 8191);
}
CASE(tf32_truncated_by_mma) {
    return tf32_product_is_exact<false>(8191, 4) && tf32_product_is_exact<false>(4, 8191);
}

// Thread t copies 16 bytes, of which the last t are zeros.
__global__ void copy_ragged(const char *in, char *out) {
    __shared__ __align__(16) char staged[17 * 16];
    const int first = 16 * threadIdx.x;
    __pipeline_memcpy_async(&staged[first], &in[first], 16, threadIdx.x);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    memcpy(&out[first], &staged[first], 16);
}

CASE(partial_zero_fill) {
    const Input<char> in(17 * 16, 1, 100);
    Buffer<char> out(17 * 16, 0);
    copy_ragged<<<1, 17>>>(in, out);
    std::vector<char> expected = in.host;
    for (int t = 0; t <= 16; t++)
        std::fill_n(expected.begin() + 16 * t + 16 - t, t, 0);
    return holds(out, expected);
}
