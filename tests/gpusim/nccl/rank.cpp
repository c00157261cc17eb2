#include "nccl/rank.h"

#include "core/patience.h"

#include <csignal>
#include <cstring>
#include <unistd.h>

namespace gpusim::nccl {

using std::to_string;

int version() {
    const char *given = getenv("GPUSIM_NCCL_VERSION");
    return given ? strtol(given, nullptr, 10) : NCCL_VERSION_CODE;
}

Rank::Rank(const std::string &id, int my_rank, int count, int my_device)
    : rank(my_rank), ranks(count), device(my_device), meeting_(id) {
    if (ranks > kMaxRanks || rank < 0 || rank >= ranks)
        throw BrokenRule{"there is no rank " + to_string(rank) + " of " + to_string(ranks)};
    char *rest = getenv("GPUSIM_NCCL_DROP"); // RANK:N or RANK:N:silent
    if (rest && strtol(rest, &rest, 10) == rank && *rest == ':') {
        drop_at_ = strtoull(rest + 1, &rest, 10) - 1;
        drops_silently_ = strcmp(rest, ":silent") == 0;
    }
}

void Rank::join(int card) {
    Seat &mine = meeting_.seat(rank);
    if (Seat::State empty = Seat::Empty; !mine.state.compare_exchange_strong(empty, Seat::Claimed))
        throw BrokenRule{"rank " + to_string(rank) + " is taken: an id serves one communicator"};
    mine.process = getpid();
    mine.ranks = ranks;
    mine.card = card;
    mine.version = version();
    mine.state = Seat::Present;

    Patience patience;
    for (int other = 0; other < ranks; other++) {
        const Seat &seat = meeting_.seat(other);
        const std::string both = "ranks " + to_string(rank) + " and " + to_string(other);
        while (seat.state < Seat::Present)
            if (!patience.rest())
                throw BrokenRule{"deadlock: rank " + to_string(other) + " never joins"};
        shares_process_ |= other != rank && seat.process == mine.process;
        if (seat.ranks != ranks)
            throw BrokenRule{both + " differ in the number of ranks"};
        if (seat.version != mine.version)
            throw BrokenRule{both + " differ in NCCL's version"};
        for (int earlier = 0; earlier < other; earlier++)
            if (meeting_.seat(earlier).card == seat.card)
                throw BrokenRule{"duplicate GPU: ranks " + to_string(earlier) + " and " +
                                 to_string(other) + " share one"};
    }
    // The helper takes no signals, so that the program's handlers run where it expects.
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    helper_ = std::thread(&Rank::keep_up, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Rank::meet(const std::string &kind) const {
    const char *wanted = getenv("GPUSIM_NCCL_MEET");
    if (!wanted || wanted != kind)
        return;
    meeting_.seat(rank).met = true;
    Patience patience;
    for (int other = 0; other < ranks; other++)
        while (!meeting_.seat(other).met && (kind == "abort" || !aborted_))
            if (!patience.rest())
                throw BrokenRule{"deadlock: rank " + to_string(other) + " never comes to " + kind};
}

void Rank::send(uint64_t number, const std::string &call, const void *data, size_t bytes) {
    if (aborted_)
        return;
    if (number < drop_at_)
        meeting_.send(rank, number, call, data, bytes);
    else if (!drops_silently_)
        meeting_.seat(rank).state = Seat::DroppedLoudly;
}

bool Rank::all_arrived(uint64_t number, const std::string &call, std::string &fault) const {
    bool all = true;
    for (int other = 0; other < ranks && fault.empty(); other++) {
        const Seat &seat = meeting_.seat(other);
        const bool ended = seat.state == Seat::Finalized; // read first: it may yet send and end
        const bool arrived = seat.sent > number;
        const char *theirs = arrived ? seat.calls[number % 2]
                             : ended ? "ncclCommFinalize"
                                     : nullptr;
        if (theirs && theirs != call)
            fault = "mismatched collectives: call " + to_string(number + 1) + " is " + call +
                    " on rank " + to_string(rank) + ", and " + theirs + " on rank " +
                    to_string(other);
        all &= arrived;
    }
    return all;
}

cudaError_t Rank::enqueue(const Call &call, cudaStream_t stream) {
    meet("connect");
    const uint64_t number = issued_;
    const std::string text = call.name + ("(" + call.arguments + ")");
    const std::shared_ptr<Rank> self = shared_from_this(); // An aborted rank's work outlives it.
    Collective collective = {
        this, device, shares_process_, {call.name, {}, nullptr}, {call.name, {}, nullptr}, nullptr};
    if (call.source)
        collective.send.operands = {{"send buffer", Operand::Read, call.source, call.source_bytes}};
    collective.send.run = [self, number, text, bytes = call.source_bytes](const auto &data) {
        self->send(number, text, data.empty() ? nullptr : data[0], data.empty() ? 0 : bytes);
    };
    collective.ready = [self, number, text](std::string &fault) {
        return self->aborted_ || self->all_arrived(number, text, fault);
    };
    collective.receive.operands = {
        {"receive buffer", Operand::Write, call.target, call.target_bytes}};
    collective.receive.run = [self, number, call](const auto &data) {
        if (self->aborted_) // finite, as a partial sum is, so that no guard against NaN stops it
            memset(data[0], 0x3f, call.target_bytes);
        else
            call.combine(
                [&](int from, void *to) {
                    self->meeting_.read(from, number, to, call.source_bytes);
                },
                data[0]);
        self->received_++;
    };
    const cudaError_t error = gpusim_library_collective(call.name, &collective, stream);
    issued_ += error == cudaSuccess;
    return error;
}

bool Rank::is_gone(int other) const {
    const Seat &seat = meeting_.seat(other);
    const Seat::State state = seat.state;
    return state == Seat::Aborted || state == Seat::DroppedLoudly ||
           (state == Seat::Present && kill(seat.process, 0) != 0);
}

bool Rank::lost_a_rank() const {
    const uint64_t awaited = received_;
    for (int other = 0; other < ranks && awaited < issued_; other++)
        if (is_gone(other) && meeting_.seat(other).sent <= awaited)
            return true;
    return false;
}

bool Rank::holds_others_up() const {
    for (int other = 0; other < ranks; other++)
        if (meeting_.seat(other).sent > meeting_.seat(rank).sent)
            return true;
    return false;
}

// Streams are lazy, but a GPU does its part in a collective while its host is busy elsewhere, as in
// a barrier. So this thread runs a rank's work when others have waited for it through a whole rest.
void Rank::keep_up() {
    uint64_t late_at = UINT64_MAX;
    std::unique_lock<std::mutex> guard(lock_);
    while (!wake_.wait_for(guard, std::chrono::milliseconds(20), [this] { return leaving_; })) {
        const uint64_t sent = meeting_.seat(rank).sent;
        if (sent == late_at && holds_others_up())
            gpusim_library_hurry(this);
        late_at = holds_others_up() ? sent : UINT64_MAX;
    }
}

void Rank::finalize() {
    if (finalized())
        throw BrokenRule{"the communicator was finalized before"};
    if (received_ != issued_)
        throw BrokenRule{"collectives are still queued: drain their streams first"};
    if (aborted_)
        throw BrokenRule{"the communicator was revoked: abort it"};
    meet("finalize");
    meeting_.seat(rank).state = Seat::Finalized;
}

void Rank::abort() {
    aborted_ = true;
    if (!drops_silently_)
        meeting_.seat(rank).state = Seat::Aborted;
}

void Rank::leave() {
    {
        const std::lock_guard<std::mutex> guard(lock_);
        leaving_ = true;
    }
    wake_.notify_one();
    helper_.join();
    gpusim_library_close(this);
}

} // namespace gpusim::nccl
