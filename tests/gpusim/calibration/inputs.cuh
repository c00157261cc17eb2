// Calibration runs NVIDIA's own code, which is known to be right on hardware. Its inputs are
// integers, so that every order of summation gives the same bits.
#pragma once

#include "tests/program.cuh"

#include <random>
#include <vector>

// Random integers from `low` to `high`, on both the host and the device.
template <class T>
struct Input : Buffer<T> {
    Input(size_t count, int low, int high) : Buffer<T>(count, 0) {
        static std::minstd_rand random;
        for (size_t i = 0; i < count; i++)
            host.push_back(T(low + int(random() % (high - low + 1))));
        this->write(host.data());
    }

    std::vector<T> host;
};

template <class T>
bool holds(const Buffer<T> &buffer, const std::vector<T> &expected) {
    std::vector<T> values(expected.size());
    buffer.read(values.data());
    return values == expected;
}

// Row-major C[m][n]; a(i, p) and b(p, j) give the operands' elements.
template <class A, class B>
std::vector<float> host_product(int m, int n, int k, A a, B b) {
    std::vector<float> c(m * n);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            for (int p = 0; p < k; p++)
                c[i * n + j] += float(a(i, p)) * float(b(p, j));
    return c;
}
