// cuRAND's generator on the host, which needs no GPU, vouches for the Philox that the other tests
// hold both back ends to.
#include <curand.h>

#include <gtest/gtest.h>

#include "tests/support/float64.h"

TEST(Philox, MatchesCurand) {
    // Its blocks of four words go round this many subsequences, which are the counter's third word.
    constexpr uint32_t subsequences = 65536, blocks = 3 * subsequences;
    constexpr uint64_t seed = 0x0123456789ABCDEF;
    std::vector<mgpu_test::float64::Words> output(blocks);

    curandGenerator_t generator = nullptr;
    ASSERT_EQ(curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10), 0);
    ASSERT_EQ(curandSetPseudoRandomGeneratorSeed(generator, seed), 0);
    ASSERT_EQ(curandGenerate(generator, output.data()->data(), size_t{4} * blocks), 0);
    ASSERT_EQ(curandDestroyGenerator(generator), 0);

    for (uint32_t b = 0; b < blocks; b++)
        ASSERT_EQ(mgpu_test::float64::philox({b / subsequences, 0, b % subsequences, 0}, seed),
                  output[b]);
}
