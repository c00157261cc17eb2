// A network that only a file can describe: its names, its logits, and training it on.
extern "C" {
#include "host/model/model.h"
}
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

struct Link {
    const char *word;
    std::vector<int> inputs;
    mgpu_activation activation = MGPU_ACTIVATION_NONE;
};
using Links = std::vector<Link>;

// Values 1 to 5. The last is the logits.
Links up_to_logits(mgpu_activation last = MGPU_ACTIVATION_NONE) {
    return {{"5", {0}, MGPU_ACTIVATION_TANH},
            {"5", {1}},
            {"add", {1, 2}},
            {"norm", {3}},
            {"3", {4}, last}};
}

Links followed_by(Links links, std::initializer_list<const char *> words) {
    for (const char *word : words)
        links.push_back({word, {static_cast<int>(links.size())}});
    return links;
}

class Imported : public BackendTest {
protected:
    // Saved and loaded again, as a user would have it.
    Model load(const Links &links) const {
        mgpu_model_options options = model_options("");
        options.activation = options.output_activation = MGPU_ACTIVATION_DEFAULT;
        mgpu_network n;
        ok(mgpu_network_begin(&n, 6, static_cast<int>(links.size()), &options));
        for (const Link &link : links) {
            mgpu_node_spec spec = {
                link.word, n.count, {}, static_cast<int>(link.inputs.size()), {}};
            std::copy(link.inputs.begin(), link.inputs.end(), spec.inputs);
            spec.attributes.initial = 1, spec.attributes.epsilon = 1e-5f;
            ok(mgpu_network_add(&n, &spec));
            ok(mgpu_network_activate(&n, link.activation, 0, 1));
        }
        ok(mgpu_network_name_columns(&n, MGPU_SIDE_INPUTS, "wind", 4));
        ok(mgpu_network_name_columns(&n, MGPU_SIDE_INPUTS, "heat", 2));
        ok(mgpu_network_end(&n));
        mgpu_model *made = nullptr;
        ok(mgpu_model_from_network(device, &n, &options, &made));
        ok(mgpu_model_save(Model(made), (folder / "net").c_str()));
        ok(mgpu_model_load(device, (folder / "net").c_str(), &options, &made));
        return Model(made);
    }

    Table predict(const Model &model, const Table &x) const {
        const Output y(device, x.rows, 3);
        ok(mgpu_model_predict(model, Input(device, x), y));
        return y.read();
    }

    // Returns what the two predict after the same training.
    std::pair<Table, Table> train_beside_logits(const Links &links, mgpu_loss_kind loss) const {
        const Recipe recipe(37, 6, 3, loss);
        const Dataset data(device, recipe.examples);
        const Model ending = load(links), logits = load(up_to_logits());
        const mgpu_scores before = ending.evaluate(data, loss);
        EXPECT_EQ(before.loss, logits.evaluate(data, loss).loss);
        EXPECT_EQ(before.accuracy, logits.evaluate(data, loss).accuracy);
        Trainer(ending, data, recipe.trainer_options()).run(4);
        Trainer(logits, data, recipe.trainer_options()).run(4);
        EXPECT_TRUE(same_bits(ending.read(), logits.read()));
        EXPECT_LT(ending.evaluate(data, loss).loss, before.loss);
        return {predict(ending, recipe.examples.inputs), predict(logits, recipe.examples.inputs)};
    }

    mgpu_status make_trainer(const Links &links, mgpu_loss_kind loss) const {
        auto options = defaults(mgpu_trainer_options_init);
        options.loss = loss;
        options.batch_size = 8;
        const Model model = load(links);
        mgpu_trainer *trainer = nullptr;
        const mgpu_status status = mgpu_trainer_create(model, nullptr, &options, &trainer);
        mgpu_trainer_destroy(trainer);
        return status;
    }

    TempDir folder;
};
MGPU_TEST_ON(backends, Imported);

TEST_P(Imported, NamesItsColumns) {
    const Model model = load(up_to_logits());
    const mgpu_column_range *second = mgpu_model_range(model, MGPU_SIDE_INPUTS, 1);
    ASSERT_NE(second, nullptr);
    EXPECT_STREQ(second->name, "heat");
    EXPECT_EQ(mgpu_model_range(model, MGPU_SIDE_INPUTS, 2), nullptr);
    EXPECT_EQ(mgpu_model_range(model, MGPU_SIDE_TARGETS, 0), nullptr);
    const mgpu_column_range *range = nullptr;
    ok(mgpu_model_find_range(model, MGPU_SIDE_INPUTS, "heat", &range));
    ASSERT_EQ(range, second);
    EXPECT_EQ(range->first, 4);
    EXPECT_EQ(range->count, 2);
    EXPECT_TRUE(fails(mgpu_model_find_range(model, MGPU_SIDE_INPUTS, "rain", &range),
                      MGPU_ERROR_NOT_FOUND, "from 'wind' to 'heat'"));
    EXPECT_TRUE(fails(mgpu_model_find_range(model, MGPU_SIDE_TARGETS, "heat", &range),
                      MGPU_ERROR_NOT_FOUND, "outputs have no names"));
}

TEST_P(Imported, TrainsOnItsLogitsAndStillPredictsProbabilities) {
    for (const mgpu_loss_kind loss : {MGPU_LOSS_CROSS_ENTROPY, MGPU_LOSS_SOFTMAX_MSE}) {
        const auto [found, logits] =
            train_beside_logits(followed_by(up_to_logits(), {"softmax"}), loss);
        EXPECT_TRUE(close(found, float64::softmax(logits), 1e-6));
    }
    train_beside_logits(followed_by(up_to_logits(), {"log_softmax"}), MGPU_LOSS_CROSS_ENTROPY);
    train_beside_logits(followed_by(up_to_logits(), {"softmax", "log", "identity"}),
                        MGPU_LOSS_CROSS_ENTROPY);
    const auto [found, logits] =
        train_beside_logits(up_to_logits(MGPU_ACTIVATION_SIGMOID), MGPU_LOSS_SIGMOID_CROSS_ENTROPY);
    auto sigmoid = defaults(mgpu_activation_options_init);
    sigmoid.activation = MGPU_ACTIVATION_SIGMOID;
    EXPECT_TRUE(close(found, float64::activate(logits, sigmoid), 1e-6));
}

TEST_P(Imported, GivesItsOwnOutputsInAForwardPassOfTheCallers) {
    const Recipe recipe(8);
    const Model model = load(followed_by(up_to_logits(), {"softmax"}));
    const Trainer trainer(model, nullptr, recipe.trainer_options());
    const Output y(device, 8, 3);
    ok(mgpu_trainer_forward(trainer, nullptr, Input(device, recipe.examples.inputs), y));
    EXPECT_TRUE(close(y.read(), predict(model, recipe.examples.inputs), 1e-6));
}

TEST_P(Imported, RefusesALossThatCannotHaveItsLogits) {
    const Links softmax = followed_by(up_to_logits(), {"softmax"}),
                sigmoid = up_to_logits(MGPU_ACTIVATION_SIGMOID);
    EXPECT_TRUE(refused(make_trainer(softmax, MGPU_LOSS_SIGMOID_CROSS_ENTROPY), "in a softmax"));
    EXPECT_TRUE(refused(make_trainer(sigmoid, MGPU_LOSS_CROSS_ENTROPY), "in a sigmoid"));
    for (const Links &links :
         {followed_by(softmax, {"sqrt"}), followed_by(up_to_logits(), {"softmax1"})}) {
        EXPECT_TRUE(refused(make_trainer(links, MGPU_LOSS_CROSS_ENTROPY), "hide their logits"));
        ok(make_trainer(links, MGPU_LOSS_MSE));
    }
}

TEST_P(Imported, TrainsInPartAndResumesWithTheSameBits) {
    Recipe recipe;
    recipe.training.trainable_scopes = "mlp_l1,mlp_l3/gamma";
    const Dataset data(device, recipe.examples);
    const Links links = followed_by(up_to_logits(), {"softmax"});
    const Model unbroken = load(links), resumed = load(links);
    const Parameters start = unbroken.read();
    const std::string saved = folder / "saved";
    const Trainer first(unbroken, data, recipe.trainer_options());
    first.run(3);
    ok(mgpu_trainer_save(first, saved.c_str()));
    first.run(7);
    const Trainer second(resumed, data, recipe.trainer_options());
    ok(mgpu_trainer_load(second, saved.c_str()));
    second.run(7);
    const Parameters end = resumed.read();
    EXPECT_TRUE(same_bits(end, unbroken.read()));
    for (size_t i = 0; i < end.size(); i++)
        EXPECT_EQ(!same_bits(end[i], start[i]), i >= 2 && i <= 4) << resumed.names()[i];
}

} // namespace
} // namespace mgpu_test
