// Many training steps of a small network in one launch. layout.cuh has the plan, and
// members.cuh what an ensemble adds.
#include "kernels/cuda/resident/row.cuh"
#include "kernels/cuda/resident/weight_tile.cuh"
#include "kernels/cuda/statistics/bounds.cuh"

namespace mgpu {

// One warp keeps the trainer's sums, in the last block, whose slice is the least full.
static __device__ bool keeps_scores() {
    return blockIdx.x == gridDim.x - 1 && warp() == RESIDENT_THREADS / WARP - 1;
}

static __device__ bool keeps_window(const ResidentRound &round) {
    return !round.runs && keeps_scores() && lane() < MGPU_SCORE_WINDOWS;
}

static __device__ mgpu_loss_sums add_scores(const ResidentBlock &block) {
    double loss = 0;
    float correct = 0.0f;
#pragma unroll 1
    for (int row = lane(); row < block.rows; row += WARP) {
        loss += block.scores()[row].x;
        correct += block.scores()[row].y;
    }
    return {all_sum<WARP>(loss), static_cast<int>(all_sum<WARP>(correct)), block.rows};
}

// Where the run stands; every thread keeps its own count.
struct RunCursor {
    int64_t step, position;
    int buffer; // of the inputs
};

// False if the step set the non-finite flag, and so was not applied.
static __device__ bool train_step(const mgpu_chain_train_args &args, const ResidentLayout &layout,
                                  const ResidentRound &round, const ResidentSquare &square,
                                  RunCursor &now, bool another) {
    const ResidentBlock block = {args.chain, args.train_batch, layout, opaque(blockIdx.x),
                                 opaque(args.train_batch.rows)};
    const int64_t next = mgpu_position_after(now.position, block.rows, args.epoch_rows);
    if (another)
        block.load_inputs(next, block.x(now.buffer ^ 1));
    block.send_partial_sums(block.x(now.buffer));
    cluster_barrier();

#pragma unroll 1
    for (int own_row = warp(); own_row * block.layout.blocks + block.rank < block.rows;
         own_row += RESIDENT_THREADS / WARP)
        ResidentRow{block, own_row, now.step}.run();
    if (threadIdx.x == RESIDENT_THREADS - 1)
        block.control()->factors =
            mgpu_update_factors_at(&args.rule, now.step, args.train_batch.state->skipped);
    cluster_barrier();

    if (another)
        block.load_targets(next);
    Vec4 gradient[4];
    bool finite = !square.trained || square.find_gradient(block, block.x(now.buffer), gradient);
    mgpu_loss_sums batch = {};
    if (keeps_scores()) {
        batch = add_scores(block);
        finite &= isfinite(batch.loss);
    }
    if (!finite)
        block.flag_non_finite();
    cluster_barrier();

    if (block.control()->non_finite)
        return false;
    if (square.trained)
        square.apply(block, mgpu_optimizer_slots(args.rule.kind), gradient);
    if (keeps_scores() && lane() < MGPU_SCORE_WINDOWS) {
        mgpu_sums_add(&block.control()->windows[lane()], batch);
        if (round.is_first() && lane() == 0)
            round.score(now.step, opaque(blockIdx.y)) = batch;
    }
    now = {now.step + 1, next, now.buffer ^ 1};
    __syncthreads();
    return true;
}

// How many steps the cluster is to take, and from where; -1 if it is to leave the weights alone.
static __device__ int find_start(const mgpu_chain_train_args &args, const ResidentRound &round,
                                 RunCursor &now) {
    if (round.is_second) {
        const MemberRun &own = round.runs[blockIdx.y];
        const int steps = round.common_steps();
        if (steps >= 0 && blockIdx.y == 0 && keeps_scores())
            count_common_steps(args, round, steps);
        now = {own.first_step, own.first_position, 0};
        return own.steps > steps ? steps : -1;
    }
    const mgpu_step_state *state = args.train_batch.state;
    now = {state->step, state->position, 0};
    if (round.is_first() && keeps_scores() && lane() == 0)
        round.runs[blockIdx.y] = {now.step, now.position, -1};
    return state->stop_reason == MGPU_RUNNING ? static_cast<int>(args.steps) : -1;
}

static __device__ __forceinline__ void take_steps(const mgpu_chain_train_args &args,
                                                  const ResidentLayout &layout,
                                                  const ResidentRound &round) {
    RunCursor now;
    int left = find_start(args, round, now);
    if (left < 0)
        return;
    mgpu_step_state *state = args.train_batch.state;
    const ResidentBlock block = {args.chain, args.train_batch, layout};
    ResidentSquare square(block);
    block.clear();
    cluster_barrier(); // no block may be written to before it has started

    if (keeps_window(round))
        block.control()->windows[lane()] = state->windows[lane()];
    square.read(block, round);
    block.load_inputs(now.position, block.x(0));
    block.load_targets(now.position);
    __syncthreads();
    while (left > 0 && train_step(args, layout, round, square, now, left > 1))
        left--;
    cluster_barrier(); // nor after it has ended

    square.write(block, {args.chain.weights, args.m, args.v});
    if (keeps_window(round))
        state->windows[lane()] = block.control()->windows[lane()];
    if (keeps_scores() && lane() == 0 && !round.runs)
        end_resident_run(state, now.step, now.position, left > 0);
    else if (keeps_scores() && lane() == 0 && round.is_first())
        round.runs[opaque(blockIdx.y)].steps = args.steps - left;
}

__global__ void __launch_bounds__(RESIDENT_THREADS, 1)
    resident_kernel(const __grid_constant__ mgpu_chain_train_args args,
                    const __grid_constant__ ResidentLayout layout,
                    const __grid_constant__ ResidentRound round) {
    take_steps(args, layout, round);
    if (!args.bounds.last.table || round.is_first() || opaque(blockIdx.y) > 0)
        return;
    cluster_barrier(); // after which the state shows how the step went
    end_step_bounds(args.bounds, args.train_batch.state->stop_reason == MGPU_RUNNING,
                    opaque(blockIdx.x) * RESIDENT_THREADS + opaque(threadIdx.x),
                    gridDim.x * RESIDENT_THREADS);
}

template <class Kernel>
cudaError_t allow_large_clusters(Kernel *kernel) {
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
}

// 8 blocks is what every GPU with clusters promises, and some offer 16.
static int largest_cluster(const mgpu_cuda *gpu) {
    if (allow_all_shared_memory(gpu, resident_kernel) != cudaSuccess) {
        cudaGetLastError();
        return 0;
    }
    for (unsigned blocks = 16; blocks >= 8; blocks /= 2) {
        const LaunchConfig config(gpu, {blocks, RESIDENT_THREADS, gpu->block_shared_bytes, true});
        int clusters = 0;
        if ((blocks > 8 && allow_large_clusters(resident_kernel) != cudaSuccess) ||
            cudaOccupancyMaxActiveClusters(&clusters, resident_kernel, &config) != cudaSuccess)
            cudaGetLastError();
        else if (clusters > 0)
            return static_cast<int>(blocks);
    }
    return 0;
}

// A coarse bound, under which the plan's own arithmetic cannot overflow.
static bool is_small(const mgpu_chain &chain, int64_t rows) {
    bool small = rows <= 4096 && chain.layers[0].in <= 65536;
    for (int i = 0; i < chain.depth; i++)
        small &= chain.layers[i].out <= 4096;
    return small;
}

} // namespace mgpu

// Every file is built for the same architectures, so one kernel speaks for all.
cudaError_t mgpu_cuda_load_kernels(mgpu_cuda *gpu, bool has_clusters) {
    cudaFuncAttributes attributes;
    if (const cudaError_t error = cudaFuncGetAttributes(&attributes, mgpu::resident_kernel))
        return error;
    gpu->architecture = attributes.ptxVersion;
    gpu->cluster_blocks = has_clusters && gpu->architecture >= 90 ? mgpu::largest_cluster(gpu) : 0;
    return cudaSuccess;
}

mgpu_chain_fit mgpu_cuda_fit_resident(const mgpu_cuda *gpu, const mgpu_chain *chain,
                                      int64_t max_rows) {
    using namespace mgpu;
    const mgpu_chain_fit too_large = {"the model and its batch do not fit on chip", false, 0};
    if (gpu->cluster_blocks == 0)
        return {"it needs clusters of blocks: a GPU, and a build, for sm_90 or later", false, 0};
    if (chain->precision == MGPU_PRECISION_BF16)
        return {"it computes in fp32, not bf16", false, 0};
    if (chain->depth > RESIDENT_MAX_DEPTH)
        return {"it takes at most 8 layers", false, 0};
    if (!is_small(*chain, max_rows))
        return too_large;
    const ResidentLayout layout =
        plan_resident(*chain, gpu->cluster_blocks, static_cast<int>(max_rows));
    if (layout.threads > RESIDENT_THREADS || layout.floats > gpu->block_shared_bytes / 4)
        return too_large;
    // A thread sums its gradient row by row, so a tall batch is better spread over the whole GPU.
    // So are members that would take more than a few turns on it.
    const bool is_short = max_rows <= 256;
    if (chain->members.count <= 1)
        return {nullptr, is_short, 0};
    return {nullptr, is_short && chain->members.count * layout.blocks <= 4 * gpu->multiprocessors,
            ensemble_scratch_bytes(chain->members)};
}

cudaError_t mgpu_cuda_chain_train(const mgpu_cuda *gpu, const mgpu_chain_train_args *args) {
    using namespace mgpu;
    const ResidentLayout layout =
        plan_resident(args->chain, gpu->cluster_blocks, static_cast<int>(args->train_batch.rows));
    const Shape shape = {dim3(layout.blocks, mgpu_at_least_one(args->chain.members.count)),
                         RESIDENT_THREADS, 4 * layout.floats, true};
    mgpu_chain_train_args run = *args;
    cudaError_t error = cudaSuccess;
    for (int64_t left = args->steps; left > 0 && error == cudaSuccess; left -= run.steps) {
        run.steps = smaller(left, shape.grid.y > 1 ? MOST_ENSEMBLE_STEPS : INT32_MAX);
        const ResidentRound round = first_round(run);
        error = launch(gpu, resident_kernel, shape, run, layout, round);
        if (error == cudaSuccess && round.runs)
            error = launch(gpu, resident_kernel, shape, run, layout, second_round(round));
    }
    return error;
}
