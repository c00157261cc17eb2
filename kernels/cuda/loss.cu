// A batch's loss, accuracy and gradient in one kernel. One block writes the sums itself; several
// write a partial sum each, which a second kernel adds in order.
#include "kernels/cuda/row.cuh"
#include "kernels/cuda/sources.cuh"

namespace mgpu {

constexpr int LOSS_BLOCKS_PER_SM = 8;
constexpr int ONE_BLOCK_TURNS = 4; // up to here, one block is quicker than a second launch
constexpr int TOTAL_THREADS = 256;

struct RowScore {
    float loss;
    bool correct;
};

// Doubles count exactly, far beyond any number of rows.
struct Totals {
    double loss, correct;
};

// -1 for a label that is no column, and for a row that does not exist.
template <class R>
__device__ int read_label(const BatchRows &targets, const R &row) {
    if (!row.exists())
        return -1;
    const void *at = targets.row(row.index);
    const int label = targets.holds_bytes() ? *static_cast<const uint8_t *>(at)
                                            : *static_cast<const int32_t *>(at);
    return label >= 0 && label < row.cols ? label : -1;
}

template <class R>
__device__ float cross_entropy(const mgpu_loss_args &args, const R &row, const Softmax &softmax,
                               int label, float label_logit) {
    if (args.gradient.data)
        row.write(args.gradient, [&](auto col, float z) {
            return (softmax.probability(z) - (col == label ? 1.0f : 0.0f)) * args.gradient_scale;
        });
    return logf(softmax.sum) - (label_logit - softmax.max);
}

// With the error e = p - one_hot, the gradient by z[j] is (2 / cols) p[j] (e[j] - p . e).
template <class R>
__device__ float softmax_squared_error(const mgpu_loss_args &args, const R &row,
                                       const Softmax &softmax, int label) {
    float squares = 0.0f, dot = 0.0f;
    row.each([&](auto col, const Quad &q) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float p = softmax.probability(q[i]), e = p - (col + i == label ? 1.0f : 0.0f);
            squares = fmaf(e, e, squares);
            dot = fmaf(p, e, dot);
        }
    });
    squares = all_sum<R::GROUP>(squares);
    dot = all_sum<R::GROUP>(dot);
    const float cols = static_cast<float>(args.outputs.cols);
    const float scale = 2.0f * args.gradient_scale / cols;
    if (args.gradient.data)
        row.write(args.gradient, [&](auto col, float z) {
            const float p = softmax.probability(z);
            return scale * p * (p - (col == label ? 1.0f : 0.0f) - dot);
        });
    return squares / cols;
}

template <class R>
__device__ RowScore score_against_label(const mgpu_loss_args &args, const BatchRows &targets,
                                        const R &row) {
    const int label = read_label(targets, row);
    Softmax softmax;
    FirstMaximum<typename R::Column> maximum;
    float label_logit = 0.0f;
    row.each([&](auto col, const Quad &q) {
        softmax.add(q);
        maximum.add(col, q);
#pragma unroll
        for (int i = 0; i < 4; i++)
            label_logit = col + i == label ? q[i] : label_logit;
    });
    softmax.finish<R::GROUP>();
    maximum.template finish<R::GROUP>();
    const float loss =
        args.score == MGPU_SCORE_CROSS_ENTROPY
            ? cross_entropy(args, row, softmax, label, all_sum<R::GROUP>(label_logit))
            : softmax_squared_error(args, row, softmax, label);
    return {label >= 0 ? loss : NAN, maximum.column == label};
}

// The squared error, or with no targets the row's mean.
template <class R>
__device__ RowScore score_values(const mgpu_loss_args &args, const BatchRows &targets,
                                 const R &row) {
    const bool squared = args.score == MGPU_SCORE_MSE;
    const void *target_row = squared && row.exists() ? targets.row(row.index) : nullptr;
    const float cols = static_cast<float>(args.outputs.cols);
    const float scale = 2.0f * args.gradient_scale / cols;
    float sum = 0.0f;
    row.each([&](auto col, Quad q) {
        const int length = row.length(col);
        const int64_t stride = args.targets.source.col_stride;
        const Quad target = load_quad(static_cast<const float *>(target_row) + col * stride,
                                      squared ? length : 0, stride);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float e = i < length ? q[i] - target[i] : 0.0f;
            sum = fmaf(e, squared ? e : 1.0f, sum);
            q[i] = scale * e;
        }
        if (args.gradient.data)
            store_quad(row_of(args.gradient, row.index) + col, length, q);
    });
    return {all_sum<R::GROUP>(sum) / cols, false};
}

// Adds a block's totals. They become the result if it is the only block, and else its partial sum.
template <int THREADS>
__device__ void write_totals(const mgpu_loss_args &args, Totals mine) {
    const Totals totals = {all_sum<THREADS>(mine.loss), all_sum<THREADS>(mine.correct)};
    if (threadIdx.x > 0)
        return;
    if (gridDim.x > 1) {
        static_cast<Totals *>(args.scratch)[blockIdx.x] = totals;
        return;
    }
    const mgpu_loss_sums before = args.accumulate ? *args.sums : mgpu_loss_sums{};
    *args.sums = {before.loss + totals.loss, before.correct + static_cast<int64_t>(totals.correct),
                  before.rows + args.outputs.rows};
    if (args.non_finite && !isfinite(totals.loss))
        *args.non_finite = 1;
}

template <class R>
__global__ void __launch_bounds__(R::THREADS)
    loss_kernel(const __grid_constant__ mgpu_loss_args args) {
    const BatchRows targets(args.targets);
    const bool labels =
        args.score == MGPU_SCORE_CROSS_ENTROPY || args.score == MGPU_SCORE_SOFTMAX_MSE;
    Totals mine = {};
    R::for_each(args.outputs, [&](const R &row) {
        const RowScore score =
            labels ? score_against_label(args, targets, row) : score_values(args, targets, row);
        if (!row.leads())
            return;
        mine.loss += score.loss;
        mine.correct += score.correct ? 1.0 : 0.0;
        if (args.row_losses)
            args.row_losses[row.index] = score.loss;
    });
    write_totals<R::THREADS>(args, mine);
}

__global__ void __launch_bounds__(TOTAL_THREADS)
    loss_total_kernel(const __grid_constant__ mgpu_loss_args args, unsigned partials) {
    Totals mine = {};
    for (unsigned i = threadIdx.x; i < partials; i += TOTAL_THREADS) {
        const Totals partial = static_cast<const Totals *>(args.scratch)[i];
        mine.loss += partial.loss;
        mine.correct += partial.correct;
    }
    write_totals<TOTAL_THREADS>(args, mine);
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
        const cudaError_t error = launch(gpu, loss_kernel<R>, blocks, R::THREADS, *args);
        if (error != cudaSuccess || blocks == 1)
            return error;
        return launch(gpu, loss_total_kernel, 1, TOTAL_THREADS, *args, blocks);
    });
}
