// The files of tests/fixtures.
#ifndef MGPU_TESTS_SUPPORT_REFERENCE_H
#define MGPU_TESTS_SUPPORT_REFERENCE_H

#include <map>
#include <string>

#include "tests/support/table.h"

namespace mgpu_test {

struct Reference {
    // Such as "ops/dense".
    explicit Reference(const std::string &name);

    // The metadata's list of cases. Throws if it is empty.
    std::vector<std::string> cases() const;

    // The last dimension is the columns, and all the others together are the rows.
    std::map<std::string, Table> tensors;
    std::map<std::string, std::vector<int64_t>> shapes;
    std::map<std::string, std::string> metadata;
};

// Calls `check` for each of a file's cases, with a function that gives that case's tensors.
using Fields = std::function<const Table &(const char *)>;
void for_each_case(const std::string &name, const std::function<void(const Fields &)> &check);

} // namespace mgpu_test
#endif
