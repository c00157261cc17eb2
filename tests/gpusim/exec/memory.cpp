#include "exec/memory.h"

#include "core/fault.h"

#include <sys/mman.h>

#include <cinttypes>
#include <cstring>

namespace gpusim {
namespace {

constexpr uint64_t kFirstDeviceAddress = uint64_t{0x2000} << 32;
constexpr uint64_t kDeviceAddresses = uint64_t{0x2000} << 32;
// Allocations lie at least this far apart, so that an overrun lands in no other.
constexpr uint64_t kGap = uint64_t{1} << 22;
// cudaMalloc promises this alignment, so gpusim gives no more.
constexpr uint64_t kAlignment = 256;
constexpr uint64_t kLeastMapped = uint64_t{1} << 25;

// Zeros that cost nothing until they are touched, so a device may be larger than the host's memory.
// The mapping starts with its own length.
void *map_zeros(uint64_t bytes) {
    const uint64_t length = kAlignment + bytes;
    void *start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return nullptr;
    *static_cast<uint64_t *>(start) = length;
    return static_cast<char *>(start) + kAlignment;
}

void unmap_zeros(void *zeros) {
    void *start = static_cast<char *>(zeros) - kAlignment;
    munmap(start, *static_cast<uint64_t *>(start));
}

} // namespace

void Allocation::mark_written(uint64_t start, uint64_t bytes) {
    if (unwritten == 0)
        return;
    uint8_t *flags = written + (start - address);
    uint64_t before = 0;
    for (uint64_t i = 0; i < bytes; i++) {
        before += flags[i];
        flags[i] = 1;
    }
    unwritten -= bytes - before;
}

bool Memory::is_device_address(uint64_t address) {
    return address - kFirstDeviceAddress < kDeviceAddresses;
}

Allocation *Memory::add(Allocation::Kind kind, int device, uint64_t address, uint64_t size) {
    Allocation &allocation = *records_.emplace_back(std::make_unique<Allocation>());
    allocation.kind = kind;
    allocation.device = device;
    allocation.address = address;
    allocation.size = size;
    allocation.shadow.cover(address, size);
    return by_address_[address] = &allocation;
}

Allocation *Memory::allocate(Allocation::Kind kind, int device, uint64_t size) {
    const bool on_host = kind == Allocation::Pinned;
    if (size > kDeviceAddresses)
        return nullptr;
    const bool mapped = !on_host && size >= kLeastMapped;
    void *storage = on_host  ? aligned_alloc(kAlignment, (size / kAlignment + 1) * kAlignment)
                    : mapped ? map_zeros(2 * size)
                             : calloc(2, size);
    if (!storage)
        return nullptr;
    const uint64_t address = on_host ? reinterpret_cast<uint64_t>(storage)
                                     : kFirstDeviceAddress + next_offset_ + kGap + kAlignment;
    Allocation *allocation = add(kind, device, address, size);
    allocation->storage = {storage, mapped ? unmap_zeros : free};
    allocation->data = static_cast<uint8_t *>(storage);
    if (on_host) {
        memset(storage, kPoison, size);
    } else {
        next_offset_ += (size / kGap + 2) * kGap; // never reused
        allocation->written = allocation->data + size;
        allocation->unwritten = size;
    }
    return allocation;
}

Allocation *Memory::adopt(void *host, int device, uint64_t size) {
    Allocation *allocation =
        add(Allocation::Registered, device, reinterpret_cast<uint64_t>(host), size);
    allocation->data = static_cast<uint8_t *>(host);
    return allocation;
}

void Memory::release(Allocation &allocation) {
    allocation.freed = true;
    allocation.storage.reset();
    allocation.shadow = {};
    if (allocation.on_host()) // The host will reuse the address.
        by_address_.erase(allocation.address);
}

Allocation *Memory::find(uint64_t address, uint64_t bytes) const {
    auto next = by_address_.upper_bound(address);
    if (next == by_address_.begin())
        return nullptr;
    Allocation *allocation = (--next)->second;
    return allocation->holds(address, bytes) ? allocation : nullptr;
}

std::string Memory::describe(uint64_t address) const {
    // Half a gap ahead, so that an access just before an allocation is put down to that one.
    auto next = by_address_.upper_bound(address + (is_device_address(address) ? kGap / 2 : 0));
    const Allocation *near = next == by_address_.begin() ? nullptr : (--next)->second;
    if (!near || (!is_device_address(address) && !near->holds(address, 0)))
        return format("0x%" PRIx64 ", which is neither device nor pinned memory", address);
    return format("offset %" PRId64 " of a %s%" PRIu64 "-byte %s",
                  static_cast<int64_t>(address - near->address), near->freed ? "freed " : "",
                  near->size,
                  near->on_host() ? "pinned buffer"
                                  : format("allocation on device %d", near->device).c_str());
}

} // namespace gpusim
