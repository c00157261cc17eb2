// Runtime calls: allocation.
#include "runtime/runtime.h"

using namespace gpusim;

namespace {

uint64_t address_of(const void *pointer) {
    return reinterpret_cast<uint64_t>(pointer);
}

void *allocate(Allocation::Kind kind, size_t size) {
    refuse_during_capture();
    if (size == 0)
        return nullptr;
    Runtime &state = runtime();
    const size_t charge = kind == Allocation::Device ? size : 0;
    uint64_t &used = state.devices[current_device()].used;
    const Allocation *allocation =
        charge > settings().memory - used
            ? nullptr
            : state.machine.memory.allocate(kind, current_device(), size);
    if (!allocation)
        throw Refusal{cudaErrorMemoryAllocation};
    used += charge;
    state.allocations++;
    watch_host_accesses();
    return reinterpret_cast<void *>(allocation->address);
}

// As on hardware, this waits for the device first.
void release(Allocation::Kind kind, void *pointer) {
    if (!pointer)
        return;
    refuse_during_capture();
    Runtime &state = runtime();
    Memory &memory = state.machine.memory;
    Allocation *allocation = memory.find(address_of(pointer), 1);
    if (!allocation || allocation->address != address_of(pointer) || allocation->kind != kind)
        fail(cudaErrorInvalidValue, "invalid free of %s",
             memory.describe(address_of(pointer)).c_str());
    if (allocation->on_host()) {
        wait_for(state.scheduler.everything());
    } else {
        wait_for_device(allocation->device);
        state.devices[allocation->device].used -= allocation->size;
    }
    memory.release(*allocation);
}

} // namespace

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    return call(__func__, [&] { output(devPtr) = allocate(Allocation::Device, size); });
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    return call(__func__, [&] { output(ptr) = allocate(Allocation::Pinned, size); });
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned /*flags*/) {
    return call(__func__, [&] { output(pHost) = allocate(Allocation::Pinned, size); });
}

cudaError_t cudaMallocManaged(void **devPtr, size_t size, unsigned /*flags*/) {
    return call(__func__, [&] {
        void *memory = output(devPtr) = allocate(Allocation::Pinned, size);
        if (memory)
            runtime().machine.memory.find(address_of(memory), 1)->managed = true;
    });
}

cudaError_t cudaFree(void *devPtr) {
    return cleanup_call(__func__, [&] {
        const Allocation *allocation = runtime().machine.memory.find(address_of(devPtr), 1);
        release(allocation && allocation->managed ? Allocation::Pinned : Allocation::Device,
                devPtr);
    });
}

cudaError_t cudaFreeHost(void *ptr) {
    return cleanup_call(__func__, [&] { release(Allocation::Pinned, ptr); });
}

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned /*flags*/) {
    return call(__func__, [&] {
        refuse_during_capture();
        if (!ptr || size == 0 || Memory::is_device_address(address_of(ptr)))
            fail(cudaErrorInvalidValue, "cannot register %zu bytes at %p", size, ptr);
        Memory &memory = runtime().machine.memory;
        for (const auto &[start, other] : memory.by_address())
            if (start < address_of(ptr) + size && address_of(ptr) < start + other->size)
                throw Refusal{cudaErrorHostMemoryAlreadyRegistered};
        memory.adopt(ptr, current_device(), size);
    });
}

cudaError_t cudaHostUnregister(void *ptr) {
    return cleanup_call(__func__, [&] { release(Allocation::Registered, ptr); });
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned /*flags*/) {
    return call(__func__, [&] {
        const Allocation *allocation = runtime().machine.memory.find(address_of(pHost), 1);
        if (!allocation || !allocation->on_host())
            throw Refusal{cudaErrorInvalidValue};
        output(pDevice) = pHost;
    });
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    return call(__func__, [&] {
        output(total) = settings().memory;
        output(free) = settings().memory - runtime().devices[current_device()].used;
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *ptr) {
    return call(__func__, [&] {
        cudaPointerAttributes &result = output(attributes) = {};
        const Allocation *allocation = runtime().machine.memory.find(address_of(ptr), 1);
        result.type = !allocation             ? cudaMemoryTypeUnregistered
                      : allocation->managed   ? cudaMemoryTypeManaged
                      : allocation->on_host() ? cudaMemoryTypeHost
                                              : cudaMemoryTypeDevice;
        result.device = allocation ? allocation->device : cudaInvalidDeviceId;
        const bool reached =
            allocation && (allocation->on_host() || allocation->device == current_device());
        result.devicePointer = reached ? const_cast<void *>(ptr) : nullptr;
        result.hostPointer =
            result.type == cudaMemoryTypeDevice ? nullptr : const_cast<void *>(ptr);
    });
}

cudaError_t cudaGetSymbolAddress(void **devPtr, const void *symbol) {
    return call(__func__, [&] {
        output(devPtr) =
            reinterpret_cast<void *>(runtime().modules.variable(symbol, current_device()).address);
    });
}
