// atom and red. Rows: the old value's destination, then one or two operands.
#include "isa/arithmetic.h"
#include "isa/float_modes.h"
#include "isa/forms.h"
#include "isa/memory_model.h"

namespace gpusim {
namespace {

// The new value, from the old and the operands. All are bits, in the low part if 32 wide.
using Update = u64 (*)(u64 old, u64 b, u64 c);

void update_lanes(Warp &warp, const Instruction &in, Mask lanes, Update update) {
    const bool wide = in.access.bytes == 8;
    const auto operand = [&](unsigned i, unsigned lane) {
        return wide ? get<u64>(warp.row(in.rows[i]), lane) : warp.row(in.rows[i])[lane];
    };
    fence_if(kFenceBefore, warp, in, lanes);
    Request request(warp, in, in.access, Request::Updates, lanes);
    Mask unchanged = 0;
    while (request.next()) {
        // Hardware promises no order among the lanes.
        unsigned order[kLanes], count = 0;
        for (const unsigned lane : Lanes{request.lanes})
            order[count++] = lane;
        warp.launch->random.shuffle(order, count);
        for (unsigned i = 0; i < count; i++) {
            const unsigned lane = order[i];
            u64 old = 0;
            memcpy(&old, request.data(lane), in.access.bytes);
            const u64 value = update(old, operand(1, lane), operand(2, lane));
            memcpy(request.data(lane), &value, in.access.bytes);
            unchanged |= Mask{memcmp(&old, &value, in.access.bytes) == 0} << lane;
            u32 *result = warp.row(in.rows[0]);
            wide ? put(result, lane, old) : put<u32>(result, lane, old);
        }
        request.finish(unchanged & request.lanes);
    }
    fence_if(kFenceAfter, warp, in, lanes);
    if (unchanged == lanes)
        warp.poll(lanes, request.addresses[first_lane(lanes)]);
}

template <Update Function>
void run_atomic(Warp &warp, const Instruction &in, Mask lanes) {
    update_lanes(warp, in, lanes, Function);
}

void decode_atomic(Decoder &d, Handler handler) {
    const size_t address = d.operand(0).is_address ? 0 : 1; // red has no destination
    d.instruction.access = d.address(d.operand(address), d.space(), d.type().bytes);
    decode_ordering(d, true);
    d.add_result(address == 0 ? ptx::Operand{} : d.operand(0), d.type());
    d.add_source(d.operand(address + 1), d.type());
    d.add_source(d.operand(d.operand_count() - 1), d.type());
    d.instruction.run = handler;
}

template <Update Function>
void atomic(Decoder &d) {
    decode_atomic(d, run_atomic<Function>);
}

template <class T, T (*Function)(T, T)>
u64 integer(u64 old, u64 b, u64) {
    return Function(static_cast<T>(old), static_cast<T>(b));
}

// clang-format off
u64 exchange(u64, u64 b, u64) { return b; }
u64 compare_and_swap(u64 old, u64 b, u64 c) { return old == b ? c : old; }
u64 increment(u64 old, u64 limit, u64) { return old >= limit ? 0 : old + 1; }
u64 decrement(u64 old, u64 limit, u64) { return old == 0 || old > limit ? limit : old - 1; }
// clang-format on

u64 add_floats(u64 old, u64 b, u64) {
    return bit_cast<u32>(bit_cast<float>(u32(old)) + bit_cast<float>(u32(b)));
}

u64 add_doubles(u64 old, u64 b, u64) {
    return bit_cast<u64>(bit_cast<double>(old) + bit_cast<double>(b));
}

} // namespace

// "red" is spelt and decoded as "atom" is.
#define ATOMIC(slots, ...)                                                                         \
    {"atom semantics? scope? .global|shared? " slots, atomic<__VA_ARGS__>}, {                      \
        "red semantics? scope? .global|shared? " slots, atomic<__VA_ARGS__>                        \
    }

Forms atomic_forms() {
    return {
        ATOMIC(".add i32|i64", integer<u64, add>),
        ATOMIC(".add .f32", add_floats),
        ATOMIC(".add .f64", add_doubles),
        ATOMIC(".min .s32", integer<s32, smaller>),
        ATOMIC(".min .s64", integer<s64, smaller>),
        ATOMIC(".min .u32|.u64", integer<u64, smaller>),
        ATOMIC(".max .s32", integer<s32, larger>),
        ATOMIC(".max .s64", integer<s64, larger>),
        ATOMIC(".max .u32|.u64", integer<u64, larger>),
        ATOMIC(".and .b32|.b64", integer<u64, bit_and>),
        ATOMIC(".or .b32|.b64", integer<u64, bit_or>),
        ATOMIC(".xor .b32|.b64", integer<u64, bit_xor>),
        ATOMIC(".inc .u32", increment),
        ATOMIC(".dec .u32", decrement),
        ATOMIC(".exch .b32|.b64", exchange),
        ATOMIC(".cas .b32|.b64", compare_and_swap),
    };
}

} // namespace gpusim
