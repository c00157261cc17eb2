// Files, folders and environment variables for tests.
#ifndef MGPU_TESTS_SUPPORT_FILES_H
#define MGPU_TESTS_SUPPORT_FILES_H

#include <optional>
#include <string>

namespace mgpu_test {

// A file under tests/fixtures, such as "ops/dense.safetensors".
std::string data_path(const std::string &name);

// A program of the same build or bundle, such as "mgpu_train".
std::string program_path(const std::string &name);

// Both throw on failure, which fails the test.
std::string read_file(const std::string &path);
void write_file(const std::string &path, const std::string &bytes);

// A new, empty folder that is removed with all that it holds.
class TempDir {
public:
    TempDir();
    ~TempDir();
    TempDir(const TempDir &) = delete;
    TempDir &operator=(const TempDir &) = delete;

    const std::string &path() const { return path_; }
    std::string operator/(const std::string &name) const { return path_ + "/" + name; }

private:
    std::string path_;
};

// Sets an environment variable, or unsets it if `value` is null, until the end of the scope.
class ScopedVariable {
public:
    ScopedVariable(const char *name, const char *value);
    ~ScopedVariable();
    ScopedVariable(const ScopedVariable &) = delete;
    ScopedVariable &operator=(const ScopedVariable &) = delete;

private:
    std::string name_;
    std::optional<std::string> before_;
};

} // namespace mgpu_test
#endif
