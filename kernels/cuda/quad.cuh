// Four neighbouring floats of a row: the unit in which every kernel reads and writes. A whole,
// aligned quad moves in one 16-byte access; the rest go element by element.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace mgpu {

struct alignas(16) Quad {
    float v[4];

    __device__ float &operator[](int i) { return v[i]; }
    __device__ float operator[](int i) const { return v[i]; }
    __device__ void operator+=(const Quad &other) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            v[i] += other.v[i];
    }
};

__device__ inline bool is_aligned(const void *pointer, unsigned bytes) {
    return (static_cast<unsigned>(reinterpret_cast<uintptr_t>(pointer)) & (bytes - 1)) == 0;
}

// How many of the four elements from `col` on are inside a row of `cols`. May be negative.
__device__ inline int quad_length(int64_t col, int64_t cols) {
    return static_cast<int>(smaller(cols - col, 4));
}

__device__ inline Quad load_aligned(const float *from) {
    const float4 f = *reinterpret_cast<const float4 *>(from);
    return {{f.x, f.y, f.z, f.w}};
}

__device__ inline void store_aligned(float *to, const Quad &q) {
    *reinterpret_cast<float4 *>(to) = make_float4(q[0], q[1], q[2], q[3]);
}

// Elements from `length` on are not read, and come back as `fill`.
__device__ inline Quad load_quad(const float *from, int length, int64_t stride = 1,
                                 float fill = 0.0f) {
    if (length >= 4 && stride == 1 && is_aligned(from, 16))
        return load_aligned(from);
    Quad q;
#pragma unroll
    for (int i = 0; i < 4; i++)
        q[i] = i < length ? from[i * stride] : fill;
    return q;
}

__device__ inline void store_quad(float *to, int length, const Quad &q, int64_t stride = 1) {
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

__device__ inline float *row_of(const mgpu_matrix &m, int64_t row) {
    return static_cast<float *>(m.data) + row * m.row_stride;
}

// These three take a row-major matrix, and a (row, col) inside it.

__device__ inline Quad load_quad(const mgpu_matrix &m, int64_t row, int64_t col) {
    return load_quad(row_of(m, row) + col, quad_length(col, m.cols));
}

__device__ inline void store_quad(const mgpu_matrix &m, int64_t row, int64_t col, const Quad &q) {
    store_quad(row_of(m, row) + col, quad_length(col, m.cols), q);
}

__device__ inline void store_or_add(const mgpu_matrix &m, int64_t row, int64_t col, Quad q,
                                    bool accumulate) {
    if (accumulate)
        q += load_quad(m, row, col);
    store_quad(m, row, col, q);
}

} // namespace mgpu
