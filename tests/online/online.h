// What the tests of this folder share.
#ifndef MGPU_TESTS_ONLINE_ONLINE_H
#define MGPU_TESTS_ONLINE_ONLINE_H

#include "tests/comm/ranks.h"
#include "tests/model/host_array.h"
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {

// Two rows: the lowest values, and the highest.
inline Table bounds_of(mgpu_model *model) {
    Table t(2, mgpu_model_describe(model)->inputs);
    ok(mgpu_model_read_bounds(model, &t(0, 0), &t(1, 0), t.cols));
    return t;
}

inline Table extremes_of(const Table &x) {
    return tabulate(2, x.cols, [&](int64_t end, int64_t c) {
        double found = end ? -HUGE_VAL : HUGE_VAL;
        for (int64_t r = 0; r < x.rows; r++)
            found = end ? std::max(found, x(r, c)) : std::min(found, x(r, c));
        return found;
    });
}

inline mgpu_step_options with_row_weights(mgpu_matrix weights) {
    auto options = defaults(mgpu_step_options_init);
    options.row_weights = weights;
    return options;
}

inline mgpu_checkpoint_options every(int64_t steps, double seconds = 0) {
    auto options = defaults(mgpu_checkpoint_options_init);
    options.every_steps = steps;
    options.every_seconds = seconds;
    options.keep = 2;
    return options;
}

class OnRanks : public BackendTest {
protected:
    void together(int count, const Recipe &recipe,
                  const std::function<void(Rank &, Recipe)> &body) {
        on_ranks(places_for(device, GetParam(), count), [&](Rank &me) {
            ok(me.create());
            Recipe mine = recipe;
            mine.training.comm = me.comm;
            body(me, mine);
        });
    }
};

} // namespace mgpu_test
#endif
