// Logic, shifts and bit fields.
#include "isa/arithmetic.h"
#include "isa/forms.h"
#include "isa/rows.h"

namespace gpusim {
namespace {

template <class T>
constexpr u32 kBits = 8 * sizeof(T);

template <class T>
T bit_not(T a) {
    return ~a;
}

// Shifts by the width or more give all zeros, or all sign bits.
template <class T>
T shift_left(T a, u32 count) {
    return count < kBits<T> ? a << count : 0;
}

template <class T>
T shift_right(T a, u32 count) {
    if (std::is_signed_v<T>)
        return a >> smaller(count, kBits<T> - 1);
    return count < kBits<T> ? a >> count : 0;
}

template <bool Left, bool Clamp>
u32 funnel_shift(u32 low, u32 high, u32 count) {
    const u64 both = u64{high} << 32 | low;
    count = Clamp ? smaller(count, 32U) : count % 32;
    return Left ? both << count >> 32 : both >> count;
}

template <class T>
T low_ones(u32 count) {
    return shift_left<T>(1, count) - 1;
}

template <class T>
T extract_field(T a, u32 position, u32 length) {
    using Unsigned = std::make_unsigned_t<T>;
    position %= 256;
    length %= 256;
    const Unsigned mask = low_ones<Unsigned>(length), shifted = shift_right(a, position);
    const bool negative =
        std::is_signed_v<T> && length > 0 && (shift_right(a, position + length - 1) & 1);
    return (shifted & mask) | (negative ? ~mask : 0);
}

template <class T>
T insert_field(T field, T into, u32 position, u32 length) {
    const T mask = shift_left(low_ones<T>(length % 256), position % 256);
    return (into & ~mask) | (shift_left(field, position % 256) & mask);
}

template <bool Clamp>
u32 bit_mask(u32 position, u32 length) {
    return Clamp ? shift_left(low_ones<u32>(length), position)
                 : shift_left(low_ones<u32>(length % 32), position % 32);
}

template <class T>
u32 count_ones(T a) {
    return __builtin_popcountll(a);
}

template <class T>
u32 leading_zeros(T a) {
    return a == 0 ? kBits<T> : __builtin_clzll(a) - (64 - kBits<T>);
}

// The highest set bit's position, or its distance from the top; all ones if there is none.
template <class T, bool FromTop>
u32 find_top_bit(T a) {
    return a == 0 ? ~0U : FromTop ? leading_zeros(a) : kBits<T> - 1 - leading_zeros(a);
}

template <class T>
T reverse_bits(T a) {
    T result = 0;
    for (u32 i = 0; i < kBits<T>; i++)
        result = result << 1 | (a >> i & 1);
    return result;
}

// Each nibble of the selector picks one of eight bytes; its top bit asks for that byte's sign.
u32 permute_bytes(u32 a, u32 b, u32 selector) {
    const u64 bytes = u64{b} << 32 | a;
    u32 result = 0;
    for (u32 i = 0; i < 4; i++, selector >>= 4) {
        const u32 byte = bytes >> 8 * (selector & 7) & 255;
        result |= (selector & 8 ? 255 * (byte >> 7) : byte) << 8 * i;
    }
    return result;
}

u32 truth_table(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (u32 row = 0; row < 8; row++)
        result |=
            -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

} // namespace

Forms bit_forms() {
    return {
        {"and .b16|.b32", hot<bit_and<u32>>},
        {"and .b64", hot<bit_and<u64>>},
        {"and .pred", hot<bit_and<bool>>},
        {"or .b16|.b32", hot<bit_or<u32>>},
        {"or .b64", hot<bit_or<u64>>},
        {"or .pred", hot<bit_or<bool>>},
        {"xor .b16|.b32", hot<bit_xor<u32>>},
        {"xor .b64", lanewise<bit_xor<u64>>},
        {"xor .pred", lanewise<bit_xor<bool>>},
        {"not .b16|.b32|.pred", lanewise<bit_not<u32>>},
        {"not .b64", lanewise<bit_not<u64>>},
        {"lop3 .b32", lanewise<truth_table>},

        {"shl .b16|.b32", hot<shift_left<u32>>},
        {"shl .b64", hot<shift_left<u64>>},
        {"shr .s16", lanewise<shift_right<s16>>},
        {"shr .b16|.u16", lanewise<shift_right<u16>>},
        {"shr .s32", hot<shift_right<s32>>},
        {"shr .b32|.u32", hot<shift_right<u32>>},
        {"shr .s64", lanewise<shift_right<s64>>},
        {"shr .b64|.u64", hot<shift_right<u64>>},
        {"shf .l .clamp .b32", lanewise<funnel_shift<true, true>>},
        {"shf .l .wrap .b32", lanewise<funnel_shift<true, false>>},
        {"shf .r .clamp .b32", lanewise<funnel_shift<false, true>>},
        {"shf .r .wrap .b32", lanewise<funnel_shift<false, false>>},

        {"bfe .s32", lanewise<extract_field<s32>>},
        {"bfe .u32", lanewise<extract_field<u32>>},
        {"bfe .s64", lanewise<extract_field<s64>>},
        {"bfe .u64", lanewise<extract_field<u64>>},
        {"bfi .b32", lanewise<insert_field<u32>>},
        {"bfi .b64", lanewise<insert_field<u64>>},
        {"bmsk .clamp .b32", lanewise<bit_mask<true>>},
        {"bmsk .wrap .b32", lanewise<bit_mask<false>>},
        {"prmt .b32", hot<permute_bytes>},

        {"popc .b32", lanewise<count_ones<u32>>},
        {"popc .b64", lanewise<count_ones<u64>>},
        {"clz .b32", lanewise<leading_zeros<u32>>},
        {"clz .b64", lanewise<leading_zeros<u64>>},
        {"bfind .u32", lanewise<find_top_bit<u32, false>>},
        {"bfind .u64", lanewise<find_top_bit<u64, false>>},
        {"bfind .shiftamt .u32", lanewise<find_top_bit<u32, true>>},
        {"bfind .shiftamt .u64", lanewise<find_top_bit<u64, true>>},
        {"brev .b32", lanewise<reverse_bits<u32>>},
        {"brev .b64", lanewise<reverse_bits<u64>>},
    };
}

} // namespace gpusim
