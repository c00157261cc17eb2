// A model and a trainer with no data set, for tests that bring their own arrays.
#ifndef MGPU_TESTS_SUPPORT_USER_STEPS_H
#define MGPU_TESTS_SUPPORT_USER_STEPS_H

#include "tests/support/job.h"

namespace mgpu_test {

inline Recipe regression(int64_t rows = 37) {
    Recipe recipe(rows, 6, 3, MGPU_LOSS_MSE);
    recipe.training.shuffle = false;
    return recipe;
}

// At a rate of 1, a step of SGD moves each weight by its gradient.
inline Recipe showing_gradients(Recipe recipe) {
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
    return recipe;
}

inline Examples rows_of(const Examples &all, int64_t first, int64_t count) {
    return {slice_rows(all.inputs, first, count), slice_rows(all.targets, first, count),
            all.input_layout, all.target_layout};
}

inline testing::AssertionResult all_close(const Parameters &actual, const Parameters &expected,
                                          double tolerance = 2e-6) {
    for (size_t i = 0; i < expected.size(); i++)
        if (auto result = close(actual[i], expected[i], tolerance, 0); !result)
            return result << " (parameter " << i << ")";
    return testing::AssertionSuccess();
}

// `start`, less the gradient of `loss` there.
inline Parameters descend(const Parameters &start,
                          const std::function<double(const Parameters &)> &loss) {
    Parameters end = start;
    for (size_t i = 0; i < start.size(); i++) {
        Parameters moved = start;
        const auto along = [&](const Table &one) { return moved[i] = one, loss(moved); };
        end[i] = start[i] - float64::differences(along, start[i], 1e-7);
    }
    return end;
}

struct UserSteps {
    UserSteps(const Device &on, const Recipe &recipe)
        : device(on), model(on, recipe.examples.inputs.cols, recipe.outputs, recipe.model),
          trainer(model, nullptr, recipe.trainer_options()) {}

    // Each call has new arrays, so that a pointer kept from an earlier one would show.
    template <class Call>
    mgpu_status give(Call call, const Examples &e, const mgpu_step_options *options) const {
        return call(trainer, Input(device, e.inputs, e.input_layout),
                    Input(device, e.targets, e.target_layout), options);
    }
    void step(const Examples &e, const mgpu_step_options *options = nullptr) const {
        ok(give(mgpu_trainer_step, e, options));
    }
    void accumulate(const Examples &e, const mgpu_step_options *options = nullptr) const {
        ok(give(mgpu_trainer_accumulate, e, options));
    }

    // The recipe's batches in order, as a run on its data set takes them.
    void steps(const Recipe &recipe, int64_t first, int64_t end) const {
        const int64_t rows = recipe.examples.inputs.rows, size = recipe.training.batch_size;
        for (int64_t i = first; i < end; i++) {
            const int64_t row = i % ((rows + size - 1) / size) * size;
            step(rows_of(recipe.examples, row, std::min(size, rows - row)));
        }
    }

    mgpu_scores wait() const {
        mgpu_scores scores;
        ok(mgpu_trainer_wait(trainer, &scores));
        return scores;
    }

    const Device &device;
    Model model;
    Trainer trainer;
};

} // namespace mgpu_test
#endif
