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

void run_kernel(const LibraryKernel &kernel, int device, bool counts_as_launch) {
    KernelCounters &counters = runtime().library_kernels[kernel.name];
    counters.launches += counts_as_launch;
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
    if (const char *rule = kernel.check ? kernel.check(data) : nullptr)
        fail(cudaErrorLaunchFailure, "%s\n  in %s", rule, kernel.name.c_str());
    kernel.run(data);
    for (const Operand &operand : kernel.operands) {
        if (!operand.pointer || operand.use == Operand::Read)
            continue;
        finish_writing(operand, allocation_of(kernel.name, operand, device));
        if (operand.use != Operand::Scratch)
            counters.global_bytes_written += operand.width * operand.count;
    }
}

Work work_of(const LibraryKernel &kernel, int device, bool counts_as_launch) {
    return {[kernel, device, counts_as_launch](const Work::Submit &report) {
        run_kernel(kernel, device, counts_as_launch);
        if (report)
            report(footprint_of(kernel));
    }};
}

void check_collective(const Collective &collective, const Stream &stream) {
    if (stream.capture)
        break_capture(*stream.capture, cudaErrorStreamCaptureUnsupported,
                      "a collective was captured");
    if (stream.device != collective.device)
        fail(cudaErrorInvalidResourceHandle,
             "a stream of device %d, for a communicator of device %d", stream.device,
             collective.device);
    for (const LibraryKernel *part : {&collective.send, &collective.receive})
        for (const Operand &operand : part->operands)
            if (allocation_of(part->name, operand, stream.device).on_host())
                fail(cudaErrorInvalidValue, "the %s is host memory", operand.name);
}

void forget_sent(Channel &channel) {
    while (!channel.sends.empty() && runtime().scheduler.done(channel.sends.front()))
        channel.sends.pop_front();
}

} // namespace

cudaError_t gpusim_library_launch(const char *call, const LibraryKernel *kernel,
                                  cudaStream_t stream) {
    return gpusim::call(call, [&] {
        if (!has_context())
            fail(cudaErrorInvalidValue, "a library was called by a thread that has no context");
        Stream &queue = find_stream(stream);
        const int device = current_device();
        if (queue.device != device)
            fail(cudaErrorInvalidResourceHandle, "a launch on a stream of device %d from device %d",
                 queue.device, device);
        if (runtime().loaded_library_kernels.emplace(kernel->name, device).second)
            runtime().load_kernel(kernel->name, device);
        runtime().host_launches += !queue.capture;
        submit(queue, work_of(*kernel, device, true));
    });
}

cudaError_t gpusim_library_collective(const char *call, const Collective *collective,
                                      cudaStream_t stream) {
    return gpusim::call(call, [&] {
        Stream &queue = find_stream(stream);
        check_collective(*collective, queue);
        wait_for_room(queue, 2); // now, since the channel may close during that wait
        Channel &channel = runtime().channels[collective->channel];
        channel.device = collective->device;
        channel.shares_process = collective->shares_process;
        merge(queue.clock, channel.last);
        runtime().host_launches++;
        submit(queue, work_of(collective->send, queue.device, false));
        forget_sent(channel);
        channel.sends.push_back(queue.clock);
        Work receive = work_of(collective->receive, queue.device, true);
        receive.ready = [ready = collective->ready] {
            std::string fault;
            const bool can_run = ready(fault);
            if (!fault.empty())
                fail(cudaErrorLaunchFailure, "%s", fault.c_str());
            return can_run;
        };
        submit(queue, std::move(receive));
        channel.last = queue.clock;
    });
}

bool gpusim_library_hurry(const void *channel) {
    bool sent = false;
    cleanup_call("a collective that other ranks wait for", [&] {
        Channel &found = runtime().channels[channel];
        forget_sent(found);
        sent = !found.sends.empty() && runtime().advance(found.sends.front());
    });
    return sent;
}

void gpusim_library_close(const void *channel) {
    locked([&] { runtime().channels.erase(channel); });
}

cudaError_t gpusim_library_device(int *device, int *card) {
    return cleanup_call(__func__, [&] { *card = settings().cards[*device = current_device()]; });
}

void gpusim_library_fault(const char *call, const char *message) {
    cleanup_call(call, [&] { fail(cudaErrorInvalidValue, "%s", message); });
}

cudaError_t gpusim_library_unsafe_call(const char *call) {
    return cleanup_call(call, refuse_during_capture);
}
