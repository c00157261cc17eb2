#include "tests/support/files.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace fs = std::filesystem;

namespace mgpu_test {
namespace {

fs::path bin_folder() {
    return fs::read_symlink("/proc/self/exe").parent_path();
}

void set_variable(const char *name, const char *value) {
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

} // namespace

std::string data_path(const std::string &name) {
    return bin_folder().parent_path() / "share/test-data" / name;
}

std::string program_path(const std::string &name) {
    return bin_folder() / name;
}

std::string read_file(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    if (!file)
        throw std::runtime_error("cannot read " + path);
    std::ostringstream bytes;
    bytes << file.rdbuf();
    return bytes.str();
}

void write_file(const std::string &path, const std::string &bytes) {
    std::ofstream file(path, std::ios::binary);
    if (!(file << bytes << std::flush))
        throw std::runtime_error("cannot write " + path);
}

TempDir::TempDir() : path_(fs::temp_directory_path() / "mgpu-test-XXXXXX") {
    if (!mkdtemp(path_.data()))
        throw std::runtime_error("cannot make " + path_);
}

TempDir::~TempDir() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

ScopedVariable::ScopedVariable(const char *name, const char *value) : name_(name) {
    if (const char *before = std::getenv(name))
        before_ = before;
    set_variable(name, value);
}

ScopedVariable::~ScopedVariable() {
    set_variable(name_.c_str(), before_ ? before_->c_str() : nullptr);
}

} // namespace mgpu_test
