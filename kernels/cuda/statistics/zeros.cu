// Counting zeros. A short 16-byte load is padded with them, so it is the other values that are
// counted.
#include <cfloat>

#include "kernels/cuda/common/reduce.cuh"
#include "kernels/cuda/statistics/bins.cuh"

namespace mgpu {

template <class Element>
__global__ void __launch_bounds__(COUNT_THREADS, COUNT_BLOCKS_PER_SM)
    count_zeros_kernel(const __grid_constant__ mgpu_count_zeros_args args) {
    int zeros = 0;
    for_each_load16<Element, 4>(args.x, [&](const Load16<Element> &load, int length) {
        zeros += length;
#pragma unroll
        for (int i = 0; i < load.SIZE; i++)
            zeros -= !(fabsf(load[i]) < FLT_MIN);
    });
    zeros = all_sum<COUNT_THREADS>(zeros);
    if (threadIdx.x > 0)
        return;
    const int64_t values = args.x.rows * args.x.cols;
    if (gridDim.x == 1 && !args.accumulate) {
        *args.counts = {zeros, values};
        return;
    }
    atomicAdd(reinterpret_cast<unsigned long long *>(&args.counts->zeros), zeros);
    if (blockIdx.x == 0)
        atomicAdd(reinterpret_cast<unsigned long long *>(&args.counts->values), values);
}

} // namespace mgpu

cudaError_t mgpu_cuda_count_zeros(const mgpu_cuda *gpu, const mgpu_count_zeros_args *args) {
    using namespace mgpu;
    const mgpu_matrix &x = args->x;
    const unsigned blocks =
        counting_blocks(x.type, x.rows, x.cols, COUNT_BLOCKS_PER_SM * gpu->multiprocessors);
    if (const cudaError_t error =
            prepare_counts(gpu, args->counts, sizeof *args->counts, blocks, args->accumulate))
        return error;
    return launch(gpu, x.type == MGPU_BF16 ? count_zeros_kernel<bf16> : count_zeros_kernel<float>,
                  {blocks, COUNT_THREADS}, *args);
}
