// Inference through a whole network or ensemble, reading each input and writing each output once.
// Start with tile.cuh.
#include "kernels/cuda/tiled/arrays.cuh"
#include "kernels/cuda/tiled/dense.cuh"
#include "kernels/cuda/tiled/derivative_steps.cuh"
#include "kernels/cuda/tiled/layout.cuh"
#include "kernels/cuda/tiled/steps.cuh"
#include "kernels/cuda/tiled/tensor_dense.cuh"

namespace mgpu {

// SQUARES is the most that a warp gives to tensor cores at once, and 0 in fp32.
template <int SQUARES>
__device__ void run_step(const RowTile &tile, const mgpu_tile_step &step,
                         const mgpu_tile_forward_args &args) {
    const mgpu_prediction &arrays = args.arrays;
    if (SQUARES == 0 && step.kind >= MGPU_TILE_PARTIAL)
        return step.kind == MGPU_TILE_PARTIAL ? partial_step(tile, step)
               : step.kind == MGPU_TILE_CHAIN ? chain_step(tile, step)
                                              : move_derivative_step(tile, step, args.derivatives);
    switch (step.kind) {
    case MGPU_TILE_LOAD:
        return load_step(tile, step, arrays);
    case MGPU_TILE_DENSE:
        if constexpr (SQUARES > 0)
            return tensor_dense_step<SQUARES>(tile, step);
        else
            return dense_step(tile, step);
    case MGPU_TILE_FUNCTION:
        return function_step(tile, step);
    case MGPU_TILE_GATHER:
        return gather_step(tile, step);
    case MGPU_TILE_ROW:
        return row_step(tile, step);
    case MGPU_TILE_COMBINE:
        return combine_step(tile, step);
    default:
        return store_step(tile, step, arrays);
    }
}

// One loop serves the members too, so that the kernel holds one copy of each step.
template <int SQUARES>
__device__ void run_program(RowTile &tile, const mgpu_tile_forward_args &args) {
    const mgpu_tile_program &p = tile.program;
    tile.member = 0;
#pragma unroll 1
    for (int i = 0; i < p.count;) {
        const mgpu_tile_step &step = p.steps[i];
        run_step<SQUARES>(tile, step, args);
        __syncthreads();
        if (step.activation >
            (step.kind == MGPU_TILE_DENSE ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE)) {
            activate_step(tile, step);
            __syncthreads();
        }
        if (++i == p.member_end && tile.member + tile.layout.abreast < p.members)
            tile.member += tile.layout.abreast, i = p.member_begin;
    }
}

template <int SQUARES>
__device__ void run_tiles(const mgpu_tile_forward_args &args, const TileLayout &layout) {
    const mgpu_tile_program &p = args.program;
    RowTile tile = {p, layout, int64_t{blockIdx.x} * layout.rows, 0};
    if (SQUARES == 0 && layout.weights_stay) {
#pragma unroll 4
        for (int at = 4 * threadIdx.x; at < p.members * p.member_floats; at += 4 * blockDim.x)
            store_shared(tile.kept_weights() + at, load_aligned(p.weights + at));
        __syncthreads();
    }
    for (; tile.first_row < args.arrays.outputs.rows;
         tile.first_row += int64_t{gridDim.x} * layout.rows)
        run_program<SQUARES>(tile, args);
}

__global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS_PER_SM)
    tile_forward_kernel(const __grid_constant__ mgpu_tile_forward_args args,
                        const __grid_constant__ TileLayout layout) {
    run_tiles<0>(args, layout);
}

// Two squares need more registers than two blocks leave a thread.
template <int SQUARES>
__global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS_PER_SM / SQUARES)
    tile_forward_tensor_kernel(const __grid_constant__ mgpu_tile_forward_args args,
                               const __grid_constant__ TileLayout layout) {
#if __CUDA_ARCH__ >= 800
    run_tiles<SQUARES>(args, layout);
#endif
}

} // namespace mgpu

mgpu_chain_fit mgpu_cuda_fit_tiles(const mgpu_cuda *gpu, const mgpu_tile_program *program) {
    using namespace mgpu;
    if (tile_blocks_per_sm(gpu, *program, {shortest_tile(gpu, *program), 1, false}) == 0)
        return {"its values do not fit in shared memory", false, 0};
    // Each block reads all the weights, so they must stay in L2. And a tile of fewer than 32 rows
    // does too little with each.
    const bool preferred =
        program->member_floats <= 1 << 20 && tile_blocks_per_sm(gpu, *program, {32, 1, false}) > 0;
    return {nullptr, preferred, 0};
}

cudaError_t mgpu_cuda_tile_forward(const mgpu_cuda *gpu, const mgpu_tile_forward_args *args) {
    using namespace mgpu;
    const TileLaunch plan = plan_tiles(gpu, args->program, args->arrays.outputs.rows);
    const auto kernel = !uses_tensor_cores(gpu, args->program) ? tile_forward_kernel
                        : takes_two_squares(gpu, plan)         ? tile_forward_tensor_kernel<2>
                                                               : tile_forward_tensor_kernel<1>;
    return launch(gpu, kernel, plan.shape, *args, plan.layout);
}
