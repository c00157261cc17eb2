// Threads that find a CPU device busy, and predict on its spares.
#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

extern "C" {
#include "host/device/backend.h"
}
#include "tests/model/host_array.h"
#include "tests/support/assertions.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

Table three_outputs(mgpu_model *model, const Table &x) {
    const HostArray y(Table(x.rows, 3), MGPU_F64, false);
    ok(mgpu_model_predict(model, HostArray(x, MGPU_F64, true), y));
    return y.read();
}

// Whether another thread's prediction ends while this one has the device. Its bits count either
// way.
bool predicts_while_busy(mgpu_device *device, mgpu_model *model, const Table &x,
                         std::chrono::milliseconds patience) {
    const Table expected = three_outputs(model, x);
    pthread_mutex_lock(&device->predict_lock);
    auto outputs = std::async(std::launch::async, [&] { return three_outputs(model, x); });
    const bool ended = outputs.wait_for(patience) == std::future_status::ready;
    pthread_mutex_unlock(&device->predict_lock);
    EXPECT_TRUE(same_bits(outputs.get(), expected));
    return ended;
}

class BusyDevice : public BackendTest {
protected:
    static constexpr std::chrono::milliseconds ample{60000}, brief{100};
    Random random{test_seed()};
    const Table x = random.uniform(19, 5);
};
MGPU_TEST_ON(cpu_backends, BusyDevice);

TEST_P(BusyDevice, KeepsNoCallerWaiting) {
    for (const char *layers : {"7", "300,200"}) {
        const Model model(device, 5, 3, model_options(layers));
        const int64_t used = mgpu_device_memory(device)->used;
        EXPECT_TRUE(predicts_while_busy(device, model, x, ample));
        model.randomize_biases(random);
        EXPECT_TRUE(predicts_while_busy(device, model, x, ample));
        EXPECT_EQ(mgpu_device_memory(device)->used, used);
    }
}

TEST_P(BusyDevice, CallsAUsersLayerOnOneThreadAtATime) {
    auto type = defaults(mgpu_layer_type_init);
    type.name = "ones";
    type.forward = [](void *, const mgpu_layer_call *call) {
        const mgpu_matrix &y = call->y;
        for (int64_t row = 0; row < y.rows; row++)
            std::fill_n(static_cast<float *>(y.data) + row * y.row_stride, y.cols, 1.0f);
        return MGPU_OK;
    };
    auto options = model_options("7,ones");
    options.layer_types = &type;
    EXPECT_FALSE(predicts_while_busy(device, Model(device, 5, 3, options), x, brief));
}

TEST_P(BusyDevice, LendsOnlyWhatItLeavesOfItsCap) {
    const Device capped(GetParam(), [](mgpu_device_options &o) { o.memory_limit = 8 << 20; });
    const Model model(capped, 5, 3, model_options("7"));
    EXPECT_TRUE(predicts_while_busy(capped, model, x, ample));
    const mgpu_memory_use *use = mgpu_device_memory(capped);
    void *rest = nullptr;
    ok(mgpu_device_alloc(capped, use->cap - use->used - 1024, &rest));
    EXPECT_FALSE(predicts_while_busy(capped, model, x, brief));
    mgpu_device_free(capped, rest);
    EXPECT_TRUE(predicts_while_busy(capped, model, x, ample));
}

TEST_P(BusyDevice, ServesManyThreadsAndModelsUnderAnyCap) {
    for (const int64_t cap : {0, 3 << 20}) {
        const Device shared(GetParam(), [=](mgpu_device_options &o) {
            o.threads = 3;
            o.memory_limit = cap;
        });
        auto options = model_options("300,200");
        options.inference_batch_size = 128;
        const Model wide(shared, 5, 3, options), narrow(shared, 5, 3, model_options("7"));
        const Table of_wide = three_outputs(wide, x), of_narrow = three_outputs(narrow, x);
        const auto predict = [&] {
            for (int call = 0; call < 50; call++) {
                ASSERT_TRUE(same_bits(three_outputs(wide, x), of_wide));
                ASSERT_TRUE(same_bits(three_outputs(narrow, x), of_narrow));
            }
        };
        std::vector<std::thread> threads(6);
        for (std::thread &thread : threads)
            thread = std::thread(predict);
        for (std::thread &thread : threads)
            thread.join();
    }
}

} // namespace
} // namespace mgpu_test
