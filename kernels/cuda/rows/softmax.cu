// The softmax and the first maximum of each row.
#include "kernels/cuda/rows/row.cuh"

namespace mgpu {

template <class R>
__global__ void __launch_bounds__(R::THREADS)
    softmax_kernel(const __grid_constant__ mgpu_softmax_args args) {
    R::for_each(args.x, [&](const R &row) {
        Softmax softmax;
        row.each([&](auto, const Vec4 &q) { softmax.add(q); });
        softmax.finish<R::GROUP>();
        float *y = row_of(args.y, row.index);
        row.map([&](auto, float z) { return softmax.probability(z); },
                [&](auto col, const Vec4 &p) { store_vec4(y + col, row.length(col), p); });
    });
}

template <class R>
__global__ void __launch_bounds__(R::THREADS)
    argmax_kernel(const __grid_constant__ mgpu_argmax_args args) {
    R::for_each(args.x, [&](const R &row) {
        FirstMaximum<typename R::Column> maximum;
        row.each([&](auto col, const Vec4 &q) { maximum.add(col, q); });
        maximum.template finish<R::GROUP>();
        if (row.leads())
            args.index[row.index] = maximum.column;
    });
}

} // namespace mgpu

cudaError_t mgpu_cuda_softmax(const mgpu_cuda *gpu, const mgpu_softmax_args *args) {
    using namespace mgpu;
    return with_row_kind(args->x.cols, [&](auto kind) {
        using R = typename decltype(kind)::Type;
        const unsigned blocks = args->x.cols > 0 ? blocks_for(args->x.rows, R::ROWS_PER_BLOCK) : 0;
        return launch(gpu, softmax_kernel<R>, {blocks, R::THREADS}, *args);
    });
}

cudaError_t mgpu_cuda_argmax(const mgpu_cuda *gpu, const mgpu_argmax_args *args) {
    using namespace mgpu;
    return with_row_kind(args->x.cols, [&](auto kind) {
        using R = typename decltype(kind)::Type;
        return launch(gpu, argmax_kernel<R>,
                      {blocks_for(args->x.rows, R::ROWS_PER_BLOCK), R::THREADS}, *args);
    });
}
