#include "kernels/cuda/common/vec4.cuh"
#include "kernels/ensemble.h"

namespace mgpu {

constexpr int COMBINE_THREADS = 256;

__global__ void __launch_bounds__(COMBINE_THREADS)
    combine_members_kernel(const __grid_constant__ mgpu_combine_members_args args) {
    const int64_t at = static_cast<int64_t>(blockIdx.x) * COMBINE_THREADS + threadIdx.x;
    const int64_t row = at / args.mean.cols, col = at % args.mean.cols;
    if (row >= args.mean.rows)
        return;
    const mgpu_member_sums sums = mgpu_combine(&args.members, args.mean.cols, row, col);
    row_of(args.mean, row)[col] = sums.mean;
    if (args.spread.data)
        row_of(args.spread, row)[col] = sums.spread;
}

} // namespace mgpu

cudaError_t mgpu_cuda_combine_members(const mgpu_cuda *gpu, const mgpu_combine_members_args *args) {
    using namespace mgpu;
    const unsigned blocks = blocks_for(args->mean.rows * args->mean.cols, COMBINE_THREADS);
    return launch(gpu, combine_members_kernel, {blocks, COMBINE_THREADS}, *args);
}
