#include "runtime/streams.h"

#include "runtime/runtime.h"

#include <algorithm>

namespace gpusim {
namespace {

Stream &default_stream(std::thread::id thread) {
    Runtime &state = runtime();
    const auto [entry, is_new] = state.default_streams.try_emplace({current_device(), thread});
    Stream &stream = entry->second;
    if (is_new) {
        stream.device = current_device();
        stream.timeline = state.scheduler.new_timeline();
        stream.is_legacy = thread == std::thread::id();
        stream.blocking = !stream.is_legacy;
    }
    return stream;
}

std::vector<Stream *> streams_on(int device) {
    std::vector<Stream *> found;
    for (const auto &[handle, stream] : runtime().streams.all())
        if (stream->device == device)
            found.push_back(stream.get());
    for (auto &[key, stream] : runtime().default_streams)
        if (stream.device == device)
            found.push_back(&stream);
    return found;
}

} // namespace

Stream &find_stream(cudaStream_t handle) {
    if (handle == nullptr || handle == cudaStreamLegacy)
        return default_stream({});
    if (handle == cudaStreamPerThread)
        return default_stream(std::this_thread::get_id());
    return *runtime().streams.find(handle);
}

Clock &ordered_clock(Stream &stream) {
    if (!stream.is_legacy && !stream.blocking)
        return stream.clock;
    for (Stream *other : streams_on(stream.device)) {
        if (stream.is_legacy && other->blocking && other->capture)
            break_capture(*other->capture, cudaErrorStreamCaptureImplicit,
                          "the legacy stream was used while a blocking stream captures");
        if (stream.is_legacy ? other->blocking : other->is_legacy)
            merge(stream.clock, other->clock);
    }
    return stream.clock;
}

// Only a collective can make the wait a long one, so other programs' streams stay lazy.
void wait_for_room(const Stream &stream, size_t launches) {
    constexpr size_t kQueueDepth = 1024;
    if (!runtime().channels.empty())
        runtime().run_until(runtime().scheduler.excess(stream.timeline, kQueueDepth - launches));
}

void submit(Stream &stream, Work work) {
    if (stream.capture) {
        Node node;
        node.work = std::move(work);
        return add_node(stream, std::move(node));
    }
    wait_for_room(stream, 1);
    runtime().scheduler.enqueue(stream.timeline, ordered_clock(stream), std::move(work));
}

void add_node(Stream &stream, Node node) {
    Capture &capture = *stream.capture;
    if (capture.invalidated)
        throw Refusal{cudaErrorStreamCaptureInvalidated};
    node.after = std::exchange(stream.last_nodes, {capture.graph.nodes.size()});
    node.branch = std::find(capture.streams.begin(), capture.streams.end(), &stream) -
                  capture.streams.begin();
    capture.graph.nodes.push_back(std::move(node));
}

void record(Event &event, Timeline timeline, Clock &clock) {
    event.time = std::make_shared<uint64_t>(0);
    const auto stamp = [time = event.time](const Work::Submit &) { *time = ++runtime().ticks; };
    runtime().scheduler.enqueue(timeline, clock, {stamp, false});
    event.clock = clock;
    event.capture = nullptr;
    event.asked_before = false;
}

void wait_for(const Clock &clock) {
    runtime().host_syncs++;
    runtime().run_until(clock);
}

void wait_for_stream(Stream &stream) {
    if (stream.capture)
        break_capture(*stream.capture, cudaErrorStreamCaptureUnsupported,
                      "a capturing stream was synchronised");
    wait_for(stream.is_legacy ? ordered_clock(stream) : stream.clock);
}

void wait_for_device(int device) {
    Clock clock = runtime().devices[device].orphans;
    for (const Stream *stream : streams_on(device))
        merge(clock, stream->clock);
    wait_for(clock);
}

void break_capture(Capture &capture, cudaError_t code, const char *rule) {
    capture.invalidated = true;
    fail(code, "capture rule broken: %s", rule);
}

cudaStreamCaptureMode &thread_capture_mode() {
    thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    return mode;
}

void refuse_during_capture() {
    if (thread_capture_mode() == cudaStreamCaptureModeRelaxed)
        return;
    for (const auto &capture : runtime().captures) {
        const bool own = capture->thread == std::this_thread::get_id();
        if (own ? capture->mode != cudaStreamCaptureModeRelaxed
                : capture->mode == cudaStreamCaptureModeGlobal &&
                      thread_capture_mode() == cudaStreamCaptureModeGlobal)
            break_capture(*capture, cudaErrorStreamCaptureUnsupported,
                          own ? "an unsafe call in the capturing thread"
                              : "an unsafe call while another thread captures in global mode");
    }
}

} // namespace gpusim
