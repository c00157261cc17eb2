// Lazy streams. Work runs only when the host waits for it, and then only what that wait depends
// on, in a seeded order. So a missing wait gives a wrong result instead of a lucky one.
#pragma once

#include "check/footprint.h"

#include <deque>
#include <list>

namespace gpusim {

// A queue that runs in order: a stream, or a branch of a graph.
using Timeline = uint64_t;
// A place in time: the number of the latest work on each timeline that comes before it.
using Clock = std::map<Timeline, uint64_t>;

void merge(Clock &into, const Clock &other);

struct Work {
    // The function that it is given is empty, unless other work might overlap this work. Then
    // it must be called with what was touched.
    using Submit = std::function<void(Footprint)>;
    std::function<void(const Submit &)> run;
    bool touches_memory = true;
    // For work that needs other ranks: whether it can run yet. It never blocks.
    std::function<bool()> ready = nullptr;
};

class Scheduler {
public:
    explicit Scheduler(Machine &machine) : machine_(machine) {}

    Timeline new_timeline() { return ++last_timeline_; }
    // Queues work after `clock`, and moves `clock` past it.
    void enqueue(Timeline timeline, Clock &clock, Work work);
    bool done(const Clock &clock) const;
    // False if it stopped short, at work that is not ready.
    bool run_until(const Clock &clock);
    // What must run for no more than `most` pieces of work to be left on the timeline.
    Clock excess(Timeline timeline, size_t most) const;
    // The place after everything queued.
    Clock everything() const;
    // After a fault, as a real context does.
    void drop_everything();

private:
    struct Entry {
        uint64_t number;
        Clock after;
        Work work;
    };
    // Finished work that some queued work is not ordered with. Whatever is queued later is
    // ordered with it, because work only runs when the host waits for it. (A collective that
    // others wait for, or a query that stops at one, runs work sooner. That can only hide a race.)
    struct Unsettled {
        Timeline timeline;
        uint64_t number;
        uint64_t queued_then; // the last number given out when it ran
        Footprint footprint;
    };

    bool done(Timeline timeline, uint64_t number) const;
    bool may_overlap_queued(Timeline timeline, uint64_t number, uint64_t queued_then) const;
    void run_front(Timeline timeline);

    Machine &machine_;
    std::map<Timeline, std::deque<Entry>> queues_; // none is empty
    std::list<Unsettled> unsettled_;
    Timeline last_timeline_ = 0;
    uint64_t last_number_ = 0;
};

} // namespace gpusim
