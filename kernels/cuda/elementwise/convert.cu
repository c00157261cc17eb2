// Converting a matrix. A thread keeps to its columns, with their transforms in registers, and goes
// down the rows. A warp covers a patch that is whole sectors in the layouts of both sides.
#include "kernels/convert.h"
#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

constexpr int CONVERT_THREADS = 256;
// Few threads with many loads each: that fills the memory system, and spreads the cost of a
// thread's start.
constexpr int CONVERT_BLOCKS_PER_SM = 2;
constexpr int CONVERT_IN_FLIGHT = 16; // elements that a thread loads before it uses the first

// A thread takes four columns where one side is feature-major, and the other has whole vec4s in its
// rows. Otherwise it takes one, and neighbouring lanes take neighbouring columns.
enum class ConvertPath {
    ANY,
    FLOATS,
    FROM_DOUBLES,
    TO_DOUBLES,
    FLOATS_TO_VEC4S,
    DOUBLES_TO_VEC4S,
    VEC4S_TO_FLOATS,
    VEC4S_TO_DOUBLES
};

// mgpu_transform_column for one column. What stands for an absent term changes no bit, not even of
// -0.
struct ColumnTransform {
    double subtract = 0.0, multiply = 1.0, add = -0.0;

    __device__ void read(const mgpu_column_transform &how, int64_t col) {
        subtract = how.subtract ? how.subtract[col] : subtract;
        multiply = how.multiply ? how.multiply[col] : multiply;
        add = how.add ? how.add[col] : add;
    }
    __device__ double operator()(double scale, double value) const {
        return mgpu_times(mgpu_times(scale, value) - subtract, multiply) + add;
    }
};

static __device__ int64_t first_row() {
    return int64_t{blockIdx.y} * blockDim.y + threadIdx.y;
}

static __device__ int row_step() {
    return gridDim.y * blockDim.y;
}

// A thread's place in one side: WIDTH elements of a row, of which `length` exist.
template <class Element, int WIDTH_, bool IS_VEC4 = false>
struct Cursor {
    static constexpr int WIDTH = WIDTH_;
    using Value = Element;
    Element *at;
    const int64_t down, across;

    __device__ Cursor(const mgpu_matrix &m, int64_t col)
        : at(row_of<Element>(m, first_row()) + col * m.col_stride), down(row_step() * m.row_stride),
          across(m.col_stride) {}

    // Both move on to the thread's next row.

    __device__ void load(Element (&values)[WIDTH], int length) {
        if (IS_VEC4 && length == WIDTH) {
            const Vec4 q = load_aligned(reinterpret_cast<const float *>(at));
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                values[i] = q[i];
        } else {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                values[i] = i < length ? at[i * across] : 0;
        }
        at += down;
    }

    __device__ void store(const Element (&values)[WIDTH], int length) {
        if constexpr (IS_VEC4) {
            if (length == WIDTH) {
                __stwb(reinterpret_cast<float4 *>(at),
                       make_float4(values[0], values[1], values[2], values[3]));
                length = 0;
            }
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (i < length)
                at[i * across] = values[i];
        at += down;
    }
};

using Vec4Cursor = Cursor<float, 4, true>;

// The thread's next ROWS rows. length_of(i) is how many of its columns exist in the i-th.
template <int ROWS, class From, class To, class Length>
static __device__ void convert_rows(From &from, To &to, double scale,
                                    const ColumnTransform (&columns)[From::WIDTH],
                                    Length length_of) {
    typename From::Value loaded[ROWS][From::WIDTH];
#pragma unroll
    for (int row = 0; row < ROWS; row++)
        from.load(loaded[row], length_of(row));
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        typename To::Value converted[To::WIDTH];
#pragma unroll
        for (int i = 0; i < To::WIDTH; i++)
            converted[i] = static_cast<typename To::Value>(columns[i](scale, loaded[row][i]));
        to.store(converted, length_of(row));
    }
}

template <class From, class To>
static __device__ void convert_reals(const mgpu_convert_args &args, int64_t group) {
    constexpr int WIDTH = From::WIDTH, ROWS = CONVERT_IN_FLIGHT / WIDTH;
    const int64_t col = group * WIDTH;
    const int length = static_cast<int>(smaller(args.to.cols - col, WIDTH));
    if (length <= 0)
        return;
    ColumnTransform columns[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        if (i < length)
            columns[i].read(args.how, col + i);
    From from(args.from, col);
    To to(args.to, col);
    int64_t left = args.to.rows - first_row();
    const int64_t step = row_step();
    // The first loop has no checks. A block with a ragged group skips it, so that its warps stay
    // whole.
    const bool ragged = args.to.cols % WIDTH != 0 && blockIdx.x == gridDim.x - 1;
#pragma unroll 1
    for (; !ragged && left > (ROWS - 1) * step; left -= ROWS * step)
        convert_rows<ROWS>(from, to, args.how.scale, columns, [](int) { return WIDTH; });
#pragma unroll 1
    for (; left > 0; left -= ROWS / 2 * step) // its checks need registers too
        convert_rows<ROWS / 2>(from, to, args.how.scale, columns,
                               [&](int row) { return row * step < left ? length : 0; });
}

template <mgpu_dtype FROM>
static __device__ void convert_column(const mgpu_convert_args &args, int64_t col) {
    constexpr int ROWS = CONVERT_IN_FLIGHT / 2;
    const mgpu_matrix &from = args.from, &to = args.to;
    ColumnTransform column;
    column.read(args.how, col);
#pragma unroll 1
    for (int64_t first = first_row(); first < to.rows; first += ROWS * row_step()) {
        double loaded[ROWS] = {};
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            const int64_t row = first + i * row_step();
            if (row < to.rows)
                loaded[i] = mgpu_element_read(
                    from.data, FROM,
                    (args.index ? args.index[row] : row) * from.row_stride + col * from.col_stride);
        }
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            const int64_t row = first + i * row_step();
            if (row >= to.rows)
                return;
            double value = column(args.how.scale, loaded[i]);
            if (args.how.row_weights)
                value = mgpu_transform_row(&args.how, row, value);
            mgpu_element_write(to.data, to.type, row * to.row_stride + col * to.col_stride, value);
        }
    }
}

// With any types, an index or row weights.
static __device__ void convert_any(const mgpu_convert_args &args, int64_t col) {
    if (col >= args.to.cols)
        return;
    if (args.from.type == MGPU_F32)
        convert_column<MGPU_F32>(args, col);
    else if (args.from.type == MGPU_F64)
        convert_column<MGPU_F64>(args, col);
    else if (args.from.type == MGPU_U8)
        convert_column<MGPU_U8>(args, col);
    else if (args.from.type == MGPU_I32)
        convert_column<MGPU_I32>(args, col);
    else
        convert_column<MGPU_BF16>(args, col);
}

__global__ void __launch_bounds__(CONVERT_THREADS, CONVERT_BLOCKS_PER_SM)
    convert_kernel(const __grid_constant__ mgpu_convert_args args, ConvertPath path) {
    const int64_t group = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    switch (path) {
    case ConvertPath::ANY:
        return convert_any(args, group);
    case ConvertPath::FLOATS:
        return convert_reals<Cursor<float, 1>, Cursor<float, 1>>(args, group);
    case ConvertPath::FROM_DOUBLES:
        return convert_reals<Cursor<double, 1>, Cursor<float, 1>>(args, group);
    case ConvertPath::TO_DOUBLES:
        return convert_reals<Cursor<float, 1>, Cursor<double, 1>>(args, group);
    case ConvertPath::FLOATS_TO_VEC4S:
        return convert_reals<Cursor<float, 4>, Vec4Cursor>(args, group);
    case ConvertPath::DOUBLES_TO_VEC4S:
        return convert_reals<Cursor<double, 4>, Vec4Cursor>(args, group);
    case ConvertPath::VEC4S_TO_FLOATS:
        return convert_reals<Vec4Cursor, Cursor<float, 4>>(args, group);
    case ConvertPath::VEC4S_TO_DOUBLES:
        return convert_reals<Vec4Cursor, Cursor<double, 4>>(args, group);
    }
}

static bool has_vec4s(const mgpu_matrix &m) {
    return m.type == MGPU_F32 && m.cols >= 4 && m.col_stride == 1 && m.row_stride % 4 == 0 &&
           reinterpret_cast<uintptr_t>(m.data) % sizeof(Vec4) == 0;
}

static ConvertPath choose_path(const mgpu_convert_args &args) {
    const mgpu_matrix &from = args.from, &to = args.to;
    const bool floats = from.type == MGPU_F32 && to.type == MGPU_F32;
    const bool from_doubles = from.type == MGPU_F64 && to.type == MGPU_F32;
    const bool to_doubles = from.type == MGPU_F32 && to.type == MGPU_F64;
    if (args.index || args.how.row_weights || !(floats || from_doubles || to_doubles))
        return ConvertPath::ANY;
    if (mgpu_is_feature_major(&from) && has_vec4s(to))
        return floats ? ConvertPath::FLOATS_TO_VEC4S : ConvertPath::DOUBLES_TO_VEC4S;
    if (has_vec4s(from) && mgpu_is_feature_major(&to))
        return floats ? ConvertPath::VEC4S_TO_FLOATS : ConvertPath::VEC4S_TO_DOUBLES;
    return floats         ? ConvertPath::FLOATS
           : from_doubles ? ConvertPath::FROM_DOUBLES
                          : ConvertPath::TO_DOUBLES;
}

} // namespace mgpu

cudaError_t mgpu_cuda_convert(const mgpu_cuda *gpu, const mgpu_convert_args *args) {
    using namespace mgpu;
    const ConvertPath path = choose_path(*args);
    const int width = path >= ConvertPath::FLOATS_TO_VEC4S ? 4 : 1;
    const int64_t groups = ceil_div(args->to.cols, width);
    // A warp's patch is 8 rows of 16 columns, or 4 rows of 8, or else lies along the rows.
    const bool along_rows =
        !mgpu_is_feature_major(&args->from) && !mgpu_is_feature_major(&args->to);
    const int most_across = along_rows ? WARP : width == 4 ? 4 : 8;
    unsigned across = 1;
    while (across < smaller(groups, most_across))
        across *= 2;
    const dim3 block(across, CONVERT_THREADS / across);
    const unsigned strips = blocks_for(groups, across);
    const int64_t most =
        larger(1, CONVERT_BLOCKS_PER_SM * gpu->multiprocessors / larger(strips, 1));
    // As few blocks as share the rows in equal numbers of turns.
    const int64_t parts = ceil_div(args->to.rows, block.y * CONVERT_IN_FLIGHT / width);
    const dim3 grid(strips, blocks_for(parts, larger(1, ceil_div(parts, most))));
    return launch(gpu, convert_kernel, {grid, block}, *args, path);
}
