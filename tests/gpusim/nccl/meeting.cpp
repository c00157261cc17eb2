#include "nccl/meeting.h"

#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace gpusim::nccl {
namespace {

constexpr size_t kSeatBytes = kMaxRanks * sizeof(Seat);

// For the run folder's own failures, such as a full disk. They are no fault of the program's.
[[noreturn]] void give_up(const std::string &path) {
    perror(("gpusim: NCCL's file " + path).c_str());
    abort();
}

template <class Byte, class Move>
void transfer(const std::string &path, int flags, Byte *data, size_t bytes, Move move) {
    const int file = open(path.c_str(), flags | O_CLOEXEC, 0600);
    for (size_t done = 0; done < bytes;) {
        const ssize_t moved = file < 0 ? -1 : move(file, data + done, bytes - done);
        if (moved <= 0)
            give_up(path);
        done += moved;
    }
    close(file);
}

} // namespace

std::string Meeting::create(const std::string &folder) {
    std::string path = folder + "/nccl.XXXXXX";
    const int file = mkstemp(path.data());
    if (file < 0 || ftruncate(file, kSeatBytes) != 0)
        give_up(path);
    close(file);
    return path;
}

Meeting::Meeting(std::string path) : path_(std::move(path)) {
    const int file = open(path_.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0)
        throw BrokenRule{"the id is not from ncclGetUniqueId"};
    void *mapped = mmap(nullptr, kSeatBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        give_up(path_);
    close(file);
    seats_ = static_cast<Seat *>(mapped);
}

Meeting::~Meeting() {
    munmap(seats_, kSeatBytes);
}

std::string Meeting::slot_path(int rank, uint64_t number) const {
    return path_ + "." + std::to_string(rank) + (number % 2 ? ".odd" : ".even");
}

void Meeting::send(int rank, uint64_t number, const std::string &call, const void *data,
                   size_t bytes) const {
    transfer(slot_path(rank, number), O_WRONLY | O_CREAT, static_cast<const char *>(data), bytes,
             ::write);
    snprintf(seats_[rank].calls[number % 2], sizeof seats_->calls[0], "%s", call.c_str());
    seats_[rank].sent = number + 1;
}

void Meeting::read(int rank, uint64_t number, void *data, size_t bytes) const {
    transfer(slot_path(rank, number), O_RDONLY, static_cast<char *>(data), bytes, ::read);
}

} // namespace gpusim::nccl
