// The fused kernels keep a network of narrow layers on chip. A warp takes 16 rows through every
// layer on tensor cores, with their activations in registers. This file plans a block's memory.
//
// Every layer is padded with zeros to one width. Shared memory holds, in this order:
//   slots    [16 warps, width] bf16 each. In training, one for each layer's input, which its weight
//            gradient needs, and one for the gradient on its way down. In inference, one in all.
//   weights  [width, width] bf16 a layer if all fit; else two, refilled from L2 layer by layer.
//   biases   [width] floats a layer.
//   sums     The block's weight gradients over its tiles so far, if they fit; else they stay in the
//            block's slab of scratch memory, where they end up in either case.
#pragma once

#include <type_traits>

#include "kernels/cuda/common/launch.cuh"

namespace mgpu {

constexpr int FUSED_MAX_WIDTH = 128, FUSED_MAX_WARPS = 8, WARP_ROWS = 16;

// A weight gradient is cut into patches, which the warps share out. A layer's sums are its patches
// in row order, each as the tensor cores hold it, and then its bias gradient.
struct Patches {
    int rows, cols; // of one
    int down, across;

    __host__ __device__ static constexpr int rows_at(int width) { return width > 64 ? 32 : 16; }
    __host__ __device__ static constexpr int cols_at(int width) { return width / 2; }

    __host__ __device__ Patches(int width, const mgpu_chain_layer &layer)
        : rows(rows_at(width)), cols(cols_at(width)), down((layer.in + rows - 1) / rows),
          across((layer.out + cols - 1) / cols) {}

    __host__ __device__ int kernel_floats() const { return down * across * rows * cols; }
    __host__ __device__ int floats() const { return kernel_floats() + across * cols; }
};

struct FusedLayout {
    int width, warps;
    int lowest; // of the layers that are trained
    bool weights_stay, sums_on_chip;
    int weights_at, biases_at, sums_at, shared_bytes;
    int sums_of[MGPU_MAX_CHAIN_DEPTH + 1]; // in floats; the entry after the last layer is the total
    int sums_floats;

    __host__ __device__ int tile_rows() const { return WARP_ROWS * warps; }
    __host__ __device__ int slot_bytes() const { return 2 * tile_rows() * width; }
};

inline int widest_of(const mgpu_chain &chain) {
    int64_t widest = chain.layers[0].in;
    for (int i = 0; i < chain.depth; i++)
        widest = larger(widest, chain.layers[i].out);
    return static_cast<int>(widest);
}

// The tallest tile that fits comes first, as it keeps the most warps busy. `warps` is 0 if none do.
inline FusedLayout plan_fused(const mgpu_cuda *gpu, const mgpu_chain &chain, mgpu_chain_use use) {
    FusedLayout f = {};
    const int widest = widest_of(chain);
    f.width = widest <= 32 ? 32 : widest <= 64 ? 64 : FUSED_MAX_WIDTH;
    f.lowest = mgpu_chain_lowest_trained(&chain);
    for (int i = 0; i < chain.depth; i++) {
        const mgpu_chain_layer &layer = chain.layers[i];
        if (layer.trains_kernel || layer.trains_bias)
            f.sums_floats += Patches(f.width, layer).floats();
        f.sums_of[i + 1] = f.sums_floats;
    }

    const int slots = use == MGPU_CHAIN_FORWARD ? 1 : chain.depth + 1;
    const int layer_bytes = 2 * f.width * f.width, bias_bytes = 4 * f.width * chain.depth;
    const int room = gpu->block_shared_bytes;
    for (f.warps = FUSED_MAX_WARPS; f.warps >= 2; f.warps /= 2) {
        f.weights_at = slots * f.slot_bytes();
        f.weights_stay = f.weights_at + chain.depth * layer_bytes + bias_bytes <= room;
        f.biases_at = f.weights_at + (f.weights_stay ? chain.depth : 2) * layer_bytes;
        f.sums_at = f.biases_at + bias_bytes;
        f.sums_on_chip = f.sums_at + 4 * f.sums_floats <= room;
        f.shared_bytes = f.sums_at + (f.sums_on_chip ? 4 * f.sums_floats : 0);
        if (f.shared_bytes <= room)
            return f;
    }
    f.warps = 0;
    return f;
}

// The blocks that a multiprocessor's registers are to hold.
__host__ __device__ constexpr int fused_blocks_per_sm(int width) {
    return width < 64 ? 2 : 1;
}

// The blocks stay for the whole batch, so there are only as many as can run at once.
inline Shape fused_shape(const mgpu_cuda *gpu, const FusedLayout &f, int64_t rows, int per_sm,
                         int members = 1) {
    const int64_t fit = larger(1, gpu->processor_shared_bytes / (f.shared_bytes + 1024));
    return {member_grid(members, rows, f.tile_rows(), gpu->multiprocessors * smaller(fit, per_sm)),
            static_cast<unsigned>(WARP * f.warps), f.shared_bytes};
}

// Calls run(width) with the layout's width as a constant.
template <class Run>
cudaError_t with_width(const FusedLayout &f, Run run) {
    if (f.width == 32)
        return run(std::integral_constant<int, 32>{});
    if (f.width == 64)
        return run(std::integral_constant<int, 64>{});
    return run(std::integral_constant<int, FUSED_MAX_WIDTH>{});
}

} // namespace mgpu
