#include "tests/support/table.h"

#include <cmath>

#include <numeric>
#include <stdexcept>

namespace mgpu_test {
namespace {

template <class Operation>
Table combine(Table a, const Table &b, Operation operation) {
    if (a.cols != b.cols || (b.rows != 1 && b.rows != a.rows))
        throw std::logic_error("the tables' shapes differ");
    for (int64_t r = 0; r < a.rows; r++)
        for (int64_t c = 0; c < a.cols; c++)
            a(r, c) = operation(a(r, c), b(b.rows == 1 ? 0 : r, c));
    return a;
}

} // namespace

Table::Table(int64_t row_count, int64_t col_count, double fill)
    : rows(row_count), cols(col_count), values(row_count * col_count, fill) {}

Table::Table(std::initializer_list<std::initializer_list<double>> literal) {
    for (const auto &row : literal) {
        values.insert(values.end(), row.begin(), row.end());
        cols = static_cast<int64_t>(row.size());
        rows++;
    }
}

Table tabulate(int64_t rows, int64_t cols, const std::function<double(int64_t, int64_t)> &element) {
    Table table(rows, cols);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < cols; c++)
            table(r, c) = element(r, c);
    return table;
}

Table operator+(Table a, const Table &b) {
    return combine(std::move(a), b, std::plus<>());
}

Table operator-(Table a, const Table &b) {
    return combine(std::move(a), b, std::minus<>());
}

Table operator*(Table a, const Table &b) {
    return combine(std::move(a), b, std::multiplies<>());
}

Table operator*(Table a, double factor) {
    for (double &value : a.values)
        value *= factor;
    return a;
}

Table product(const Table &a, const Table &b) {
    if (a.cols != b.rows)
        throw std::logic_error("the tables' inner sizes differ");
    Table result(a.rows, b.cols);
    for (int64_t r = 0; r < a.rows; r++)
        for (int64_t k = 0; k < a.cols; k++) {
            const double factor = a(r, k);
            for (int64_t c = 0; c < b.cols; c++)
                result(r, c) += factor * b(k, c);
        }
    return result;
}

Table transposed(const Table &a) {
    return tabulate(a.cols, a.rows, [&](int64_t r, int64_t c) { return a(c, r); });
}

Table column_sums(const Table &a) {
    return product(Table(1, a.rows, 1), a);
}

Table pick_rows(const Table &a, const std::vector<int64_t> &index) {
    const auto rows = static_cast<int64_t>(index.size());
    return tabulate(rows, a.cols, [&](int64_t r, int64_t c) { return a(index[r], c); });
}

Table slice_rows(const Table &a, int64_t first, int64_t count) {
    return tabulate(count, a.cols, [&](int64_t r, int64_t c) { return a(first + r, c); });
}

double largest_magnitude(const Table &a) {
    double largest = 0;
    for (double value : a.values)
        largest = std::fmax(largest, std::fabs(value));
    return largest;
}

double to_bf16(double value) {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

Table to_bf16(Table a) {
    for (double &value : a.values)
        value = to_bf16(value);
    return a;
}

double sum(const Table &a) {
    return std::accumulate(a.values.begin(), a.values.end(), 0.0);
}

// SplitMix64 (Steele, Lea and Flood, 2014).
uint64_t Random::word() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15u;
    for (auto [shift, factor] : {std::pair{30, 0xBF58476D1CE4E5B9u}, {27, 0x94D049BB133111EBu}})
        z = (z ^ z >> shift) * factor;
    return z ^ z >> 31;
}

int64_t Random::pick(const std::vector<int64_t> &choices) {
    return choices[word() % choices.size()];
}

Table Random::uniform(int64_t rows, int64_t cols, double limit) {
    Table table(rows, cols);
    for (double &value : table.values)
        value = static_cast<float>((static_cast<double>(word() >> 11) * 0x1p-52 - 1) * limit);
    return table;
}

Table Random::integers(int64_t rows, int64_t cols, int64_t bound) {
    return tabulate(rows, cols, [&](int64_t, int64_t) { return below(bound); });
}

std::vector<int64_t> Random::indices(int64_t count, int64_t bound) {
    std::vector<int64_t> index(count);
    for (int64_t &value : index)
        value = below(bound);
    return index;
}

} // namespace mgpu_test
