// A batch's loss, accuracy and gradient in one kernel. One block writes the sums itself; several
// write a partial sum each, which a second kernel adds in order.
#include "kernels/cuda/scores.cuh"
#include "kernels/cuda/sources.cuh"
#include "kernels/optimizer.h"

namespace mgpu {

constexpr int LOSS_BLOCKS_PER_SM = 8;
constexpr int ONE_BLOCK_TURNS = 4; // up to here, one block is quicker than a second launch
constexpr int TOTAL_THREADS = 256;

template <class R>
__device__ RowScore score_row(const mgpu_loss_args &args, const BatchRows &targets, const R &row) {
    const auto store = [&](int64_t col, const Quad &q) {
        store_quad(args.gradient, row.index, col, q);
    };
    const Scorer<decltype(store)> scorer = {args.score, static_cast<float>(args.outputs.cols),
                                            args.gradient.data != nullptr, args.gradient_scale,
                                            store};
    const bool has_target = row.exists() && args.score != MGPU_SCORE_MEAN;
    const void *target = has_target ? targets.row(row.index) : nullptr;
    if (takes_labels(args.score))
        return scorer.against_label(row, has_target ? targets.label(target, row.cols) : -1);
    return scorer.against_values(row, static_cast<const float *>(target),
                                 args.targets.source.col_stride);
}

static __device__ void write_sums(const mgpu_loss_args &args, const Totals &totals) {
    mgpu_loss_sums sums = args.accumulate ? *args.sums : mgpu_loss_sums{};
    mgpu_sums_add(&sums, totals.of(args.outputs.rows));
    *args.sums = sums;
    if (args.non_finite && !isfinite(totals.loss))
        *args.non_finite = 1;
}

template <class R>
__global__ void __launch_bounds__(R::THREADS)
    loss_kernel(const __grid_constant__ mgpu_loss_args args) {
    const BatchRows targets(args.targets);
    Totals mine = {};
    R::for_each(args.outputs, [&](const R &row) {
        const RowScore score = score_row(args, targets, row);
        if (!row.leads())
            return;
        mine.add(score);
        if (args.row_losses)
            args.row_losses[row.index] = score.loss;
    });
    const Totals totals = mine.over<R::THREADS>();
    if (threadIdx.x > 0)
        return;
    if (gridDim.x > 1)
        static_cast<Totals *>(args.scratch)[blockIdx.x] = totals;
    else
        write_sums(args, totals);
}

__global__ void __launch_bounds__(TOTAL_THREADS)
    loss_total_kernel(const __grid_constant__ mgpu_loss_args args, int parts) {
    const Totals totals = add_totals<TOTAL_THREADS>(static_cast<Totals *>(args.scratch), parts);
    if (threadIdx.x == 0)
        write_sums(args, totals);
}

} // namespace mgpu

int64_t mgpu_cuda_loss_scratch_size(const mgpu_cuda *gpu) {
    return mgpu::LOSS_BLOCKS_PER_SM * gpu->multiprocessors * sizeof(mgpu::Totals);
}

cudaError_t mgpu_cuda_loss(const mgpu_cuda *gpu, const mgpu_loss_args *args) {
    using namespace mgpu;
    return with_row_kind(args->outputs.cols, [&](auto kind) {
        using R = typename decltype(kind)::Type;
        const int64_t rows = args->outputs.rows;
        const unsigned blocks =
            !args->scratch || rows <= ONE_BLOCK_TURNS * R::ROWS_PER_BLOCK
                ? 1
                : blocks_for(rows, R::ROWS_PER_BLOCK, LOSS_BLOCKS_PER_SM * gpu->multiprocessors);
        const cudaError_t error = launch(gpu, loss_kernel<R>, {blocks, R::THREADS}, *args);
        if (error != cudaSuccess || blocks == 1)
            return error;
        return launch(gpu, loss_total_kernel, {1, TOTAL_THREADS}, *args, static_cast<int>(blocks));
    });
}
