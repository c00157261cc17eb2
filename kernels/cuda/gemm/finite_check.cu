// The finite check on its own, for a gradient that no dense kernel of ours made.
#include "kernels/cuda/elementwise/elementwise.cuh"

namespace mgpu {

__device__ inline bool own_vec4s_within(const mgpu_matrix &m, float limit) {
    bool within = true;
    for_each_vec4(m, [&](int64_t row, int64_t col) {
        const int length = vec4_length(col, m.cols);
        within &= is_within(load_vec4(row_of(m, row) + col, length), limit, length);
    });
    return within;
}

// Both are row-major. An absent dbias has no rows.
struct FiniteCheckArgs {
    mgpu_matrix dw, dbias;
    mgpu_finite_check finite_check;
};

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    finite_check_kernel(const __grid_constant__ FiniteCheckArgs args) {
    if (!own_vec4s_within(args.dw, args.finite_check.limit) ||
        !own_vec4s_within(args.dbias, args.finite_check.limit))
        atomicOr(args.finite_check.flag, 1);
}

} // namespace mgpu

cudaError_t mgpu_cuda_check_finite(const mgpu_cuda *gpu,
                                   const mgpu_dense_backward_weights_args *args) {
    if (!args->finite_check.flag)
        return cudaSuccess;
    const mgpu::FiniteCheckArgs stored = {
        args->dw.col_stride == 1 ? args->dw : mgpu_matrix_transposed(args->dw),
        mgpu_matrix_packed(args->dbias, MGPU_F32, args->dbias ? 1 : 0, args->dw.cols),
        args->finite_check};
    return mgpu::launch_over(gpu, mgpu::finite_check_kernel, stored.dw, stored);
}
