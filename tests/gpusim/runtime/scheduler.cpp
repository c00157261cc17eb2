#include "runtime/scheduler.h"

#include <algorithm>

namespace gpusim {
namespace {

bool follows(const Clock &clock, Timeline timeline, uint64_t number) {
    const auto found = clock.find(timeline);
    return found != clock.end() && found->second >= number;
}

} // namespace

void merge(Clock &into, const Clock &other) {
    for (const auto &[timeline, number] : other)
        into[timeline] = std::max(into[timeline], number);
}

void Scheduler::enqueue(Timeline timeline, Clock &clock, Work work) {
    for (auto entry = clock.begin(); entry != clock.end();)
        entry = done(entry->first, entry->second) ? clock.erase(entry) : std::next(entry);
    queues_[timeline].push_back({++last_number_, clock, std::move(work)});
    clock[timeline] = last_number_;
}

bool Scheduler::done(Timeline timeline, uint64_t number) const {
    const auto queue = queues_.find(timeline);
    return queue == queues_.end() || queue->second.front().number > number;
}

bool Scheduler::done(const Clock &clock) const {
    return std::all_of(clock.begin(), clock.end(),
                       [this](const auto &entry) { return done(entry.first, entry.second); });
}

Clock Scheduler::excess(Timeline timeline, size_t most) const {
    const auto queue = queues_.find(timeline);
    if (queue == queues_.end() || queue->second.size() <= most)
        return {};
    const Entry &last = queue->second[queue->second.size() - most - 1];
    Clock clock = last.after;
    clock[timeline] = last.number;
    return clock;
}

Clock Scheduler::everything() const {
    Clock clock;
    for (const auto &[timeline, queue] : queues_)
        clock[timeline] = queue.back().number;
    return clock;
}

void Scheduler::drop_everything() {
    queues_.clear();
    unsettled_.clear();
}

bool Scheduler::run_until(const Clock &clock) {
    for (;;) {
        std::vector<Timeline> ready;
        for (const auto &[timeline, number] : clock) {
            if (done(timeline, number))
                continue;
            const Entry &next = queues_[timeline].front();
            if (done(next.after) && (!next.work.ready || next.work.ready()))
                ready.push_back(timeline);
        }
        if (ready.empty())
            return done(clock);
        run_front(ready[machine_.random.below(ready.size())]);
    }
}

bool Scheduler::may_overlap_queued(Timeline timeline, uint64_t number, uint64_t queued_then) const {
    for (const auto &[other, queue] : queues_) {
        // If the first of a queue follows it, so does the rest.
        const auto first = std::find_if(queue.begin(), queue.end(), [](const Entry &entry) {
            return entry.work.touches_memory;
        });
        if (other != timeline && first != queue.end() && first->number <= queued_then &&
            !follows(first->after, timeline, number))
            return true;
    }
    return false;
}

void Scheduler::run_front(Timeline timeline) {
    std::deque<Entry> &queue = queues_[timeline];
    const Entry entry = std::move(queue.front());
    queue.pop_front();
    if (queue.empty())
        queues_.erase(timeline);

    std::vector<const Footprint *> rivals;
    for (const Unsettled &other : unsettled_)
        if (other.timeline != timeline && entry.number <= other.queued_then &&
            !follows(entry.after, other.timeline, other.number))
            rivals.push_back(&other.footprint);
    const bool keep = may_overlap_queued(timeline, entry.number, last_number_);
    const auto submit = [&](Footprint footprint) {
        for (const Footprint *rival : rivals)
            footprint.check_against(*rival, machine_.memory);
        footprint.compact();
        if (keep)
            unsettled_.push_back({timeline, entry.number, last_number_, std::move(footprint)});
    };
    entry.work.run(keep || !rivals.empty() ? Work::Submit(submit) : Work::Submit());

    unsettled_.remove_if([this](const Unsettled &other) {
        return !may_overlap_queued(other.timeline, other.number, other.queued_then);
    });
}

} // namespace gpusim
