// Making batches: the order of an epoch's rows, and gathering rows as floats.
#include "kernels/cuda/common/sources.cuh"
#include "kernels/cuda/elementwise/elementwise.cuh"
#include "kernels/random.h"

namespace mgpu {

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    gather_kernel(const __grid_constant__ mgpu_gather_args args) {
    const BatchRows rows(args.rows);
    for_each_vec4(args.batch, [&](int64_t row, int64_t col) {
        const int64_t place = rows.place(row);
        Vec4 q = {{args.fill, args.fill, args.fill, args.fill}};
        if (place >= 0 && place < args.rows.source.rows)
            q = rows.decode(
                rows.fetch(rows.source_row(place), col, vec4_length(col, args.batch.cols)));
        store_vec4(args.batch, row, col, q);
    });
}

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    shuffle_kernel(const __grid_constant__ mgpu_shuffle_args args) {
    const int64_t i = static_cast<int64_t>(blockIdx.x) * ELEMENTWISE_THREADS + threadIdx.x;
    if (i >= args.count)
        return;
    const int64_t place = mgpu_permute(i, args.population, args.key);
    args.order[i] = args.source ? args.source[place] : place;
}

} // namespace mgpu

cudaError_t mgpu_cuda_gather(const mgpu_cuda *gpu, const mgpu_gather_args *args) {
    return mgpu::launch_over(gpu, mgpu::gather_kernel, args->batch, *args);
}

cudaError_t mgpu_cuda_shuffle(const mgpu_cuda *gpu, const mgpu_shuffle_args *args) {
    using namespace mgpu;
    return launch(gpu, shuffle_kernel,
                  {blocks_for(args->count, ELEMENTWISE_THREADS), ELEMENTWISE_THREADS}, *args);
}
