// A whole network's loss and gradients in fp32, reading each input and target once and writing no
// activation. Each block sums the gradients of its tiles, and a second kernel adds the blocks' sums
// in order. The y of both grids is the member of an ensemble. Start with tile.cuh and
// kernels/tile_training.h.
#include "kernels/cuda/tiled/gradients.h"

#include "kernels/cuda/tiled/arrays.cuh"
#include "kernels/cuda/tiled/dense_gradients.cuh"
#include "kernels/cuda/tiled/layout.cuh"
#include "kernels/cuda/tiled/training_steps.cuh"

namespace mgpu {

// The inputs and then the targets, as a load step takes them.
struct TrainingArrays {
    mgpu_prediction of[2];
};

// For each block, scratch memory holds the Totals of its warps and then its gradients. Their places
// do not follow the batch's rows, so what no step writes stays zero.
struct BlockScratch {
    static constexpr int WARPS = TILE_THREADS / WARP, TOTALS_FLOATS = 64;
    static_assert(WARPS * sizeof(Totals) <= TOTALS_FLOATS * sizeof(float));
    float *start;

    __host__ __device__ static int64_t floats(const mgpu_tile_training &p) {
        return TOTALS_FLOATS + p.end - p.begin;
    }
    __device__ BlockScratch(const mgpu_tile_gradients_args &args, int block)
        : start(static_cast<float *>(args.scratch) + block * floats(args.program)) {}
    __device__ Totals *totals() const { return reinterpret_cast<Totals *>(start); }
    __device__ float *gradients() const { return start + TOTALS_FLOATS; }
};

__device__ inline BlockScratch own_scratch(const mgpu_tile_gradients_args &args) {
    return {args, static_cast<int>(blockIdx.y * gridDim.x + blockIdx.x)};
}

__device__ inline void node_step(const RowTile &tile, const mgpu_tile_step &node) {
    if (node.kind == MGPU_TILE_DENSE)
        dense_step(tile, node);
    else if (node.kind == MGPU_TILE_FUNCTION)
        function_step(tile, node);
    else if (node.kind == MGPU_TILE_GATHER)
        gather_step(tile, node);
    else
        row_step(tile, node);
}

__device__ inline bool has_earlier_tile(const RowTile &tile) {
    return tile.first_row >= int64_t{gridDim.x} * tile.layout.rows;
}

__device__ inline void keep_totals(const RowTile &tile, const mgpu_tile_gradients_args &args,
                                   Totals totals) {
    if (lane() > 0)
        return;
    Totals &kept = own_scratch(args).totals()[warp()];
    if (has_earlier_tile(tile))
        totals.add(kept);
    kept = totals;
}

__device__ inline BlockGradients gradients_of(const RowTile &tile,
                                              const mgpu_tile_gradients_args &args) {
    return {own_scratch(args).gradients() - args.program.begin, has_earlier_tile(tile)};
}

__device__ __forceinline__ void run_training_step(const RowTile &tile,
                                                  const mgpu_training_step &step,
                                                  const mgpu_tile_gradients_args &args,
                                                  const TrainingArrays &arrays) {
    switch (step.kind) {
    case MGPU_TRAINING_LOAD_INPUTS:
    case MGPU_TRAINING_LOAD_TARGETS:
        return load_step(tile, step.node, arrays.of[step.kind == MGPU_TRAINING_LOAD_TARGETS]);
    case MGPU_TRAINING_NODE:
        return node_step(tile, step.node);
    case MGPU_TRAINING_HIDE:
        return hide_step(tile, step.node, args.batch);
    case MGPU_TRAINING_ACTIVATE:
        return activate_step(tile, step.node);
    case MGPU_TRAINING_DROPOUT:
        return dropout_step(tile, step, args);
    case MGPU_TRAINING_LOSS:
        return keep_totals(tile, args, loss_step(tile, step, args.batch));
    case MGPU_TRAINING_UNDO_ACTIVATION:
        return undo_activation_step(tile, step);
    case MGPU_TRAINING_COLUMN_SUMS:
        return column_sums_step(tile, step, gradients_of(tile, args));
    case MGPU_TRAINING_TOTAL:
        return total_step(tile, step, gradients_of(tile, args));
    case MGPU_TRAINING_WEIGHT_GRADIENT:
        return weight_gradient_step(tile, step, gradients_of(tile, args));
    case MGPU_TRAINING_DENSE_GRADIENT:
        return input_gradient_step(tile, step);
    case MGPU_TRAINING_FUNCTION_GRADIENT:
        return function_gradient_step(tile, step);
    case MGPU_TRAINING_CLEAR:
        return clear_step(tile, step);
    case MGPU_TRAINING_SCATTER:
        return scatter_step(tile, step);
    default:
        return row_gradient_step(tile, step, args.batch);
    }
}

__global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS_PER_SM)
    tile_gradients_kernel(const __grid_constant__ mgpu_tile_gradients_args args,
                          const __grid_constant__ TrainingArrays arrays,
                          const __grid_constant__ TileLayout layout) {
    const mgpu_tile_program &p = args.program.tile;
    // The barrier after the first loads serves these too.
    float *kept = RowTile{p, layout}.kept_weights();
#pragma unroll 4
    for (int at = 4 * threadIdx.x; layout.weights_stay && at < p.member_floats;
         at += 4 * blockDim.x)
        store_shared(kept + at, load_aligned(p.weights + blockIdx.y * p.member_floats + at));
    for (int number = blockIdx.x; int64_t{number} * layout.rows < args.batch.rows;
         number += gridDim.x) {
#pragma unroll 1
        for (int i = 0; i < p.count; i++) {
            const TileLayout own = {opaque(layout.rows), 1, layout.weights_stay};
            const int member = own.weights_stay ? 0 : blockIdx.y; // among the weights that it reads
            const RowTile tile = {p, own, int64_t{opaque(number)} * own.rows, member};
            const mgpu_training_step &step = args.program.steps[i];
            if (step.kind == MGPU_TRAINING_HIDE && !may_hide_rows(tile, args.batch))
                continue;
            run_training_step(tile, step, args, arrays);
            if (!step.joins_next)
                __syncthreads();
        }
    }
}

// The whole block calls it, and its first thread learns whether the loss is finite.
__device__ inline bool add_up_loss(const mgpu_tile_gradients_args &args, int blocks, int warps) {
    Totals mine = {};
    for (int i = threadIdx.x; i < blocks * warps; i += COPY_SUM_THREADS)
        mine.add(BlockScratch(args, i / warps).totals()[i % warps]);
    const Totals totals = mine.over<COPY_SUM_THREADS>();
    if (threadIdx.x == 0)
        totals.write(&args.batch.state->batch, args.batch.accumulate);
    return threadIdx.x > 0 || isfinite(totals.loss);
}

// The first member's last block adds up the loss of them all.
__global__ void __launch_bounds__(COPY_SUM_THREADS)
    tile_totals_kernel(const __grid_constant__ mgpu_tile_gradients_args args, int blocks,
                       int warps) {
    const mgpu_tile_training &p = args.program;
    bool finite = true;
    if (blockIdx.x == gridDim.x - 1)
        finite = blockIdx.y > 0 || add_up_loss(args, blocks * gridDim.y, warps);
    else
        add_copies(BlockScratch(args, blockIdx.y * blocks).gradients(), blocks,
                   BlockScratch::floats(p), p.end - p.begin, [&](int at, Vec4 sum) {
                       float *to =
                           args.gradients + blockIdx.y * p.tile.member_floats + p.begin + at;
                       if (args.batch.accumulate)
                           sum += load_aligned(to);
                       store_vec4(to, 4, sum);
                       finite = is_within(sum, args.batch.gradient_limit);
                   });
    if (!finite)
        atomicOr(&args.batch.state->non_finite, 1);
}

// ---- Choosing a tile ----

// A shorter tile would put the weights of a warp's threads on one bank.
constexpr int SHORTEST_TRAINING_TILE = 32;
constexpr int SMALL_BLOCK = TILE_THREADS / 2, MOST_SMALL_BLOCKS = 2 * TILE_BLOCKS_PER_SM;

// A taller tile reads the weights and adds to the block's gradients less often. But the tiles must
// fill the GPU, and above 64 rows it counts for more that a second block fits beside the first.
inline TileLaunch plan_training(const mgpu_cuda *gpu, const mgpu_tile_program &p, int members,
                                int64_t rows) {
    TileLayout t = {TALLEST_TILE, 1, false};
    while (t.rows > SHORTEST_TRAINING_TILE &&
           (tile_blocks_per_sm(gpu, p, t) < (t.rows > 64 ? 2 : 1) ||
            members * ceil_div(rows, t.rows) < mgpu_cuda_enough_blocks(gpu)))
        t.rows /= 2;
    const int64_t tiles_an_sm = ceil_div(members * ceil_div(rows, t.rows), gpu->multiprocessors);
    const auto blocks = [&](const TileLayout &of) {
        return smaller(tiles_an_sm, tile_blocks_per_sm(gpu, p, of));
    };
    const TileLayout with_weights = {t.rows, 1, true};
    if (blocks(with_weights) >= smaller(blocks(t), 3))
        t = with_weights;
    // Where several blocks share a multiprocessor, a thread should have 32 sums of the widest
    // layer.
    const bool is_small = blocks(t) > 1 && t.rows * p.widest < 32 * TILE_THREADS;
    const int64_t most = smaller(blocks(t), is_small ? MOST_SMALL_BLOCKS : TILE_BLOCKS_PER_SM);
    return {t,
            {member_grid(members, rows, t.rows, most * gpu->multiprocessors),
             static_cast<unsigned>(is_small ? SMALL_BLOCK : TILE_THREADS),
             static_cast<int>(tile_bytes(p, t))}};
}

// Each block reads all the weights and writes as many gradients, which must stay in L2. A larger
// layer leaves room only for a short tile, and then costs more instructions and sectors than its
// own GEMMs do. And where few tiles leave most of the GPU idle, a layer must take a block no longer
// than its three launches would.
inline bool prefers_training_tiles(const mgpu_cuda *gpu, const mgpu_tile_training &p,
                                   int64_t max_rows) {
    constexpr int MOST_WEIGHTS = 3 << 15, LARGEST_LAYER = 5 << 13, QUICK_LAYER = 1 << 13;
    const int weights = p.tile.member_floats;
    return weights <= MOST_WEIGHTS && p.largest_layer <= LARGEST_LAYER &&
           (p.members * ceil_div(max_rows, SHORTEST_TRAINING_TILE) >=
                mgpu_cuda_enough_blocks(gpu) ||
            weights <= larger(1, p.layers) * QUICK_LAYER);
}

inline mgpu_prediction array_to_load(const mgpu_rows &rows, const mgpu_column_transform &how,
                                     int64_t count) {
    mgpu_prediction array = {};
    array.inputs = rows, array.in = how, array.outputs.rows = count;
    return array;
}

} // namespace mgpu

mgpu_chain_fit mgpu_cuda_fit_tile_training(const mgpu_cuda *gpu, const mgpu_tile_training *program,
                                           int64_t max_rows) {
    using namespace mgpu;
    const int64_t blocks_per_sm =
        tile_blocks_per_sm(gpu, program->tile, {SHORTEST_TRAINING_TILE, 1, false});
    if (blocks_per_sm == 0)
        return {"its values do not fit in shared memory", false, 0};
    const dim3 grid = member_grid(program->members, max_rows, SHORTEST_TRAINING_TILE,
                                  smaller(blocks_per_sm, MOST_SMALL_BLOCKS) * gpu->multiprocessors);
    return {nullptr, prefers_training_tiles(gpu, *program, max_rows),
            grid.x * grid.y * BlockScratch::floats(*program) * int64_t{sizeof(float)}};
}

cudaError_t mgpu_cuda_tile_gradients(const mgpu_cuda *gpu, const mgpu_tile_gradients_args *args) {
    using namespace mgpu;
    const mgpu_train_batch &batch = args->batch;
    const TileLaunch plan =
        plan_training(gpu, args->program.tile, args->program.members, batch.rows);
    const TrainingArrays arrays = {
        {array_to_load(batch.inputs, args->transforms.inputs, batch.rows),
         array_to_load(batch.targets, args->transforms.targets, batch.rows)}};
    const cudaError_t error =
        launch(gpu, tile_gradients_kernel, plan.shape, *args, arrays, plan.layout);
    if (error != cudaSuccess)
        return error;
    const int floats = args->program.end - args->program.begin;
    const dim3 grid(blocks_for(floats, COPY_SUM_FLOATS) + 1, plan.shape.grid.y);
    return launch(gpu, tile_totals_kernel, {grid, COPY_SUM_THREADS}, *args,
                  static_cast<int>(plan.shape.grid.x), static_cast<int>(plan.shape.block.x / WARP));
}
