// One rank of a communicator: what stands behind an ncclComm_t.
#pragma once

#include "nccl/meeting.h"
#include "runtime/library.h"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <nccl.h>
#include <thread>

namespace gpusim::nccl {

// GPUSIM_NCCL_VERSION, else the header's.
int version();

struct Call {
    const char *name;
    std::string arguments; // those that all ranks must share
    const void *source;    // null if this rank sends nothing
    size_t source_bytes;
    void *target;
    size_t target_bytes;
    // Fills the target. `fetch` reads what a rank sent.
    using Fetch = std::function<void(int rank, void *data)>;
    std::function<void(const Fetch &fetch, uint8_t *target)> combine;
};

class Rank : public std::enable_shared_from_this<Rank> {
public:
    Rank(const std::string &id, int my_rank, int count, int my_device);

    // Takes its seat, and waits for the others.
    void join(int card);
    cudaError_t enqueue(const Call &call, cudaStream_t stream);
    // Whether a rank that this one waits for is known to be gone.
    bool lost_a_rank() const;
    void finalize();
    bool finalized() const { return meeting_.seat(rank).state == Seat::Finalized; }
    // Queued collectives end without a result.
    void abort();
    bool aborted() const { return aborted_; }
    void leave();
    // Blocks until every rank has come, if GPUSIM_NCCL_MEET names this kind of call.
    void meet(const std::string &kind) const;

    const int rank, ranks, device;
    std::atomic<bool> in_call{false};
    std::atomic<std::chrono::steady_clock::time_point> call_began{};

private:
    bool is_gone(int other) const;
    void send(uint64_t number, const std::string &call, const void *data, size_t bytes);
    bool all_arrived(uint64_t number, const std::string &call, std::string &fault) const;
    bool holds_others_up() const;
    void keep_up();

    Meeting meeting_;
    uint64_t drop_at_ = UINT64_MAX;
    bool drops_silently_ = false, shares_process_ = false;
    std::atomic<uint64_t> issued_{0}, received_{0};
    std::atomic<bool> aborted_{false};

    std::thread helper_;
    std::mutex lock_; // for `leaving_`
    std::condition_variable wake_;
    bool leaving_ = false;
};

} // namespace gpusim::nccl
