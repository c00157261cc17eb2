// Which rows a data set holds, and in which order the trainer takes them.
#include <algorithm>
#include <numeric>
#include <set>

#include "tests/support/job.h"

namespace mgpu_test {
namespace {

using Order = std::vector<int64_t>;

Order first_numbers(int64_t count) {
    Order numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

Order sorted(Order order) {
    std::sort(order.begin(), order.end());
    return order;
}

// Row r is the input r with the target 2r. A model that stays the identity has the loss r^2 on it,
// which names the row, and shows that input and target have stayed together.
Recipe numbered_rows(int64_t rows) {
    Recipe recipe(rows, 1, 1, MGPU_LOSS_MSE);
    recipe.examples.inputs = tabulate(rows, 1, [](int64_t r, int64_t) { return r; });
    recipe.examples.targets = recipe.examples.inputs * 2;
    recipe.model.layers = "";
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 0);
    recipe.training.batch_size = 1;
    return recipe;
}

const Parameters &identity() {
    static const Parameters parameters = {Table(1, 1, 1), Table(1, 1, 0)};
    return parameters;
}

std::vector<HookCall> each_step(const Device &device, const Recipe &recipe, int64_t steps) {
    Job job(device, recipe);
    job.model.write(identity());
    const auto &calls = job.trainer.watch_every(1);
    job.trainer.run(steps);
    return calls;
}

Order rows_taken(const Device &device, const Recipe &recipe, int64_t steps) {
    Order order;
    for (const HookCall &call : each_step(device, recipe, steps)) {
        order.push_back(std::llround(std::sqrt(call.scores.loss)));
        EXPECT_EQ(call.scores.loss, order.back() * order.back());
    }
    return order;
}

class Data : public BackendTest {
protected:
    mgpu_status create(mgpu_matrix inputs, mgpu_matrix targets) {
        mgpu_dataset *dataset = nullptr;
        const mgpu_status status = mgpu_dataset_create(device, inputs, targets, &options, &dataset);
        mgpu_dataset_destroy(dataset);
        return status;
    }

    mgpu_dataset_options options = defaults(mgpu_dataset_options_init);
};
MGPU_TEST_ON(backends, Data);

TEST_P(Data, WithoutShufflingComesInOrder) {
    Recipe recipe = numbered_rows(3);
    recipe.training.shuffle = false;
    EXPECT_EQ(rows_taken(device, recipe, 7), (Order{0, 1, 2, 0, 1, 2, 0}));
}

TEST_P(Data, EachEpochAndSeedIsAnotherPermutation) {
    constexpr int64_t rows = 23;
    std::set<Order> orders = {first_numbers(rows)};
    for (uint64_t seed : {0ULL, 1ULL, 1ULL << 32}) {
        Recipe recipe = numbered_rows(rows);
        recipe.training.seed = seed;
        const Order taken = rows_taken(device, recipe, 3 * rows);
        EXPECT_EQ(taken, rows_taken(Device("portable"), recipe, 3 * rows));
        for (auto epoch = taken.begin(); epoch != taken.end(); epoch += rows) {
            const Order order(epoch, epoch + rows);
            EXPECT_EQ(sorted(order), first_numbers(rows));
            EXPECT_TRUE(orders.insert(order).second);
        }
    }
}

TEST_P(Data, AShuffledEpochHoldsEachRowOnceAtAnySize) {
    for (int64_t rows : {1, 2, 256, 257, 1024, 4093}) {
        Recipe recipe = numbered_rows(rows);
        recipe.training.batch_size = 1024;
        int64_t seen = 0, squares = 0;
        for (const HookCall &call : each_step(device, recipe, (rows + 1023) / 1024)) {
            seen += call.scores.rows;
            squares += std::llround(call.scores.loss * static_cast<double>(call.scores.rows));
        }
        EXPECT_EQ(seen, rows);
        EXPECT_EQ(squares, (rows - 1) * rows * (2 * rows - 1) / 6);
    }
}

// A shuffle through a buffer would fill the first batch from the start of the data.
TEST_P(Data, TheFirstBatchComesFromAllOfIt) {
    Recipe recipe = numbered_rows(30000);
    recipe.training.batch_size = 1024;
    const double mean_square = 30000.0 * 30000 / 3, deviation = mean_square * std::sqrt(0.8 / 1024);
    EXPECT_NEAR(each_step(device, recipe, 1)[0].scores.loss, mean_square, 5 * deviation);
}

TEST_P(Data, TheOrderDoesNotDependOnTheBatchSize) {
    Recipe recipe = numbered_rows(7);
    const Order order = rows_taken(device, recipe, 14);
    recipe.training.batch_size = 4;
    auto row = order.begin();
    for (const HookCall &call : each_step(device, recipe, 4)) {
        ASSERT_EQ(call.scores.rows, call.progress.step % 2 ? 4 : 3);
        const double squares = std::inner_product(row, row + call.scores.rows, row, 0.0);
        EXPECT_DOUBLE_EQ(call.scores.loss, squares / static_cast<double>(call.scores.rows));
        row += call.scores.rows;
    }
}

TEST_P(Data, ASampleIsDrawnOnceWithoutReplacement) {
    std::set<Order> samples;
    for (uint64_t seed : {0, 1}) {
        Recipe recipe = numbered_rows(100);
        recipe.data.sample_size = 12;
        recipe.data.seed = seed;
        const Order taken = rows_taken(device, recipe, 24);
        const Order sample = sorted({taken.begin(), taken.begin() + 12});
        EXPECT_EQ(std::set(sample.begin(), sample.end()).size(), 12u);
        EXPECT_GT(sample.back(), 50);
        EXPECT_EQ(sorted({taken.begin() + 12, taken.end()}), sample);
        EXPECT_TRUE(samples.insert(sample).second);
        recipe.training.shuffle = false;
        EXPECT_EQ(sorted(rows_taken(device, recipe, 12)), sample);

        recipe.model.inference_batch_size = 5;
        const Job job(device, recipe);
        job.model.write(identity());
        const mgpu_scores scores = job.model.evaluate(job.data, MGPU_LOSS_MSE);
        EXPECT_EQ(scores.rows, 12);
        EXPECT_DOUBLE_EQ(scores.loss,
                         std::inner_product(sample.begin(), sample.end(), sample.begin(), 0.0) /
                             12);
    }
}

TEST_P(Data, BytesAreDividedBy255UnlessAScaleIsGiven) {
    Recipe recipe = numbered_rows(1);
    recipe.examples = {{{51}}, {{0}}, {MGPU_U8}, {}};
    EXPECT_NEAR(each_step(device, recipe, 1)[0].scores.loss, 0.04, 1e-8);
    recipe.data.input_scale = 2;
    EXPECT_EQ(each_step(device, recipe, 1)[0].scores.loss, 102 * 102);
}

// On a GPU, arrays that are made on a CPU device are host memory that has to be copied.
TEST_P(Data, AnyLayoutOnHostOrDeviceTrainsAlike) {
    const Device host("portable");
    Random random(test_seed());
    for (int trial = 0; trial < 24; trial++) {
        const bool labelled = trial % 2 == 0;
        Recipe recipe(19, 6, 3, labelled ? MGPU_LOSS_CROSS_ENTROPY : MGPU_LOSS_MSE);
        recipe.examples.inputs = random.integers(19, 6, 256);
        recipe.data.input_scale = 1.0f / 256;
        recipe.data.sample_size = random.pick({0, 11});
        recipe.model = model_options("");
        recipe.optimizer.kind = MGPU_OPTIMIZER_SGD;
        const Parameters expected = Job(device, recipe).weights_at(4);

        const Table &targets = recipe.examples.targets;
        const auto target_type = !labelled ? MGPU_F32 : random.coin() ? MGPU_U8 : MGPU_I32;
        const Input x(random.coin() ? host : device, recipe.examples.inputs,
                      random_strides(random, 19, 6, random.coin() ? MGPU_U8 : MGPU_F32));
        const Input y(random.coin() ? host : device, targets,
                      random_strides(random, 19, targets.cols, target_type));
        mgpu_dataset *data = nullptr;
        ok(mgpu_dataset_create(device, x, y, &recipe.data, &data));
        const Model model(device, 6, 3, recipe.model);
        Trainer(model, data, recipe.trainer_options()).run(4);
        mgpu_dataset_destroy(data);
        EXPECT_TRUE(close(model.read()[0], expected[0], 1e-7, 1e-6)) << "trial " << trial;
    }
}

TEST_P(Data, OfNoRowsIsRefusedBeforeTraining) {
    mgpu_dataset *data = nullptr;
    mgpu_trainer *trainer = nullptr;
    const Model model(device, 2, 3, model_options(""));
    mgpu_status status =
        mgpu_dataset_create(device, mgpu_matrix_packed(nullptr, MGPU_F32, 0, 2),
                            mgpu_matrix_packed(nullptr, MGPU_U8, 0, 1), nullptr, &data);
    if (status == MGPU_OK)
        status = mgpu_trainer_create(model, data, nullptr, &trainer);
    EXPECT_TRUE(refused(status, "row"));
    mgpu_dataset_destroy(data);
}

TEST_P(Data, ThatIsMalformedIsRefused) {
    const Input x(device, Table(3, 2)), labels(device, Table(3, 1), {MGPU_I32});
    EXPECT_TRUE(refused(create(x, Input(device, Table(4, 1), {MGPU_U8})), "targets"));
    EXPECT_TRUE(refused(create(x, Input(device, Table(3, 2), {MGPU_U8})), "2"));
    EXPECT_TRUE(refused(create(labels, labels), "inputs"));
    EXPECT_TRUE(
        fails(create(x, Input(device, {{0}, {-7}, {0}}, {MGPU_I32})), MGPU_ERROR_DATA, "-7"));
    for (int64_t size : {4, -1}) {
        options.sample_size = size;
        EXPECT_TRUE(refused(create(x, labels), std::to_string(size)));
    }
    options.sample_size = 3;
    EXPECT_EQ(create(x, labels), MGPU_OK);
    options.input_scale = NAN;
    EXPECT_TRUE(refused(create(x, labels), "input_scale"));
}

TEST_P(Data, ThatDoesNotFitTheModelIsRefused) {
    Recipe recipe;
    recipe.examples.targets(36, 0) = 41;
    EXPECT_TRUE(fails(plan(device, recipe), MGPU_ERROR_DATA, "41"));
    recipe = Recipe();
    recipe.training.loss = MGPU_LOSS_MSE;
    EXPECT_TRUE(refused(plan(device, recipe), "labels"));
    recipe = Recipe(37, 6, 5, MGPU_LOSS_MSE);
    recipe.outputs = 2;
    EXPECT_TRUE(refused(plan(device, recipe), "5"));

    const Device other(GetParam());
    const Dataset elsewhere(other, Recipe().examples);
    mgpu_trainer *trainer = nullptr;
    const Model model(device, 6, 3, model_options(""));
    EXPECT_TRUE(refused(mgpu_trainer_create(model, elsewhere, nullptr, &trainer), "device"));
}

} // namespace
} // namespace mgpu_test
