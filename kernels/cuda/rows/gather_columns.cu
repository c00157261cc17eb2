// A thread finds four neighbouring columns, so its stores are whole vec4s. Its loads are single
// elements, but those of a slice or a concatenation share their sectors.
#include "kernels/cuda/elementwise/elementwise.cuh"

namespace mgpu {

__device__ inline float listed_element(const mgpu_gather_columns_args &args, int64_t k,
                                       int64_t row) {
    const int32_t entry = args.list[k];
    const mgpu_matrix &m = args.from[entry >> MGPU_SOURCE_SHIFT];
    const int64_t col = mgpu_source_column(entry) * m.col_stride;
    return m.type == MGPU_BF16 ? unpack_bf16(row_of<bf16>(m, row)[col], 0) : row_of(m, row)[col];
}

__device__ inline float listed_sum(const mgpu_gather_columns_args &args, int64_t row, int64_t col) {
    if (!args.starts)
        return listed_element(args, col, row);
    float sum = 0.0f;
    for (int k = args.starts[col], end = args.starts[col + 1]; k < end; k++)
        sum += listed_element(args, k, row);
    return sum;
}

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    gather_columns_kernel(const __grid_constant__ mgpu_gather_columns_args args) {
    for_each_vec4(args.to, [&](int64_t row, int64_t col) {
        Vec4 q;
#pragma unroll
        for (int i = 0; i < 4; i++)
            q[i] = col + i < args.to.cols ? listed_sum(args, row, col + i) : 0.0f;
        store_or_add(args.to, row, col, q, args.accumulate);
    });
}

} // namespace mgpu

cudaError_t mgpu_cuda_gather_columns(const mgpu_cuda *gpu, const mgpu_gather_columns_args *args) {
    return mgpu::launch_over(gpu, mgpu::gather_columns_kernel, args->to, *args);
}
