#include "exec/block.h"

#include "check/races.h"
#include "exec/launch.h"

#include <cstring>
#include <numeric>

namespace gpusim {

void Block::join(Launch &owner) {
    launch = &owner;
    const Program &program = owner.program;
    warp_order_.resize((owner.shape.block.count() + kLanes - 1) / kLanes);
    std::iota(warp_order_.begin(), warp_order_.end(), 0);
    warps_.resize(std::max(warps_.size(), warp_order_.size()));
    shared_spans_ = program.shared_variables;
    if (owner.shape.dynamic_shared > 0)
        shared_spans_.push_back({program.dynamic_shared_start, owner.shape.dynamic_shared});
    shared.resize(std::max<size_t>(shared.size(), shared_bytes()));
    shadow.cover(0, shared_bytes());
    quiet_reads.cover(shared_bytes());
}

uint64_t Block::shared_bytes() const {
    return shared_spans_.empty() ? 0 : shared_spans_.back().start + shared_spans_.back().size;
}

void Block::start(uint64_t index) {
    index_in_grid = index;
    number_ = launch->order.add_block(index);
    started = phase_started = launch->order.next();
    instructions = phase_ = arrived_ = votes_ = rank = 0;
    for_cluster_ = false;
    quiet_reads.start_phase();
    // Correct kernels read unwritten shared memory on ragged tiles and discard it, so that is no
    // fault. The poison shows in the result if they use it.
    for (const Span &span : shared_spans_)
        memset(&shared[span.start], kPoison, span.size);
    for (unsigned i = 0; i < warp_order_.size(); i++) {
        const uint64_t left = launch->shape.block.count() - i * kLanes;
        warps_[i].start(*this, i, left >= kLanes ? kAllLanes : lane_bit(left) - 1);
    }
}

bool Block::holds_shared(uint64_t address, uint64_t bytes) const {
    for (const Span &span : shared_spans_)
        if (bytes <= span.size && address - span.start <= span.size - bytes)
            return true;
    return false;
}

const Warp *Block::spinner() const {
    for (const unsigned i : warp_order_)
        if (warps_[i].find(Warp::State::Yielded))
            return &warps_[i];
    return nullptr;
}

bool Block::run() {
    if (waits_for_cluster())
        release_barrier();
    resumed = launch->order.next();
    for (;;) {
        run_warps();
        if (spinner())
            return false;
        check_barrier();
        if (arrived_ == 0)
            break;
        if (for_cluster_)
            return false;
        release_barrier();
    }
    for (const unsigned i : warp_order_)
        abandon_copies(warps_[i]);
    return true;
}

void Block::run_warps() {
    launch->random.shuffle(warp_order_.data(), warp_order_.size());
    for (const unsigned i : warp_order_) {
        warps_[i].wake(Warp::State::Yielded);
        launch->order.switch_to(number_, i, phase_);
        instructions += warps_[i].run();
    }
}

void Block::arrive(Warp &warp, Mask lanes, unsigned votes) {
    if (arrived_ == 0) {
        barrier_pc_ = warp.pc();
        first_arrival_ = warp.thread(first_lane(lanes));
    } else if (barrier_pc_ != warp.pc()) {
        launch->fail(cudaErrorLaunchFailure,
                     "divergent barrier: one block waits at two different barriers\n  by " +
                         warp.describe(first_lane(lanes), warp.pc()) + "\n  and " +
                         describe_first_arrival());
    }
    arrived_ += count_lanes(lanes);
    votes_ += votes;
    warp.suspend(lanes, Warp::State::AtBarrier);
}

void Block::arrive_for_cluster(Warp &warp, Mask lanes) {
    arrive(warp, lanes, 0);
    for_cluster_ = true;
}

std::string Block::describe_first_arrival() const {
    return launch->describe(index_in_grid, first_arrival_, barrier_pc_);
}

// Called when no lane can run: all must have exited, or all be at the barrier.
void Block::check_barrier() const {
    for (const unsigned i : warp_order_)
        if (const Warp::Group *group = warps_[i].find(Warp::State::Converging))
            launch->fail(cudaErrorLaunchFailure,
                         "deadlock: lanes named in a .sync mask never arrive\n  for " +
                             warps_[i].describe(first_lane(group->lanes), group->pc));
    const unsigned threads = launch->shape.block.count();
    if (arrived_ != 0 && arrived_ != threads)
        launch->fail(cudaErrorLaunchFailure,
                     format("divergent barrier: %u of %u threads exited without it\n  for %s",
                            threads - arrived_, threads, describe_first_arrival().c_str()));
}

void Block::release_barrier() {
    const Instruction &barrier = launch->program.code[barrier_pc_];
    quiet_reads.start_phase();
    for (const unsigned i : warp_order_) {
        for (const Warp::AsyncCopy &copy : warps_[i].copies) // They may still land.
            quiet_reads.note_write({copy.address, copy.bytes});
        if (barrier.inner) // delivers the result of bar.red
            barrier.inner(warps_[i], barrier, warps_[i].alive());
        warps_[i].wake(Warp::State::AtBarrier);
    }
    arrived_ = votes_ = 0;
    for_cluster_ = false;
    phase_++;
    phase_started = launch->order.next();
    launch->counters.barriers++;
}

} // namespace gpusim
