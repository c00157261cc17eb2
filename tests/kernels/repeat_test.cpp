// The same call gives the same bits: again, and on any number of CPU threads.
#include "tests/kernels/cases.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

// Every result of a step of one layer, with all the sums that a device may split.
std::vector<Table> results_of_a_step(const Device &device, int64_t rows, int64_t in, int64_t out) {
    Random random(5);
    const Input x(device, random.uniform(rows, in));
    const Input labels(device, random.integers(rows, 1, out), {MGPU_I32});
    const Output w(device, random.uniform(in, out)), m(device, Table(in, out));
    const Output v(device, Table(in, out)), dw(device, in, out), db(device, 1, out);
    const Output y(device, rows, out), p(device, rows, out), dx(device, rows, in);
    const Buffer<mgpu_loss_sums> sums(device, {{}}, Role::output);

    auto dense = defaults(mgpu_dense_options_init);
    auto loss = defaults(mgpu_loss_options_init);
    ok(mgpu_dense_scratch_size(device, rows, in, out, &dense.scratch_bytes));
    ok(mgpu_loss_scratch_size(device, &loss.scratch_bytes));
    const Memory scratch(device, std::max(dense.scratch_bytes, loss.scratch_bytes));
    dense.scratch = loss.scratch = scratch.data();
    loss.gradient = y;

    ok(mgpu_dense_forward(device, x, w, nullptr, y, &dense));
    ok(mgpu_softmax(device, y, p));
    ok(mgpu_loss(device, y, labels, sums.data(), &loss));
    ok(mgpu_dense_backward_input(device, y, w, dx, &dense));
    ok(mgpu_dense_backward_weights(device, x, y, dw, db.floats(), &dense));
    ok(mgpu_optimizer_update(device,
                             {in * out, w.floats(), dw.floats(), m.floats(), v.floats(), nullptr},
                             0, nullptr, nullptr));
    return {p.read(), y.read(), {{sums.read()[0].loss}}, dx.read(), dw.read(), db.read(), w.read()};
}

class Repeats : public BackendTest {};
MGPU_TEST_ON(backends, Repeats);

TEST_P(Repeats, OnAnotherHandleOfTheDevice) {
    EXPECT_TRUE(same_bits(results_of_a_step(device, 2053, 13, 10),
                          results_of_a_step(Device(GetParam()), 2053, 13, 10)));
}

class Threads : public BackendTest {};
MGPU_TEST_ON(cpu_backends, Threads);

TEST_P(Threads, DoNotChangeTheBits) {
    const int64_t shapes[][3] = {{64, 784, 64}, {4099, 32, 8}, {263, 277, 281}, {3, 5, 20011}};
    for (const auto &[rows, in, out] : shapes) {
        const auto expected = results_of_a_step(Device(GetParam(), 1), rows, in, out);
        for (int threads : {2, 3, 8})
            EXPECT_TRUE(
                same_bits(results_of_a_step(Device(GetParam(), threads), rows, in, out), expected))
                << threads << " threads, " << rows << " rows";
    }
}

} // namespace
} // namespace mgpu_test
