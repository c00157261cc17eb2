// The counts behind precision-recall curves. Block (g, p) counts part p of the rows for group g of
// the curves: as many as its bins hold. Those are laid out as the counts are.
#include "kernels/cuda/statistics/bins.cuh"

namespace mgpu {

constexpr int PR_WORDS = 12 * 1024; // all the shared memory that needs no asking
constexpr int PR_IN_FLIGHT = 8;     // values

// A 16-byte load with what was read of its labels. Nothing is made of them until all loads have
// started.
template <class Element>
struct Labelled {
    Load16<Element> predictions;
    uint32_t labels[2];
};

static __device__ int load_label(const mgpu_matrix &labels, Place place) {
    return labels.type == MGPU_U8 ? __ldg(element_at<uint8_t>(labels, place))
                                  : __ldg(element_at<int32_t>(labels, place));
}

// A byte for each label, which is 0 if that is false.
template <int SIZE>
__device__ void load_booleans(const mgpu_matrix &labels, Place place, uint32_t (&bytes)[2]) {
    const uint8_t *from = element_at<uint8_t>(labels, place);
    if (place.length == SIZE && labels.type == MGPU_U8 && labels.col_stride == 1 &&
        is_aligned(from, SIZE)) {
        if constexpr (SIZE == 4) {
            bytes[0] = __ldg(reinterpret_cast<const uint32_t *>(from));
        } else {
            const uint2 words = __ldg(reinterpret_cast<const uint2 *>(from));
            bytes[0] = words.x;
            bytes[1] = words.y;
        }
        return;
    }
#pragma unroll
    for (int i = 0; i < SIZE; i++)
        if (i < place.length)
            bytes[i / 4] |= (load_label(labels, {place.row, place.col + i}) != 0) << i % 4 * 8;
}

static __device__ int bucket_of(float p, int thresholds) {
    return static_cast<int>(__fmul_rn(__saturatef(p), thresholds - 1));
}

template <class Element>
__global__ void __launch_bounds__(COUNT_THREADS, COUNT_BLOCKS_PER_SM)
    pr_boolean_kernel(const __grid_constant__ mgpu_pr_count_args args) {
    constexpr int SIZE = Load16<Element>::SIZE;
    __shared__ uint32_t words[PR_WORDS];
    const mgpu_matrix &x = args.predictions;
    const int n = args.thresholds;
    const Bins bins(words, 2 * n);
    __syncthreads();

    Streak streak = bins.start();
    const auto fetch = [&](Place place) {
        Labelled<Element> fetched = {load16<Element>(x, place)};
        load_booleans<SIZE>(args.labels, place, fetched.labels);
        return fetched;
    };
    const auto visit = [&](const Labelled<Element> &fetched, Place place) {
#pragma unroll
        for (int i = 0; i < SIZE; i++) {
            const float value = fetched.predictions[i];
            const float p = args.kind == MGPU_PR_LOGITS ? 1.0f / (1.0f + expf(-value)) : value;
            const bool truth = fetched.labels[i / 4] & 0xFFu << i % 4 * 8;
            bins.add(streak, (truth ? n : 0) + bucket_of(p, n), i < place.length && !isnan(value));
        }
    };
    Walk<Element>(x.rows, x.cols, blockIdx.y * COUNT_THREADS + threadIdx.x,
                  gridDim.y * COUNT_THREADS)
        .template each<PR_IN_FLIGHT / SIZE>(fetch, visit);
    bins.end(streak);
    __syncthreads();
    bins.write(args.counts, gridDim.y == 1, args.accumulate);
}

// A block takes whole rows of its group, so that a thread keeps to its columns. Most of a column's
// probabilities are near 0, and make a streak.
template <class Element>
__global__ void __launch_bounds__(COUNT_THREADS, COUNT_BLOCKS_PER_SM)
    pr_classes_kernel(const __grid_constant__ mgpu_pr_count_args args, int group_classes) {
    constexpr int SIZE = Load16<Element>::SIZE;
    __shared__ uint32_t words[PR_WORDS];
    const mgpu_matrix &x = args.predictions;
    const int n = args.thresholds, first_class = blockIdx.x * group_classes;
    const int classes = min(group_classes, static_cast<int>(x.cols) - first_class);
    const Bins bins(words, classes * 2 * n);
    __syncthreads();

    const int a_row = round_up(classes, SIZE) / SIZE, threads = COUNT_THREADS / a_row * a_row;
    const int label_lane = max(lane() - static_cast<int>(threadIdx.x % a_row), 0);
    Streak streaks[SIZE];
#pragma unroll
    for (Streak &streak : streaks)
        streak = bins.start();
    const auto fetch = [&](Place place) {
        Labelled<Element> fetched = {
            load16<Element>(x, {place.row, first_class + place.col, place.length})};
        if (place.length > 0 && lane() == label_lane)
            fetched.labels[0] = load_label(args.labels, place);
        return fetched;
    };
    const auto visit = [&](const Labelled<Element> &fetched, Place place) {
        const uint32_t label = __shfl_sync(ALL_LANES, fetched.labels[0], label_lane);
#pragma unroll
        for (int i = 0; i < SIZE; i++) {
            const float p = fetched.predictions[i];
            const int line = 2 * (place.col + i) + (label == first_class + place.col + i);
            bins.add(streaks[i], line * n + bucket_of(p, n), i < place.length && !isnan(p));
        }
    };
    Walk<Element>(x.rows, classes, blockIdx.y * threads + threadIdx.x, gridDim.y * threads,
                  threadIdx.x < threads)
        .template each<PR_IN_FLIGHT / SIZE>(fetch, visit);
#pragma unroll
    for (const Streak &streak : streaks)
        bins.end(streak);
    __syncthreads();
    bins.write(args.counts + int64_t{2} * first_class * n, gridDim.y == 1, args.accumulate);
}

// Groups start at whole sectors where they can, and a row of one has a thread for each 16-byte
// load.
static int classes_a_group(int64_t classes, int thresholds) {
    const int fit = smaller(PR_WORDS / (2 * thresholds), COUNT_THREADS);
    return classes <= fit || fit < 8 ? fit : fit / 8 * 8;
}

} // namespace mgpu

cudaError_t mgpu_cuda_pr_count(const mgpu_cuda *gpu, const mgpu_pr_count_args *args) {
    using namespace mgpu;
    const mgpu_matrix &x = args->predictions;
    const bool by_class = args->kind == MGPU_PR_CLASSES, is_bf16 = x.type == MGPU_BF16;
    const int64_t curves = by_class ? x.cols : 1;
    const int group = classes_a_group(curves, args->thresholds);
    const unsigned groups = blocks_for(curves, group);
    const unsigned parts =
        counting_blocks(x.type, x.rows, by_class ? smaller(group, curves) : x.cols,
                        larger(COUNT_BLOCKS_PER_SM * gpu->multiprocessors / groups, 1));
    const int64_t bytes = curves * 2 * args->thresholds * sizeof(int64_t);
    if (const cudaError_t error = prepare_counts(gpu, args->counts, bytes, parts, args->accumulate))
        return error;
    const Shape shape = {{groups, parts}, COUNT_THREADS};
    if (by_class)
        return launch(gpu, is_bf16 ? pr_classes_kernel<bf16> : pr_classes_kernel<float>, shape,
                      *args, group);
    return launch(gpu, is_bf16 ? pr_boolean_kernel<bf16> : pr_boolean_kernel<float>, shape, *args);
}
