// Device memory that catches stray accesses. Around an output, and in the gaps between its rows,
// lies a pattern that is checked when it is read. As floats the pattern is a signalling NaN: using
// it spoils a result, and even adding zero to it changes its bits.
#ifndef MGPU_TESTS_SUPPORT_ARRAYS_H
#define MGPU_TESTS_SUPPORT_ARRAYS_H

#include <cstring>
#include <string>

#include "mgpu/matrix.h"
#include "tests/support/backend.h"
#include "tests/support/table.h"

namespace mgpu_test {

// An input has no guard zones, so that ASan and gpusim see a read of one byte beyond it.
enum class Role { input, output };

class Memory {
public:
    // Filled with the pattern. It starts `offset` bytes after a multiple of 256.
    Memory(const Device &device, int64_t bytes, Role role = Role::output, int64_t offset = 0);
    Memory(const Memory &) = delete;
    Memory &operator=(const Memory &) = delete;
    ~Memory();

    void *data() const { return block_ + start_; }
    int64_t size() const { return size_; }
    void write(const void *bytes) const;
    std::string read() const; // fails the test if a guard zone has changed
    std::string pattern() const;

private:
    const Device &device_;
    int64_t start_, size_, total_;
    char *block_ = nullptr;
};

// Indices, counters and sums.
template <class T>
class Buffer {
public:
    Buffer(const Device &device, const std::vector<T> &values, Role role = Role::input)
        : memory_(device, static_cast<int64_t>(values.size() * sizeof(T)), role) {
        write(values);
    }

    T *data() const { return static_cast<T *>(memory_.data()); }
    void write(const std::vector<T> &values) const { memory_.write(values.data()); }
    std::vector<T> read() const {
        const std::string bytes = memory_.read();
        std::vector<T> values(bytes.size() / sizeof(T));
        bytes.copy(reinterpret_cast<char *>(values.data()), bytes.size());
        return values;
    }

private:
    Memory memory_;
};

// Counts are in elements.
struct Layout {
    mgpu_dtype type = MGPU_F32;
    int64_t offset = 0;      // of the first element from an aligned address
    int64_t gap = 0;         // after each stored row
    int64_t step = 1;        // between neighbours in a stored row
    bool transposed = false; // columns are stored as rows
};

// Row-major for `cols` columns: packed, padded to 16 bytes, or misaligned in start or in stride.
Layout random_layout(Random &random, int64_t cols, mgpu_dtype type = MGPU_F32);
// The same, or transposed.
Layout random_weight_layout(Random &random, int64_t rows, int64_t cols, mgpu_dtype type = MGPU_F32);
// The same, or with no stride of 1.
Layout random_strides(Random &random, int64_t rows, int64_t cols, mgpu_dtype type);

class Array {
public:
    operator mgpu_matrix() const { return matrix; }
    float *floats() const { return static_cast<float *>(matrix.data); }
    void write(const Table &values) const;
    Table read() const; // fails the test if anything around the elements has changed

    mgpu_matrix matrix;

protected:
    Array(const Device &device, const Table &values, Layout layout, Role role);

private:
    Memory memory_;
};

struct Input : Array {
    Input(const Device &device, const Table &values, Layout layout = {})
        : Array(device, values, layout, Role::input) {}
};

struct Output : Array {
    Output(const Device &device, const Table &values, Layout layout = {})
        : Array(device, values, layout, Role::output) {}
    // All NaN, so that an element that is never written shows.
    Output(const Device &device, int64_t rows, int64_t cols, Layout layout = {});
};

} // namespace mgpu_test
#endif
