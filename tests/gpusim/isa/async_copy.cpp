// cp.async, from global to shared memory.
//
// A real copy lands at any time between its issue and its wait. The race check therefore counts
// it as a write at both ends and refuses every access between, which covers early and late
// completion in one run. With nobody able to look, the bytes can move at once.
#include "check/races.h"
#include "exec/access.h"
#include "isa/forms.h"
#include "isa/rows.h"

#include <algorithm>

namespace gpusim {
namespace {

// `access` is the destination. Rows: the source's base, its offset, and how many bytes to read;
// the rest are zeroed. With this mode the last row is instead a predicate that means "read none".
constexpr u32 kIgnoreSource = 1;

// Reads each lane's share into `staged`.
void read_sources(Warp &warp, const Instruction &in, Mask lanes, u8 (*staged)[16]) {
    const unsigned size = in.access.bytes;
    Mask by_length[17] = {};
    for (const unsigned lane : Lanes{lanes}) {
        const u32 operand = warp.row(in.rows[2])[lane];
        const u32 length = in.mode != kIgnoreSource ? operand : operand ? 0 : size;
        if (length > size)
            warp.fail(lane, cudaErrorIllegalInstruction, "cp.async reads more than it copies");
        by_length[length] |= lane_bit(lane);
    }
    const Access source{ptx::Space::Global, Manner::PastL1,
                        in.access.bytes,    true,
                        in.rows[0],         get<s64>(warp.row(in.rows[1]), 0)};
    for (unsigned length = 1; length <= size; length++) {
        if (!by_length[length])
            continue;
        Request request(warp, in, source, Request::Reads, by_length[length]);
        for (request.bytes = length; request.next(); request.finish())
            for (const unsigned lane : Lanes{request.lanes})
                memcpy(staged[lane], request.data(lane), length);
    }
}

void run_copy(Warp &warp, const Instruction &in, Mask lanes) {
    u8 staged[kLanes][16] = {};
    read_sources(warp, in, lanes, staged);
    for (Request request(warp, in, in.access, Request::Writes, lanes); request.next();) {
        for (const unsigned lane : Lanes{request.lanes}) {
            memcpy(request.data(lane), staged[lane], in.access.bytes);
            warp.copies.push_back(
                {u32(request.addresses[lane]), u8(lane), in.access.bytes, warp.copy_groups[lane]});
        }
        request.finish();
    }
}

void copy(Decoder &d) {
    const unsigned size = d.integer(2);
    const bool has_length = d.operand_count() > 3;
    const Access source = d.address(d.operand(1), ptx::Space::Global, size);
    d.instruction.access = d.address(d.operand(0), ptx::Space::Shared, size);
    d.instruction.access.manner = Manner::InFlight;
    d.add_row(source.base);
    d.add_row(d.names.constant_row(source.offset));
    d.add_source(d.operand(has_length ? 3 : 2), kWord);
    if (has_length && d.operand(3).kind == ptx::Operand::Register &&
        d.names.register_type(d.operand(3).index).kind == 'p')
        d.instruction.mode = kIgnoreSource;
    d.instruction.run = run_copy;
    d.needs_calibration(format(" %u bytes%s", size,
                               d.instruction.mode ? " with ignore-src"
                               : has_length       ? " with src-size"
                                                  : ""));
}

void run_commit(Warp &warp, const Instruction &, Mask lanes) {
    for (const unsigned lane : Lanes{lanes})
        warp.copy_groups[lane]++;
}

// Mode: how many of the latest groups may stay in flight.
void run_wait(Warp &warp, const Instruction &in, Mask lanes) {
    size_t kept = 0;
    for (const Warp::AsyncCopy &copy : warp.copies) {
        if ((lanes & lane_bit(copy.lane)) && copy.group + in.mode < warp.copy_groups[copy.lane])
            complete_copy(warp, copy);
        else
            warp.copies[kept++] = copy;
    }
    warp.copies.resize(kept);
}

void run_wait_all(Warp &warp, const Instruction &in, Mask lanes) {
    run_commit(warp, in, lanes);
    run_wait(warp, in, lanes);
}

template <Handler Run>
void group_operation(Decoder &d) {
    d.instruction.mode = d.operand_count() > 0 ? d.integer(0) : 0;
    d.instruction.run = Run;
    d.needs_calibration();
}

} // namespace

Forms async_copy_forms() {
    return {
        {"cp .async .ca|.cg shared .global prefetch?", copy},
        {"cp .async .commit_group", group_operation<run_commit>},
        {"cp .async .wait_group", group_operation<run_wait>},
        {"cp .async .wait_all", group_operation<run_wait_all>},
    };
}

} // namespace gpusim
