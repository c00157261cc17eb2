#include "tests/support/assertions.h"

#include <cmath>
#include <stdexcept>

namespace mgpu_test {
namespace {

template <class Match>
testing::AssertionResult all_match(const Table &actual, const Table &expected, Match match) {
    if (actual.rows != expected.rows || actual.cols != expected.cols)
        return testing::AssertionFailure()
               << "the shape is [" << actual.rows << ", " << actual.cols << "], not ["
               << expected.rows << ", " << expected.cols << "]";
    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; i < actual.rows * actual.cols; i++) {
        const double a = actual.values[i], e = expected.values[i];
        if (!(std::isnan(a) && std::isnan(e)) && !match(a, e) && wrong++ == 0)
            first = i;
    }
    if (wrong == 0)
        return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << wrong << " of " << actual.values.size() << " differ; (" << first / actual.cols << ", "
           << first % actual.cols << ") is " << actual.values[first] << ", not "
           << expected.values[first];
}

} // namespace

void ok(mgpu_status status, const char *file, int line) {
    if (status != MGPU_OK)
        throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": status " +
                                 std::to_string(status) + ": " + mgpu_last_error());
}

testing::AssertionResult fails(mgpu_status status, mgpu_status expected, const std::string &cause) {
    const std::string message = status == MGPU_OK ? "" : mgpu_last_error();
    if (status == expected && message.find(cause) != std::string::npos &&
        message.find('\n') == std::string::npos)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << status << " with \"" << message << "\", not "
                                       << expected << " naming \"" << cause << '"';
}

testing::AssertionResult refused(mgpu_status status, const std::string &cause) {
    return fails(status, MGPU_ERROR_ARGUMENT, cause);
}

testing::AssertionResult close(const Table &actual, const Table &expected, double absolute,
                               double relative) {
    return all_match(actual, expected, [&](double a, double e) {
        return std::isinf(e) ? a == e : std::fabs(a - e) <= absolute + relative * std::fabs(e);
    });
}

testing::AssertionResult same_bits(const Table &actual, const Table &expected) {
    return all_match(actual, expected, [](double a, double e) {
        return a == e && std::signbit(a) == std::signbit(e);
    });
}

} // namespace mgpu_test
