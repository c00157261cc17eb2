// Where a kernel's rows come from. Reading is in two halves, so that a kernel can do other work
// while a load is in flight: fetch() only starts the load, and decode() turns it into values.
#pragma once

#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

// Rows of floats, `ld` apart.
struct FloatRows {
    const float *data;
    int64_t ld;

    // Whether every row is floats that lie side by side from a multiple of 16 bytes.
    __device__ bool has_vec4s() const { return is_aligned(data, 16) && ld % 4 == 0; }
    __device__ const void *row(int64_t r) const { return data + r * ld; }
    __device__ Vec4 fetch(const void *row, int64_t col, int length) const {
        return load_vec4(static_cast<const float *>(row) + col, length);
    }
    __device__ Vec4 decode(const Vec4 &raw) const { return raw; }
};

// A batch, read through its descriptor: gathered, converted from bytes and scaled on the way.
struct BatchRows {
    const mgpu_rows &rows;
    int64_t first;

    __device__ BatchRows(const mgpu_rows &descriptor, int64_t from)
        : rows(descriptor), first(from) {}
    __device__ explicit BatchRows(const mgpu_rows &descriptor)
        : BatchRows(descriptor, mgpu_counter_read(descriptor.first)) {}

    __device__ bool holds_bytes() const { return rows.source.type == MGPU_U8; }
    __device__ bool has_vec4s() const {
        const mgpu_matrix &m = rows.source;
        return !holds_bytes() && m.col_stride == 1 && m.row_stride % 4 == 0 &&
               is_aligned(m.data, 16);
    }

    // Which row of the source the batch's row r is.
    __device__ int64_t place(int64_t r) const {
        return rows.index ? rows.index[first + r] : first + r;
    }
    __device__ const void *source_row(int64_t place) const {
        const int64_t element = place * rows.source.row_stride;
        return static_cast<const char *>(rows.source.data) + element * (holds_bytes() ? 1 : 4);
    }
    __device__ const void *row(int64_t r) const { return source_row(place(r)); }

    // Of a row of targets. -1 for one that is none of the classes.
    __device__ int label(const void *row, int64_t classes) const {
        const int value =
            holds_bytes() ? *static_cast<const uint8_t *>(row) : *static_cast<const int32_t *>(row);
        return value >= 0 && value < classes ? value : -1;
    }

    // Four bytes travel packed in the first float.
    __device__ Vec4 fetch(const void *row, int64_t col, int length) const {
        const int64_t stride = rows.source.col_stride;
        if (!holds_bytes())
            return load_vec4(static_cast<const float *>(row) + col * stride, length, stride);
        const uint8_t *from = static_cast<const uint8_t *>(row) + col * stride;
        uint32_t word = 0;
        if (length >= 4 && stride == 1 && is_aligned(from, 4)) {
            word = *reinterpret_cast<const uint32_t *>(from);
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++)
                word |= i < length ? static_cast<uint32_t>(from[i * stride]) << 8 * i : 0;
        }
        return {{__uint_as_float(word), 0, 0, 0}};
    }

    __device__ Vec4 decode(Vec4 q) const {
        if (holds_bytes()) {
            const uint32_t word = __float_as_uint(q[0]);
#pragma unroll
            for (int i = 0; i < 4; i++)
                q[i] = static_cast<float>(word >> 8 * i & 0xFF);
        }
#pragma unroll
        for (int i = 0; i < 4; i++)
            q[i] = __fmul_rn(q[i], rows.scale);
        return q;
    }
};

} // namespace mgpu
