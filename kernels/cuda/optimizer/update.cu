// The optimizers' update: one pass over the flat weights, gradients and slots. For a trainer it
// also ends the step, so that no launch is spent on counting, and further blocks widen the model's
// bounds meanwhile. The grid's y is the member of an ensemble.
#include "kernels/cuda/optimizer/update.cuh"

#include "kernels/cuda/common/reduce.cuh"
#include "kernels/cuda/statistics/bounds.cuh"

namespace mgpu {

constexpr int UPDATE_THREADS = 256;
constexpr int UPDATE_BLOCKS_PER_SM = 4; // each works out the factors, so there are few

struct BlockPlan {
    mgpu_update_decision decision;
    bool ends_step;
};

// Every block reads the step, so the one to advance it is the last to have done so.
static __device__ bool is_last_reader(mgpu_step_state *state) {
    __threadfence();
    if (atomicAdd(&state->blocks_ready, 1) != gridDim.x * gridDim.y - 1)
        return false;
    __threadfence();
    state->blocks_ready = 0;
    return true;
}

// For a whole warp.
static __device__ double total_squares(const mgpu_step_policy &policy) {
    double squares = 0;
    for (int i = lane(); i < policy.parts; i += WARP)
        squares += policy.squares[blockIdx.y * policy.parts + i];
    return all_sum<WARP>(squares);
}

// Likewise. Every block adds in the same order here, so they all agree.
static __device__ bool are_all_finite(const mgpu_update_args &args) {
    bool finite = true;
#pragma unroll 1
    for (int member = lane(); member < gridDim.y; member += WARP)
        finite &= mgpu_member_gain(&args, member).is_finite;
    return __all_sync(ALL_LANES, finite);
}

static __device__ void plan_block(const mgpu_update_args &args, BlockPlan &plan) {
    mgpu_gradient_gain scaling =
        mgpu_find_gain(&args, args.policy.squares ? total_squares(args.policy) : 0);
    if (args.policy.squares && gridDim.y > 1)
        scaling.is_finite = are_all_finite(args);
    __syncwarp(); // the lanes have read the state before another block can close the step
    if (lane() > 0)
        return;
    plan.decision = mgpu_decide_update(&args, scaling);
    plan.ends_step = args.ends_step && is_last_reader(args.state);
}

static __device__ void end_step(const mgpu_update_args &args,
                                const mgpu_update_decision &decision) {
    if (threadIdx.x < MGPU_SCORE_WINDOWS && decision.action == MGPU_APPLY)
        mgpu_sums_add(&args.state->windows[threadIdx.x], decision.scores);
    if (threadIdx.x == 0)
        mgpu_step_close(&args, decision.action);
}

template <int SLOTS>
__device__ void update_vec4(const mgpu_optimizer_arrays &a, const mgpu_update_factors &f,
                            int64_t at, int length) {
    Vec4 g = load_vec4(a.gradients + at, length);
#pragma unroll
    for (int i = 0; i < 4; i++)
        g[i] = __fmul_rn(f.gain, g[i]);
    Vec4 w = load_vec4(a.weights + at, length);
    Vec4 m = SLOTS >= 1 ? load_vec4(a.m + at, length) : Vec4{};
    Vec4 v = SLOTS >= 2 ? load_vec4(a.v + at, length) : Vec4{};
    update<SLOTS>(f, g, w, m, v);
    store_vec4(a.weights + at, length, w);
    if (a.weights_bf16)
        store_vec4(static_cast<bf16 *>(a.weights_bf16) + at, length, w);
    if constexpr (SLOTS >= 1)
        store_vec4(a.m + at, length, m);
    if constexpr (SLOTS >= 2)
        store_vec4(a.v + at, length, v);
}

template <int SLOTS>
__global__ void __launch_bounds__(UPDATE_THREADS, UPDATE_BLOCKS_PER_SM)
    update_kernel(const __grid_constant__ mgpu_update_args args, unsigned weight_blocks) {
    __shared__ BlockPlan plan;
    if (warp() == 0)
        plan_block(args, plan);
    __syncthreads();
    if (plan.ends_step)
        end_step(args, plan.decision);
    if (blockIdx.x >= weight_blocks) {
        const unsigned block = (blockIdx.x - weight_blocks) * gridDim.y + blockIdx.y;
        return end_step_bounds(args.bounds, plan.decision.action == MGPU_APPLY,
                               block * UPDATE_THREADS + threadIdx.x,
                               (gridDim.x - weight_blocks) * gridDim.y * UPDATE_THREADS);
    }
    if (plan.decision.action != MGPU_APPLY)
        return;

    const mgpu_update_factors factors = plan.decision.factors;
    const int64_t own = blockIdx.y * args.members.floats;
    const int64_t first = 4 * (blockIdx.x * UPDATE_THREADS + threadIdx.x);
#pragma unroll 1
    for (int64_t at = first; at < args.arrays.count; at += 4 * UPDATE_THREADS * weight_blocks)
        update_vec4<SLOTS>(args.arrays, factors, own + at, vec4_length(at, args.arrays.count));
}

} // namespace mgpu

cudaError_t mgpu_cuda_update(const mgpu_cuda *gpu, const mgpu_update_args *args) {
    using namespace mgpu;
    const int slots = mgpu_optimizer_slots(args->rule.kind);
    const auto kernel = slots == 0   ? update_kernel<0>
                        : slots == 1 ? update_kernel<1>
                                     : update_kernel<2>;
    const int most = UPDATE_BLOCKS_PER_SM * gpu->multiprocessors;
    dim3 grid =
        member_grid(args->members.count, larger(args->arrays.count, 1), 4 * UPDATE_THREADS, most);
    const unsigned weight_blocks = grid.x;
    const unsigned bound_blocks = max(blocks_for_bounds(args->bounds.last, UPDATE_THREADS, most),
                                      args->bounds.earlier ? 1u : 0u);
    grid.x += blocks_for(bound_blocks, grid.y);
    return launch(gpu, kernel, {grid, UPDATE_THREADS}, *args, weight_blocks);
}
