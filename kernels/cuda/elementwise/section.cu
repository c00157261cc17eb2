// Copying a section to its packed form, or back. Neighbouring threads take neighbours in the packed
// form, so they coalesce as far as the section's own runs go.
#include "kernels/cuda/common/launch.cuh"

namespace mgpu {

constexpr int SECTION_THREADS = 256;
constexpr int SECTION_PLANES = 4; // a thread's, which share its division and are in flight together

template <class Element>
__global__ void __launch_bounds__(SECTION_THREADS)
    copy_section_kernel(const __grid_constant__ mgpu_copy_section_args args) {
    const int64_t plane = args.section.shape[0] * args.section.shape[1];
    const int64_t at = int64_t{blockIdx.x} * SECTION_THREADS + threadIdx.x;
    if (at >= plane)
        return;
    const int64_t j = at / args.section.shape[0], i = at - j * args.section.shape[0];
    char *spaced = static_cast<char *>(args.section.data) + i * args.section.strides[0] +
                   j * args.section.strides[1];
    char *packed = args.packed + at * sizeof(Element);
    const int64_t plane_bytes = plane * sizeof(Element);
    const char *from = args.unpack ? packed : spaced;
    char *to = args.unpack ? spaced : packed;
    const int64_t from_stride = args.unpack ? plane_bytes : args.section.strides[2];
    const int64_t to_stride = args.unpack ? args.section.strides[2] : plane_bytes;
    for (int64_t k = blockIdx.y * SECTION_PLANES; k < args.section.shape[2];
         k += gridDim.y * SECTION_PLANES) {
        Element values[SECTION_PLANES] = {};
#pragma unroll
        for (int p = 0; p < SECTION_PLANES; p++)
            if (k + p < args.section.shape[2])
                values[p] = *reinterpret_cast<const Element *>(from + (k + p) * from_stride);
#pragma unroll
        for (int p = 0; p < SECTION_PLANES; p++)
            if (k + p < args.section.shape[2])
                *reinterpret_cast<Element *>(to + (k + p) * to_stride) = values[p];
    }
}

} // namespace mgpu

cudaError_t mgpu_cuda_copy_section(const mgpu_cuda *gpu, const mgpu_copy_section_args *args) {
    using namespace mgpu;
    const dim3 grid(blocks_for(args->section.shape[0] * args->section.shape[1], SECTION_THREADS),
                    blocks_for(args->section.shape[2], SECTION_PLANES, UINT16_MAX));
    const auto kernel =
        args->element_bytes == 4 ? copy_section_kernel<uint32_t> : copy_section_kernel<uint64_t>;
    return launch(gpu, kernel, {grid, SECTION_THREADS}, *args);
}
