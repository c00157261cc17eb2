// A narrow network's loss and gradients, reading each input and target once and writing no
// activation. Each block sums the weight gradients of its tiles, and a second kernel adds the
// blocks' sums in order. layout.cuh has the plan.
#include "kernels/cuda/fused/loss.cuh"

namespace mgpu {

// Scratch memory holds a slab of sums for each block, and then the Totals of each warp.
__host__ __device__ inline Totals *totals_in(void *scratch, const FusedLayout &layout, int blocks) {
    return reinterpret_cast<Totals *>(static_cast<float *>(scratch) +
                                      int64_t{blocks} * layout.sums_floats);
}

// One member's blocks follow another's.
__device__ inline int block_number() {
    return blockIdx.y * gridDim.x + blockIdx.x;
}

// Where a layer's sums come from and go to. The first tile has none to read.
struct RunningSums {
    const float *from;
    float *to;

    __device__ RunningSums plus(int floats) const {
        return {from ? from + floats : nullptr, to + floats};
    }
};

// One patch of x^T dz over the tile's rows. The patches of the top row also sum dz's columns, as a
// GEMM with a row of ones.
template <int W>
struct Patch {
    static constexpr int ROWS = Patches::rows_at(W), COLS = Patches::cols_at(W);
    float sums[ROWS / 16][COLS / 8][4];
    float column_sums[COLS / 8][4] = {};

    __device__ void read(const float *from) {
#pragma unroll
        for (int part = 0; part < ROWS * COLS / 128; part++) {
            const Vec4 q = from ? load_aligned(from + 128 * part + 4 * lane()) : Vec4{};
#pragma unroll
            for (int i = 0; i < 4; i++)
                sums[part / (COLS / 8)][part % (COLS / 8)][i] = q[i];
        }
    }

    __device__ void write(float *to) const {
#pragma unroll
        for (int part = 0; part < ROWS * COLS / 128; part++) {
            const float *c = sums[part / (COLS / 8)][part % (COLS / 8)];
            store_aligned(to + 128 * part + 4 * lane(), {{c[0], c[1], c[2], c[3]}});
        }
    }

    // Lanes 0 to 3 hold the first row of the GEMM with ones.
    __device__ void add_column_sums_to(RunningSums bias) const {
        if (lane() >= 4)
            return;
#pragma unroll
        for (int n = 0; n < COLS / 8; n++) {
            const int at = 8 * n + 2 * lane();
            const float2 old =
                bias.from ? *reinterpret_cast<const float2 *>(bias.from + at) : float2{};
            *reinterpret_cast<float2 *>(bias.to + at) = {old.x + column_sums[n][0],
                                                         old.y + column_sums[n][1]};
        }
    }

    // Two steps of 16 rows a turn; a tile has an even number of them.
    template <bool WITH_COLUMN_SUMS>
    __device__ void add(Swizzled<W> x, Swizzled<W> dz, int row, int col, int tile_rows) {
#pragma unroll 1
        for (int first = 0; first < tile_rows; first += 32) {
            Fragment a[2][ROWS / 16], b[2][COLS / 16];
#pragma unroll
            for (int k = 0; k < 2; k++) {
#pragma unroll
                for (int i = 0; i < ROWS / 16; i++)
                    a[k][i] = x.template left_factor<false>(first + 16 * k, row + 16 * i);
#pragma unroll
                for (int j = 0; j < COLS / 16; j++)
                    b[k][j] = dz.template right_factor<false>(first + 16 * k, col + 16 * j);
            }
#pragma unroll
            for (int at = 0; at < 2 * (COLS / 16); at++) {
                const int k = at / (COLS / 16), j = at % (COLS / 16);
#pragma unroll
                for (int i = 0; i < ROWS / 16; i++)
                    mma(sums[i][2 * j], sums[i][2 * j + 1], a[k][i], b[k][j]);
                if (WITH_COLUMN_SUMS)
                    mma(column_sums[2 * j], column_sums[2 * j + 1], ones(), b[k][j]);
            }
        }
    }
};

template <int W>
__device__ void add_weight_gradient(const FusedBlock<W> &block, int i, RunningSums running) {
    const Patches patches(W, block.chain.layers[i]);
    const Swizzled<W> x = block.slot(i), dz = block.slot(block.chain.depth);
#pragma unroll 1
    for (int p = warp(); p < patches.down * patches.across; p += block.layout.warps) {
        // There are one or two across.
        const int row = (p >> (patches.across - 1)) * patches.rows;
        const int col = (p & (patches.across - 1)) * patches.cols;
        const RunningSums mine = running.plus(p * patches.rows * patches.cols);
        Patch<W> patch;
        patch.read(mine.from);
        if (row == 0) {
            patch.template add<true>(x, dz, row, col, block.layout.tile_rows());
            patch.add_column_sums_to(running.plus(patches.kernel_floats() + col));
        } else {
            patch.template add<false>(x, dz, row, col, block.layout.tile_rows());
        }
        patch.write(mine.to);
    }
}

// Takes dx back through a general activation or none, and dropout. A slot that holds the
// pre-activation gets the layer's input.
template <int W>
__device__ void undo_activation(const Nonlinearity &before, Swizzled<W> slot, ValueBits kept,
                                Sums<W> &dx) {
    if (mgpu_is_general_activation(before.f.activation)) {
        Packed<W> x = Packed<W>::load(slot, W);
        with_activation(before.f.activation, before.f.alpha, [&](auto function) {
            x.map([&](float saved, int n, int j) {
                dx.values[n][j] = before.through(function, dx.values[n][j], saved);
                return function.NEEDS_INPUT ? function.value(saved) : 0.0f;
            });
        });
        if (mgpu_gradient_needs_input(before.f.activation)) {
            if (before.f.dropout)
                x.map([&](float value, int n, int j) {
                    return before.pass(value, kept >> (4 * n + j) & 1);
                });
            __syncwarp();
            x.store(slot);
        }
    }
    if (before.f.dropout)
        dx.drop(before, kept);
}

// From the gradient at layer i, the gradient at the layer below.
template <int W>
__device__ Packed<W> gradient_below(FusedBlock<W> &block, int i, const Packed<W> &dz,
                                    int64_t first_row, int64_t step) {
    const mgpu_chain_layer &layer = block.chain.layers[i];
    Sums<W> dx;
    dx.template add_product<true>(dz, block.weights(i, i - 1 > block.layout.lowest ? i - 1 : 0),
                                  layer.out);
    const auto before = Nonlinearity(block.chain.hidden, step, i - 1).of_own_member();
    if (before.f.activation == MGPU_ACTIVATION_RELU) {
        const Packed<W> x = Packed<W>::load(block.slot(i), W);
        dx.map([&](float value, int n, int j) { return x.at(n, j) > 0.0f ? value : 0.0f; });
        if (before.f.dropout)
            dx.map([&](float value, int, int) { return value * before.f.keep_scale; });
    } else {
        undo_activation(before, block.slot(i),
                        before.f.dropout ? dx.draw(before, first_row, layer.in) : 0, dx);
    }
    return dx.pack();
}

// A weight gradient needs every warp's rows, so each layer has a barrier after they are stored, and
// another before they are overwritten.
template <int W>
__device__ void backward(FusedBlock<W> &block, Packed<W> dz, RunningSums running, int64_t first_row,
                         int64_t step) {
    const FusedLayout &layout = block.layout;
    __syncwarp();
    for (int i = block.chain.depth - 1; i >= layout.lowest; i--) {
        dz.store(block.slot(block.chain.depth));
        if (i > layout.lowest)
            dz = gradient_below(block, i, dz, first_row, step);
        __syncthreads();
        if (layout.sums_of[i + 1] > layout.sums_of[i])
            add_weight_gradient(block, i, running.plus(layout.sums_of[i]));
        __syncthreads();
    }
}

template <int W>
__global__ void __launch_bounds__(FUSED_MAX_WARPS *WARP, fused_blocks_per_sm(W))
    fused_gradients_kernel(const __grid_constant__ mgpu_chain_gradients_args args,
                           const __grid_constant__ FusedLayout layout) {
    WarpRows rows(args.train_batch.inputs, args.train_batch.rows, layout);
    const BatchRows targets(args.train_batch.targets, rows.batch.first);
    const int64_t step = Nonlinearity(args.chain.hidden).step;
    FusedBlock<W> block(args.chain, layout);
    const int last = args.chain.depth - 1;

    float *const slab =
        static_cast<float *>(args.scratch) + int64_t{block_number()} * layout.sums_floats;
    float *const between_tiles =
        layout.sums_on_chip ? reinterpret_cast<float *>(shared_memory() + layout.sums_at) : slab;
    LaneTotals mine;
    for (const float *so_far = nullptr; rows.has_tile(); rows.advance(), so_far = between_tiles) {
        Sums<W> z = block.template forward<true>(rows, step, last > layout.lowest ? last : 0);
        rows.prefetch_next(rows.batch);
        rows.prefetch_next(targets);
        score_rows(block, args.train_batch, targets, rows, z, mine);
        backward(block, z.pack(), {so_far, rows.is_last_tile() ? slab : between_tiles}, rows.first,
                 step);
    }
    const Totals totals = mine.over_warp();
    if (lane() == 0)
        totals_in(args.scratch, layout,
                  gridDim.x * gridDim.y)[block_number() * layout.warps + warp()] = totals;
}

// Takes a vec4 of the sums to its place among the gradients. False if it is too large.
static __device__ bool write_gradient(const mgpu_chain_gradients_args &args,
                                      const FusedLayout &layout, int at, const Vec4 &sum) {
    int l = 0;
    while (at >= layout.sums_of[l + 1])
        l++;
    at -= layout.sums_of[l];
    const mgpu_chain_layer &layer = args.chain.layers[l];
    const Patches patches(layout.width, layer);
    const bool bias = at >= patches.kernel_floats();
    const int patch = at / (patches.rows * patches.cols);
    const int part = at % (patches.rows * patches.cols) / 128, owner = at % 128 / 4;
    const int top =
        patch / patches.across * patches.rows + part / (patches.cols / 8) * 16 + owner / 4;
    const int left =
        patch % patches.across * patches.cols + part % (patches.cols / 8) * 8 + owner % 4 * 2;

    bool within = true;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int row = top + i / 2 * 8,
                  col = bias ? at - patches.kernel_floats() + i : left + i % 2;
        if (col >= layer.out || !(bias ? layer.trains_bias : layer.trains_kernel && row < layer.in))
            continue;
        float *to = args.gradients + blockIdx.y * args.chain.members.floats +
                    (bias ? layer.bias : layer.kernel + row * layer.ld) + col;
        const float gradient = args.train_batch.accumulate ? *to + sum[i] : sum[i];
        *to = gradient;
        within &= fabsf(gradient) <= args.train_batch.gradient_limit;
    }
    return within;
}

// The first member's last block adds up the loss of them all. Each has so many slabs.
__global__ void __launch_bounds__(COPY_SUM_THREADS)
    fused_totals_kernel(const __grid_constant__ mgpu_chain_gradients_args args,
                        const __grid_constant__ FusedLayout layout, int slabs) {
    mgpu_step_state *state = args.train_batch.state;
    bool finite = true;
    if (blockIdx.x < gridDim.x - 1) {
        const int64_t earlier = int64_t{blockIdx.y} * slabs * layout.sums_floats;
        add_copies(static_cast<float *>(args.scratch) + earlier, slabs, layout.sums_floats,
                   layout.sums_floats, [&](int at, const Vec4 &sum) {
                       finite = write_gradient(args, layout, at, sum);
                   });
    } else if (blockIdx.y == 0) {
        const int all = slabs * gridDim.y;
        const Totals totals =
            add_totals<COPY_SUM_THREADS>(totals_in(args.scratch, layout, all), all * layout.warps);
        if (threadIdx.x == 0) {
            totals.write(&state->batch, args.train_batch.accumulate);
            finite = isfinite(totals.loss);
        }
    }
    if (!finite)
        atomicOr(&state->non_finite, 1);
}

} // namespace mgpu

mgpu_chain_fit mgpu_cuda_fit_fused(const mgpu_cuda *gpu, const mgpu_chain *chain,
                                   mgpu_chain_use use, int64_t max_rows) {
    using namespace mgpu;
    if (chain->precision != MGPU_PRECISION_BF16)
        return {"on a GPU it needs bf16 precision", false, 0};
    if (chain->is_inner && use != MGPU_CHAIN_FORWARD)
        return {"on a GPU it trains only a whole network", false, 0};
    if (widest_of(*chain) > FUSED_MAX_WIDTH)
        return {"it takes at most 128 inputs, outputs and units a layer", false, 0};
    const FusedLayout layout = plan_fused(gpu, *chain, use);
    if (layout.warps == 0)
        return {"so many layers of this width do not fit in shared memory", false, 0};
    const dim3 grid =
        fused_shape(gpu, layout, max_rows, fused_blocks_per_sm(layout.width), chain->members.count)
            .grid;
    const int64_t blocks = int64_t{grid.x} * grid.y;
    const int64_t block_bytes = layout.sums_floats * sizeof(float) + layout.warps * sizeof(Totals);
    // Two warps a multiprocessor would leave half of its tensor cores idle.
    return {nullptr, layout.warps >= 4, use == MGPU_CHAIN_FORWARD ? 0 : blocks * block_bytes};
}

cudaError_t mgpu_cuda_chain_gradients(const mgpu_cuda *gpu, const mgpu_chain_gradients_args *args) {
    using namespace mgpu;
    const FusedLayout layout = plan_fused(gpu, args->chain, MGPU_CHAIN_GRADIENTS);
    const Shape shape = fused_shape(gpu, layout, args->train_batch.rows,
                                    fused_blocks_per_sm(layout.width), args->chain.members.count);
    const cudaError_t error = with_width(layout, [&](auto width) {
        return launch(gpu, fused_gradients_kernel<width()>, shape, *args, layout);
    });
    if (error != cudaSuccess)
        return error;
    const dim3 grid(blocks_for(layout.sums_floats, COPY_SUM_FLOATS) + 1, shape.grid.y);
    return launch(gpu, fused_totals_kernel, {grid, COPY_SUM_THREADS}, *args, layout,
                  static_cast<int>(shape.grid.x));
}
