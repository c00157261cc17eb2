// Reading every value of a matrix of floats or bf16 once, in 16-byte loads: the 16 bytes' worth of
// neighbours in a row. The matrix has any strides, and at most MGPU_MOST_COUNTED values.
#pragma once

#include <type_traits>

#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

constexpr int COUNT_THREADS = 512;
constexpr int COUNT_BLOCKS_PER_SM = 2;

template <class Element>
struct Load16 {
    static constexpr int SIZE = 16 / sizeof(Element);

    uint32_t words[4];

    __device__ float operator[](int i) const {
        return SIZE == 4 ? __uint_as_float(words[i]) : unpack_bf16(words[i / 2], i % 2);
    }
    __device__ Vec4 vec4(int first) const {
        return {{(*this)[first], (*this)[first + 1], (*this)[first + 2], (*this)[first + 3]}};
    }
};

// Where a 16-byte load starts, and how many of its values exist. That may be none.
struct Place {
    int row, col, length;
};

template <class Element>
__device__ const Element *element_at(const mgpu_matrix &m, Place place) {
    return row_of<Element>(m, place.row) + place.col * m.col_stride;
}

// Values that do not exist come back as 0.
template <class Element>
__device__ Load16<Element> load16(const mgpu_matrix &m, Place place) {
    constexpr int SIZE = Load16<Element>::SIZE;
    using Bits = std::conditional_t<SIZE == 4, uint32_t, bf16>;
    const Bits *from = element_at<Bits>(m, place);
    if (place.length == SIZE && m.col_stride == 1 && is_aligned(from, 16)) {
        const uint4 words = __ldg(reinterpret_cast<const uint4 *>(from));
        return {{words.x, words.y, words.z, words.w}};
    }
    Load16<Element> load = {};
#pragma unroll
    for (int i = 0; i < SIZE; i++, from += m.col_stride)
        if (i < place.length)
            load.words[i * 4 / SIZE] |= static_cast<uint32_t>(__ldg(from)) << i * 128 / SIZE % 32;
    return load;
}

// A thread's way through the 16-byte loads of [rows, cols], in row-major order. It divides only to
// start.
template <class Element>
class Walk {
public:
    // The thread takes 16-byte loads first, first + stride, ...; if not `active`, none.
    __device__ Walk(int rows, int cols, int first, int stride, bool active = true)
        : rows_(active ? rows : 0), cols_(cols), span_(round_up(max(cols, 1), SIZE)),
          stride_(stride), left_(rows * (round_up(cols, SIZE) / SIZE) - (first - lane())) {
        const int a_row = span_ / SIZE;
        row_ = first / a_row;
        col_ = first % a_row * SIZE;
        row_step_ = stride / a_row;
        col_step_ = stride % a_row * SIZE;
    }

    // Calls visit(fetch(place), place), with IN_FLIGHT fetches ahead of their visits. A warp's
    // lanes make their calls together, so some places are empty.
    template <int IN_FLIGHT, class Fetch, class Visit>
    __device__ void each(Fetch fetch, Visit visit) {
#pragma unroll 1
        for (; left_ > 0; left_ -= IN_FLIGHT * stride_) {
            Place places[IN_FLIGHT];
            decltype(fetch(Place{})) fetched[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                places[i] = next();
                fetched[i] = fetch(places[i]);
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                visit(fetched[i], places[i]);
        }
    }

private:
    static constexpr int SIZE = Load16<Element>::SIZE;

    __device__ Place next() {
        const Place place = {row_, col_, row_ < rows_ ? min(cols_ - col_, SIZE) : 0};
        const bool wraps = col_ >= span_ - col_step_;
        row_ += row_step_ + wraps;
        col_ += col_step_ - (wraps ? span_ : 0);
        return place;
    }

    int rows_, cols_, span_; // a span is a row's 16-byte loads, in values
    int stride_, left_;      // in 16-byte loads; those left are counted from the warp's first lane
    int row_, col_, row_step_, col_step_;
};

// The whole grid calls visit(16-byte load, length) for the 16-byte loads of x. Each 16-byte load
// that a thread has in flight is 16 KiB a multiprocessor, and an H100's memory needs about 20 to
// stay busy.
template <class Element, int IN_FLIGHT, class Visit>
__device__ void for_each_load16(const mgpu_matrix &x, Visit visit) {
    Walk<Element> walk(x.rows, x.cols, blockIdx.x * COUNT_THREADS + threadIdx.x,
                       gridDim.x * COUNT_THREADS);
    walk.template each<IN_FLIGHT>([&](Place place) { return load16<Element>(x, place); },
                                  [&](const Load16<Element> &load, Place place) {
                                      if (place.length > 0)
                                          visit(load, place.length);
                                  });
}

// The blocks that share [rows, cols] of a type. One block needs no clearing or adding up around it,
// so it takes as much as it reads in the time of those launches.
inline unsigned counting_blocks(mgpu_dtype type, int64_t rows, int64_t cols, int most) {
    constexpr int LEAST_LOADS = 4 * COUNT_THREADS; // a block
    const int64_t loads = rows * ceil_div(cols, type == MGPU_BF16 ? 8 : 4);
    return loads <= 2 * LEAST_LOADS ? 1 : blocks_for(loads, LEAST_LOADS, most);
}

} // namespace mgpu
