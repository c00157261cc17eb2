// Matrices of doubles on the host, and seeded random ones.
#ifndef MGPU_TESTS_SUPPORT_TABLE_H
#define MGPU_TESTS_SUPPORT_TABLE_H

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <vector>

namespace mgpu_test {

struct Table {
    int64_t rows = 0, cols = 0;
    std::vector<double> values; // row-major

    Table() = default;
    Table(int64_t row_count, int64_t col_count, double fill = 0);
    Table(std::initializer_list<std::initializer_list<double>> literal);

    double &operator()(int64_t r, int64_t c) { return values[r * cols + c]; }
    double operator()(int64_t r, int64_t c) const { return values[r * cols + c]; }
    std::vector<float> floats() const { return {values.begin(), values.end()}; }
};

Table tabulate(int64_t rows, int64_t cols, const std::function<double(int64_t, int64_t)> &element);

// Element by element. A `b` of one row applies to every row of `a`.
Table operator+(Table a, const Table &b);
Table operator-(Table a, const Table &b);
Table operator*(Table a, const Table &b);
Table operator*(Table a, double factor);

Table product(const Table &a, const Table &b);
Table transposed(const Table &a);
Table column_sums(const Table &a);
Table pick_rows(const Table &a, const std::vector<int64_t> &index);
Table slice_rows(const Table &a, int64_t first, int64_t count);
double sum(const Table &a);
double largest_magnitude(const Table &a);

// The nearest number with 8 significant bits; a tie goes to the even one.
double to_bf16(double value);
Table to_bf16(Table a);

// The same values with every compiler and library. Each is exactly a float.
class Random {
public:
    explicit Random(uint64_t seed) : state_(seed) {}

    uint64_t word();
    int64_t below(int64_t bound) { return static_cast<int64_t>(word() % bound); }
    bool coin() { return below(2) == 1; }
    int64_t pick(const std::vector<int64_t> &choices);

    Table uniform(int64_t rows, int64_t cols, double limit = 1);
    Table integers(int64_t rows, int64_t cols, int64_t bound);
    std::vector<int64_t> indices(int64_t count, int64_t bound);

private:
    uint64_t state_;
};

} // namespace mgpu_test
#endif
