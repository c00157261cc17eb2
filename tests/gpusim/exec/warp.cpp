#include "exec/warp.h"

#include "exec/block.h"
#include "exec/launch.h"
#include "isa/rows.h"

#include <algorithm>

namespace gpusim {

void Warp::start(Block &owner, unsigned index_in_block, Mask lanes) {
    block = &owner;
    launch = owner.launch;
    index = index_in_block;
    Program &program = launch->program;
    storage_.resize(std::max(storage_.size(), program.register_words / kRowWords));
    registers_ = reinterpret_cast<uint32_t *>(storage_.data());
    memset(registers_, kPoison, program.register_words * sizeof(uint32_t));
    constants_end_ =
        reinterpret_cast<uint32_t *>(program.constants.data() + program.constants.size());
    local_.assign(program.local_bytes * kLanes, kPoison);
    for (const auto &[special, at] : program.special_registers) {
        uint32_t *values = row(at);
        for (unsigned lane = 0; lane < kLanes; lane++)
            values[lane] =
                lane > 0 && special->same_in_all_lanes ? values[0] : special->value(*this, lane);
    }
    alive_ = lanes;
    groups_.assign(1, {0, lanes, State::Ready});
    polls_.clear();
    copies.clear();
    std::fill_n(copy_groups, kLanes, 0);
}

uint64_t Warp::run() {
    const Instruction *code = launch->program.code.data();
    uint64_t count = 0;
    while (pick_group()) {
        do {
            const Instruction &instruction = code[pc_++];
            Mask lanes = running_;
            if (instruction.guard)
                lanes &= true_lanes(row(instruction.guard)) ^ instruction.guard_flip;
            instruction.reached = true;
            count++;
            if (lanes)
                instruction.run(*this, instruction, lanes);
        } while (pc_ < stop_);
        if (running_)
            park(running_, pc_, State::Ready);
    }
    return count;
}

bool Warp::pick_group() {
    pc_ = stop_ = UINT32_MAX;
    for (const Group &group : groups_)
        if (group.state == State::Ready)
            pc_ = std::min(pc_, group.pc);
    running_ = 0;
    size_t kept = 0;
    for (const Group &group : groups_) {
        const bool can_join = group.state == State::Ready || group.state == State::Converging;
        if (can_join && group.pc == pc_) {
            running_ |= group.lanes;
            continue;
        }
        if (can_join && group.pc > pc_)
            stop_ = std::min(stop_, group.pc);
        groups_[kept++] = group;
    }
    groups_.resize(kept);
    return running_ != 0;
}

void Warp::park(Mask lanes, uint32_t at_pc, State state) {
    groups_.push_back({at_pc, lanes, state});
    running_ &= ~lanes;
    stop_ = 0;
}

void Warp::jump(Mask lanes, uint32_t target) {
    if (lanes == running_ && groups_.empty())
        pc_ = target;
    else
        park(lanes, target, State::Ready);
}

void Warp::suspend(Mask lanes, State state) {
    park(lanes, pc_, state);
}

void Warp::exit(Mask lanes) {
    alive_ &= ~lanes;
    running_ &= ~lanes;
    stop_ = 0;
    wake(State::Converging); // They may have waited for these.
    launch->note_progress();
}

bool Warp::converge(Mask lanes, Mask members) {
    if ((members & alive_ & ~lanes) == 0)
        return true;
    park(lanes, pc(), State::Converging);
    return false;
}

Mask Warp::converging_at(Handler handler) const {
    Mask lanes = 0;
    for (const Group &group : groups_)
        if (group.state == State::Converging && launch->program.code[group.pc].run == handler)
            lanes |= group.lanes;
    return lanes;
}

void Warp::pass(Mask lanes) {
    for (Group &group : groups_)
        if (group.lanes & lanes) {
            group = {group.pc + 1, group.lanes, State::Ready};
            stop_ = 0;
        }
}

void Warp::poll(Mask lanes, uint64_t address) {
    for (auto &[at_pc, previous] : polls_) {
        if (at_pc != pc())
            continue;
        if (std::exchange(previous, address) == address)
            suspend(lanes, State::Yielded);
        return;
    }
    polls_.emplace_back(pc(), address);
}

const Warp::Group *Warp::find(State state) const {
    for (const Group &group : groups_)
        if (group.state == state)
            return &group;
    return nullptr;
}

void Warp::wake(State state) {
    for (Group &group : groups_)
        if (group.state == state)
            group.state = State::Ready;
}

std::string Warp::describe(unsigned lane, uint32_t at_pc) const {
    return launch->describe(block->index_in_grid, thread(lane), at_pc);
}

void Warp::fail(unsigned lane, cudaError_t code, const std::string &what) const {
    launch->fail(code, what + "\n  by " + describe(lane, pc()));
}

} // namespace gpusim
