// Inference through a whole narrow network, reading each input and writing each output once.
#include "kernels/cuda/fused/block.cuh"

namespace mgpu {

// With no gradients to hold, more blocks fit than in training. Compiled for sm_100 and later, the
// middle width would spill to make room for two, and there the second waits its turn instead.
__host__ __device__ constexpr int forward_blocks_per_sm(int width) {
#if __CUDA_ARCH__ >= 1000
    return fused_blocks_per_sm(width);
#else
    return width < FUSED_MAX_WIDTH ? 2 : 1;
#endif
}

// Two neighbouring lanes exchange halves, so that each holds four columns of one row.
template <int W>
__device__ void store_outputs(const mgpu_matrix &outputs, int64_t first_row, const Sums<W> &z) {
    const bool odd = lane() % 2;
    const int64_t row = first_row + z.row(odd ? 2 : 0);
#pragma unroll
    for (int n = 0; n < W / 8; n++) {
        if (8 * n >= outputs.cols)
            break;
        const float *mine = z.values[n];
        const float a = __shfl_xor_sync(ALL_LANES, odd ? mine[0] : mine[2], 1);
        const float b = __shfl_xor_sync(ALL_LANES, odd ? mine[1] : mine[3], 1);
        const Vec4 q = odd ? Vec4{{a, b, mine[2], mine[3]}} : Vec4{{mine[0], mine[1], a, b}};
        const int col = 8 * n + lane() % 4 / 2 * 4;
        if (row < outputs.rows)
            store_vec4(row_of(outputs, row) + col, static_cast<int>(outputs.cols) - col, q);
    }
}

template <int W>
__global__ void __launch_bounds__(FUSED_MAX_WARPS *WARP, forward_blocks_per_sm(W))
    fused_forward_kernel(const __grid_constant__ mgpu_chain_forward_args args,
                         const __grid_constant__ FusedLayout layout) {
    WarpRows rows(args.inputs, args.outputs.rows, layout);
    FusedBlock<W> block(args.chain, layout);
    for (; rows.has_tile(); rows.advance()) {
        rows.prefetch_next(rows.batch);
        store_outputs(args.outputs, rows.first, block.template forward<false>(rows, 0, 0));
    }
}

} // namespace mgpu

cudaError_t mgpu_cuda_chain_forward(const mgpu_cuda *gpu, const mgpu_chain_forward_args *args) {
    using namespace mgpu;
    const FusedLayout layout = plan_fused(gpu, args->chain, MGPU_CHAIN_FORWARD);
    const Shape shape =
        fused_shape(gpu, layout, args->outputs.rows, forward_blocks_per_sm(layout.width));
    return with_width(layout, [&](auto width) {
        return launch(gpu, fused_forward_kernel<width()>, shape, *args, layout);
    });
}
