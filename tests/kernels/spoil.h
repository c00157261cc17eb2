// Calling a function with one bad argument at a time. The bad values follow from each one's type.
#ifndef MGPU_TESTS_KERNELS_SPOIL_H
#define MGPU_TESTS_KERNELS_SPOIL_H

#include <algorithm>
#include <functional>
#include <limits>
#include <sstream>

#include "mgpu/mgpu.h"
#include "tests/support/assertions.h"

namespace mgpu_test {

// A bad value for an argument, or for a field of one.
struct Spoil {
    std::string name, how; // the message must hold the name
    void *place;
    std::string bytes;
    bool too_large; // so that running out of memory is a fair answer too
};

// An argument for which every value is valid, such as an optional pointer.
template <class T>
struct Any {
    T value;
    operator T() const { return value; }
};

// An integer that may be as large as it likes.
template <class T>
struct Unbounded : Any<T> {};

template <class T>
Any<T> any(T value) {
    return {value};
}

template <class T>
Unbounded<T> unbounded(T value) {
    return {{value}};
}

class Spoils {
public:
    template <class T>
    void add(const char *name, T &place) {
        if constexpr (std::is_pointer_v<T>) {
            set(name, "NULL", &place, T{});
        } else if constexpr (std::is_enum_v<T>) {
            set(name, "-1", &place, -1);
            set(name, "15", &place, 15); // the first that no enumeration has
        } else if constexpr (std::is_floating_point_v<T>) {
            set(name, "NaN", &place, std::numeric_limits<T>::quiet_NaN());
        } else {
            add_unbounded(name, place);
            set(name, "the largest", &place, std::numeric_limits<T>::max(), true);
            if constexpr (sizeof(T) == 8) // four times it wraps round to 0
                set(name, "2^62", &place, T{1} << 62, true);
        }
    }

    template <class T>
    void add_unbounded(const char *name, T &place) {
        set(name, "-1", &place, static_cast<T>(-1));
        set(name, "the least", &place, std::numeric_limits<T>::min());
    }

    template <class T>
    void add(const char *name, Unbounded<T> &number) {
        add_unbounded(name, number.value);
    }

    template <class T>
    void add(const char *, Any<T> &) {}

    void add(const char *name, mgpu_matrix &m) {
        add(name, m.data);
        add(name, m.type);
        for (int64_t *size : {&m.rows, &m.cols, &m.row_stride, &m.col_stride})
            add(name, *size);
        const int64_t side = int64_t{1} << 32;
        set(name, "2^32 by 2^32", &m, mgpu_matrix{m.data, m.type, side, side, 0, 0});
        set(name, "2^32 rows 2^32 apart", &m, mgpu_matrix{m.data, m.type, side, m.cols, side, 1});
        set(name, "empty, yet too tall", &m, mgpu_matrix{m.data, m.type, INT64_MAX, 0, 0, 1});
    }

    void add(const char *name, mgpu_image_shape &shape) {
        const bool is_named = std::string(name) != "shape"; // which says too little
        add(is_named ? name : "height", shape.height);
        add(is_named ? name : "width", shape.width);
        add(is_named ? name : "channels", shape.channels);
    }

    // Of an option struct: none, too little, part of a field, and more than the library knows.
    void add_size(size_t &size) {
        for (const size_t bad : {size_t{0}, sizeof size, size - 4, size + 8})
            set("size", std::to_string(bad).c_str(), &size, bad);
    }

    std::vector<Spoil> list;

private:
    template <class T>
    void set(const char *name, const char *how, void *place, T value, bool too_large = false) {
        const std::string bytes(reinterpret_cast<const char *>(&value),
                                reinterpret_cast<const char *>(&value + 1));
        list.push_back({name, how, place, bytes, too_large});
    }
};

// Overload it for a pointer to a struct, to spoil the fields.
template <class T>
void spoil(Spoils &s, const char *name, T &argument) {
    s.add(name, argument);
}

inline bool is_word_character(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_';
}

inline std::vector<std::string> words_in(const std::string &text) {
    std::vector<std::string> words(1);
    for (const char c : text) {
        if (is_word_character(c))
            words.back() += c;
        else if (!words.back().empty())
            words.emplace_back();
    }
    if (words.back().empty())
        words.pop_back();
    return words;
}

// The last word of each, from the text of a call: "f, x, any(bias), &out.bytes".
inline std::vector<std::string> argument_names(const std::string &text) {
    std::vector<std::string> names;
    std::istringstream stream(text);
    for (std::string argument; std::getline(stream, argument, ',');)
        names.push_back(words_in(argument).back());
    return names;
}

inline void expect_refusal(const std::string &function, const Spoil &spoil,
                           const std::function<mgpu_status()> &call) {
    const std::string good(static_cast<const char *>(spoil.place), spoil.bytes.size());
    spoil.bytes.copy(static_cast<char *>(spoil.place), spoil.bytes.size());
    mgpu_set_last_error("");
    const mgpu_status status = call();
    good.copy(static_cast<char *>(spoil.place), good.size());

    const std::vector<std::string> words = words_in(mgpu_last_error());
    const bool is_named = std::count(words.begin(), words.end(), spoil.name) > 0;
    EXPECT_TRUE((status == MGPU_ERROR_ARGUMENT && is_named) ||
                (status == MGPU_ERROR_MEMORY && spoil.too_large))
        << function << " with " << spoil.name << " = " << spoil.how << " gave " << status << ": "
        << mgpu_last_error();
}

// C++ allows no such values in an enumeration, but a caller in C or Fortran can pass them.
template <class Function, class... Arguments>
__attribute__((no_sanitize("enum"))) mgpu_status call_as_c_would(Function function,
                                                                 Arguments &...arguments) {
    return function(arguments...);
}

} // namespace mgpu_test
#endif
