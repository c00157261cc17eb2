// Montages and pixels, against TensorFlow's results and plain loops.
#include <algorithm>

#include "mgpu/statistics.h"
#include "tests/kernels/cases.h"
#include "tests/support/reference.h"

namespace mgpu_test {
namespace {

mgpu_image_shape image_shape_of(const std::vector<int64_t> &sizes) {
    return {sizes.at(1), sizes.at(2), static_cast<int>(sizes.at(3))};
}

int64_t values_in(mgpu_image_shape shape) {
    return shape.height * shape.width * shape.channels;
}

Table pixels_plainly(const Table &images, int channels) {
    Table bytes = images;
    for (int64_t r = 0; r < images.rows; r++) {
        const auto is_finite = [&](int64_t c) {
            const double *pixel = &images.values[r * images.cols + c / channels * channels];
            return std::all_of(pixel, pixel + channels, [](double x) { return std::isfinite(x); });
        };
        double least = 0, greatest = 0;
        for (int64_t c = 0; c < images.cols; c++)
            if (is_finite(c) && std::isnormal(static_cast<float>(images(r, c)))) {
                least = std::min(least, images(r, c));
                greatest = std::max(greatest, images(r, c));
            }
        const auto m = static_cast<float>(std::max(-least, greatest));
        const float scale = m < 1e-6f ? 0 : (least < 0 ? 127.0f : 255.0f) / m;
        const float offset = least < 0 ? 128 : 0, red[] = {255, 0, 0, 255};
        for (int64_t c = 0; c < images.cols; c++)
            bytes(r, c) =
                is_finite(c) ? std::trunc(std::fma(static_cast<float>(images(r, c)), scale, offset))
                             : red[c % channels];
    }
    return bytes;
}

// Each image is signed or not, on its own scale, and perhaps has special values.
Table awkward_images(Random &random, int64_t count, int64_t size) {
    const double special[] = {-0.0, -1e-39, NAN, INFINITY, -INFINITY};
    const double scales[] = {1, 1, 1000, 1e38, 2e-6, 1e-7, 0};
    Table images = random.uniform(count, size);
    for (int64_t r = 0; r < count; r++) {
        const bool is_signed = random.coin(), has_special = random.coin();
        const double scale = scales[random.below(std::size(scales))];
        for (int64_t c = 0; c < size; c++)
            images(r, c) = has_special && random.below(9) == 0
                               ? special[random.below(std::size(special))]
                               : scale * (is_signed ? images(r, c) : std::fabs(images(r, c)));
    }
    return images;
}

class Images : public PropertyTest {
protected:
    Table pixels_of(mgpu_matrix images, int channels, Layout layout = {MGPU_U8}) {
        const Output pixels(device, Table(images.rows, images.cols, 77), layout);
        ok(mgpu_image_pixels(device, images, channels, pixels));
        return pixels.read();
    }

    static mgpu_dtype image_type(Random &random) {
        return static_cast<mgpu_dtype>(random.pick({MGPU_F32, MGPU_F32, MGPU_BF16, MGPU_U8}));
    }
};
MGPU_TEST_ON(backends, Images);

TEST_P(Images, MontageMatchesTensorFlow) {
    const Reference file("ops/montage");
    for (const std::string &id : file.cases()) {
        const mgpu_image_shape shape = image_shape_of(file.shapes.at(id + ".images"));
        const Input images(device, reshaped(file.tensors.at(id + ".images"), values_in(shape)));
        const std::vector<double> &grid = file.tensors.at(id + ".grid").values;
        const auto down = static_cast<int64_t>(grid[0]), across = static_cast<int64_t>(grid[1]);
        const Output montage(device, down * shape.height, across * shape.width * shape.channels);
        ok(mgpu_montage(device, images, shape, down, across, montage));
        EXPECT_EQ(montage.read().values, file.tensors.at(id + ".montage").values) << id;
    }
}

TEST_P(Images, PixelsMatchTensorFlow) {
    const Reference file("ops/image");
    for (const std::string &id : file.cases()) {
        const mgpu_image_shape shape = image_shape_of(file.shapes.at(id + ".x"));
        const Input images(device, reshaped(file.tensors.at(id + ".x"), values_in(shape)));
        EXPECT_EQ(pixels_of(images, shape.channels).values, file.tensors.at(id + ".pixels").values)
            << id;
    }
}

TEST_P(Images, MontageOfAnyTypeAndLayout) {
    trials(48, [&](Random &random) {
        const mgpu_image_shape shape = {random.pick({0, 1, 2, 5, 7}), random.pick({1, 2, 3, 8, 28}),
                                        static_cast<int>(random.pick({1, 1, 3, 4}))};
        const int64_t down = random.pick({1, 2, 3}), across = random.pick({0, 1, 2, 3, 5, 16});
        const int64_t count = down * across + random.below(2), size = values_in(shape);
        const int64_t line = shape.width * shape.channels;
        const mgpu_dtype type = image_type(random);
        const Table values = random.integers(count, size, 256);
        const Table expected =
            tabulate(down * shape.height, across * line, [&](int64_t r, int64_t c) {
                return values(r / shape.height * across + c / line,
                              r % shape.height * line + c % line);
            });
        const Input images(device, values, random_strides(random, count, size, type));
        const Output montage(device, Table(expected.rows, expected.cols, 77),
                             random_layout(random, expected.cols, type));
        ok(mgpu_montage(device, images, shape, down, across, montage));
        EXPECT_TRUE(same_bits(montage.read(), expected));
    });
}

TEST_P(Images, PixelsOfAnyTypeAndLayout) {
    trials(48, [&](Random &random) {
        const auto channels = static_cast<int>(random.pick({1, 3, 4}));
        const int64_t count = random.pick({0, 1, 2, 5});
        const int64_t size = channels * (random.below(6) == 0 ? 1301 : awkward_size(random));
        const mgpu_dtype type = image_type(random);
        const Table values = type == MGPU_U8 ? random.integers(count, size, 256)
                                             : as_stored(awkward_images(random, count, size), type);
        const Input images(device, values, random_strides(random, count, size, type));
        EXPECT_TRUE(close(pixels_of(images, channels, random_layout(random, size, MGPU_U8)),
                          type == MGPU_U8 ? values : pixels_plainly(images.read(), channels), 0,
                          0));
    });
}

// More than a block can keep, and enough for a CPU's threads to share. The last pixels set the
// scale.
TEST_P(Images, PixelsOfALargeImage) {
    Table image = Random(4).integers(1, 3 * (device.is_gpu() ? 20001 : 90001), 100);
    image.values.insert(image.values.end(), {1e9, NAN, 0, 5, -150, 7});
    image.cols += 6;
    EXPECT_TRUE(close(pixels_of(Input(device, image), 3), pixels_plainly(image, 3), 0, 0));
}

TEST_P(Images, RefuseBadArgumentsAndWriteNothing) {
    const Input images(device, Table(5, 12));
    const Output montage(device, 4, 12), bytes(device, Table(5, 12, 77), {MGPU_U8});
    const auto tile = [&](mgpu_image_shape shape, int64_t down, int64_t across, mgpu_matrix to) {
        return mgpu_montage(device, images, shape, down, across, to);
    };
    EXPECT_TRUE(refused(tile({2, 2, 3}, 2, 3, montage), "5 images are too few"));
    EXPECT_TRUE(refused(tile({2, 2, 3}, 1LL << 40, 1LL << 40, montage), "5 images are too few"));
    EXPECT_TRUE(refused(tile({2, 2, 3}, -2, -2, montage), "down is negative"));
    EXPECT_TRUE(refused(tile({2, 3, 2}, 2, 2, montage), "channels is 2"));
    EXPECT_TRUE(refused(tile({2, 2, 4}, 2, 2, montage), "images has 12 columns"));
    EXPECT_TRUE(refused(tile({2, 2, 3}, 1, 2, montage), "must have the shape [2, 12]"));
    EXPECT_TRUE(refused(tile({1, 4, 3}, 5, 1, bytes), "montage is MGPU_U8"));
    EXPECT_TRUE(refused(mgpu_image_pixels(device, images, 0, bytes), "channels is 0"));
    EXPECT_TRUE(refused(mgpu_image_pixels(device, Input(device, Table(5, 7)), 3, bytes),
                        "no whole number of pixels"));
    EXPECT_TRUE(refused(mgpu_image_pixels(device, montage, 3, montage), "pixels is MGPU_F32"));
    EXPECT_TRUE(close(montage.read(), Table(4, 12, NAN)));
    EXPECT_TRUE(same_bits(bytes.read(), Table(5, 12, 77)));
}

} // namespace
} // namespace mgpu_test
