// Streams, events and graphs, and the rules of stream capture.
#pragma once

#include "runtime/scheduler.h"

#include <cuda_runtime_api.h>
#include <thread>

namespace gpusim {

struct Event;
struct Stream;

// One of `work`, `records` and `waits_for` is set.
struct Node {
    Work work;
    std::shared_ptr<Event> records, waits_for; // external to the graph
    std::vector<size_t> after;                 // earlier nodes
    size_t branch = 0;                         // which stream of the capture; 0 is the origin
};

struct Graph {
    int device = 0;
    std::vector<Node> nodes;
    size_t branches = 0;
};

struct ExecutableGraph {
    Graph graph;
    std::vector<Timeline> timelines; // of the branches after the first
    Clock last_launch;               // Its launches never overlap.
};

struct Capture {
    Graph graph;
    std::vector<Stream *> streams; // the origin first; empty once it has ended
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    std::thread::id thread;
    bool invalidated = false;
};

struct Stream {
    int device = 0;
    Timeline timeline = 0;
    bool is_legacy = false;
    bool blocking = false; // ordered with the legacy stream
    Clock clock;           // what its next work must follow
    bool asked_before = false;
    std::shared_ptr<Capture> capture;
    std::vector<size_t> last_nodes; // what its next captured node must follow
};

struct Event {
    int device = 0;
    bool keeps_time = true;
    Clock clock;
    std::shared_ptr<uint64_t> time; // in ticks, once it has run; null if never recorded
    bool asked_before = false;
    std::shared_ptr<Capture> capture; // if its last record was captured
    std::vector<size_t> last_nodes;
};

// Resolves the default streams' handles too, on the current device.
Stream &find_stream(cudaStream_t handle);

// What work put on the stream now must follow, with the legacy stream's implicit waits.
Clock &ordered_clock(Stream &stream);
// Blocks while the stream's launch queue is too full for that many more.
void wait_for_room(const Stream &stream, size_t launches);
// Queues the work, or adds it to the stream's capture.
void submit(Stream &stream, Work work);
void add_node(Stream &stream, Node node);
void record(Event &event, Timeline timeline, Clock &clock);

// Blocks the host.
void wait_for(const Clock &clock);
void wait_for_stream(Stream &stream);
void wait_for_device(int device);

// Invalidates the capture, and faults.
[[noreturn]] void break_capture(Capture &capture, cudaError_t code, const char *rule);
// This thread's, which says whose captures its unsafe calls break.
cudaStreamCaptureMode &thread_capture_mode();
// For the calls that may synchronise behind the program's back, such as cudaMalloc.
void refuse_during_capture();

} // namespace gpusim
