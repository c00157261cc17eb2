// Scalar operations that several families share. Integers wrap, so sums use unsigned types.
#pragma once

#include <type_traits>

namespace gpusim {

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T negate(T a) { return -a; }
template <class T> T smaller(T a, T b) { return b < a ? b : a; }
template <class T> T larger(T a, T b) { return a < b ? b : a; }
template <class T> T bit_and(T a, T b) { return a & b; }
template <class T> T bit_or(T a, T b) { return a | b; }
template <class T> T bit_xor(T a, T b) { return a ^ b; }
template <class To, class From = To> To cast(From a) { return static_cast<To>(a); }
// clang-format on

} // namespace gpusim
