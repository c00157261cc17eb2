// Convolutions and pooling under one dense layer, by plain loops in float64.
#ifndef MGPU_TESTS_NETWORK_WINDOWS_H
#define MGPU_TESTS_NETWORK_WINDOWS_H

#include <cmath>

#include "tests/support/training.h"

namespace mgpu_test {

struct Window {
    int64_t filters; // 0 for pooling
    int64_t size, stride;
    bool valid = true;

    int64_t pad() const { return valid ? 0 : size / 2; }

    std::string word() const {
        const std::string rest = std::to_string(size) + "s" + std::to_string(stride);
        return filters ? "conv" + std::to_string(filters) + "k" + rest + (valid ? "v" : "")
                       : "pool" + rest;
    }

    mgpu_image_shape output(mgpu_image_shape in) const {
        return {(in.height + 2 * pad() - size) / stride + 1,
                (in.width + 2 * pad() - size) / stride + 1, filters ? int(filters) : in.channels};
    }

    // visit(pixel of the output, place in the window, element of the input), but for the padding.
    void walk(mgpu_image_shape in,
              const std::function<void(int64_t, int64_t, int64_t)> &visit) const {
        const mgpu_image_shape out = output(in);
        for (int64_t pixel = 0; pixel < out.height * out.width; pixel++)
            for (int64_t k = 0; k < size * size; k++) {
                const int64_t y = pixel / out.width * stride - pad() + k / size;
                const int64_t x = pixel % out.width * stride - pad() + k % size;
                if (y >= 0 && y < in.height && x >= 0 && x < in.width)
                    for (int64_t c = 0; c < in.channels; c++)
                        visit(pixel, k * in.channels + c, (y * in.width + x) * in.channels + c);
            }
    }
};

inline int64_t values_of(mgpu_image_shape image) {
    return image.height * image.width * image.channels;
}

// The outputs, and the gradients of the sum of dy times them.
struct Passes {
    Table y, dx;
    Parameters gradients;
};

// With ReLU after each convolution.
struct WindowNetwork {
    mgpu_image_shape image;
    std::vector<Window> windows;

    std::string words() const {
        std::string all;
        for (const Window &w : windows)
            all += (all.empty() ? "" : ",") + w.word();
        return all;
    }

    // From window i on, which takes x of that shape and has the parameters from `first`.
    Passes run(const Parameters &p, const Table &x, const Table &dy, size_t i, size_t first,
               mgpu_image_shape in) const {
        if (i < windows.size())
            return windows[i].filters ? convolve(p, x, dy, i, first, in)
                                      : pool(p, x, dy, i, first, in);
        Passes result = {product(x, p[first]) + p[first + 1], product(dy, transposed(p[first])), p};
        result.gradients[first] = product(transposed(x), dy);
        result.gradients[first + 1] = column_sums(dy);
        return result;
    }

    Passes run(const Parameters &p, const Table &x, const Table &dy) const {
        return run(p, x, dy, 0, 0, image);
    }

private:
    Passes convolve(const Parameters &p, const Table &x, const Table &dy, size_t i, size_t first,
                    mgpu_image_shape in) const {
        const Window &w = windows[i];
        const mgpu_image_shape out = w.output(in);
        const int64_t pixels = out.height * out.width;
        Table patches(x.rows * pixels, p[first].rows);
        w.walk(in, [&](int64_t pixel, int64_t k, int64_t at) {
            for (int64_t r = 0; r < x.rows; r++)
                patches(r * pixels + pixel, k) = x(r, at);
        });
        const Table z = product(patches, p[first]) + p[first + 1];
        const Table y = tabulate(x.rows, values_of(out), [&](int64_t r, int64_t c) {
            return std::max(z.values[r * values_of(out) + c], 0.0);
        });
        Passes result = run(p, y, dy, i + 1, first + 2, out);
        const Table dz = tabulate(z.rows, z.cols, [&](int64_t r, int64_t c) {
            return z(r, c) > 0 ? result.dx.values[r * z.cols + c] : 0;
        });
        result.gradients[first] = product(transposed(patches), dz);
        result.gradients[first + 1] = column_sums(dz);
        patches = product(dz, transposed(p[first]));
        result.dx = Table(x.rows, x.cols);
        w.walk(in, [&](int64_t pixel, int64_t k, int64_t at) {
            for (int64_t r = 0; r < x.rows; r++)
                result.dx(r, at) += patches(r * pixels + pixel, k);
        });
        return result;
    }

    Passes pool(const Parameters &p, const Table &x, const Table &dy, size_t i, size_t first,
                mgpu_image_shape in) const {
        const mgpu_image_shape out = windows[i].output(in);
        Table y(x.rows, values_of(out), -INFINITY), source = y, dx(x.rows, x.cols);
        windows[i].walk(in, [&](int64_t pixel, int64_t k, int64_t at) {
            const int64_t to = pixel * in.channels + k % in.channels;
            for (int64_t r = 0; r < x.rows; r++)
                if (x(r, at) > y(r, to))
                    y(r, to) = x(r, at), source(r, to) = double(at);
        });
        Passes result = run(p, y, dy, i + 1, first, out);
        for (int64_t r = 0; r < y.rows; r++)
            for (int64_t c = 0; c < y.cols; c++)
                dx(r, int64_t(source(r, c))) += result.dx(r, c);
        result.dx = dx;
        return result;
    }
};

} // namespace mgpu_test
#endif
