#include "exec/access.h"

#include "check/races.h"
#include "check/traffic.h"
#include "exec/cluster.h"
#include "isa/rows.h"

#include <algorithm>

namespace gpusim {
namespace {

using ptx::Space;

struct Reach {
    uint64_t low, high;
    uint32_t bits;    // of all the addresses together
    uint32_t pattern; // a hash of the lanes and of how their addresses lie to each other
};

constexpr auto kHashWeights = [] {
    std::array<uint32_t, kLanes> weights{};
    for (unsigned lane = 0; lane < kLanes; lane++)
        weights[lane] = scramble(lane + 1) | 1;
    return weights;
}();

// Works on 32-bit distances from the first lane's address, which vectorise well. If a lane lies
// further off, the reach is everything.
inline void find_reach(const uint32_t *base, const Access *access, Mask lanes,
                       uint64_t *__restrict addresses, Reach *reach) {
    const uint32_t wide = access->wide_base ? ~0U : 0;
    const uint32_t *upper = access->wide_base ? base + kLanes : base;
    const uint64_t offset = access->offset, keep = uint64_t{wide} << 32 | ~0U;
    for (unsigned lane = 0; lane < kLanes; lane++)
        addresses[lane] = ((base[lane] | uint64_t{upper[lane]} << 32) + offset) & keep;

    const unsigned leader = first_lane(lanes);
    const uint32_t first_lower = base[leader], first_upper = upper[leader];
    int32_t low = 0, high = 0;
    uint32_t bits = 0, far = 0, pattern = 0;
    for (unsigned lane = 0; lane < kLanes; lane++) {
        const uint32_t present = -uint32_t{(lanes & kLaneBits[lane]) != 0};
        const int32_t distance = (base[lane] - first_lower) & present;
        const uint32_t borrow = base[lane] < first_lower;
        far |= ((upper[lane] - first_upper - borrow) ^ distance >> 31) & present;
        low = std::min(low, distance);
        high = std::max(high, distance);
        bits |= distance;
        pattern += distance * kHashWeights[lane];
    }
    const uint64_t first = addresses[leader];
    pattern += scramble(uint64_t{lanes} << 5 | first % 32);
    *reach = far & wide ? Reach{0, INT64_MAX, 0, 0}
                        : Reach{first + low, first + high, bits | uint32_t(first), pattern};
}

const auto fast_find_reach = fastest<find_reach>();

inline bool is_written(const Allocation &allocation, uint64_t address, unsigned bytes) {
    static constexpr uint8_t kOnes[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const uint8_t *flags = allocation.written + (address - allocation.address);
    // Constant sizes, so that the common cases need no call.
    return bytes == 4    ? memcmp(flags, kOnes, 4) == 0
           : bytes == 16 ? memcmp(flags, kOnes, 16) == 0
                         : memcmp(flags, kOnes, bytes) == 0;
}

const char *name_of(Space space) {
    return space == Space::Shared ? "shared" : space == Space::Local ? "local" : "parameter";
}

} // namespace

Request::Request(Warp &warp, const Instruction &instruction, const Access &access, Effect effect,
                 Mask all_lanes)
    : bytes(access.bytes), warp_(warp), instruction_(instruction), access_(access), effect_(effect),
      left_(all_lanes) {}

bool Request::next() {
    if (left_ == 0)
        return false;
    lanes = left_;
    Reach reach;
    fast_find_reach(warp_.row(access_.base), &access_, lanes, addresses, &reach);
    pattern_ = reach.pattern;
    if (reach.bits & (access_.bytes - 1) || !locate(reach.low, reach.high)) {
        const unsigned lane = first_lane(left_);
        lanes = lane_bit(lane);
        pattern_ = 0;
        if (!locate(addresses[lane], addresses[lane]))
            reject(lane, "out-of-bounds", cudaErrorIllegalAddress);
        if (addresses[lane] & (access_.bytes - 1))
            reject(lane, "misaligned", cudaErrorMisalignedAddress);
    }
    if (access_.space == Space::Generic && window_of(space_))
        for (const unsigned lane : Lanes{lanes})
            addresses[lane] &= ~(window_of(space_) | kRankBits);
    left_ &= ~lanes;
    return true;
}

// Finds the memory that holds every access from `low` to `high`.
bool Request::locate(uint64_t low, uint64_t high) {
    Launch &launch = *warp_.launch;
    const uint64_t span = high - low + bytes;
    space_ = access_.space;
    if (space_ == Space::Generic) {
        const auto window = static_cast<Space>(low >> kWindowShift);
        space_ = window >= Space::Shared && window <= Space::Param ? window : Space::Global;
        low -= window_of(space_);
    }
    reach_ = {low, span};
    const auto within = [&](uint64_t size) { return span <= size && low <= size - span; };
    lane_stride_ = 0;
    switch (space_) {
    case Space::Shared:
        return locate_shared();
    case Space::Local:
        origin_ = reinterpret_cast<uint64_t>(warp_.local_memory());
        lane_stride_ = launch.program.local_bytes;
        return within(lane_stride_);
    case Space::Param:
        origin_ = reinterpret_cast<uint64_t>(launch.parameters.data());
        return effect_ == Reads && within(launch.parameters.size());
    default:
        allocation_ = instruction_.last_allocation;
        if (!allocation_ || !allocation_->holds(low, span))
            allocation_ = instruction_.last_allocation = launch.memory.find(low, span);
        if (!allocation_)
            return false;
        origin_ = reinterpret_cast<uint64_t>(allocation_->data) - allocation_->address;
        return allocation_->on_host() || allocation_->device == launch.device;
    }
}

bool Request::locate_shared() {
    host_ = warp_.block;
    const uint64_t tag = (reach_.start & kRankBits) >> kRankShift;
    if (tag && access_.space == Space::Generic && host_->cluster &&
        tag <= host_->cluster->blocks.size()) {
        host_ = host_->cluster->blocks[tag - 1];
        reach_.start &= ~kRankBits;
    }
    origin_ = reinterpret_cast<uint64_t>(host_->shared.data());
    return host_->holds_shared(reach_.start, reach_.size);
}

void Request::reject(unsigned lane, const char *problem, cudaError_t code) const {
    const uint64_t address = addresses[lane];
    const bool is_global = window_of(space_) == 0;
    const std::string place =
        is_global ? warp_.launch->memory.describe(address)
                  : format("%s address 0x%lx", name_of(space_), address & ~window_of(space_));
    const bool foreign = is_global && allocation_ && !allocation_->on_host() &&
                         allocation_->device != warp_.launch->device;
    warp_.fail(lane, code,
               format("%s %s of %u bytes at %s", foreign ? "cross-device" : problem,
                      effect_ == Reads ? "read" : "write", bytes, place.c_str()));
}

void Request::check_written() const {
    for (const unsigned lane : Lanes{lanes})
        if (!is_written(*allocation_, addresses[lane], bytes))
            reject(lane, "unwritten memory:", cudaErrorLaunchFailure);
}

// Sectors or bank conflicts. An instruction mostly repeats one pattern, so the count is kept.
unsigned Request::cost() const {
    const uint32_t pattern = pattern_ + static_cast<uint32_t>(space_);
    if (pattern_ == 0 || instruction_.last_pattern != pattern) {
        instruction_.last_pattern = pattern_ ? pattern : 0;
        instruction_.last_cost = space_ != Space::Shared ? count_sectors(addresses, lanes)
                                 : effect_ == Updates
                                     ? count_atomic_conflicts(addresses, lanes)
                                     : count_bank_conflicts(addresses, lanes, bytes);
    }
    return instruction_.last_cost;
}

void Request::finish(Mask unchanged) {
    if (space_ == Space::Global)
        return finish_global(unchanged);
    if (space_ != Space::Shared)
        return;
    KernelCounters &counters = warp_.launch->counters;
    counters.shared_requests++;
    counters.bank_conflicts += cost();
    const WarpAccess access = {nullptr, addresses,      reach_,           lanes,
                               bytes,   access_.manner, effect_ != Reads, unchanged};
    if (host_ != warp_.block) {
        host_->cluster->races.note_visit(warp_, host_->rank, access);
    } else {
        check_races(warp_, access);
        if (host_->cluster)
            host_->cluster->races.note_own(warp_, access);
    }
    if (effect_ != Reads && unchanged != lanes)
        warp_.launch->note_progress();
}

void Request::finish_global(Mask unchanged) {
    Launch &launch = *warp_.launch;
    const bool reads = effect_ & Reads, writes = effect_ & Writes;
    if (reads && allocation_->unwritten)
        check_written();
    if (writes && allocation_->unwritten)
        for (const unsigned lane : Lanes{lanes})
            if (!is_written(*allocation_, addresses[lane], bytes))
                allocation_->mark_written(addresses[lane], bytes);
    if (writes && unchanged != lanes)
        launch.note_progress();

    const uint64_t total = uint64_t{bytes} * count_lanes(lanes);
    launch.counters.global_bytes_read += reads ? total : 0;
    launch.counters.global_bytes_written += writes ? total : 0;
    launch.counters.global_requests++;
    launch.counters.global_sectors += cost();

    check_races(warp_,
                {allocation_, addresses, reach_, lanes, bytes, access_.manner, writes, unchanged});
    if (access_.manner == Manner::Atomic || access_.manner == Manner::Volatile)
        launch.order.signal(addresses, lanes, reads, writes);
    if (effect_ == Updates)
        launch.order.note_atomic();
}

} // namespace gpusim
