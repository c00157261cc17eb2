// Integer arithmetic.
#include "isa/arithmetic.h"
#include "isa/forms.h"
#include "isa/rows.h"

namespace gpusim {
namespace {

// clang-format off
template <class T> T multiply(T a, T b) { return 1U * a * b; } // 1U: u16 would be promoted to int
template <class T> T multiply_add(T a, T b, T c) { return 1U * a * b + c; }
template <class T, class Wide> Wide multiply_wide(T a, T b) { return Wide{a} * Wide{b}; }
template <class T, class Wide> T multiply_high(T a, T b) { return Wide{a} * b >> 8 * sizeof(T); }
// clang-format on

template <class T, class Wide, class Sum = std::make_unsigned_t<Wide>>
Sum multiply_add_wide(T a, T b, Sum c) {
    return static_cast<Sum>(multiply_wide<T, Wide>(a, b)) + c;
}

template <class T, class Wide>
u32 multiply_add_high(T a, T b, u32 c) {
    return multiply_high<T, Wide>(a, b) + c;
}

template <class T>
T absolute(T a) {
    return a < 0 ? negate<std::make_unsigned_t<T>>(a) : a;
}

// PTX leaves division by zero unspecified; all ones is as good as poison.
template <class T>
T divide(T a, T b) {
    if (std::is_signed_v<T> && b == T(-1))
        return negate<std::make_unsigned_t<T>>(a);
    return b == 0 ? T(-1) : a / b;
}

template <class T>
T remainder(T a, T b) {
    if (std::is_signed_v<T> && b == T(-1))
        return 0;
    return b == 0 ? T(-1) : a % b;
}

// Address arithmetic is full of this one, and it is quicker done by halves.
void run_add_wide(Warp &warp, const Instruction &in, Mask lanes) {
    const u32 *a = warp.row(in.rows[1]), *b = warp.row(in.rows[2]);
    u32 low[kLanes], high[kLanes];
    for (unsigned lane = 0; lane < kLanes; lane++) {
        low[lane] = a[lane] + b[lane];
        high[lane] = a[kLanes + lane] + b[kLanes + lane] + (low[lane] < a[lane]);
    }
    commit(warp.row(in.rows[0]), low, lanes);
    commit(warp.row(in.rows[0]) + kLanes, high, lanes);
}

void add_wide(Decoder &d) {
    decode_operands(d, {d.type(), d.type(), d.type()}, fastest<run_add_wide>());
}

// Extended precision: rows are d, a, b, c (0 if the instruction has none) and the carry flag.
enum CarryMode : u32 { kCarryIn = 1, kCarryOut = 2, kSubtract = 4, kLow = 8, kHigh = 16 };

template <class T>
void run_with_carry(Warp &warp, const Instruction &in, Mask lanes) {
    using Wide = unsigned __int128;
    u32 *carry = warp.row(in.rows[4]);
    for (const unsigned lane : Lanes{lanes}) {
        Wide a = get<T>(warp.row(in.rows[1]), lane), b = get<T>(warp.row(in.rows[2]), lane);
        if (in.mode & (kLow | kHigh)) {
            a = static_cast<T>(a * b >> (in.mode & kHigh ? 8 * sizeof(T) : 0));
            b = get<T>(warp.row(in.rows[3]), lane);
        }
        b += in.mode & kCarryIn ? carry[lane] : 0;
        const Wide result = in.mode & kSubtract ? a - b : a + b;
        put(warp.row(in.rows[0]), lane, static_cast<T>(result));
        if (in.mode & kCarryOut)
            carry[lane] = result >> 8 * sizeof(T) & 1;
    }
}

template <u32 Mode>
void decode_with_carry(Decoder &d) {
    const u32 product = d.has(".lo") ? kLow : d.has(".hi") ? kHigh : CarryMode{};
    d.add_result(d.operand(0), d.type());
    d.add_source(d.operand(1), d.type());
    d.add_source(d.operand(2), d.type());
    d.add_row(product ? d.source_row(d.operand(3), d.type()) : 0);
    d.add_row(kCarryRow);
    d.instruction.mode = Mode | product | (d.has(".cc") ? kCarryOut : CarryMode{});
    d.instruction.run = d.type().bytes == 8 ? run_with_carry<u64> : run_with_carry<u32>;
}

} // namespace

Forms integer_forms() {
    // The low 16 bits of a 32-bit sum or product are the 16-bit one.
    return {
        {"add i16|i32", hot<add<u32>>},
        {"add i64", add_wide},
        {"sub i16|i32", hot<subtract<u32>>},
        {"sub i64", hot<subtract<u64>>},
        {"neg .s16|.s32", lanewise<negate<u32>>},
        {"neg .s64", lanewise<negate<u64>>},
        {"abs .s16", lanewise<absolute<s16>>},
        {"abs .s32", lanewise<absolute<s32>>},
        {"abs .s64", lanewise<absolute<s64>>},

        {"mul .lo i16|i32", hot<multiply<u32>>},
        {"mul .lo i64", hot<multiply<u64>>},
        {"mul .hi .s16", lanewise<multiply_high<s16, s32>>},
        {"mul .hi .u16", lanewise<multiply_high<u16, u32>>},
        {"mul .hi .s32", lanewise<multiply_high<s32, s64>>},
        {"mul .hi .u32", hot<multiply_high<u32, u64>>},
        {"mul .hi .s64", lanewise<multiply_high<s64, __int128>>},
        {"mul .hi .u64", lanewise<multiply_high<u64, unsigned __int128>>},
        {"mul .wide .s16", lanewise<multiply_wide<s16, s32>>},
        {"mul .wide .u16", lanewise<multiply_wide<u16, u32>>},
        {"mul .wide .s32", hot<multiply_wide<s32, s64>>},
        {"mul .wide .u32", hot<multiply_wide<u32, u64>>},
        {"mad .lo i16|i32", hot<multiply_add<u32>>},
        {"mad .lo i64", hot<multiply_add<u64>>},
        {"mad .hi .s32", lanewise<multiply_add_high<s32, s64>>},
        {"mad .hi .u32", lanewise<multiply_add_high<u32, u64>>},
        {"mad .wide .s16", lanewise<multiply_add_wide<s16, s32>>},
        {"mad .wide .u16", lanewise<multiply_add_wide<u16, u32>>},
        {"mad .wide .s32", hot<multiply_add_wide<s32, s64>>},
        {"mad .wide .u32", hot<multiply_add_wide<u32, u64>>},

        {"div .s16", lanewise<divide<s16>>},
        {"div .u16", lanewise<divide<u16>>},
        {"div .s32", lanewise<divide<s32>>},
        {"div .u32", lanewise<divide<u32>>},
        {"div .s64", lanewise<divide<s64>>},
        {"div .u64", lanewise<divide<u64>>},
        {"rem .s16", lanewise<remainder<s16>>},
        {"rem .u16", lanewise<remainder<u16>>},
        {"rem .s32", lanewise<remainder<s32>>},
        {"rem .u32", lanewise<remainder<u32>>},
        {"rem .s64", lanewise<remainder<s64>>},
        {"rem .u64", lanewise<remainder<u64>>},

        {"min .s16", lanewise<smaller<s16>>},
        {"min .u16", lanewise<smaller<u16>>},
        {"min .s32", lanewise<smaller<s32>>},
        {"min .u32", lanewise<smaller<u32>>},
        {"min .s64", hot<smaller<s64>>},
        {"min .u64", lanewise<smaller<u64>>},
        {"max .s16", lanewise<larger<s16>>},
        {"max .u16", lanewise<larger<u16>>},
        {"max .s32", lanewise<larger<s32>>},
        {"max .u32", lanewise<larger<u32>>},
        {"max .s64", hot<larger<s64>>},
        {"max .u64", lanewise<larger<u64>>},

        {"add .cc i32|i64", decode_with_carry<0>},
        {"addc .cc? i32|i64", decode_with_carry<kCarryIn>},
        {"sub .cc i32|i64", decode_with_carry<kSubtract>},
        {"subc .cc? i32|i64", decode_with_carry<kSubtract | kCarryIn>},
        {"mad .lo|.hi .cc .u32|.u64", decode_with_carry<0>},
        {"madc .lo|.hi .cc? .u32|.u64", decode_with_carry<kCarryIn>},
    };
}

} // namespace gpusim
