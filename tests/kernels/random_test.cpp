// Dropout masks and initial weights. Every back end must give exactly the bits of one Philox
// stream, so they also agree with each other.
#include <set>

#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

// The known answers that come with Random123, by Philox's authors.
TEST(Philox, GivesTheKnownAnswers) {
    using float64::philox, float64::Words;
    EXPECT_EQ(philox({}, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
    EXPECT_EQ(philox({~0u, ~0u, ~0u, ~0u}, ~uint64_t{0}),
              (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
    EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
              (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

class Randomness : public PropertyTest {
protected:
    Randomness() { dropout.dropout_keep_prob = 0.5; }

    Table mask(int64_t rows, int64_t cols) {
        const Output y(device, Table(rows, cols, 1));
        ok(mgpu_activation_forward(device, y, nullptr, y, &dropout));
        return y.read();
    }

    mgpu_activation_options dropout = defaults(mgpu_activation_options_init);
};
MGPU_TEST_ON(backends, Randomness);

TEST_P(Randomness, DropoutKeepsItsShareAndTheMean) {
    constexpr double count = 128 * 128;
    for (float keep : {0.02f, 0.5f, 0.9f, std::nextafter(1.0f, 0.0f)}) {
        dropout.dropout_keep_prob = keep;
        const double deviation = std::sqrt((1 - keep) / keep / count);
        EXPECT_NEAR(sum(mask(128, 128)) / count, 1, 5 * deviation) << keep;
    }
}

TEST_P(Randomness, EveryCoordinateChangesTheMask) {
    const auto base = dropout;
    std::vector<mgpu_activation_options> variants(7, base);
    variants[1].seed = 1;
    variants[2].seed = 1ULL << 32;
    variants[3].step = 1;
    variants[4].step = 1LL << 32;
    variants[5].layer = 1;
    variants[6].first_row = 1;
    std::set<std::vector<double>> masks;
    for (const auto &variant : variants) {
        dropout = variant;
        masks.insert(mask(8, 16).values);
    }
    EXPECT_EQ(masks.size(), variants.size());
}

TEST_P(Randomness, AMaskDoesNotDependOnHowTheBatchIsCut) {
    const Table whole = mask(40, 37);
    dropout.first_row = 13;
    EXPECT_TRUE(same_bits(mask(27, 37), slice_rows(whole, 13, 27)));
}

TEST_P(Randomness, GlorotWeightsAreThePhiloxStream) {
    const auto check = [&](Random &random, int64_t in, int64_t out) {
        const uint64_t seed = random.word();
        const auto layer = static_cast<int>(random.pick({0, 1, 65535}));
        const Output w(device, in, out, random_weight_layout(random, in, out));
        ok(mgpu_glorot_uniform(device, w, seed, layer));
        EXPECT_TRUE(same_bits(w.read(), float64::glorot(in, out, seed, layer)));
    };
    trials(60, [&](Random &random) {
        const int64_t in = awkward_size(random);
        check(random, in, awkward_size(random));
    });
    trials(3, [&](Random &random) { check(random, 784, 65); });
}

TEST_P(Randomness, GlorotWeightsFillTheirRangeEvenly) {
    const Output w(device, 200, 100);
    ok(mgpu_glorot_uniform(device, w, 3, 0));
    std::vector<int> tenths(10);
    for (double value : w.read().values)
        tenths.at(static_cast<size_t>(std::floor((value / std::sqrt(6.0 / 300) + 1) * 5)))++;
    for (int count : tenths)
        EXPECT_NEAR(count, 2000, 5 * std::sqrt(2000 * 0.9));
}

} // namespace
} // namespace mgpu_test
