// The guard on its own, for a gradient that no dense kernel of ours made.
#include "kernels/cuda/elementwise/elementwise.cuh"

namespace mgpu {

__device__ inline bool own_quads_within(const mgpu_matrix &m, float limit) {
    bool within = true;
    for_each_quad(m, [&](int64_t row, int64_t col) {
        const int length = quad_length(col, m.cols);
        within &= is_within(load_quad(row_of(m, row) + col, length), limit, length);
    });
    return within;
}

// Both are row-major. An absent dbias has no rows.
struct GuardArgs {
    mgpu_matrix dw, dbias;
    mgpu_guard guard;
};

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    guard_kernel(const __grid_constant__ GuardArgs args) {
    if (!own_quads_within(args.dw, args.guard.limit) ||
        !own_quads_within(args.dbias, args.guard.limit))
        atomicOr(args.guard.flag, 1);
}

} // namespace mgpu

cudaError_t mgpu_cuda_guard_gradient(const mgpu_cuda *gpu,
                                     const mgpu_dense_backward_weights_args *args) {
    if (!args->guard.flag)
        return cudaSuccess;
    const mgpu::GuardArgs stored = {
        args->dw.col_stride == 1 ? args->dw : mgpu_matrix_transposed(args->dw),
        mgpu_matrix_packed(args->dbias, MGPU_F32, args->dbias ? 1 : 0, args->dw.cols), args->guard};
    return mgpu::launch_over(gpu, mgpu::guard_kernel, stored.dw, stored);
}
