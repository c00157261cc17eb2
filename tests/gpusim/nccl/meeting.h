// Where the ranks of one communicator meet, be they threads or processes: a mapped file for their
// state, and files for their messages, all in gpusim's run folder. Nothing here takes a lock, so a
// rank that is killed or stopped holds nobody up but those who need its message.
#pragma once

#include "runtime/library_rules.h"

#include <atomic>
#include <cstdint>
#include <string>
#include <sys/types.h>

namespace gpusim::nccl {

constexpr int kMaxRanks = 64;

struct Seat {
    enum State { Empty, Claimed, Present, Finalized, Aborted, DroppedLoudly };

    std::atomic<State> state;
    pid_t process;
    int ranks, card, version; // set before the state is Present
    // A rank sends its next message only after it has every rank's last, so two slots are enough.
    std::atomic<uint64_t> sent;
    char calls[2][96];
    std::atomic<bool> met; // it has reached the call that GPUSIM_NCCL_MEET names
};

class Meeting {
public:
    // Gives the path by which ranks find a new meeting.
    static std::string create(const std::string &folder);
    explicit Meeting(std::string path);
    Meeting(const Meeting &) = delete;
    Meeting &operator=(const Meeting &) = delete;
    ~Meeting();

    Seat &seat(int rank) const { return seats_[rank]; }
    // Messages count from 0.
    void send(int rank, uint64_t number, const std::string &call, const void *data,
              size_t bytes) const;
    void read(int rank, uint64_t number, void *data, size_t bytes) const;

private:
    std::string slot_path(int rank, uint64_t number) const;

    std::string path_;
    Seat *seats_;
};

} // namespace gpusim::nccl
