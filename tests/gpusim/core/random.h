// Seeded choices of order. Unlike <random>'s distributions, these are the same on every system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace gpusim {

// The output function of SplitMix64.
constexpr uint64_t scramble(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

class Random {
public:
    explicit Random(uint64_t seed) : state_(seed) {}

    size_t below(size_t limit) { return scramble(state_ += 0x9e3779b97f4a7c15) % limit; }

    template <class T>
    void shuffle(T *items, size_t count) {
        for (; count > 1; count--)
            std::swap(items[count - 1], items[below(count)]);
    }

private:
    uint64_t state_;
};

} // namespace gpusim
