// Memory of many gigabytes, of which only the pages that are written cost anything.
#ifndef MGPU_TESTS_KERNELS_SPARSE_H
#define MGPU_TESTS_KERNELS_SPARSE_H

#include <sys/mman.h>

#include <cstdlib>
#include <stdexcept>

#include "tests/support/assertions.h"
#include "tests/support/backend.h"

namespace mgpu_test {

// On the CPU it starts as zeros. A real GPU gives all of it at once, and gpusim does not.
inline std::shared_ptr<void> sparse_memory(const Device &device, int64_t bytes) {
    void *memory = nullptr;
    if (device.is_gpu()) {
        ok(mgpu_device_alloc(device, bytes, &memory));
        return {memory, [&device](void *start) { mgpu_device_free(device, start); }};
    }
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        throw std::runtime_error("cannot map " + std::to_string(bytes) + " bytes");
    return {memory, [bytes](void *start) { munmap(start, bytes); }};
}

inline std::vector<std::string> huge_backends() {
    return std::getenv("MGPU_TEST_HUGE") ? std::vector{backends().at(0)}
                                         : std::vector<std::string>{};
}

// Has more zeros than 32 bits can count.
class HugeTest : public BackendTest {
protected:
    static constexpr int64_t count = (int64_t{1} << 32) + 8;
    const std::shared_ptr<void> memory = sparse_memory(device, 4 * count);
    float *const values = static_cast<float *>(memory.get());
};

} // namespace mgpu_test
#endif
