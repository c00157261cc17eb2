// Runtime calls: copying and filling. Everything is a rectangle; a plain copy has one row.
#include "runtime/runtime.h"

#include <cstring>

using namespace gpusim;

namespace {

struct Size {
    size_t width, height; // bytes, rows
};

// One end of a copy.
struct Region {
    Region(const void *pointer, size_t row_pitch, Size size)
        : address(reinterpret_cast<uint64_t>(pointer)), pitch(row_pitch),
          span((size.height - 1) * pitch + size.width) {
        const Memory &memory = runtime().machine.memory;
        if (pitch < size.width)
            fail(cudaErrorInvalidPitchValue, "pitch %zu is below width %zu", pitch, size.width);
        allocation = memory.find(address, span);
        if (!allocation && (!pointer || on_device() || memory.find(address, 1)))
            fail(cudaErrorInvalidValue, "out-of-bounds copy or fill of %zu bytes at %s", span,
                 memory.describe(address).c_str());
    }

    bool on_device() const { return Memory::is_device_address(address); }
    bool pageable() const { return !allocation; }
    uint64_t row_address(size_t row) const { return address + row * pitch; }

    uint8_t *data(size_t row) const {
        if (pageable())
            return reinterpret_cast<uint8_t *>(row_address(row));
        if (allocation->freed) // A graph can outlive the memory that it names.
            fail(cudaErrorIllegalAddress, "a copy or fill uses a freed allocation");
        return allocation->data + (row_address(row) - allocation->address);
    }

    // Null if every byte holds a value.
    uint8_t *written(size_t row) const {
        return !pageable() && allocation->unwritten
                   ? allocation->written + (row_address(row) - allocation->address)
                   : nullptr;
    }

    void mark_written(size_t row, size_t width) const {
        if (!pageable())
            allocation->mark_written(row_address(row), width);
    }

    void add_to(Footprint &footprint, Size size, bool writes) const {
        for (size_t row = 0; row < size.height && !pageable(); row++)
            footprint.add(row_address(row), size.width, writes);
    }

    uint64_t address;
    size_t pitch;
    size_t span;
    Allocation *allocation;
};

// Copying unwritten bytes is no fault, since padding often is. They stay unwritten on a device,
// and reach the host as poison.
void copy_row(const Region &to, const Region &from, size_t row, size_t width) {
    uint8_t *data = to.data(row);
    memmove(data, from.data(row), width);
    const uint8_t *written = from.written(row);
    to.mark_written(row, width);
    for (size_t i = 0; written && i < width; i++) {
        if (written[i])
            continue;
        data[i] = kPoison;
        if (to.on_device())
            to.allocation->mark_unwritten(to.row_address(row) + i);
    }
}

void check_direction(const Region &to, const Region &from, cudaMemcpyKind kind) {
    const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    const auto fits = [](const Region &end, bool device) {
        return device ? !end.pageable() : !end.on_device();
    };
    if (kind != cudaMemcpyDefault && !(fits(to, to_device) && fits(from, from_device)))
        fail(cudaErrorInvalidValue, "the direction of a copy does not match its pointers");
}

enum Timing { kAsync, kBlocking };

void copy(Region to, Region from, Size size, Stream &stream, Timing timing) {
    if (stream.capture && (to.pageable() || from.pageable()))
        break_capture(*stream.capture, cudaErrorStreamCaptureUnsupported,
                      "a captured copy uses pageable memory");
    // A pageable source is staged at once, but its bytes may land after the call has returned,
    // even after a plain cudaMemcpy.
    std::shared_ptr<std::vector<uint8_t>> staged;
    const bool stages = from.pageable() && to.on_device();
    if (stages) {
        if (timing == kBlocking)
            wait_for_stream(stream);
        staged = std::make_shared<std::vector<uint8_t>>(from.data(0), from.data(0) + from.span);
        from.address = reinterpret_cast<uint64_t>(staged->data());
    }
    submit(stream, {[to, from, size, staged](const Work::Submit &report) {
               for (size_t row = 0; row < size.height; row++)
                   copy_row(to, from, row, size.width);
               if (!report)
                   return;
               Footprint footprint("a copy");
               to.add_to(footprint, size, true);
               from.add_to(footprint, size, false);
               report(std::move(footprint));
           }});
    const bool device_only = to.on_device() && from.on_device();
    if (!stages && !device_only && (timing == kBlocking || to.pageable() || from.pageable()))
        wait_for_stream(stream);
}

cudaError_t copy_call(const char *name, void *to, size_t to_pitch, const void *from,
                      size_t from_pitch, Size size, cudaMemcpyKind kind, cudaStream_t stream,
                      Timing timing) {
    return call(name, [&] {
        if (size.width == 0 || size.height == 0)
            return;
        const Region target(to, to_pitch, size), source(from, from_pitch, size);
        check_direction(target, source, kind);
        copy(target, source, size, find_stream(stream), timing);
    });
}

// Even cudaMemset does not wait.
cudaError_t fill_call(const char *name, void *pointer, size_t pitch, int value, Size size,
                      cudaStream_t stream) {
    return call(name, [&] {
        if (size.width == 0 || size.height == 0)
            return;
        const Region to(pointer, pitch, size);
        if (to.pageable())
            fail(cudaErrorInvalidValue, "a fill of pageable memory");
        submit(find_stream(stream), {[to, size, value](const Work::Submit &report) {
                   for (size_t row = 0; row < size.height; row++) {
                       memset(to.data(row), value, size.width);
                       to.mark_written(row, size.width);
                   }
                   if (!report)
                       return;
                   Footprint footprint("a fill");
                   to.add_to(footprint, size, true);
                   report(std::move(footprint));
               }});
    });
}

} // namespace

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, cudaMemcpyKind kind) {
    return copy_call(__func__, dst, count, src, count, {count, 1}, kind, nullptr, kBlocking);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy_call(__func__, dst, count, src, count, {count, 1}, kind, stream, kAsync);
}

cudaError_t cudaMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
    return copy_call(__func__, dst, dpitch, src, spitch, {width, height}, kind, nullptr, kBlocking);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
    return copy_call(__func__, dst, dpitch, src, spitch, {width, height}, kind, stream, kAsync);
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count) {
    return fill_call(__func__, devPtr, count, value, {count, 1}, nullptr);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return fill_call(__func__, devPtr, count, value, {count, 1}, stream);
}

cudaError_t cudaMemset2D(void *devPtr, size_t pitch, int value, size_t width, size_t height) {
    return fill_call(__func__, devPtr, pitch, value, {width, height}, nullptr);
}

cudaError_t cudaMemset2DAsync(void *devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    return fill_call(__func__, devPtr, pitch, value, {width, height}, stream);
}
