// Runtime calls: streams and events.
#include "runtime/runtime.h"

#include <algorithm>

using namespace gpusim;

namespace {

cudaError_t create_stream(const char *name, cudaStream_t *handle, unsigned flags) {
    return call(name, [&] {
        refuse_during_capture();
        Stream stream;
        stream.device = current_device();
        stream.timeline = runtime().scheduler.new_timeline();
        stream.blocking = !(flags & cudaStreamNonBlocking);
        output(handle) = runtime().streams.add(stream);
    });
}

cudaError_t create_event(const char *name, cudaEvent_t *handle, unsigned flags) {
    return call(name, [&] {
        Event event;
        event.device = current_device();
        event.keeps_time = !(flags & cudaEventDisableTiming);
        output(handle) = runtime().events.add(event);
    });
}

// Pending work is "not ready" the first time, so that code which polls is seen to wait.
void query(const Clock &clock, bool &asked_before) {
    if (!runtime().scheduler.done(clock) && !std::exchange(asked_before, true))
        throw Refusal{cudaErrorNotReady};
    if (!runtime().advance(clock))
        throw Refusal{cudaErrorNotReady};
    asked_before = false;
}

Event &uncaptured_event(cudaEvent_t handle) {
    Event &event = *runtime().events.find(handle);
    if (event.capture)
        break_capture(*event.capture, cudaErrorCapturedEvent,
                      "the host used an event that was last recorded in a capture");
    return event;
}

cudaError_t record_event(const char *name, cudaEvent_t handle, cudaStream_t on, unsigned flags) {
    return call(name, [&] {
        const std::shared_ptr<Event> &event = runtime().events.find(handle);
        Stream &stream = find_stream(on);
        if (event->device != stream.device)
            fail(cudaErrorInvalidResourceHandle, "an event of device %d on a stream of device %d",
                 event->device, stream.device);
        if (!stream.capture) {
            record(*event, stream.timeline, ordered_clock(stream));
        } else if (flags & cudaEventRecordExternal) {
            Node node;
            node.records = event;
            add_node(stream, node);
        } else {
            event->capture = stream.capture;
            event->last_nodes = stream.last_nodes;
        }
    });
}

// Forks the capture onto a stream, or joins a branch.
void wait_for_captured(Stream &stream, const Event &event) {
    Capture &capture = *event.capture;
    if (capture.streams.empty())
        break_capture(capture, cudaErrorCapturedEvent, "a wait for an event of a finished capture");
    if (stream.is_legacy)
        break_capture(capture, cudaErrorStreamCaptureImplicit,
                      "the legacy stream joined a capture");
    if (stream.capture && stream.capture != event.capture)
        break_capture(*stream.capture, cudaErrorStreamCaptureMerge,
                      "a wait for an event of another capture");
    if (!std::exchange(stream.capture, event.capture))
        capture.streams.push_back(&stream);
    stream.last_nodes.insert(stream.last_nodes.end(), event.last_nodes.begin(),
                             event.last_nodes.end());
}

} // namespace

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
    return create_stream(__func__, pStream, 0);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    return create_stream(__func__, pStream, flags);
}

// A priority is only a hint, so it orders nothing.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int /*priority*/) {
    return create_stream(__func__, pStream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    return call(__func__, [&] {
        output(leastPriority) = 0;
        output(greatestPriority) = -1;
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return cleanup_call(__func__, [&] {
        const Stream &found = *runtime().streams.find(stream);
        if (found.capture)
            break_capture(*found.capture, cudaErrorStreamCaptureUnsupported,
                          "a capturing stream was destroyed");
        merge(runtime().devices[found.device].orphans, found.clock);
        runtime().streams.remove(stream);
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return call(__func__, [&] { wait_for_stream(find_stream(stream)); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
    return call(__func__, [&] {
        submit(find_stream(stream), {[=](const Work::Submit &) { fn(userData); }, false});
    });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return call(__func__, [&] {
        Stream &found = find_stream(stream);
        if (found.capture)
            break_capture(*found.capture, cudaErrorStreamCaptureUnsupported,
                          "a capturing stream was queried");
        query(found.is_legacy ? ordered_clock(found) : found.clock, found.asked_before);
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return call(__func__, [&] {
        Stream &waiter = find_stream(stream);
        const std::shared_ptr<Event> &awaited = runtime().events.find(event);
        if (waiter.capture && (flags & cudaEventWaitExternal)) {
            Node node;
            node.waits_for = awaited;
            add_node(waiter, node);
        } else if (awaited->capture) {
            wait_for_captured(waiter, *awaited);
        } else if (!waiter.capture) {
            merge(waiter.clock, awaited->clock);
        } else if (awaited->time) {
            break_capture(*waiter.capture, cudaErrorStreamCaptureIsolation,
                          "a wait for an event recorded outside the capture");
        }
    });
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return create_event(__func__, event, 0);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return create_event(__func__, event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return cleanup_call(__func__, [&] { runtime().events.remove(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return record_event(__func__, event, stream, 0);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return record_event(__func__, event, stream, flags);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return call(__func__, [&] {
        Event &found = uncaptured_event(event);
        refuse_during_capture();
        query(found.clock, found.asked_before);
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return call(__func__, [&] {
        const Event &found = uncaptured_event(event);
        refuse_during_capture();
        wait_for(found.clock);
    });
}

// A tick is called a nanosecond, so that code which divides by the time works. It is no timing.
cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    return call("cudaEventElapsedTime", [&] {
        const Event &first = uncaptured_event(start), &last = uncaptured_event(end);
        if (!first.time || !last.time || !first.keeps_time || !last.keeps_time)
            fail(cudaErrorInvalidResourceHandle, "an event was never recorded, or keeps no time");
        if (*first.time == 0 || *last.time == 0)
            throw Refusal{cudaErrorNotReady};
        output(ms) = static_cast<float>(static_cast<int64_t>(*last.time - *first.time)) * 1e-6F;
    });
}
