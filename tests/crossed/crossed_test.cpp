// Every pair of the features' values works, or is refused with a message that names the cause. A
// case that works agrees with float64, and has the same bits on every rank and when it is resumed.
#include "tests/crossed/comparison.h"
#include "tests/crossed/covering.h"

namespace mgpu_test::crossed {
namespace {

void expect_same_bits(const Ending &actual, const Ending &expected) {
    EXPECT_TRUE(same_bits(actual.weights, expected.weights));
    EXPECT_TRUE(same_bits(actual.predictions.all(), expected.predictions.all()));
    EXPECT_TRUE(same_bits(actual.bounds, expected.bounds));
}

class Crossed : public BackendTest {
protected:
    // Whether it ran to its end.
    bool expect_to_work(const Case &c) {
        std::unique_ptr<Trial> trial;
        do
            trial = std::make_unique<Trial>(device, c, random.word());
        while (!trial->settle(tolerance_of(c).margin));
        const char *layers = trial->n.options.layers;
        SCOPED_TRACE(testing::Message() << c.text() << "; layers " << (layers ? layers : "of nodes")
                                        << "; batches of " << trial->batch_size);
        const std::vector<Record> records = run(*trial);
        for (const Record &record : records)
            if (!record.error.empty())
                return ADD_FAILURE() << "no refusal is listed for " << record.error, false;
        Comparison(*trial, records[0]).check();
        for (const Record &record : records) {
            expect_same_bits(record.watched, records[0].watched);
            expect_same_bits(record.repeated, records[0].watched);
            EXPECT_TRUE(same_bits(record.loaded.all(), records[0].watched.predictions.all()));
        }
        return true;
    }

    void expect_refusal(const Case &c) {
        const Names causes = causes_for(refusals, c);
        for (const std::string &error : errors_of(c))
            EXPECT_TRUE(std::any_of(
                causes.begin(), causes.end(),
                [&](const std::string &cause) { return error.find(cause) != std::string::npos; }))
                << c.text() << " gives \"" << error << "\", which does not name " << causes.at(0);
    }

    const Refusals refusals = refusals_on(device);
    Random random{test_seed() * 1000003 + GetParam().size()};
    Covering covering{refusals, random.word()};

private:
    std::vector<Record> run(const Trial &trial) const {
        return run_trial(trial, places_for(device, GetParam(), trial.ranks));
    }

    // Of each rank, unless the model is refused already.
    Names errors_of(const Case &c) {
        Names errors;
        try {
            for (const Record &record : run(Trial(device, c, random.word())))
                errors.push_back(record.error);
        } catch (const std::runtime_error &error) {
            errors.emplace_back(error.what());
        }
        return errors;
    }
};
MGPU_TEST_ON(backends, Crossed);

// The first cases hold the most pairs.
TEST_P(Crossed, AShareOfThePairsWork) {
    for (int i = 0; i < (simulated() || brief() ? 4 : 8); i++)
        expect_to_work(covering.next());
}

TEST_P(Crossed, EveryPairWorksOrIsRefusedByName) {
    if (brief())
        GTEST_SKIP() << "the share stands for them";
    std::set<Pair> unseen = all_pairs();
    while (!covering.is_done())
        if (const Case c = covering.next(); expect_to_work(c))
            erase_pairs_of(c, unseen);
    EXPECT_EQ(unseen, covering.refused_pairs);
    for (const Pair &pair : unseen)
        expect_refusal(Case({pair.first, pair.second}));
    for (const Refusal &refusal : refusals)
        for (const Case &c : cases_of(refusal))
            expect_refusal(c);
}

} // namespace
} // namespace mgpu_test::crossed
