// Instructions by which the lanes of a warp meet. The member mask is always rows[0].
#include "exec/launch.h"
#include "isa/arithmetic.h"
#include "isa/forms.h"
#include "isa/rows.h"

namespace gpusim {
namespace {

// Everyone that the lanes' masks name.
Mask members_of(Warp &warp, const Instruction &in, Mask lanes) {
    const u32 *masks = warp.row(in.rows[0]);
    Mask members = 0, named_self = 0;
    for (unsigned lane = 0; lane < kLanes; lane++) {
        members |= lanes & kLaneBits[lane] ? masks[lane] : 0;
        named_self |= masks[lane] & kLaneBits[lane];
    }
    if (const Mask outside = lanes & ~named_self)
        warp.fail(first_lane(outside), cudaErrorIllegalInstruction,
                  format("a lane is not in its own .sync mask 0x%08x", masks[first_lane(outside)]));
    return members;
}

// The lanes that take part with `lane`.
Mask peers_of(Warp &warp, const Instruction &in, Mask lanes, unsigned lane) {
    return warp.row(in.rows[0])[lane] & lanes;
}

void add_members(Decoder &d) {
    d.add_source(d.operand(d.operand_count() - 1), kWord);
}

// Unlike the others, this one may be met at different places in the code.
void run_sync_warp(Warp &warp, const Instruction &in, Mask lanes) {
    const Mask members = members_of(warp, in, lanes);
    const Mask elsewhere = warp.converging_at(run_sync_warp) & members;
    if (!warp.converge(lanes, members & ~elsewhere))
        return;
    warp.pass(elsewhere);
    for (Mask left = lanes; left;) {
        const Mask peers = peers_of(warp, in, lanes | elsewhere, first_lane(left));
        warp.launch->order.sync_warp(peers);
        left &= ~peers;
    }
}

void sync_warp(Decoder &d) {
    add_members(d);
    d.instruction.run = run_sync_warp;
}

enum Shuffle : u32 { kUp, kDown, kButterfly, kIndex };

// Returns the lane to read, or -1 if that falls outside the lane's segment.
int source_lane(u32 mode, int lane, u32 b, u32 c) {
    const int offset = b % kLanes, segment = c >> 8 & 31;
    const int first = lane & segment, bound = first | (c & 31 & ~segment);
    const int source = mode == kUp          ? lane - offset
                       : mode == kDown      ? lane + offset
                       : mode == kButterfly ? lane ^ offset
                                            : first | (offset & ~segment);
    return (mode == kUp ? source >= bound : source <= bound) ? source : -1;
}

// Rows: members, result, in-range predicate, value, b, c.
void run_shuffle(Warp &warp, const Instruction &in, Mask lanes) {
    if (!warp.converge(lanes, members_of(warp, in, lanes)))
        return;
    const u32 *masks = warp.row(in.rows[0]), *value = warp.row(in.rows[3]);
    const u32 *b = warp.row(in.rows[4]), *c = warp.row(in.rows[5]);
    u32 results[kLanes], in_range[kLanes];
    for (unsigned lane = 0; lane < kLanes; lane++) {
        const int found = source_lane(in.mode, lane, b[lane], c[lane]);
        const unsigned source = found < 0 ? lane : found;
        // What a lane that takes no part supplies is undefined.
        results[lane] = (masks[lane] & lanes) >> source & 1 ? value[source] : ~0U;
        put(in_range, lane, found >= 0);
    }
    commit(warp.row(in.rows[1]), results, lanes);
    commit(warp.row(in.rows[2]), in_range, lanes);
}

void shuffle(Decoder &d) {
    const std::vector<ptx::Operand> results = d.items(0);
    add_members(d);
    d.add_result(results[0], kWord);
    d.add_result(results.size() > 1 ? results[1] : ptx::Operand{}, kPredicate);
    for (size_t i = 1; i <= 3; i++)
        d.add_source(d.operand(i), kWord);
    d.instruction.mode = d.choice({".up", ".down", ".bfly", ".idx"});
    d.instruction.run = fastest<run_shuffle>();
}

// A lane's result from its peers' values. Rows: members, result, value.
using Collective = u32 (*)(const u32 *values, Mask peers, unsigned lane);

void run_collective(Warp &warp, const Instruction &in, Mask lanes, Collective collective) {
    if (!warp.converge(lanes, members_of(warp, in, lanes)))
        return;
    u32 values[kLanes];
    for (unsigned lane = 0; lane < kLanes; lane++)
        values[lane] = warp.row(in.rows[2])[lane] ^ in.mode;
    for (const unsigned lane : Lanes{lanes})
        warp.row(in.rows[1])[lane] = collective(values, peers_of(warp, in, lanes, lane), lane);
}

template <Collective Function>
void collective(Decoder &d) {
    d.expect_operands(3);
    add_members(d);
    d.add_result(d.operand(0), kWord);
    if (!d.operand(1).negated)
        d.add_source(d.operand(1), kWord);
    else if (d.add_condition(d.operand(1)))
        d.instruction.mode = ~0U;
    d.instruction.run = [](Warp &warp, const Instruction &in, Mask lanes) {
        run_collective(warp, in, lanes, Function);
    };
}

u32 ballot(const u32 *values, Mask peers, unsigned) {
    return true_lanes(values) & peers;
}

u32 vote_all(const u32 *values, Mask peers, unsigned) {
    return -u32{(true_lanes(values) & peers) == peers};
}

u32 vote_any(const u32 *values, Mask peers, unsigned) {
    return -u32{(true_lanes(values) & peers) != 0};
}

u32 vote_uniform(const u32 *values, Mask peers, unsigned lane) {
    return vote_all(values, peers, lane) | ~vote_any(values, peers, lane);
}

u32 match(const u32 *values, Mask peers, unsigned lane) {
    Mask same = 0;
    for (const unsigned peer : Lanes{peers})
        same |= Mask{values[peer] == values[lane]} << peer;
    return same;
}

template <class T, T (*Function)(T, T)>
u32 reduce(const u32 *values, Mask peers, unsigned lane) {
    T result = get<T>(values, lane);
    for (const unsigned peer : Lanes{peers & ~lane_bit(lane)})
        result = Function(result, get<T>(values, peer));
    return result;
}

void active_mask(Decoder &d) {
    decode_operands(d, {kWord}, [](Warp &warp, const Instruction &in, Mask lanes) {
        for (const unsigned lane : Lanes{lanes})
            warp.row(in.rows[0])[lane] = lanes;
    });
}

} // namespace

Forms warp_level_forms() {
    return {
        {"bar .warp .sync", sync_warp},
        {"activemask .b32", active_mask},
        {"shfl .sync .up|.down|.bfly|.idx .b32", shuffle},
        {"vote .sync .ballot .b32", collective<ballot>},
        {"vote .sync .all .pred", collective<vote_all>},
        {"vote .sync .any .pred", collective<vote_any>},
        {"vote .sync .uni .pred", collective<vote_uniform>},
        {"match .any .sync .b32", collective<match>},
        {"redux .sync .add i32", collective<reduce<u32, add>>},
        {"redux .sync .min .s32", collective<reduce<s32, smaller>>},
        {"redux .sync .min .u32", collective<reduce<u32, smaller>>},
        {"redux .sync .max .s32", collective<reduce<s32, larger>>},
        {"redux .sync .max .u32", collective<reduce<u32, larger>>},
        {"redux .sync .and .b32", collective<reduce<u32, bit_and>>},
        {"redux .sync .or .b32", collective<reduce<u32, bit_or>>},
        {"redux .sync .xor .b32", collective<reduce<u32, bit_xor>>},
    };
}

} // namespace gpusim
