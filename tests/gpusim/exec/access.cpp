#include "exec/access.h"

#include "check/races.h"
#include "check/traffic.h"
#include "isa/rows.h"

#include <algorithm>

namespace gpusim {
namespace {

using ptx::Space;

struct Reach {
    uint64_t low, high;
    uint64_t bits; // of all the addresses together
};

inline void compute_addresses(const uint32_t *base, bool wide, int64_t offset,
                              uint64_t *__restrict addresses) {
    if (wide)
        for (unsigned lane = 0; lane < kLanes; lane++)
            addresses[lane] = get<uint64_t>(base, lane) + offset;
    else
        for (unsigned lane = 0; lane < kLanes; lane++)
            addresses[lane] = static_cast<uint32_t>(base[lane] + offset);
}

// Works on distances from the first lane's address, as signed comparisons vectorise better.
inline void find_reach(const uint64_t *addresses, Mask lanes, Reach *reach) {
    const uint64_t first = addresses[first_lane(lanes)];
    int64_t low = 0, high = 0;
    uint64_t bits = first;
    for (unsigned lane = 0; lane < kLanes; lane++) {
        const uint64_t present = -uint64_t{(lanes & kLaneBits[lane]) != 0};
        const int64_t distance = (addresses[lane] - first) & present;
        low = std::min(low, distance);
        high = std::max(high, distance);
        bits |= distance;
    }
    *reach = {first + low, first + high, bits};
}

const auto fast_compute_addresses = fastest<compute_addresses>();
const auto fast_find_reach = fastest<find_reach>();

const char *name_of(Space space) {
    return space == Space::Shared ? "shared" : space == Space::Local ? "local" : "parameter";
}

} // namespace

Request::Request(Warp &warp, const Instruction &instruction, const Access &access, Effect effect,
                 Mask all_lanes)
    : bytes(access.bytes), warp_(warp), instruction_(instruction), access_(access), effect_(effect),
      left_(all_lanes) {
    fast_compute_addresses(warp.row(access.base), access.wide_base, access.offset, addresses);
}

bool Request::next() {
    if (left_ == 0)
        return false;
    lanes = left_;
    Reach reach;
    fast_find_reach(addresses, lanes, &reach);
    if (reach.bits & (access_.bytes - 1) || !locate(reach.low, reach.high)) {
        const unsigned lane = first_lane(left_);
        lanes = lane_bit(lane);
        if (!locate(addresses[lane], addresses[lane]))
            reject(lane, "out-of-bounds", cudaErrorIllegalAddress);
        if (addresses[lane] & (access_.bytes - 1))
            reject(lane, "misaligned", cudaErrorMisalignedAddress);
    }
    if (access_.space == Space::Generic && window_of(space_))
        for (const unsigned lane : Lanes{lanes})
            addresses[lane] -= window_of(space_);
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
    const auto within = [&](uint64_t size) { return span <= size && low <= size - span; };
    lane_stride_ = 0;
    switch (space_) {
    case Space::Shared:
        origin_ = reinterpret_cast<uint64_t>(warp_.block->shared.data());
        return warp_.block->holds_shared(low, span);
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
    static constexpr uint8_t kAllWritten[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    for (const unsigned lane : Lanes{lanes}) {
        const uint8_t *flags = allocation_->written + (addresses[lane] - allocation_->address);
        // Constant sizes, so that the common cases need no call.
        const int differs = bytes == 4    ? memcmp(flags, kAllWritten, 4) != 0
                            : bytes == 16 ? memcmp(flags, kAllWritten, 16) != 0
                                          : memcmp(flags, kAllWritten, bytes) != 0;
        if (differs)
            reject(lane, "unwritten memory:", cudaErrorLaunchFailure);
    }
}

void Request::finish(Mask unchanged) {
    if (space_ == Space::Global)
        return finish_global(unchanged);
    if (space_ != Space::Shared)
        return;
    KernelCounters &counters = warp_.launch->counters;
    counters.shared_requests++;
    counters.bank_conflicts += count_bank_conflicts(addresses, lanes, bytes);
    check_races(warp_,
                {nullptr, addresses, lanes, bytes, access_.manner, effect_ != Reads, unchanged});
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
            allocation_->mark_written(addresses[lane], bytes);
    if (writes && unchanged != lanes)
        launch.note_progress();

    const uint64_t total = uint64_t{bytes} * count_lanes(lanes);
    launch.counters.global_bytes_read += reads ? total : 0;
    launch.counters.global_bytes_written += writes ? total : 0;
    launch.counters.global_requests++;
    launch.counters.global_sectors += count_sectors(addresses, lanes);

    check_races(warp_, {allocation_, addresses, lanes, bytes, access_.manner, writes, unchanged});
    if (access_.manner == Manner::Atomic || access_.manner == Manner::Volatile)
        launch.order.signal(addresses, lanes, reads, writes);
    if (effect_ == Updates)
        launch.order.note_atomic();
}

} // namespace gpusim
