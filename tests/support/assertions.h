// Comparisons whose failures say which element or which message was wrong.
#ifndef MGPU_TESTS_SUPPORT_ASSERTIONS_H
#define MGPU_TESTS_SUPPORT_ASSERTIONS_H

#include <string>

#include <gtest/gtest.h>

#include "mgpu/status.h"
#include "tests/support/table.h"

namespace mgpu_test {

// Throws the library's message, which ends the test, unless `status` is MGPU_OK.
void ok(mgpu_status status, const char *file = __builtin_FILE(), int line = __builtin_LINE());

// The call failed with `expected`, and mgpu_last_error() is one line that holds `cause`.
testing::AssertionResult fails(mgpu_status status, mgpu_status expected, const std::string &cause);
testing::AssertionResult refused(mgpu_status status, const std::string &cause);

// Every element is within absolute + relative * |expected|. NaN matches only NaN.
testing::AssertionResult close(const Table &actual, const Table &expected, double absolute = 2e-5,
                               double relative = 2e-5);
testing::AssertionResult same_bits(const Table &actual, const Table &expected);

// An option struct as its init function fills it.
template <class Options>
Options defaults(void (*init)(Options *, size_t)) {
    Options options;
    init(&options, sizeof options);
    return options;
}

} // namespace mgpu_test
#endif
