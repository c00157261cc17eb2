// Inference in bf16 through a chain of narrow layers, reading each input and writing each output
// once. The tile kernel serves any network, but takes every layer's values through shared memory.
#include "kernels/cuda/fused/block.cuh"
#include "kernels/cuda/tiled/arrays.cuh"

namespace mgpu {

// With no gradients to hold, more blocks fit than in training. Compiled for sm_100 and later, the
// middle width would spill to make room for two, and there the second waits its turn instead.
__host__ __device__ constexpr int forward_blocks_per_sm(int width) {
#if __CUDA_ARCH__ >= 1000
    return fused_blocks_per_sm(width);
#else
    return width < FUSED_MAX_WIDTH ? 2 : 1;
#endif
}

// The rows of an array of any type, layout and units.
struct CallersRows : WarpRows {
    const mgpu_column_transform &how;

    // The warp's 16 rows of a column-major array are at most one line of each column.
    __device__ void prefetch_next() const {
        const mgpu_matrix &m = batch.rows.source;
        const int64_t row = __shfl_sync(ALL_LANES, next_place, 0);
        if (row < 0 || m.row_stride != 1)
            return;
#pragma unroll 1
        for (int col = lane(); col < m.cols; col += WARP)
            prefetch_element(m, row + col * m.col_stride);
    }

    // A lane takes eight columns of one row, and its neighbours the same of theirs.
    template <class Element, int W>
    __device__ void load_elements(Swizzled<W> slot, int cols) const {
        const mgpu_matrix &m = batch.rows.source;
        const int me = opaque(lane()), row = me % WARP_ROWS;
        const int64_t source = place_of(row);
#pragma unroll 1
        for (int col = me / WARP_ROWS * 8; col < round_up(cols, 16); col += 16) {
            const int count = source < 0 ? 0 : cols - col;
            const Element *from = row_of<const Element>(m, source) + col * m.col_stride;
            Element raw[2][4];
#pragma unroll
            for (int i = 0; i < 8; i++, from += m.col_stride)
                raw[i / 4][i % 4] = i < count ? *from : Element{};
            Vec4 pairs;
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const Vec4 q = input_values(how, col + 4 * half, 1, count - 4 * half, raw[half]);
                pairs[2 * half] = __uint_as_float(pack_bf16(q[0], q[1]));
                pairs[2 * half + 1] = __uint_as_float(pack_bf16(q[2], q[3]));
            }
            store_shared(reinterpret_cast<float *>(slot.at(WARP_ROWS * warp() + row, col)), pairs);
        }
    }

    template <int W>
    __device__ void load_inputs(Swizzled<W> slot, int cols) const {
        if (batch.rows.source.type == MGPU_F64)
            load_elements<double>(slot, cols);
        else if (batch.holds_bytes())
            load_elements<uint8_t>(slot, cols);
        else
            load_elements<float>(slot, cols);
    }
};

// Eight neighbouring rows of a column go out in one instruction.
template <class Element, int W>
__device__ void store_elements(const mgpu_matrix &outputs, const mgpu_column_transform &how,
                               int64_t first_row, const Sums<W> &z) {
    const int me = opaque(lane()), first_col = me % 4 * 2;
    const int64_t row = first_row + me / 4;
    const int cols = static_cast<int>(outputs.cols);
    Element *to = row_of<Element>(outputs, row) + first_col * outputs.col_stride;
#pragma unroll
    for (int n = 0; n < W / 8; n++, to += 8 * outputs.col_stride) {
        if (8 * n >= cols)
            break;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int col = 8 * n + first_col + i % 2, down = i / 2 * 8;
            if (col >= cols || row + down >= outputs.rows)
                continue;
            const float value = z.values[n][i];
            to[down * outputs.row_stride + i % 2 * outputs.col_stride] =
                how.multiply
                    ? static_cast<Element>(mgpu_times(value, how.multiply[col]) + how.add[col])
                    : value;
        }
    }
}

// Two neighbouring lanes exchange halves, so that each holds four columns of one row.
template <int W>
__device__ void store_outputs(const mgpu_matrix &outputs, int64_t first_row, const Sums<W> &z) {
    const bool odd = lane() % 2;
    const int64_t row = first_row + z.row(odd ? 2 : 0);
#pragma unroll
    for (int n = 0; n < W / 8; n++) {
        if (8 * n >= outputs.cols)
            break;
        const float *mine = z.values[n];
        const float a = __shfl_xor_sync(ALL_LANES, odd ? mine[0] : mine[2], 1);
        const float b = __shfl_xor_sync(ALL_LANES, odd ? mine[1] : mine[3], 1);
        const Vec4 q = odd ? Vec4{{a, b, mine[2], mine[3]}} : Vec4{{mine[0], mine[1], a, b}};
        const int col = 8 * n + lane() % 4 / 2 * 4;
        if (row < outputs.rows)
            store_vec4(row_of(outputs, row) + col, static_cast<int>(outputs.cols) - col, q);
    }
}

// For row-major floats or bytes in, and row-major floats out, all in the network's units.
template <int W>
__global__ void __launch_bounds__(FUSED_MAX_WARPS *WARP, forward_blocks_per_sm(W))
    fused_forward_kernel(const __grid_constant__ mgpu_chain_forward_args args,
                         const __grid_constant__ FusedLayout layout) {
    WarpRows rows(args.inputs, args.outputs.rows, layout);
    FusedBlock<W> block(args.chain, layout);
    for (; rows.has_tile(); rows.advance()) {
        rows.prefetch_next(rows.batch);
        store_outputs(args.outputs, rows.first, block.template forward<false>(rows, 0, 0));
    }
}

// The same bits, for any arrays.
template <int W>
__global__ void __launch_bounds__(FUSED_MAX_WARPS *WARP, forward_blocks_per_sm(W))
    fused_forward_any_arrays_kernel(const __grid_constant__ mgpu_chain_forward_args args,
                                    const __grid_constant__ FusedLayout layout) {
    CallersRows rows = {{args.inputs, args.outputs.rows, layout}, args.in};
    FusedBlock<W> block(args.chain, layout);
    for (; rows.has_tile(); rows.advance()) {
        rows.prefetch_next();
        const Sums<W> z = block.template forward<false>(rows, 0, 0);
        if (args.outputs.type == MGPU_F64)
            store_elements<double>(args.outputs, args.out, rows.first, z);
        else
            store_elements<float>(args.outputs, args.out, rows.first, z);
    }
}

inline bool has_plain_arrays(const mgpu_chain_forward_args &args) {
    const mgpu_matrix &x = args.inputs.source, &y = args.outputs;
    return !args.in.subtract && x.type != MGPU_F64 && !mgpu_is_feature_major(&x) &&
           !args.out.multiply && y.type == MGPU_F32 && y.col_stride == 1;
}

} // namespace mgpu

cudaError_t mgpu_cuda_chain_forward(const mgpu_cuda *gpu, const mgpu_chain_forward_args *args) {
    using namespace mgpu;
    const FusedLayout layout = plan_fused(gpu, args->chain, MGPU_CHAIN_FORWARD);
    const Shape shape =
        fused_shape(gpu, layout, args->outputs.rows, forward_blocks_per_sm(layout.width));
    return with_width(layout, [&](auto width) {
        const auto kernel = has_plain_arrays(*args) ? fused_forward_kernel<width()>
                                                    : fused_forward_any_arrays_kernel<width()>;
        return launch(gpu, kernel, shape, *args, layout);
    });
}
