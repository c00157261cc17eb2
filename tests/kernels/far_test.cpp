// Index arithmetic past 2^31 and 2^32 elements, on every back end. Each job runs on packed arrays,
// which the other tests hold to float64, and then on rows that are far apart. It must give the
// same bits.
#include <list>

extern "C" {
#include "host/data/dataset.h"
}
#include "kernels/random.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/sparse.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

// A job's arrays. Far ones share one piece of memory: their rows start at multiples of BAND, and
// each has its own slice of every band.
class Placed {
public:
    static constexpr int64_t SLICE = 1 << 14, BAND = 16 * SLICE, MOST_ROWS = 128;

    // With no `far` memory the arrays are packed.
    Placed(const Device &device, char *far, int64_t reach)
        : device_(device), far_(far), reach_(reach) {}

    // The last row starts at least `reach` floats, or as many smaller elements, after the first.
    mgpu_matrix put(const Table &values, mgpu_dtype type = MGPU_F32) {
        const int64_t slice = SLICE * static_cast<int64_t>(arrays_.size());
        const mgpu_matrix packed = arrays_.emplace_back(device_, values, Layout{type});
        if (!far_)
            return packed;
        if (slice >= BAND || values.rows > MOST_ROWS || values.cols * size_of(type) > SLICE)
            throw std::logic_error("the far memory has no room for this array");
        const int64_t reach = type == MGPU_F64 ? reach_ / 2 : reach_;
        const int64_t ld = (reach / BAND / std::max<int64_t>(values.rows - 1, 1) + 1) * BAND;
        far_arrays_.push_back(
            mgpu_matrix_strided(far_ + slice, type, packed.rows, packed.cols, ld));
        copy(far_arrays_.back(), packed);
        return far_arrays_.back();
    }

    mgpu_matrix any(int64_t rows, int64_t cols, mgpu_dtype type = MGPU_F32) {
        return put(type == MGPU_U8 || type == MGPU_I32
                       ? random_.integers(rows, cols, 2)
                       : as_stored(random_.uniform(rows, cols), type),
                   type);
    }

    // If `turned`, it is the columns that are far apart.
    mgpu_matrix any(int64_t rows, int64_t cols, mgpu_dtype type, bool turned) {
        return turned ? mgpu_matrix_transposed(any(cols, rows, type)) : any(rows, cols, type);
    }

    // For results that are no matrix.
    template <class T>
    T *zeros(int64_t count) {
        return static_cast<T *>(put(Table(1, count * sizeof(T) / 4), MGPU_I32).data);
    }

    // Results that are on the host.
    void keep(const Parameters &tables) { kept_.insert(kept_.end(), tables.begin(), tables.end()); }

    Parameters read() {
        auto far = far_arrays_.begin();
        for (const Output &array : arrays_) {
            if (far_)
                copy(array, *far++);
            kept_.push_back(array.read());
        }
        return kept_;
    }

private:
    static int64_t size_of(mgpu_dtype type) {
        return type == MGPU_U8 ? 1 : type == MGPU_BF16 ? 2 : type == MGPU_F64 ? 8 : 4;
    }

    void copy(mgpu_matrix to, mgpu_matrix from) const {
        const int64_t size = size_of(to.type);
        for (int64_t r = 0; r < to.rows; r++)
            ok(mgpu_device_copy(device_, static_cast<char *>(to.data) + r * to.row_stride * size,
                                static_cast<char *>(from.data) + r * from.row_stride * size,
                                to.cols * size));
    }

    const Device &device_;
    char *far_;
    int64_t reach_;
    Random random_{test_seed()};
    std::list<Output> arrays_;
    std::vector<mgpu_matrix> far_arrays_;
    Parameters kept_;
};

struct Sides {
    int64_t rows, in, out;
};

class Far : public BackendTest {
protected:
    // With two rows the leading dimension itself is past `reach`. With more, only its multiples
    // are.
    void each_shape(const std::function<void(Placed &, Sides)> &job) {
        for (const Sides sides : {Sides{2, 2, 2}, Sides{37, 24, 16}}) {
            SCOPED_TRACE(std::to_string(sides.rows) + " rows");
            Placed packed(device, nullptr, 0), far(device, memory, reach);
            job(packed, sides);
            job(far, sides);
            ASSERT_TRUE(same_bits(far.read(), packed.read()));
        }
    }

    // The types of activations and of a product's factors.
    std::vector<mgpu_dtype> reals() const {
        return device.has_tensor_cores() ? std::vector{MGPU_F32, MGPU_BF16} : std::vector{MGPU_F32};
    }

    // What each executor needs of a model, for those that the device has.
    std::vector<mgpu_model_options> executors() const {
        std::vector<mgpu_model_options> all(3, model_options("8"));
        all[0].executor = MGPU_EXECUTOR_LAYERED;
        all[1].executor = MGPU_EXECUTOR_FUSED;
        all[1].precision = device.is_gpu() ? MGPU_PRECISION_BF16 : MGPU_PRECISION_FP32;
        all[2].executor = MGPU_EXECUTOR_RESIDENT;
        all.resize(!device.is_gpu() || device.info.compute_capability == 90 ? 3
                   : device.has_tensor_cores()                              ? 2
                                                                            : 1);
        return all;
    }

    // Three steps of a regression, and then the parameters and the loss.
    Parameters train(const mgpu_model_options &options, mgpu_matrix x, mgpu_matrix y,
                     const mgpu_dataset_options *sampling = nullptr) const {
        mgpu_dataset *made = nullptr;
        ok(mgpu_dataset_create(device, x, y, sampling, &made));
        const std::shared_ptr<mgpu_dataset> dataset(made, mgpu_dataset_destroy);
        const Model model(device, x.cols, y.cols, options);
        Trainer(model, made, regression()).run(3);
        Parameters results = model.read();
        results.push_back(Table(1, 1, model.evaluate(made, MGPU_LOSS_MSE).loss));
        return results;
    }

    static mgpu_trainer_options regression() {
        auto options = defaults(mgpu_trainer_options_init);
        options.loss = MGPU_LOSS_MSE;
        return options;
    }

    // 2^32 floats are 16 GiB. A smaller GPU gets as far as half of its memory allows.
    static int64_t reach_on(const Device &device) {
        int64_t reach = int64_t{1} << 32;
        while (device.is_gpu() && 4 * reach > mgpu_device_memory(device)->cap / 2)
            reach /= 2;
        return reach;
    }

    const int64_t reach = reach_on(device);
    const std::shared_ptr<void> owner =
        sparse_memory(device, 4 * reach + 8 * (Placed::MOST_ROWS + 1) * Placed::BAND);
    char *const memory = static_cast<char *>(owner.get());
};
MGPU_TEST_ON(backends, Far);

TEST_P(Far, RowsOfDenseLayers) {
    auto curve = defaults(mgpu_activation_options_init);
    curve.activation = MGPU_ACTIVATION_SILU;
    for (const mgpu_dtype type : reals())
        for (const bool turned : {false, true})
            each_shape([&](Placed &p, Sides s) {
                const mgpu_matrix x = p.any(s.rows, s.in, type, turned && type == MGPU_F32);
                const mgpu_matrix w = p.any(s.in, s.out, type, turned);
                const mgpu_matrix dy = p.any(s.rows, s.out, type);
                auto options = defaults(mgpu_dense_options_init);
                options.accumulate = turned;
                options.activation = turned ? &curve : nullptr;
                options.pre_activation = turned ? p.any(s.rows, s.out, type) : mgpu_matrix{};
                options.input = p.any(s.rows, s.in, type);
                ok(mgpu_dense_forward(device, x, w, nullptr, p.any(s.rows, s.out), &options));
                ok(mgpu_dense_backward_input(device, dy, w, p.any(s.rows, s.in), &options));
                ok(mgpu_dense_backward_weights(device, x, dy, p.any(s.in, s.out, MGPU_F32, turned),
                                               p.zeros<float>(s.out), &options));
                ok(mgpu_dense_backward_bias(device, dy, p.zeros<float>(s.out), nullptr));
            });
}

TEST_P(Far, RowsOfElements) {
    auto options = defaults(mgpu_activation_options_init);
    options.activation = MGPU_ACTIVATION_TANH;
    options.dropout_keep_prob = 0.5f;
    for (const mgpu_dtype type : reals())
        each_shape([&](Placed &p, Sides s) {
            const auto array = [&] { return p.any(s.rows, s.in, type); };
            const mgpu_matrix x = array(), y = array(), dx = array();
            ok(mgpu_activation_forward(device, x, nullptr, y, &options));
            ok(mgpu_activation_backward(device, y, x, dx, &options));
            for (const bool turned : {false, true}) {
                for (const mgpu_dtype stored : {MGPU_F32, MGPU_U8}) {
                    const mgpu_matrix source = p.any(s.rows, s.in, stored, turned);
                    ok(mgpu_gather_rows(device, source, nullptr, 2, 0, array()));
                }
                ok(mgpu_glorot_uniform(device, p.any(s.in, s.out, MGPU_F32, turned), 1, 0));
            }
        });
}

// Short rows and long ones have kernels of their own.
TEST_P(Far, RowsOfScores) {
    for (const int64_t wider : {0, 40})
        each_shape([&](Placed &p, Sides s) {
            const int64_t cols = s.out + wider;
            const mgpu_matrix z = p.any(s.rows, cols);
            ok(mgpu_softmax(device, z, p.any(s.rows, cols)));
            ok(mgpu_argmax(device, z, p.zeros<int64_t>(s.rows)));
            const auto score = [&](mgpu_loss_kind kind, mgpu_matrix targets) {
                auto options = defaults(mgpu_loss_options_init);
                options.kind = kind;
                options.gradient = p.any(s.rows, cols);
                ok(mgpu_loss(device, z, targets, p.zeros<mgpu_loss_sums>(1), &options));
            };
            score(MGPU_LOSS_CROSS_ENTROPY, p.any(s.rows, 1, MGPU_I32));
            score(MGPU_LOSS_SOFTMAX_MSE, p.any(s.rows, 1, MGPU_U8));
            score(MGPU_LOSS_MSE, p.any(s.rows, cols));
            score(MGPU_LOSS_HUBER, p.any(s.rows, cols, MGPU_F32, true));
        });
}

TEST_P(Far, RowsOfCountsAndImages) {
    for (const mgpu_dtype type : {MGPU_F32, MGPU_BF16})
        for (const bool turned : {false, true})
            each_shape([&](Placed &p, Sides s) {
                const mgpu_matrix x = p.any(s.rows, s.in, type, turned);
                ok(mgpu_count_zeros(device, x, p.zeros<mgpu_zero_counts>(1), false));
                // Only the order of its sums depends on the layout.
                const Buffer<mgpu_histogram_sums> sums(device, {{}});
                ok(mgpu_histogram(device, x, p.zeros<int64_t>(MGPU_DEFAULT_BUCKETS), sums.data(),
                                  nullptr));
                auto curves = defaults(mgpu_pr_options_init);
                const mgpu_matrix truths = p.any(s.rows, s.in, MGPU_U8, turned);
                ok(mgpu_pr_count(device, x, truths, 8, p.zeros<int64_t>(16), &curves));
                curves.kind = MGPU_PR_CLASSES;
                const mgpu_matrix classes = p.any(s.rows, 1, MGPU_I32);
                ok(mgpu_pr_count(device, x, classes, 8, p.zeros<int64_t>(16 * s.in), &curves));
                ok(mgpu_montage(device, x, {2, s.in / 2, 1}, s.rows, 1,
                                p.any(2 * s.rows, s.in / 2, type)));
                ok(mgpu_image_pixels(device, x, 1, p.any(s.rows, s.in, MGPU_U8)));
            });
}

TEST_P(Far, RowsGoThroughEachExecutor) {
    for (const mgpu_model_options &options : executors())
        for (const bool turned : {false, true})
            each_shape([&](Placed &p, Sides s) {
                const mgpu_matrix x = p.any(s.rows, s.in, MGPU_F32, turned);
                p.keep(train(options, x, p.any(s.rows, s.out, MGPU_F32, turned)));
                ok(mgpu_model_predict(Model(device, s.in, s.out, options), x,
                                      p.any(s.rows, s.out)));
            });
}

TEST_P(Far, RowsAreConvertedAndStandardized) {
    auto options = model_options("8");
    options.standardize_inputs = options.standardize_targets = true;
    for (const bool turned : {false, true})
        each_shape([&](Placed &p, Sides s) {
            const mgpu_matrix x = p.any(s.rows, s.in, MGPU_F32, turned);
            const mgpu_matrix y = p.any(s.rows, s.out, MGPU_F64, turned);
            p.keep(train(options, x, y));

            const Model model(device, s.in, s.out, options);
            ok(mgpu_model_observe(model, x, y, {}));
            ok(mgpu_model_standardize(model, nullptr));
            auto step = defaults(mgpu_step_options_init);
            step.input_gradient = p.any(s.rows, s.in, MGPU_F32, turned);
            ok(mgpu_trainer_step(Trainer(model, nullptr, regression()), x, y, &step));
            p.keep(model.read());
        });
}

// Here it is the row's number that is large. Each row starts one element after the last, and only
// those that are picked hold anything.
class FarNumbers : public Far {
protected:
    static constexpr int64_t picked = 32, in = 4;

    void store(const std::vector<int64_t> &places) const {
        for (int64_t i = 0; i < picked; i++) {
            ok(mgpu_device_copy(device, memory + places[i],
                                static_cast<char *>(x.matrix.data) + i * in, in));
            ok(mgpu_device_copy(device, memory + 4 * places[i], y.floats() + i, 4));
        }
    }

    Random random{1};
    const Input x{device, random.integers(picked, in, 256), {MGPU_U8}};
    const Input y{device, random.uniform(picked, 1)};
    const int64_t rows = reach + Placed::BAND;
    const mgpu_matrix all_x = mgpu_matrix_strided(memory, MGPU_U8, rows, in, 1);
    const mgpu_matrix all_y = mgpu_matrix_packed(memory, MGPU_F32, rows, 1);
};
MGPU_TEST_ON(backends, FarNumbers);

TEST_P(FarNumbers, InARowIndex) {
    std::vector<int64_t> places(picked);
    for (int64_t i = 0; i < picked; i++)
        places[i] = reach / (1 + i % 2) + 64 * i + 1000;
    store(places);
    const Buffer<int64_t> index(device, places);
    const auto results = [&](mgpu_matrix inputs, mgpu_matrix targets, const int64_t *row_index) {
        Placed p(device, nullptr, 0);
        const mgpu_matrix w = p.any(in, 1), z = p.any(picked, 1);
        auto dense = defaults(mgpu_dense_options_init);
        auto loss = defaults(mgpu_loss_options_init);
        dense.row_index = loss.row_index = row_index;
        loss.kind = MGPU_LOSS_MSE;
        ok(mgpu_gather_rows(device, inputs, row_index, 1, 0, p.any(picked, in)));
        ok(mgpu_dense_forward(device, inputs, w, nullptr, z, &dense));
        ok(mgpu_dense_backward_weights(device, inputs, z, w, nullptr, &dense));
        ok(mgpu_loss(device, z, targets, p.zeros<mgpu_loss_sums>(1), &loss));
        return p.read();
    };
    EXPECT_TRUE(same_bits(results(all_x, all_y, index.data()), results(x, y, nullptr)));
}

TEST_P(FarNumbers, InADataSetsSample) {
    auto sampling = defaults(mgpu_dataset_options_init);
    sampling.sample_size = picked;
    std::vector<int64_t> places(picked);
    for (int64_t i = 0; i < picked; i++)
        places[i] = mgpu_permute(i, rows, mgpu_dataset_sample_key(sampling.seed));
    ASSERT_GT(*std::max_element(places.begin(), places.end()), reach / 2);
    store(places);
    for (const mgpu_model_options &options : executors())
        EXPECT_TRUE(same_bits(train(options, all_x, all_y, &sampling), train(options, x, y)));
}

} // namespace
} // namespace mgpu_test
