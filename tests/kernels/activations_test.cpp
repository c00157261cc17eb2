// Each activation's own arithmetic, over all the floats' range, against float64.
#include <cfenv>
#include <cfloat>

#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

// Close steps up to where every curve is straight, and then every magnitude. A row is not whole
// vectors.
Table sweep() {
    std::vector<double> points = {0, FLT_MAX};
    for (int i = 1; i < 4000; i++)
        points.push_back(i / 200.0);
    for (int i = -100 * 4; i < 128 * 4; i++)
        points.push_back(std::exp2(i / 4.0));
    return tabulate(2, static_cast<int64_t>(points.size()), [&](int64_t r, int64_t c) {
        return static_cast<float>(r ? -points[c] : points[c]);
    });
}

// As a Fortran program built with -ffpe-trap=invalid,zero,overflow makes a call.
mgpu_status with_traps(const Device &device, const std::function<mgpu_status()> &call) {
    const int traps = device.is_gpu() ? 0 : FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(traps);
    const mgpu_status status = call();
    fedisableexcept(traps);
    EXPECT_EQ(std::fetestexcept(traps), 0);
    return status;
}

class Activations : public BackendTest {
protected:
    void on_each(const std::function<void()> &check) {
        options.leaky_slope = 0.3f;
        options.alpha = 0.5f;
        for (int number = 0; number <= MGPU_ACTIVATION_MISH; number++) {
            const auto activation = static_cast<mgpu_activation>(number);
            SCOPED_TRACE(testing::Message() << "activation " << activation);
            options.activation = activation;
            check();
        }
    }

    // SELU overflows just below the largest float. The sine is promised up to 2^40.
    Table within_range(Table z) const {
        const double limit = options.activation == MGPU_ACTIVATION_SIN    ? 0x1p40
                             : options.activation == MGPU_ACTIVATION_SELU ? 0x1p127
                                                                          : FLT_MAX;
        for (double &value : z.values)
            value = std::clamp(value, -limit, limit);
        return z;
    }

    Table forward(const Table &z, const float *bias = nullptr) {
        const Output y(device, z);
        ok(with_traps(device,
                      [&] { return mgpu_activation_forward(device, y, bias, y, &options); }));
        return y.read();
    }

    Table slopes(const Table &z) {
        const Input saved(device, float64::needs_input(options.activation) ? z : forward(z));
        const Output dx(device, Table(z.rows, z.cols, 1));
        ok(with_traps(device,
                      [&] { return mgpu_activation_backward(device, saved, dx, dx, &options); }));
        return dx.read();
    }

    mgpu_activation_options options = defaults(mgpu_activation_options_init);
};
MGPU_TEST_ON(backends, Activations);

// Far down a tail, the rounding of an exponent of up to 88 shows in the result.
TEST_P(Activations, MatchFloat64AtEveryMagnitude) {
    const Input zeros(device, Table(1, sweep().cols));
    on_each([&] {
        const Table z = within_range(sweep());
        const Table y = forward(z), expected = float64::activate(z, options);
        EXPECT_TRUE(close(y, expected, 1e-8, 1e-6));
        EXPECT_TRUE(close(y, expected, 1e-35, 2e-5));
        EXPECT_TRUE(close(forward(z, zeros.floats()), y, 0, 0));
    });
}

TEST_P(Activations, SlopesMatchFloat64AtEveryMagnitude) {
    on_each([&] {
        const Table z = within_range(sweep()), ones(z.rows, z.cols, 1);
        const Table expected =
            float64::activation_gradient(float64::saved(z, options), ones, options);
        EXPECT_TRUE(close(slopes(z), expected, 1e-6, 1e-6));
    });
}

// The steps are sixteenths of an odd number, which keeps them off the corners.
TEST_P(Activations, SlopesMatchFiniteDifferences) {
    const Table z = tabulate(1, 101, [](int64_t, int64_t c) { return (2.0 * c - 101) / 16; });
    const Table step(1, z.cols, 1.0 / 64);
    on_each([&] {
        const Table near = forward(z + step) - forward(z - step),
                    far = forward(z + step * 2) - forward(z - step * 2);
        EXPECT_TRUE(close(slopes(z), (near * 8 - far) * (64.0 / 12), 1e-4, 0));
    });
}

TEST_P(Activations, StayWithinTheirLimitsAndReachThem) {
    for (auto [activation, low] :
         {std::pair{MGPU_ACTIVATION_TANH, -1.0}, {MGPU_ACTIVATION_SIGMOID, 0.0}}) {
        options.activation = activation;
        const std::vector<double> y = forward(sweep()).values;
        EXPECT_EQ(*std::min_element(y.begin(), y.end()), low);
        EXPECT_EQ(*std::max_element(y.begin(), y.end()), 1);
        const Table far = {{-INFINITY, -100, 100, INFINITY}};
        EXPECT_TRUE(close(forward(far), {{low, low, 1, 1}}, 0, 0));
        EXPECT_TRUE(close(slopes(far), Table(1, 4), 0, 0));
    }
}

TEST_P(Activations, PassNaNOn) {
    const Table nans(2, 19, NAN);
    const Input zeros(device, Table(1, nans.cols));
    on_each([&] {
        EXPECT_TRUE(close(forward(nans), nans));
        EXPECT_TRUE(close(forward(nans, zeros.floats()), nans));
    });
}

TEST_P(Activations, LeakyReluTakesAnySlopeFromZeroToOne) {
    options.activation = MGPU_ACTIVATION_LEAKY_RELU;
    EXPECT_TRUE(close(forward({{-200, 3}}), {{-2, 3}}));
    for (double slope : {0, 1}) {
        options.leaky_slope = static_cast<float>(slope);
        EXPECT_TRUE(close(forward({{-2, 3}}), {{-2 * slope, 3}}, 0, 0));
        EXPECT_TRUE(close(slopes({{-2, 0, 3}}), {{slope, slope, 1}}, 0, 0));
    }
}

} // namespace
} // namespace mgpu_test
