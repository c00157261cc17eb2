// Four neighbouring floats of a row: the unit in which every kernel reads and writes. A whole,
// aligned vec4 moves in one 16-byte access; the rest go element by element.
#pragma once

#include "kernels/cuda/common/launch.cuh"

namespace mgpu {

using bf16 = uint16_t; // the bits; there is no arithmetic in it

struct alignas(16) Vec4 {
    float v[4];

    __device__ float &operator[](int i) { return v[i]; }
    __device__ float operator[](int i) const { return v[i]; }
    __device__ void operator+=(const Vec4 &other) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            v[i] += other.v[i];
    }
};

// Adds the outer product of a and b to a square of 4 x 4.
__device__ inline void add_square(Vec4 (&square)[4], const Vec4 &a, const Vec4 &b) {
#pragma unroll
    for (int i = 0; i < 16; i++)
        square[i / 4][i % 4] = fmaf(a[i / 4], b[i % 4], square[i / 4][i % 4]);
}

__device__ inline bool is_aligned(const void *pointer, unsigned bytes) {
    return (static_cast<unsigned>(reinterpret_cast<uintptr_t>(pointer)) & (bytes - 1)) == 0;
}

// How many of the four elements from `col` on are inside a row of `cols`. May be negative.
__device__ inline int vec4_length(int64_t col, int64_t cols) {
    return static_cast<int>(smaller(cols - col, 4));
}

__device__ inline Vec4 load_aligned(const float *from) {
    const float4 f = *reinterpret_cast<const float4 *>(from);
    return {{f.x, f.y, f.z, f.w}};
}

// These spell the instruction out, because the compiler splits some stores of a float4 in four.

// To an aligned place in any memory.
__device__ inline void store_aligned(float *to, const Vec4 &q) {
    asm volatile("st.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(q[0]), "f"(q[1]), "f"(q[2]),
                 "f"(q[3])
                 : "memory");
}

// To an aligned place in this block's shared memory.
__device__ inline void store_shared(float *to, const Vec4 &q) {
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(to)), "f"(q[0]),
                 "f"(q[1]), "f"(q[2]), "f"(q[3])
                 : "memory");
}

__device__ inline void store_shared(void *to, uint2 words) {
    asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(shared_address(to)), "r"(words.x),
                 "r"(words.y)
                 : "memory");
}

// Elements from `length` on are not read, and come back as `fill`.
__device__ inline Vec4 load_vec4(const float *from, int length, int64_t stride = 1,
                                 float fill = 0.0f) {
    if (length >= 4 && stride == 1 && is_aligned(from, 16))
        return load_aligned(from);
    Vec4 q;
#pragma unroll
    for (int i = 0; i < 4; i++)
        q[i] = i < length ? from[i * stride] : fill;
    return q;
}

// To global memory.
__device__ inline void store_vec4(float *to, int length, const Vec4 &q, int64_t stride = 1) {
    if (length >= 4 && stride == 1 && is_aligned(to, 16)) {
        // As an intrinsic, or the compiler merges this branch with the scalar one below.
        __stwb(reinterpret_cast<float4 *>(to), make_float4(q[0], q[1], q[2], q[3]));
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < length)
            to[i * stride] = q[i];
}

// False for NaN.
__device__ inline bool is_within(const Vec4 &q, float limit, int length = 4) {
    bool within = true;
#pragma unroll
    for (int i = 0; i < 4; i++)
        within &= i >= length || fabsf(q[i]) <= limit;
    return within;
}

// Two bf16 in a word, the first in its low half.
__device__ inline uint32_t pack_bf16(float first, float second) {
    uint32_t pair = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
#else
    __trap(); // the host offers no bf16 here
#endif
    return pair;
}

__device__ inline float unpack_bf16(uint32_t pair, int which) {
    return __uint_as_float(which == 0 ? pair << 16 : pair & 0xFFFF0000u);
}

__device__ inline Vec4 load_vec4(const bf16 *from, int length) {
    uint32_t pairs[2] = {};
    if (length >= 4 && is_aligned(from, 8)) {
        const uint2 words = *reinterpret_cast<const uint2 *>(from);
        pairs[0] = words.x;
        pairs[1] = words.y;
    } else {
#pragma unroll
        for (int i = 0; i < 4; i++)
            pairs[i / 2] |= i < length ? static_cast<uint32_t>(from[i]) << i % 2 * 16 : 0;
    }
    return {{unpack_bf16(pairs[0], 0), unpack_bf16(pairs[0], 1), unpack_bf16(pairs[1], 0),
             unpack_bf16(pairs[1], 1)}};
}

__device__ inline void store_vec4(bf16 *to, int length, const Vec4 &q) {
    const uint32_t pairs[2] = {pack_bf16(q[0], q[1]), pack_bf16(q[2], q[3])};
    if (length >= 4 && is_aligned(to, 8)) {
        __stwb(reinterpret_cast<uint2 *>(to), make_uint2(pairs[0], pairs[1]));
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < length)
            to[i] = static_cast<bf16>(pairs[i / 2] >> i % 2 * 16);
}

template <class Element = float>
__device__ Element *row_of(const mgpu_matrix &m, int64_t row) {
    return static_cast<Element *>(m.data) + row * m.row_stride;
}

// These three take a row-major matrix of floats or bf16, and a (row, col) inside it.

__device__ inline Vec4 load_vec4(const mgpu_matrix &m, int64_t row, int64_t col) {
    const int length = vec4_length(col, m.cols);
    return m.type == MGPU_BF16 ? load_vec4(row_of<bf16>(m, row) + col, length)
                               : load_vec4(row_of(m, row) + col, length);
}

__device__ inline void store_vec4(const mgpu_matrix &m, int64_t row, int64_t col, const Vec4 &q) {
    const int length = vec4_length(col, m.cols);
    if (m.type == MGPU_BF16)
        store_vec4(row_of<bf16>(m, row) + col, length, q);
    else
        store_vec4(row_of(m, row) + col, length, q);
}

__device__ inline void store_or_add(const mgpu_matrix &m, int64_t row, int64_t col, Vec4 q,
                                    bool accumulate) {
    if (accumulate)
        q += load_vec4(m, row, col);
    store_vec4(m, row, col, q);
}

} // namespace mgpu
