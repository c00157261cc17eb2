#include "tests/support/reference.h"

#include <sstream>
#include <stdexcept>

#include <jansson.h>

extern "C" {
#include "host/formats/safetensors.h"
}
#include "tests/support/assertions.h"
#include "tests/support/files.h"

namespace mgpu_test {
namespace {

Table table_of(const mgpu_array &array) {
    int64_t rows = 1;
    for (int i = 0; i + 1 < array.rank; i++)
        rows *= array.shape[i];
    const int64_t cols = array.rank > 0 ? array.shape[array.rank - 1] : 1;
    return tabulate(rows, cols,
                    [&](int64_t r, int64_t c) { return mgpu_array_get(&array, r * cols + c); });
}

} // namespace

Reference::Reference(const std::string &name) {
    mgpu_tensors file{};
    ok(mgpu_safetensors_read(data_path(name + ".safetensors").c_str(), &file));
    for (int64_t i = 0; i < file.count; i++) {
        const mgpu_array &array = file.tensors[i].array;
        tensors[file.tensors[i].name] = table_of(array);
        shapes[file.tensors[i].name].assign(array.shape, array.shape + array.rank);
    }
    for (void *at = json_object_iter(file.metadata); at;
         at = json_object_iter_next(file.metadata, at))
        metadata[json_object_iter_key(at)] = json_string_value(json_object_iter_value(at));
    mgpu_tensors_free(&file);
}

std::vector<std::string> Reference::cases() const {
    std::vector<std::string> names;
    std::istringstream list(metadata.at("cases"));
    for (std::string name; std::getline(list, name, ',');)
        names.push_back(name);
    if (names.empty())
        throw std::runtime_error("a reference file lists no cases");
    return names;
}

void for_each_case(const std::string &name, const std::function<void(const Fields &)> &check) {
    const Reference file(name);
    for (const std::string &id : file.cases()) {
        SCOPED_TRACE(id);
        check([&](const char *field) -> auto & { return file.tensors.at(id + "." + field); });
    }
}

} // namespace mgpu_test
