// A batch's loss, accuracy and gradient in one kernel. One block writes the sums itself; several
// write a partial sum each, which a second kernel adds in order. The grid's y is the member of an
// ensemble.
#include "kernels/cuda/common/sources.cuh"
#include "kernels/cuda/rows/scores.cuh"

namespace mgpu {

constexpr int LOSS_BLOCKS_PER_SM = 8;
constexpr int ONE_BLOCK_TURNS = 4; // up to here, one block is quicker than a second launch
constexpr int TOTAL_THREADS = 256;

template <class R>
struct Scorer {
    const mgpu_loss_args &args;
    const R &row;
    const bool counts; // false for a row of weight 0, whose score is then of no use
    const float weight;
    const float gradient_scale = weight * args.gradient_scale;
    const float cols = static_cast<float>(args.outputs.cols);

    __device__ void store(int64_t col, const Vec4 &gradient) const {
        store_vec4(args.gradient, blockIdx.y * args.outputs.rows + row.index, col,
                   counts ? gradient : Vec4{});
    }

    // Of each output z, f(col, z).
    template <class F>
    __device__ void store_gradient(F f) const {
        if (args.gradient.data)
            row.map(f, [&](int64_t col, const Vec4 &q) { store(col, q); });
    }

    // A label of -1 gives a loss of NaN.
    __device__ RowScore against_label(int label) const {
        Softmax softmax;
        FirstMaximum<typename R::Column> maximum;
        float label_logit = 0.0f;
        row.each([&](auto col, const Vec4 &q) {
            softmax.add(q);
            maximum.add(col, q);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float z = q[i]; // read whatever the label is, or q would leave its registers
                label_logit += col + i == label ? z : 0.0f;
            }
        });
        softmax.finish<R::GROUP>();
        maximum.template finish<R::GROUP>();
        const float loss = args.score == MGPU_SCORE_CROSS_ENTROPY
                               ? cross_entropy(softmax, label, all_sum<R::GROUP>(label_logit))
                               : softmax_squared_error(softmax, label);
        return {label >= 0 ? __fmul_rn(weight, loss) : NAN, maximum.column == label};
    }

    __device__ float cross_entropy(const Softmax &softmax, int label, float label_logit) const {
        const auto gradient = [&](auto col, float z) {
            return (softmax.probability(z) - (col == label ? 1.0f : 0.0f)) * gradient_scale;
        };
        store_gradient(gradient);
        return logf(softmax.sum) - (label_logit - softmax.max);
    }

    // With the error e = p - one_hot, the gradient by z[j] is (2 / cols) p[j] (e[j] - p . e).
    __device__ float softmax_squared_error(const Softmax &softmax, int label) const {
        float squares = 0.0f, dot = 0.0f;
        row.each([&](auto col, const Vec4 &q) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float p = softmax.probability(q[i]), e = p - (col + i == label ? 1.0f : 0.0f);
                squares = fmaf(e, e, squares);
                dot = fmaf(p, e, dot);
            }
        });
        dot = all_sum<R::GROUP>(dot);
        const float scale = 2.0f * gradient_scale / cols;
        const auto gradient = [&](auto col, float z) {
            const float p = softmax.probability(z);
            return scale * p * (p - (col == label ? 1.0f : 0.0f) - dot);
        };
        store_gradient(gradient);
        return all_sum<R::GROUP>(squares) / cols;
    }

    // With no `values`, the row's mean.
    __device__ RowScore against_values(const float *values, int64_t stride) const {
        const float scale = gradient_scale / cols, *weights = args.terms.column_weights;
        const Distance distance(args.score, args.terms.huber_delta);
        const bool is_sigmoid = args.score == MGPU_SCORE_SIGMOID_CROSS_ENTROPY;
        float sum = 0.0f;
        int right = 0;
        row.each([&](auto col, Vec4 q) {
            const int length = row.length(col);
            const Vec4 target = load_vec4(values + col * stride, values ? length : 0, stride);
            Term terms[4];
            const auto find_terms = [&](auto term_of) {
#pragma unroll
                for (int i = 0; i < 4; i++)
                    terms[i] = term_of(q[i], target[i]);
            };
            if (is_sigmoid) {
                find_terms(SigmoidCrossEntropy{});
#pragma unroll
                for (int i = 0; i < 4; i++)
                    right += i < length && SigmoidCrossEntropy::is_right(q[i], target[i]);
            } else {
                find_terms(distance);
            }
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float share = i >= length ? 0.0f : weights ? weights[col + i] : 1.0f;
                sum += weigh(values ? terms[i].value : q[i], share);
                q[i] = scale * weigh(terms[i].slope, share);
            }
            if (args.gradient.data)
                store(col, q);
        });
        return {__fmul_rn(weight, all_sum<R::GROUP>(sum) / cols),
                is_sigmoid ? all_sum<R::GROUP>(right) : 0};
    }
};

template <class R>
__device__ RowScore score_row(const mgpu_loss_args &args, const BatchRows &targets, const R &row,
                              float weight) {
    const bool counts = weight != 0.0f;
    if (mgpu_score_takes_labels(args.score)) {
        constexpr int LANES = smaller(R::GROUP, WARP); // of which one reads the label
        const bool reads = counts && lane() % LANES == 0;
        int label = reads ? targets.label(targets.row(row.index), row.cols) : -1;
        label = __shfl_sync(ALL_LANES, label, 0, LANES);
        return Scorer<R>{args, row, counts, weight * class_weight(args.terms, label)}.against_label(
            label);
    }
    const bool has_values = counts && args.score != MGPU_SCORE_MEAN;
    return Scorer<R>{args, row, counts, weight}.against_values(
        static_cast<const float *>(has_values ? targets.row(row.index) : nullptr),
        args.targets.source.col_stride);
}

static __device__ void write_sums(const mgpu_loss_args &args, const Totals &totals) {
    totals.write(args.sums, args.accumulate);
    if (args.non_finite && !isfinite(totals.loss))
        *args.non_finite = 1;
}

template <class R>
__global__ void __launch_bounds__(R::THREADS, R::THREADS > 256 ? 1 : 3)
    loss_kernel(const __grid_constant__ mgpu_loss_args args) {
    const BatchRows targets(args.targets);
    Totals mine = {};
    mgpu_matrix outputs = args.outputs;
    outputs.data = row_of(args.outputs, blockIdx.y * args.outputs.rows);
    R::for_each(outputs, [&](const R &row) {
        const float weight = row.exists() ? row_weight(args.terms, row.index) : 0.0f;
        const RowScore score = score_row(args, targets, row, weight);
        if (!row.leads())
            return;
        if (weight != 0.0f)
            mine.add(args.rejects_negatives && score.loss < 0.0f ? RowScore{-INFINITY, 0} : score);
        if (args.row_losses)
            args.row_losses[row.index] = weight != 0.0f ? score.loss : 0.0f;
    });
    const Totals totals = mine.over<R::THREADS>();
    if (threadIdx.x > 0)
        return;
    if (gridDim.x * gridDim.y > 1)
        static_cast<Totals *>(args.scratch)[blockIdx.y * gridDim.x + blockIdx.x] = totals;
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
        const dim3 grid(blocks, mgpu_at_least_one(args->members));
        const int parts = static_cast<int>(grid.x * grid.y);
        const cudaError_t error = launch(gpu, loss_kernel<R>, {grid, R::THREADS}, *args);
        if (error != cudaSuccess || parts == 1)
            return error;
        return launch(gpu, loss_total_kernel, {1, TOTAL_THREADS}, *args, parts);
    });
}
