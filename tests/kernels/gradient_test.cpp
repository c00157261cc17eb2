// Each backward operation against finite differences of the library's own forward one.
#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

// A power of two, so that x + h is a float. Rounding in a float loss, divided by it, is 1e-5.
constexpr double nudge = 1.0 / 64, difference_tolerance = 1e-4;

class Gradients : public BackendTest {
protected:
    // Eighths, whose sums of products are exact. A bias of an odd 128th then keeps each of them off
    // the ReLU's corner, by more than a step of 1/1024 can move it.
    Table eighths(int64_t rows, int64_t cols) {
        return (random.integers(rows, cols, 17) - Table(1, cols, 8)) * 0.125;
    }

    Table layer(const Table &x, const Table &w, const Table &b) {
        auto options = defaults(mgpu_dense_options_init);
        options.activation = &after;
        const Input bias(device, b);
        const Output y(device, x.rows, w.cols);
        ok(mgpu_dense_forward(device, Input(device, x), Input(device, w), bias.floats(), y,
                              &options));
        return y.read();
    }

    double mean_loss(mgpu_loss_options options, const Table &z, const Input &targets) {
        const Buffer<mgpu_loss_sums> sums(device, {{}}, Role::output);
        ok(mgpu_loss(device, Input(device, z), targets, sums.data(), &options));
        return sums.read()[0].loss / static_cast<double>(z.rows);
    }

    Random random{11};
    mgpu_activation_options after = defaults(mgpu_activation_options_init);
};
MGPU_TEST_ON(backends, Gradients);

TEST_P(Gradients, OfADenseLayerThroughReluAndDropout) {
    after.dropout_keep_prob = 0.5;
    for (auto activation : {MGPU_ACTIVATION_NONE, MGPU_ACTIVATION_RELU}) {
        after.activation = activation;
        const Table x = eighths(5, 3), w = eighths(3, 6), dy = eighths(5, 6);
        const Table b = eighths(1, 6) + Table(1, 6, 1.0 / 128);
        const Output dz(device, 5, 6), dx(device, 5, 3), dw(device, 3, 6), db(device, 1, 6);
        ok(mgpu_activation_backward(device, Input(device, layer(x, w, b)), Input(device, dy), dz,
                                    &after));
        ok(mgpu_dense_backward_input(device, dz, Input(device, w), dx, nullptr));
        ok(mgpu_dense_backward_weights(device, Input(device, x), dz, dw, db.floats(), nullptr));

        const auto by_x = [&](const Table &moved) { return sum(layer(moved, w, b) * dy); };
        const auto by_w = [&](const Table &moved) { return sum(layer(x, moved, b) * dy); };
        const auto by_b = [&](const Table &moved) { return sum(layer(x, w, moved) * dy); };
        EXPECT_TRUE(close(dx.read(), float64::differences(by_x, x, 1.0 / 1024)));
        EXPECT_TRUE(close(dw.read(), float64::differences(by_w, w, 1.0 / 1024)));
        EXPECT_TRUE(close(db.read(), float64::differences(by_b, b, 1.0 / 1024)));
    }
}

TEST_P(Gradients, OfEachLoss) {
    for (mgpu_loss_kind kind : float64::losses) {
        // Sixteenths keep the errors off the corners of L1 and Huber.
        const Table z = eighths(3, 5) * 2,
                    values = random.integers(3, 5, 8) * 0.125 + Table(1, 5, 1.0 / 16);
        const Input targets = float64::takes_labels(kind)
                                  ? Input(device, {{4}, {0}, {2}}, {MGPU_U8})
                                  : Input(device, values);
        const Output dz(device, 3, 5);
        auto options = defaults(mgpu_loss_options_init);
        options.kind = kind;
        const auto by_z = [&](const Table &moved) { return mean_loss(options, moved, targets); };
        const Table expected = float64::differences(by_z, z, nudge);
        options.gradient = dz;
        mean_loss(options, z, targets);
        EXPECT_TRUE(close(dz.read(), expected, difference_tolerance, 0)) << kind;
    }
}

} // namespace
} // namespace mgpu_test
