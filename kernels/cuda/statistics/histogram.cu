// The histogram and its sums, in one pass. Zeros never touch the bins: a block works out how many
// it had at its end. Counts are added with integer atomics, and sums in a fixed order.
#include "kernels/cuda/common/reduce.cuh"
#include "kernels/cuda/statistics/bins.cuh"
#include "kernels/statistics.h"

namespace mgpu {

// Four copies of TensorFlow's buckets.
constexpr int HISTOGRAM_WORDS = 4 * MGPU_DEFAULT_BUCKETS;

// ---- The three ways to find a bucket. Each has the block fill a table in shared memory, and takes
// values that are finite and not denormal.

// The cells from 2^-40 to 2^67. The others hold no limit, so their entries need not be read.
struct RankTable {
    static constexpr int FIRST_CELL = (127 - 40) * 16, CELLS = (40 + 67) * 16;

    uint32_t entries[CELLS];
};

constexpr RankTable make_rank_table() {
    uint32_t all[MGPU_CELLS] = {};
    mgpu_fill_rank_table(all);
    RankTable table = {};
    for (int i = 0; i < RankTable::CELLS; i++)
        table.entries[i] = all[RankTable::FIRST_CELL + i];
    return table;
}

__device__ const RankTable rank_table = make_rank_table();

struct DefaultBuckets {
    using Table = uint32_t[MGPU_CELLS];
    static constexpr int VALUES_IN_FLIGHT = 16;
    const Table &table;

    __device__ DefaultBuckets(const mgpu_buckets &, Table &shared) : table(shared) {
#pragma unroll
        for (int first = 0; first < MGPU_CELLS; first += COUNT_THREADS) {
            const int cell = first + threadIdx.x, i = cell - RankTable::FIRST_CELL;
            const uint32_t rank = i < 0 ? 0 : MGPU_TOP_RANK;
            shared[cell] = i >= 0 && i < RankTable::CELLS ? rank_table.entries[i]
                                                          : (rank - cell) << MGPU_CELL_SHIFT;
        }
    }

    // The sum keeps the sign bit. Flipping the rest of a negative one turns its rank into -1 -
    // rank.
    __device__ int operator()(float x) const {
        const uint32_t bits = __float_as_uint(x);
        const int sum = table[(bits >> MGPU_CELL_SHIFT) % MGPU_CELLS] + bits;
        return MGPU_ZERO_BUCKET + ((sum ^ (sum >> 31 & INT32_MAX)) >> MGPU_CELL_SHIFT);
    }
};

struct EvenBuckets {
    using Table = float[MGPU_MAX_BUCKETS + 1];
    static constexpr int VALUES_IN_FLIGHT = 8;
    const Table &edges;
    mgpu_even_guess guess;

    __device__ EvenBuckets(const mgpu_buckets &buckets, Table &shared)
        : edges(shared), guess(mgpu_even_guess_for(&buckets)) {
#pragma unroll 1
        for (int i = threadIdx.x; i <= buckets.count; i += COUNT_THREADS)
            shared[i] = mgpu_bucket_edge(&buckets, i);
    }

    __device__ int operator()(float x) const {
        const float place = fminf(fmaxf((x - guess.low) * guess.scale, 0.0f), guess.last);
        return mgpu_correct_bucket(edges, static_cast<int>(place), x);
    }
};

struct GivenBuckets {
    using Table = float[MGPU_MAX_BUCKETS];
    static constexpr int VALUES_IN_FLIGHT = 8;
    const Table &tree;
    int depth;

    __device__ GivenBuckets(const mgpu_buckets &buckets, Table &shared)
        : tree(shared), depth(mgpu_tree_depth(&buckets)) {
#pragma unroll 1
        for (int node = 1 + threadIdx.x; node < 1 << depth; node += COUNT_THREADS)
            shared[node] = mgpu_tree_edge(&buckets, depth, node);
    }

    __device__ int operator()(float x) const {
        int node = 1;
#pragma unroll 1
        for (int level = 0; level < depth; level++)
            node = 2 * node + (x >= tree[node]);
        return node - (1 << depth);
    }
};

// ---- Sums

static __device__ mgpu_normal_sums add_lanes(const mgpu_normal_sums &s) {
    return {all_sum<WARP>(s.normal), all_sum<WARP>(s.non_finite), all_min<WARP>(s.min),
            all_max<WARP>(s.max),    all_sum<WARP>(s.sum),        all_sum<WARP>(s.sum_squares)};
}

// What a thread, a warp or a block has seen.
struct Seen {
    mgpu_normal_sums sums;
    int values;

    __device__ static Seen nothing() { return {{0, 0, INFINITY, -INFINITY, 0, 0}, 0}; }

    __device__ int zeros() const { return values - sums.normal - sums.non_finite; }

    // Returns the values, with +0 for each one that is not normal.
    __device__ Vec4 add(Vec4 q) {
        float zero_if_finite = 0.0f;
#pragma unroll
        for (float &x : q.v) {
            asm("add.ftz.f32 %0, %0, 0f00000000;" : "+f"(x)); // -0 and denormals become +0
            zero_if_finite = fmaf(x, 0.0f, zero_if_finite);
        }
        if (__builtin_expect(isnan(zero_if_finite), false)) {
#pragma unroll
            for (float &x : q.v) {
                sums.non_finite += !isfinite(x);
                x = isfinite(x) ? x : 0.0f;
            }
        }
#pragma unroll
        for (const float x : q.v) {
            if (x != 0.0f) {
                sums.normal++;
                sums.min = fminf(sums.min, x);
                sums.max = fmaxf(sums.max, x);
            }
            sums.sum += x;
            sums.sum_squares = fma(double{x}, double{x}, sums.sum_squares);
        }
        return q;
    }

    __device__ void add(const Seen &other) {
        const mgpu_normal_sums &s = other.sums;
        sums = {sums.normal + s.normal, sums.non_finite + s.non_finite,
                fminf(sums.min, s.min), fmaxf(sums.max, s.max),
                sums.sum + s.sum,       sums.sum_squares + s.sum_squares};
        values += other.values;
    }

    // The first warp gets the result.
    __device__ Seen over_block() const {
        constexpr int WARPS = COUNT_THREADS / WARP;
        __shared__ Seen of_warp[WARPS];
        Seen seen = over_warp();
        if (lane() == 0)
            of_warp[warp()] = seen;
        __syncthreads();
        if (warp() == 0)
            seen = (lane() < WARPS ? of_warp[lane()] : nothing()).over_warp();
        return seen;
    }

    __device__ Seen over_warp() const {
        return {add_lanes(sums), all_sum<WARP>(values)};
    }
};

static __device__ void write_sums(const mgpu_histogram_args &args, const Seen &seen) {
    mgpu_histogram_sums sums = args.accumulate ? *args.sums : mgpu_no_histogram_sums();
    mgpu_histogram_sums_add(&sums, mgpu_histogram_sums_of(seen.sums, seen.values));
    *args.sums = sums;
}

// ---- The kernels

template <class Element, class Buckets>
__global__ void __launch_bounds__(COUNT_THREADS, COUNT_BLOCKS_PER_SM)
    histogram_kernel(const __grid_constant__ mgpu_histogram_args args) {
    __shared__ typename Buckets::Table table;
    __shared__ uint32_t words[HISTOGRAM_WORDS];
    const Buckets bucket_of(args.buckets, table);
    const Bins bins(words, args.buckets.count);
    __syncthreads();

    Seen seen = Seen::nothing();
    Streak streak = bins.start();
    constexpr int IN_FLIGHT = Buckets::VALUES_IN_FLIGHT / Load16<Element>::SIZE;
    for_each_load16<Element, IN_FLIGHT>(args.x, [&](const Load16<Element> &load, int length) {
        seen.values += length;
#pragma unroll
        for (int first = 0; first < load.SIZE; first += 4) {
            const Vec4 q = seen.add(load.vec4(first));
            // The lookups come first, as none may pass an atomic.
            const int buckets[] = {bucket_of(q[0]), bucket_of(q[1]), bucket_of(q[2]),
                                   bucket_of(q[3])};
#pragma unroll
            for (int i = 0; i < 4; i++)
                bins.add(streak, buckets[i], q[i] != 0.0f);
        }
    });
    bins.end(streak);

    seen = seen.over_block();
    if (threadIdx.x == 0) {
        bins.add_many(bucket_of(0.0f), seen.zeros());
        if (gridDim.x == 1)
            write_sums(args, seen);
        else
            static_cast<Seen *>(args.scratch)[blockIdx.x] = seen;
    }
    __syncthreads();
    bins.write(args.counts, gridDim.x == 1, args.accumulate);
}

__global__ void __launch_bounds__(COUNT_THREADS)
    histogram_total_kernel(const __grid_constant__ mgpu_histogram_args args, int parts) {
    Seen seen = Seen::nothing();
    for (int part = threadIdx.x; part < parts; part += COUNT_THREADS)
        seen.add(static_cast<const Seen *>(args.scratch)[part]);
    seen = seen.over_block();
    if (threadIdx.x == 0)
        write_sums(args, seen);
}

template <class Element>
static auto histogram_kernel_for(mgpu_bucket_kind kind) {
    return kind == MGPU_BUCKETS_DEFAULT ? histogram_kernel<Element, DefaultBuckets>
           : kind == MGPU_BUCKETS_EVEN  ? histogram_kernel<Element, EvenBuckets>
                                        : histogram_kernel<Element, GivenBuckets>;
}

} // namespace mgpu

int64_t mgpu_cuda_histogram_scratch_size(const mgpu_cuda *gpu) {
    return mgpu::COUNT_BLOCKS_PER_SM * gpu->multiprocessors * sizeof(mgpu::Seen);
}

cudaError_t mgpu_cuda_histogram(const mgpu_cuda *gpu, const mgpu_histogram_args *args) {
    using namespace mgpu;
    const mgpu_matrix &x = args->x;
    const unsigned blocks = counting_blocks(
        x.type, x.rows, x.cols, args->scratch ? COUNT_BLOCKS_PER_SM * gpu->multiprocessors : 1);
    if (const cudaError_t error = prepare_counts(
            gpu, args->counts, args->buckets.count * sizeof(int64_t), blocks, args->accumulate))
        return error;
    const auto kernel = x.type == MGPU_BF16 ? histogram_kernel_for<bf16>(args->buckets.kind)
                                            : histogram_kernel_for<float>(args->buckets.kind);
    const cudaError_t error = launch(gpu, kernel, {blocks, COUNT_THREADS}, *args);
    if (error != cudaSuccess || blocks == 1)
        return error;
    return launch(gpu, histogram_total_kernel, {1, COUNT_THREADS}, *args, static_cast<int>(blocks));
}
