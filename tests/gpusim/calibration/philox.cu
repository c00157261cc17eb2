// cuRAND's device Philox against the generator in its library, which runs on the host.
#include "calibration/inputs.cuh"

#include <curand.h>
#include <curand_kernel.h>

constexpr unsigned long long kSeed = 0x0123456789abcdef;
// The library takes one block of four words from each of this many subsequences in turn.
constexpr int kSubsequences = 65536;
constexpr int kRounds = 2;

__global__ void draw(uint4 *blocks) {
    const int subsequence = blockIdx.x * blockDim.x + threadIdx.x;
    curandStatePhilox4_32_10_t state;
    curand_init(kSeed, subsequence, 0, &state);
    for (int round = 0; round < kRounds; round++)
        blocks[round * kSubsequences + subsequence] = curand4(&state);
}

CASE(philox) {
    std::vector<unsigned> expected(4 * kSubsequences * kRounds);
    curandGenerator_t generator;
    if (curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10) ||
        curandSetPseudoRandomGeneratorSeed(generator, kSeed) ||
        curandGenerate(generator, expected.data(), expected.size()) ||
        curandDestroyGenerator(generator))
        return false;
    Buffer<unsigned> words(expected.size(), 0);
    draw<<<kSubsequences / 256, 256>>>(reinterpret_cast<uint4 *>(words.data()));
    return holds(words, expected);
}
