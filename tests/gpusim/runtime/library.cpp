#include "runtime/library.h"

#include "runtime/runtime.h"

#include <cstring>

using namespace gpusim;

namespace {

uint64_t address_of(const Operand &operand, size_t run) {
    return reinterpret_cast<uint64_t>(operand.pointer) + run * operand.pitch;
}

// Looked up as the kernel runs, since a graph can outlive the memory that it names.
Allocation &allocation_of(const std::string &kernel, const Operand &operand, int device) {
    const Memory &memory = runtime().machine.memory;
    const uint64_t start = address_of(operand, 0);
    const uint64_t span = (operand.count - 1) * operand.pitch + operand.width;
    Allocation *allocation = memory.find(start, span);
    if (!allocation || (!allocation->on_host() && allocation->device != device))
        fail(cudaErrorIllegalAddress, "out-of-bounds %s of %lu bytes at %s\n  in %s on device %d",
             operand.name, span, memory.describe(start).c_str(), kernel.c_str(), device);
    return *allocation;
}

void require_written(const std::string &kernel, const Operand &operand, const Allocation &memory) {
    for (size_t run = 0; memory.unwritten && run < operand.count; run++) {
        const uint8_t *flags = memory.written + (address_of(operand, run) - memory.address);
        if (const void *hole = memchr(flags, 0, operand.width))
            fail(cudaErrorLaunchFailure, "read of unwritten memory in %s at %s\n  in %s",
                 operand.name,
                 runtime()
                     .machine.memory
                     .describe(memory.address +
                               (static_cast<const uint8_t *>(hole) - memory.written))
                     .c_str(),
                 kernel.c_str());
    }
}

void finish_writing(const Operand &operand, Allocation &memory) {
    for (size_t run = 0; run < operand.count; run++) {
        const uint64_t start = address_of(operand, run);
        if (operand.use != Operand::Scratch) {
            memory.mark_written(start, operand.width);
            continue;
        }
        memset(memory.data + (start - memory.address), kPoison, operand.width);
        for (size_t i = 0; memory.written && i < operand.width; i++)
            memory.mark_unwritten(start + i);
    }
}

Footprint footprint_of(const LibraryKernel &kernel) {
    Footprint footprint(kernel.name);
    for (const Operand &operand : kernel.operands)
        for (size_t run = 0; operand.pointer && run < operand.count; run++)
            footprint.add(address_of(operand, run), operand.width, operand.use != Operand::Read);
    return footprint;
}

void run_kernel(const LibraryKernel &kernel, int device) {
    KernelCounters &counters = runtime().library_kernels[kernel.name];
    counters.launches++;
    std::vector<uint8_t *> data;
    for (const Operand &operand : kernel.operands) {
        data.push_back(nullptr);
        if (!operand.pointer)
            continue;
        const Allocation &memory = allocation_of(kernel.name, operand, device);
        data.back() = memory.data + (address_of(operand, 0) - memory.address);
        if (operand.use == Operand::Read) {
            require_written(kernel.name, operand, memory);
            counters.global_bytes_read += operand.width * operand.count;
        }
    }
    kernel.run(data);
    for (const Operand &operand : kernel.operands) {
        if (!operand.pointer || operand.use == Operand::Read)
            continue;
        finish_writing(operand, allocation_of(kernel.name, operand, device));
        if (operand.use != Operand::Scratch)
            counters.global_bytes_written += operand.width * operand.count;
    }
}

} // namespace

cudaError_t gpusim_library_launch(const char *call, const LibraryKernel *kernel,
                                  cudaStream_t stream) {
    return gpusim::call(call, [&] {
        Stream &queue = find_stream(stream);
        const int device = current_device();
        if (queue.device != device)
            fail(cudaErrorInvalidResourceHandle, "a launch on a stream of device %d from device %d",
                 queue.device, device);
        submit(queue, {[copy = *kernel, device](const Work::Submit &report) {
                   run_kernel(copy, device);
                   if (report)
                       report(footprint_of(copy));
               }});
    });
}

void gpusim_library_fault(const char *call, const char *message) {
    cleanup_call(call, [&] { fail(cudaErrorInvalidValue, "%s", message); });
}

cudaError_t gpusim_library_unsafe_call(const char *call) {
    return cleanup_call(call, refuse_during_capture);
}
