// Runtime calls: capture and graphs.
#include "runtime/runtime.h"

#include <algorithm>

using namespace gpusim;

namespace {

// Whether every node leads to one of `last`.
bool all_joined(const Graph &graph, const std::vector<size_t> &last) {
    std::vector<char> leads(graph.nodes.size());
    for (const size_t node : last)
        leads[node] = 1;
    for (size_t node = graph.nodes.size(); node-- > 0;) {
        if (!leads[node])
            return false;
        for (const size_t earlier : graph.nodes[node].after)
            leads[earlier] = 1;
    }
    return true;
}

Graph end_capture(Stream &stream) {
    const std::shared_ptr<Capture> capture = stream.capture;
    if (!capture)
        fail(cudaErrorIllegalState, "capture rule broken: the stream is not capturing");
    if (capture->streams[0] != &stream)
        break_capture(*capture, cudaErrorStreamCaptureUnmatched, "it must end where it began");
    if (capture->mode != cudaStreamCaptureModeRelaxed &&
        capture->thread != std::this_thread::get_id())
        break_capture(*capture, cudaErrorStreamCaptureWrongThread, "another thread ended it");

    Graph graph = std::move(capture->graph);
    graph.branches = capture->streams.size();
    const bool joined = all_joined(graph, stream.last_nodes);
    for (Stream *member : std::exchange(capture->streams, {})) {
        member->capture = nullptr;
        member->last_nodes.clear();
    }
    auto &captures = runtime().captures;
    captures.erase(std::find(captures.begin(), captures.end(), capture));

    if (capture->invalidated || runtime().should_fail("cudaStreamEndCapture"))
        throw Refusal{cudaErrorStreamCaptureInvalidated};
    if (!joined)
        break_capture(*capture, cudaErrorStreamCaptureUnjoined, "a fork was not joined");
    return graph;
}

cudaError_t instantiate(const char *name, cudaGraphExec_t *handle, cudaGraph_t graph) {
    return call(name, [&] {
        ExecutableGraph executable;
        executable.graph = *runtime().graphs.find(graph);
        for (size_t branch = 1; branch < executable.graph.branches; branch++)
            executable.timelines.push_back(runtime().scheduler.new_timeline());
        output(handle) = runtime().executables.add(std::move(executable));
    });
}

void launch(ExecutableGraph &executable, Stream &stream) {
    Clock &start = ordered_clock(stream);
    merge(start, executable.last_launch);
    std::vector<Clock> clocks; // after each node
    for (const Node &node : executable.graph.nodes) {
        Clock clock = start;
        for (const size_t earlier : node.after)
            merge(clock, clocks[earlier]);
        const Timeline timeline =
            node.branch == 0 ? stream.timeline : executable.timelines[node.branch - 1];
        if (node.waits_for)
            merge(clock, node.waits_for->clock);
        else if (node.records)
            record(*node.records, timeline, clock);
        else
            runtime().scheduler.enqueue(timeline, clock, node.work);
        clocks.push_back(std::move(clock));
    }
    for (const Clock &clock : clocks)
        merge(stream.clock, clock);
    executable.last_launch = stream.clock;
}

} // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return call(__func__, [&] {
        Stream &origin = find_stream(stream);
        if (origin.is_legacy)
            fail(cudaErrorStreamCaptureUnsupported,
                 "capture rule broken: the legacy stream cannot capture");
        if (origin.capture)
            fail(cudaErrorIllegalState, "capture rule broken: the stream is capturing already");
        origin.capture = runtime().captures.emplace_back(std::make_shared<Capture>());
        origin.capture->graph.device = origin.device;
        origin.capture->streams = {&origin};
        origin.capture->mode = mode;
        origin.capture->thread = std::this_thread::get_id();
    });
}

// When it is made to fail, it still ends the capture.
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    return cleanup_call(__func__, [&] { std::swap(output(mode), thread_capture_mode()); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    return cleanup_call(__func__, [&] {
        output(pGraph) = nullptr;
        *pGraph = runtime().graphs.add(end_capture(find_stream(stream)));
    });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *pCaptureStatus) {
    return call(__func__, [&] {
        const Stream &found = find_stream(stream);
        for (const auto &other : runtime().captures) // which stays valid
            if (found.is_legacy && other->streams[0]->blocking &&
                other->streams[0]->device == found.device)
                throw Refusal{cudaErrorStreamCaptureImplicit};
        const Capture *capture = found.capture.get();
        output(pCaptureStatus) = !capture               ? cudaStreamCaptureStatusNone
                                 : capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                                        : cudaStreamCaptureStatusActive;
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
    return instantiate(__func__, pGraphExec, graph);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
    return instantiate(__func__, pGraphExec, graph);
}

// There is nothing to upload; the handles must still be live.
cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
    return call(__func__, [&] {
        runtime().executables.find(graphExec);
        find_stream(stream);
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    return call(__func__, [&] {
        Stream &found = find_stream(stream);
        if (found.capture)
            break_capture(*found.capture, cudaErrorStreamCaptureUnsupported,
                          "a graph was launched into a capturing stream");
        launch(*runtime().executables.find(graphExec), found);
        runtime().host_launches++;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return cleanup_call(__func__, [&] { runtime().graphs.remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    return cleanup_call(__func__, [&] { runtime().executables.remove(graphExec); });
}
