#include "exec/launch.h"

#include "exec/cluster.h"

#include <algorithm>
#include <cfenv>
#include <deque>
#include <numeric>

namespace gpusim {
namespace {

// Turns that spinning blocks get, with nothing stored and no thread ending, before it is a
// deadlock.
constexpr uint64_t kPatience = 200000;

// The calling thread may flush denormals or round another way, and expects to stay so.
class DefaultFloatingPoint {
public:
    DefaultFloatingPoint() {
        fegetenv(&saved_);
        fesetenv(FE_DFL_ENV);
    }
    DefaultFloatingPoint(const DefaultFloatingPoint &) = delete;
    ~DefaultFloatingPoint() { fesetenv(&saved_); }

private:
    fenv_t saved_;
};

} // namespace

Launch::Launch(Machine &machine, int on_device, Program &kernel, KernelCounters &kernel_counters,
               const Shape &launch_shape, std::vector<uint8_t> arguments)
    : device(on_device), program(kernel), counters(kernel_counters), shape(launch_shape),
      parameters(std::move(arguments)), memory(machine.memory), random(machine.random),
      order(machine.order), shadow_pool(machine.shadow_pool), blocks_(machine.blocks) {
    order.start_launch();
}

Launch::~Launch() {
    shadow_pool.recall_all();
}

// Blocks are shuffled within waves of as many as the device holds. Hardware starts them roughly
// in order, and CUB's scan relies on that to wait for earlier blocks.
uint64_t Launch::next_block_index() {
    if (wave_.empty()) {
        wave_.resize(std::min(shape.resident_blocks, shape.grid.count() - started_));
        std::iota(wave_.begin(), wave_.end(), started_);
        random.shuffle(wave_.data(), wave_.size());
    }
    const uint64_t index = wave_.back();
    wave_.pop_back();
    started_++;
    return index;
}

Block &Launch::spare_block() {
    if (!spare_.empty()) {
        Block *block = spare_.back();
        spare_.pop_back();
        return *block;
    }
    if (blocks_joined_ == blocks_.size())
        blocks_.push_back(std::make_unique<Block>());
    Block &block = *blocks_[blocks_joined_++];
    block.join(*this);
    return block;
}

void Launch::retire(Block &block) {
    counters.warp_instructions += block.instructions;
    busiest_ = std::max(busiest_, block.instructions);
    spare_.push_back(&block);
}

// Returns whether the block has finished.
bool Launch::give_turn(Block &block) {
    const bool finished = block.run();
    finished ? retire(block) : note_spin(block);
    return finished;
}

void Launch::note_spin(const Block &block) {
    if (++idle_turns_ > kPatience) {
        const Warp &warp = *block.spinner();
        const Warp::Group &group = *warp.find(Warp::State::Yielded);
        fail(cudaErrorLaunchTimeout,
             format("deadlock: a thread spins on memory that nothing changes (%lu of %lu blocks "
                    "have started)\n  for %s",
                    started_, shape.grid.count(),
                    warp.describe(first_lane(group.lanes), group.pc - 1).c_str()));
    }
}

// A block runs to its end unless it spins. Only then do others start beside it.
void Launch::run_blocks() {
    std::deque<Block *> waiting;
    while (started_ < shape.grid.count() || !waiting.empty()) {
        if (started_ < shape.grid.count() && waiting.size() < shape.resident_blocks) {
            Block &block = spare_block();
            block.start(next_block_index());
            if (!give_turn(block))
                waiting.push_back(&block);
        }
        if (!waiting.empty()) {
            Block *block = waiting.front();
            waiting.pop_front();
            if (!give_turn(*block))
                waiting.push_back(block);
        }
    }
}

void Launch::run_clusters() {
    std::vector<uint64_t> clusters(shape.grid.count() / shape.cluster);
    std::iota(clusters.begin(), clusters.end(), 0);
    random.shuffle(clusters.data(), clusters.size());
    for (const uint64_t index : clusters) {
        std::vector<Block *> members;
        for (unsigned rank = 0; rank < shape.cluster; rank++, started_++)
            members.emplace_back(&spare_block())->start(index * shape.cluster + rank);
        Cluster(*this, members).run();
        for (Block *block : members)
            retire(*block);
    }
}

void Launch::run() {
    const DefaultFloatingPoint floating_point;
    counters.launches++;
    shape.cluster ? run_clusters() : run_blocks();
    counters.busiest_block_instructions += busiest_;
}

std::string Launch::describe(uint64_t block, unsigned thread, uint32_t pc) const {
    const Extent b = shape.grid.point(block), t = shape.block.point(thread);
    return format("thread (%u,%u,%u) of block (%u,%u,%u): %s at %s", t.x, t.y, t.z, b.x, b.y, b.z,
                  std::string(program.origins[pc].opcode).c_str(), program.source_of(pc).c_str());
}

void Launch::fail(cudaError_t code, const std::string &what) const {
    throw Fault{code, what + "\n  in kernel " + program.name};
}

} // namespace gpusim
