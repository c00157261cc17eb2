// A warp's 16 rows, W wide, on their way through a layer. What one mma writes is laid out as the
// next one reads it, so rows pass from layer to layer without leaving their registers.
#pragma once

#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/common/tensor_core.cuh"
#include "kernels/cuda/fused/layout.cuh"

namespace mgpu {

// In bf16, as left factors.
template <int W>
struct Packed {
    Fragment parts[W / 16] = {};

    // The same places as in Sums.
    __device__ float at(int n, int i) const {
        return unpack_bf16(parts[n / 2][n % 2 * 2 + i / 2], i % 2);
    }

    // Sets each value to f(value, n, i).
    template <class F>
    __device__ void map(F f) {
#pragma unroll
        for (int pair = 0; pair < W / 4; pair++) {
            const int n = pair / 2, i = pair % 2 * 2;
            parts[n / 2][pair % 4] = pack_bf16(f(at(n, i), n, i), f(at(n, i + 1), n, i + 1));
        }
    }

    // The warp's own rows of a slot, as far as `cols`.
    __device__ static Packed load(Swizzled<W> slot, int cols) {
        Packed p;
#pragma unroll
        for (int k = 0; k < W / 16; k++)
            if (16 * k < cols)
                p.parts[k] = slot.template left_factor<true>(WARP_ROWS * warp(), 16 * k);
        return p;
    }

    __device__ void store(Swizzled<W> slot) const {
        const int first = slot.offset(WARP_ROWS * warp() + lane() / 4, lane() % 4 * 2);
#pragma unroll
        for (int n = 0; n < W / 8; n++) {
#pragma unroll
            for (int half = 0; half < 2; half++)
                *reinterpret_cast<uint32_t *>(slot.data + (first ^ 16 * n) +
                                              8 * half * slot.ROW_BYTES) =
                    parts[n / 2][n % 2 * 2 + half];
        }
    }
};

// One instruction, with a relative error of 2^-11: a quarter of that of rounding to bf16.
__device__ inline float rough_tanh(float z) {
    MGPU_SM80_ASM("tanh.approx.f32 %0, %0;" : "+f"(z));
    return z;
}

// A bit for each of a lane's values: bit 4 n + i is for values[n][i].
using ValueBits = uint64_t;

// In fp32, as the tensor cores' sums.
template <int W>
struct Sums {
    float values[W / 8][4] = {};

    __device__ static int row(int i) { return lane() / 4 + i / 2 * 8; }
    __device__ static int col(int n, int i) { return 8 * n + lane() % 4 * 2 + i % 2; }

    // Sets each value to f(value, n, i).
    template <class F>
    __device__ void map(F f) {
#pragma unroll
        for (int at = 0; at < W / 2; at++)
            values[at / 4][at % 4] = f(values[at / 4][at % 4], at / 4, at % 4);
    }

    __device__ void set_rows_to(const float *bias) {
#pragma unroll
        for (int n = 0; n < W / 8; n++) {
            const float2 two = *reinterpret_cast<const float2 *>(bias + col(n, 0));
            values[n][0] = values[n][2] = two.x;
            values[n][1] = values[n][3] = two.y;
        }
    }

    // Adds a[16, depth] b[depth, COLS], where b is `weights`, or their transpose.
    template <bool TRANSPOSED, int COLS = W>
    __device__ void add_product(const Packed<W> &a, Swizzled<W> weights, int depth) {
#pragma unroll
        for (int k = 0; k < W; k += 16) {
            if (k >= depth)
                break;
            Fragment b[COLS / 16];
#pragma unroll
            for (int j = 0; j < COLS / 16; j++)
                b[j] = weights.template right_factor<TRANSPOSED>(TRANSPOSED ? 16 * j : k,
                                                                 TRANSPOSED ? k : 16 * j);
#pragma unroll
            for (int j = 0; j < COLS / 16; j++)
                mma(values[2 * j], values[2 * j + 1], a.parts[k / 16], b[j]);
        }
    }

    __device__ Packed<W> pack() const {
        Packed<W> p;
#pragma unroll
        for (int n = 0; n < W / 8; n++) {
            p.parts[n / 2][n % 2 * 2] = pack_bf16(values[n][0], values[n][1]);
            p.parts[n / 2][n % 2 * 2 + 1] = pack_bf16(values[n][2], values[n][3]);
        }
        return p;
    }

    // A draw serves four columns of one row, and two neighbouring lanes hold four columns of two
    // rows. So each draws for one of the rows, and they exchange what they drew.
    __device__ static ValueBits draw(const Nonlinearity &f, int64_t first_row, int cols) {
        const int odd = lane() % 2;
        ValueBits drawn = 0;
#pragma unroll 1
        for (int n = 0; 8 * n < cols; n++)
            drawn |= ValueBits{f.kept(first_row + row(2 * odd), 8 * n + lane() % 4 / 2 * 4)}
                     << 4 * n;
        const ValueBits other = __shfl_xor_sync(ALL_LANES, drawn, 1), pairs = 0x3333333333333333u;
        return odd ? (other >> 2 & pairs) | (drawn & ~pairs)
                   : (drawn & pairs) | (other & pairs) << 2;
    }

    __device__ void drop(const Nonlinearity &f, ValueBits kept) {
        map([&](float value, int n, int i) { return f.pass(value, kept >> (4 * n + i) & 1); });
    }

    __device__ void activate(mgpu_activation activation, float alpha) {
        if (activation == MGPU_ACTIVATION_RELU)
            map([](float z, int, int) { return relu(z); });
        else if (activation == MGPU_ACTIVATION_TANH)
            map([](float z, int, int) { return rough_tanh(z); });
        else if (activation != MGPU_ACTIVATION_NONE)
            with_activation(activation, alpha, [&](auto function) {
                map([&](float z, int, int) { return function.value(z); });
            });
    }
};

} // namespace mgpu
