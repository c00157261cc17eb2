// Ranks as threads of the test, which meet as they would through MPI.
#ifndef MGPU_TESTS_COMM_RANKS_H
#define MGPU_TESTS_COMM_RANKS_H

#include <condition_variable>
#include <cstring>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

extern "C" {
#include "host/comm/comm.h"
}
#include "tests/support/arrays.h"
#include "tests/support/assertions.h"

namespace mgpu_test {

class Room {
public:
    explicit Room(int count) : messages_(count) {}

    // Every rank's message, once all have brought one.
    std::vector<std::string> exchange(int rank, const void *data, size_t bytes) {
        std::unique_lock<std::mutex> guard(lock_);
        messages_[rank].assign(static_cast<const char *>(data), bytes);
        const int round = round_;
        if (++present_ == messages_.size()) {
            last_ = messages_;
            present_ = 0;
            round_++;
            all_here_.notify_all();
        }
        all_here_.wait(guard, [&] { return round_ != round; });
        return last_;
    }

private:
    std::mutex lock_;
    std::condition_variable all_here_;
    std::vector<std::string> messages_, last_;
    size_t present_ = 0;
    int round_ = 0;
};

struct Rank {
    Rank(Room &shared, int my_rank, int count, const std::string &backend)
        : room(shared), rank(my_rank), device(backend, 1) {
        ranks = {sizeof ranks, rank, count, this, sum, broadcast, gather};
    }
    ~Rank() { mgpu_comm_destroy(comm); }

    mgpu_status create() { return mgpu_comm_create(device, &ranks, &options, &comm); }
    void destroy() { mgpu_comm_destroy(std::exchange(comm, nullptr)); }
    std::vector<std::string> meet(const std::string &word = "") const {
        return room.exchange(rank, word.data(), word.size());
    }

    Room &room;
    const int rank;
    Device device;
    mgpu_ranks ranks{};
    mgpu_comm_options options = defaults(mgpu_comm_options_init);
    mgpu_comm *comm = nullptr;

private:
    // They read what they are given, so a device pointer would crash the simulated host.
    static std::vector<std::string> exchange(void *user, const void *data, size_t bytes) {
        return static_cast<Rank *>(user)->room.exchange(static_cast<Rank *>(user)->rank, data,
                                                        bytes);
    }
    static int sum(void *user, float *values, int64_t count) {
        const auto all = exchange(user, values, 4 * count);
        memset(values, 0, 4 * count);
        for (const std::string &message : all) {
            if (message.size() != 4 * static_cast<size_t>(count))
                return 1;
            const auto *terms = reinterpret_cast<const float *>(message.data());
            for (int64_t i = 0; i < count; i++)
                values[i] += terms[i];
        }
        return 0;
    }
    static int broadcast(void *user, void *data, int64_t bytes) {
        return exchange(user, data, bytes)[0].copy(static_cast<char *>(data), bytes) !=
               static_cast<size_t>(bytes);
    }
    static int gather(void *user, const void *mine, void *all, int bytes) {
        char *next = static_cast<char *>(all);
        for (const std::string &message : exchange(user, mine, bytes))
            next += message.copy(next, bytes);
        return 0;
    }
};

// Runs a rank on each of these back ends, such as "gpu:1". A throw ends the program, where a
// failed assertion would leave the other ranks waiting.
inline void on_ranks(const std::vector<std::string> &places,
                     const std::function<void(Rank &)> &body) {
    const int count = static_cast<int>(places.size());
    Room room(count);
    std::vector<std::unique_ptr<Rank>> ranks; // Opening a back end may set a variable.
    std::vector<std::thread> threads;
    ranks.reserve(count);
    threads.reserve(count);
    for (int r = 0; r < count; r++)
        ranks.push_back(std::make_unique<Rank>(room, r, count, places[r]));
    for (auto &rank : ranks)
        threads.emplace_back([&] {
            body(*rank);
            rank.reset();
        });
    for (std::thread &thread : threads)
        thread.join();
}

// A GPU each if there are enough, and else they share one.
inline std::vector<std::string> places_for(const Device &device, const std::string &backend,
                                           int count) {
    int devices;
    ok(mgpu_device_list(nullptr, 0, 0, &devices));
    std::vector<std::string> places(count, backend);
    for (int r = 0; device.is_gpu() && count < devices && r < count; r++)
        places[r] = "gpu:" + std::to_string(r);
    return places;
}

// Each rank's floats are small whole numbers, so their sums are exact in any order.
inline std::vector<float> counting(int64_t count, int first, int step = 1) {
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = static_cast<float>(first + step * (i % 1009));
    return values;
}

// Checks of a communicator that has been created, for any transport.
void expect_tensorflows_mean(Rank &me);
void expect_every_collective(Rank &me, int64_t count);

} // namespace mgpu_test
#endif
