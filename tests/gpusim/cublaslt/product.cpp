// The arithmetic: plain loops in fp32. Where NVIDIA leaves a choice open, this takes the one that
// is worst for the caller.
#include "cublaslt/standin.h"
#include "runtime/library_reals.h"

#include <cstring>

namespace gpusim::lt {
namespace {

float load(const uint8_t *array, const Layout &layout, int64_t at) {
    return load_real(array, layout.type == CUDA_R_16BF, at);
}

void store(uint8_t *array, const Layout &layout, int64_t at, float value) {
    store_real(array, layout.type == CUDA_R_16BF, at, value);
}

// op(matrix), as packed columns of floats.
std::vector<float> unpack(const uint8_t *array, const Layout &layout, int32_t transpose) {
    std::vector<float> values(layout.rows * layout.cols);
    for (int64_t col = 0; col < layout.cols; col++)
        for (int64_t row = 0; row < layout.rows; row++)
            values[transpose == CUBLAS_OP_N ? col * layout.rows + row : row * layout.cols + col] =
                load(array, layout, col * layout.ld + row);
    return values;
}

bool uses_tf32(const Problem &p) {
    return p.operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && tf32_is_allowed();
}

// It is overwritten whatever beta is.
void write_bias_gradient(const Problem &p, bool of_a, const std::vector<float> &factor,
                         uint8_t *vector) {
    const int64_t m = p.m(), k = p.k();
    for (int64_t i = 0; i < (of_a ? m : p.n()); i++) {
        float sum = 0;
        for (int64_t term = 0; term < k; term++)
            sum += factor[of_a ? term * m + i : i * k + term];
        store(vector, p.d, i, sum);
    }
}

// ReLU turns NaN into 0, as a maximum does. The mask's padding is all ones.
void finish_column(const Problem &p, int64_t j, const std::vector<float> &column,
                   const Arrays &arrays) {
    const Epilogue &e = epilogue_of(p);
    const int64_t mask_bytes = p.operation.mask_ld / 8;
    uint8_t *mask = e.mask == Epilogue::NoMask ? nullptr : arrays.mask + j * mask_bytes;
    if (e.mask == Epilogue::WritesMask)
        memset(mask, 0xff, mask_bytes);
    for (int64_t i = 0; i < p.m(); i++) {
        float value = column[i];
        if (e.vector == Epilogue::Bias)
            value += load(arrays.vector, p.d, i);
        const bool passes =
            e.mask == Epilogue::ReadsMask ? mask[i / 8] >> i % 8 & 1 : !e.relu || value > 0;
        if (e.mask == Epilogue::WritesMask && !passes)
            mask[i / 8] &= ~(1 << i % 8);
        store(arrays.d, p.d, j * p.d.ld + i, passes ? value : 0);
    }
}

} // namespace

void compute(const Problem &p, SumOrder order, float alpha, float beta, const Arrays &arrays) {
    std::vector<float> a = unpack(arrays.a, p.a, p.operation.transpose_a);
    std::vector<float> b = unpack(arrays.b, p.b, p.operation.transpose_b);
    if (uses_tf32(p))
        for (std::vector<float> *factor : {&a, &b})
            for (float &value : *factor)
                value = to_tf32(value);
    const Epilogue::Vector vector = epilogue_of(p).vector;
    if (vector == Epilogue::SumOfA || vector == Epilogue::SumOfB)
        write_bias_gradient(p, vector == Epilogue::SumOfA, vector == Epilogue::SumOfA ? a : b,
                            arrays.vector);

    const int64_t m = p.m(), k = p.k();
    for (int64_t j = 0; j < p.n(); j++) {
        std::vector<float> column(m);
        const int64_t first = order.first_term + (order.splits_k ? p.n() + j : 0);
        for (int64_t step = 0; step < k; step++) {
            const int64_t term = (first + step) % k;
            const float factor = b[j * k + term];
            for (int64_t i = 0; i < m; i++)
                column[i] += a[term * m + i] * factor;
        }
        for (int64_t i = 0; i < m; i++)
            column[i] =
                alpha * column[i] + (arrays.c ? beta * load(arrays.c, p.c, j * p.c.ld + i) : 0);
        finish_column(p, j, column, arrays);
    }
}

} // namespace gpusim::lt
