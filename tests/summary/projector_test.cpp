// The projector's functions. tests/tools/test_events.py has the files' formats.
#include <sstream>

#include "mgpu/projector.h"
#include "tests/summary/log.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

class Projector : public LogTest {
protected:
    // The numbers of a file that has `cols` a line, after its header if it has one.
    Table numbers(const std::string &name, int64_t cols) const {
        const std::string text = read_file(folder / ("projector/" + name));
        std::istringstream stream(text[0] == 'I' ? text.substr(text.find('\n')) : text);
        Table table(0, cols);
        for (float value = 0; stream >> value;)
            table.values.push_back(value);
        table.rows = static_cast<int64_t>(table.values.size()) / cols;
        return table;
    }
};
MGPU_TEST_ON(backends, Projector);

// The first layer passes its inputs on, and the first input is the row's label.
TEST_P(Projector, KeepsASamplesLabelsWithItsActivations) {
    Recipe recipe;
    recipe.data.sample_size = 11;
    recipe.model.layers = "6";
    recipe.model.dropout_keep_prob = 0.5f;
    recipe.model.precision = device.has_bf16() ? MGPU_PRECISION_BF16 : MGPU_PRECISION_FP32;
    recipe.examples.inputs = tabulate(37, 6, [&](int64_t r, int64_t c) {
        return c == 0 ? recipe.examples.targets(r, 0) : static_cast<double>(r);
    });
    const Job job(device, recipe);
    Parameters parameters = job.model.read();
    parameters[0] = tabulate(6, 6, [](int64_t r, int64_t c) { return r == c; });
    job.model.write(parameters);
    ok(mgpu_projector_write_activations(folder.path().c_str(), job.model, job.data, 0, nullptr));

    const Table points = numbers("mlp.mlp_l0.activation/tensors.tsv", 6);
    const Table labels = numbers("mlp.mlp_l0.activation/metadata.tsv", 2);
    ASSERT_EQ(points.rows, 11);
    for (int64_t i = 0; i < points.rows; i++) {
        const auto row = static_cast<int64_t>(points(i, 1));
        EXPECT_TRUE(
            same_bits(slice_rows(points, i, 1), slice_rows(recipe.examples.inputs, row, 1)));
        EXPECT_EQ(labels(i, 1), points(i, 0));
    }
}

TEST_P(Projector, WritesACheckpointsTensorUnlessItIsNotFinite) {
    const Model model(device, 2, 2, model_options("none"));
    const std::string checkpoint = folder / "model.safetensors";
    const auto write = [&](const Table &kernel) {
        model.write({kernel, Table(1, 2)});
        ok(mgpu_model_save(model, checkpoint.c_str()));
        return mgpu_projector_write_tensor(folder.path().c_str(), checkpoint.c_str(),
                                           "mlp/mlp_l0/kernel", nullptr);
    };
    const Table kernel = Random(3).uniform(2, 2);
    ok(write(kernel));
    EXPECT_TRUE(fails(write({{1, 2}, {NAN, 4}}), MGPU_ERROR_DATA, "point 1"));
    EXPECT_TRUE(same_bits(numbers("mlp.mlp_l0.kernel/tensors.tsv", 2), kernel));
}

TEST_P(Projector, WritesLabelsAlone) {
    write_file(folder / "words.txt", "the\na\tb\n");
    ok(mgpu_projector_write_labels((folder / "new").c_str(), (folder / "words.txt").c_str()));
    EXPECT_EQ(read_file(folder / "new/metadata.tsv"), "Index\tLabel\n0\tthe\n1\ta\\tb\n");
}

} // namespace
} // namespace mgpu_test
