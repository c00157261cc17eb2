// 32 threads that share registers by rows. Lanes that branch apart form groups, and the group
// with the lowest program counter runs first, which brings them together again.
#pragma once

#include "core/fault.h"
#include "exec/program.h"

namespace gpusim {

class Block;
class Launch;

class Warp {
public:
    enum class State { Ready, Yielded, Converging, AtBarrier };
    struct Group {
        uint32_t pc; // of the next instruction; a converging group runs its last one again
        Mask lanes;
        State state;
    };
    // One lane's cp.async that has not been waited for.
    struct AsyncCopy {
        uint32_t address;
        uint8_t lane, bytes;
        uint32_t group;
    };

    void start(Block &owner, unsigned index_in_block, Mask lanes);
    // Runs until no lane can. Returns how many instructions that took.
    uint64_t run();

    uint32_t *row(Row at) { return (at < 0 ? constants_end_ : registers_) + at; }
    uint8_t *local_memory() { return local_.data(); }
    uint32_t pc() const { return pc_ - 1; } // of the instruction being run
    Mask alive() const { return alive_; }
    unsigned thread(unsigned lane) const { return index * kLanes + lane; }

    // For handlers: what becomes of some of the running lanes.
    void jump(Mask lanes, uint32_t target);
    void suspend(Mask lanes, State state);
    void exit(Mask lanes);
    // Whether all live lanes of `members` are here. If not, `lanes` wait and try again.
    bool converge(Mask lanes, Mask members);
    // Lanes that wait at any instruction with this handler, and letting some of them pass it.
    Mask converging_at(Handler handler) const;
    void pass(Mask lanes);
    // Yields if the instruction looked at this address last time too: the lanes may be spinning.
    void poll(Mask lanes, uint64_t address);

    // For the block.
    const Group *find(State state) const;
    void wake(State state);

    std::string describe(unsigned lane, uint32_t at_pc) const;
    [[noreturn]] void fail(unsigned lane, cudaError_t code, const std::string &what) const;

    Block *block = nullptr;
    Launch *launch = nullptr;
    unsigned index = 0;
    std::vector<AsyncCopy> copies;
    uint32_t copy_groups[kLanes] = {}; // how many each lane has committed

private:
    bool pick_group();
    void park(Mask lanes, uint32_t at_pc, State state);

    std::vector<RowStorage> storage_;
    uint32_t *registers_ = nullptr;
    uint32_t *constants_end_ = nullptr;
    std::vector<uint8_t> local_;
    std::vector<Group> groups_;                        // all but the running one
    std::vector<std::pair<uint32_t, uint64_t>> polls_; // instruction, address
    Mask alive_ = 0;
    Mask running_ = 0;
    uint32_t pc_ = 0;
    uint32_t stop_ = 0; // the running group gives way once it gets here
};

} // namespace gpusim
