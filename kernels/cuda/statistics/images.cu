// The montage, and the conversion of images to bytes.
#include <type_traits>

#include "kernels/cuda/common/reduce.cuh"
#include "kernels/cuda/elementwise/elementwise.cuh"
#include "kernels/statistics.h"

namespace mgpu {

// ---- The montage

// Four elements, of which only the size matters.
template <class Element>
union Four {
    using Whole = std::conditional_t<sizeof(Element) == 4, uint4,
                                     std::conditional_t<sizeof(Element) == 2, uint2, uint32_t>>;
    Whole whole;
    Element each[4];
};

template <class Element>
__device__ void store_four(Element *to, int length, const Four<Element> &four) {
    if (length >= 4 && is_aligned(to, sizeof four)) {
        __stwb(reinterpret_cast<decltype(four.whole) *>(to), four.whole);
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < length)
            to[i] = four.each[i];
}

template <class Element>
__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    montage_kernel(const __grid_constant__ mgpu_montage_args args) {
    const mgpu_matrix &images = args.images;
    const int64_t across = args.montage.cols / args.line;
    for_each_column(args.montage, [&](int64_t col) {
        const int length = vec4_length(col, args.montage.cols);
        const int64_t image = col / args.line, x = col - image * args.line;
        const bool together = images.col_stride == 1 && x + 4 <= args.line;
        return [=, &args, &images](int64_t row) {
            const int64_t down = row / args.height, y = row - down * args.height;
            const Element *from = row_of<Element>(images, down * across + image) +
                                  (y * args.line + x) * images.col_stride;
            Four<Element> four = {};
            if (together && is_aligned(from, sizeof four)) {
                four.whole = __ldg(reinterpret_cast<const decltype(four.whole) *>(from));
            } else {
                int64_t left = args.line - x; // of this image's line
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    if (i < length)
                        four.each[i] = __ldg(from);
                    from += images.col_stride;
                    if (--left == 0) {
                        from += images.row_stride - args.line * images.col_stride;
                        left = args.line;
                    }
                }
            }
            store_four(row_of<Element>(args.montage, row) + col, length, four);
        };
    });
}

// ---- Bytes

constexpr int PIXEL_THREADS = 1024; // at most

// The fewest vec4s that hold whole pixels.
template <int CHANNELS>
struct PixelGroup {
    static constexpr int VEC4S = CHANNELS == 3 ? 3 : 1, SIZE = 4 * VEC4S;

    Vec4 vec4s[VEC4S];

    // All the channels of a pixel that is not finite become NaN. Those past the image's end are 0.
    __device__ static PixelGroup load(const mgpu_matrix &images, int64_t image, int64_t col) {
        PixelGroup group;
#pragma unroll
        for (int q = 0; q < VEC4S; q++)
            group.vec4s[q] = load_values(images, image, col + 4 * q);
#pragma unroll
        for (int first = 0; first < SIZE; first += CHANNELS) {
            bool finite = true;
#pragma unroll
            for (int i = first; i < first + CHANNELS; i++)
                finite &= isfinite(group[i]);
#pragma unroll
            for (int i = first; i < first + CHANNELS; i++)
                group[i] = finite ? group[i] : NAN;
        }
        return group;
    }

    __device__ float &operator[](int i) {
        return vec4s[i / 4][i % 4];
    }

    __device__ void store(const mgpu_matrix &pixels, int64_t image, int64_t col,
                          mgpu_pixel_scale s) {
#pragma unroll
        for (int q = 0; q < VEC4S; q++) {
            Four<uint8_t> bytes;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float x = vec4s[q][i];
                bytes.each[i] = isnan(x) ? mgpu_bad_pixel_byte((4 * q + i) % CHANNELS)
                                         : static_cast<int>(fmaf(x, s.scale, s.offset));
            }
            store_four(row_of<uint8_t>(pixels, image) + col + 4 * q,
                       vec4_length(col + 4 * q, pixels.cols), bytes);
        }
    }

private:
    __device__ static Vec4 load_values(const mgpu_matrix &m, int64_t row, int64_t col) {
        const int length = vec4_length(col, m.cols);
        if (m.type == MGPU_F32)
            return load_vec4(row_of(m, row) + col * m.col_stride, length, m.col_stride);
        const bf16 *from = row_of<bf16>(m, row) + col * m.col_stride;
        if (m.col_stride == 1)
            return load_vec4(from, length);
        Vec4 q;
#pragma unroll
        for (int i = 0; i < 4; i++)
            q[i] = i < length ? unpack_bf16(from[i * m.col_stride], 0) : 0.0f;
        return q;
    }
};

// Each warp's largest magnitude, before the groups in shared memory.
constexpr int PIXEL_HEADER_BYTES = PIXEL_THREADS / WARP * sizeof(float);

// A block takes an image. It must see all of it before it can scale any, so it keeps the first
// `kept` groups in shared memory, and reads only the rest again.
template <int CHANNELS>
__global__ void __launch_bounds__(PIXEL_THREADS)
    image_pixels_kernel(const __grid_constant__ mgpu_image_pixels_args args, int kept) {
    using Group = PixelGroup<CHANNELS>;
    float *of_warp = reinterpret_cast<float *>(shared_memory());
    Group *keep = reinterpret_cast<Group *>(shared_memory() + PIXEL_HEADER_BYTES);
    const int64_t groups = ceil_div(args.images.cols, Group::SIZE);
#pragma unroll 1
    for (int64_t image = blockIdx.x; image < args.images.rows; image += gridDim.x) {
        float largest = 0.0f;
        bool negative = false;
#pragma unroll 1
        for (int64_t g = threadIdx.x; g < groups; g += blockDim.x) {
            Group group = Group::load(args.images, image, g * Group::SIZE);
#pragma unroll
            for (int i = 0; i < Group::SIZE; i++) {
                largest = fmaxf(largest, fabsf(group[i]));
                negative |= group[i] <= -FLT_MIN;
            }
            if (g < kept)
                keep[g] = group;
        }
        largest = all_max<WARP>(largest);
        if (lane() == 0)
            of_warp[warp()] = largest;
        negative = __syncthreads_or(negative);
        largest = all_max<WARP>(lane() < blockDim.x / WARP ? of_warp[lane()] : 0.0f);
        const mgpu_pixel_scale scale = mgpu_pixel_scale_for(largest, negative);
#pragma unroll 1
        for (int64_t g = threadIdx.x; g < groups; g += blockDim.x) {
            Group group = g < kept ? keep[g] : Group::load(args.images, image, g * Group::SIZE);
            group.store(args.pixels, image, g * Group::SIZE, scale);
        }
        __syncthreads();
    }
}

template <int CHANNELS>
static cudaError_t launch_pixels(const mgpu_cuda *gpu, const mgpu_image_pixels_args &args) {
    using Group = PixelGroup<CHANNELS>;
    const int64_t groups = ceil_div(args.images.cols, Group::SIZE);
    const int kept =
        smaller(groups, (gpu->block_shared_bytes - PIXEL_HEADER_BYTES) / sizeof(Group));
    const unsigned threads = WARP * blocks_for(groups, WARP, PIXEL_THREADS / WARP);
    const int bytes = PIXEL_HEADER_BYTES + kept * sizeof(Group);
    return launch(gpu, image_pixels_kernel<CHANNELS>,
                  {blocks_for(args.images.rows, 1), threads, bytes}, args, kept);
}

} // namespace mgpu

cudaError_t mgpu_cuda_montage(const mgpu_cuda *gpu, const mgpu_montage_args *args) {
    using namespace mgpu;
    const mgpu_dtype type = args->images.type;
    const auto kernel = type == MGPU_F32    ? montage_kernel<uint32_t>
                        : type == MGPU_BF16 ? montage_kernel<uint16_t>
                                            : montage_kernel<uint8_t>;
    return launch_over(gpu, kernel, args->montage, *args);
}

cudaError_t mgpu_cuda_image_pixels(const mgpu_cuda *gpu, const mgpu_image_pixels_args *args) {
    using namespace mgpu;
    return args->channels == 1   ? launch_pixels<1>(gpu, *args)
           : args->channels == 3 ? launch_pixels<3>(gpu, *args)
                                 : launch_pixels<4>(gpu, *args);
}
