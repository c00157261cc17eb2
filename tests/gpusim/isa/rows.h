// Reading and writing registers, and the templates that turn a scalar function into a handler.
#pragma once

#include "exec/decoder.h"
#include "exec/warp.h"

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

namespace gpusim {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

template <class To, class From>
To bit_cast(From value) {
    return __builtin_bit_cast(To, value);
}

// A table, since a shift by the lane does not vectorise on every host.
inline constexpr auto kLaneBits = [] {
    std::array<Mask, kLanes> bits{};
    for (unsigned lane = 0; lane < kLanes; lane++)
        bits[lane] = lane_bit(lane);
    return bits;
}();

template <class T>
constexpr unsigned kRowsOf = sizeof(T) == 8 ? 2 : 1;

template <class T>
T get(const u32 *row, unsigned lane) {
    if constexpr (sizeof(T) == 8)
        return bit_cast<T>(row[lane] | u64{row[kLanes + lane]} << 32);
    else if constexpr (std::is_same_v<T, float>)
        return bit_cast<float>(row[lane]);
    else
        return static_cast<T>(row[lane]);
}

template <class T>
void put(u32 *row, unsigned lane, T value) {
    if constexpr (sizeof(T) == 8) {
        row[lane] = static_cast<u32>(bit_cast<u64>(value));
        row[kLanes + lane] = bit_cast<u64>(value) >> 32;
    } else if constexpr (std::is_same_v<T, float>) {
        row[lane] = bit_cast<u32>(value);
    } else if constexpr (std::is_same_v<T, bool>) {
        row[lane] = -u32{value};
    } else {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): an s8 is meant to extend its sign.
        row[lane] = static_cast<u32>(value);
    }
}

inline Mask true_lanes(const u32 *predicate) {
    Mask lanes = 0;
    for (unsigned lane = 0; lane < kLanes; lane++)
        lanes |= predicate[lane] & kLaneBits[lane];
    return lanes;
}

// Copies some lanes of a row that is not a register.
inline void commit(u32 *__restrict row, const u32 *__restrict values, Mask lanes) {
    if (lanes == kAllLanes) {
        // As wide as the loads that follow, or those would stall; memcpy moves narrower pieces.
        using Eight [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = u32;
#pragma GCC unroll 4
        for (unsigned lane = 0; lane < kLanes; lane += 8)
            *reinterpret_cast<Eight *>(row + lane) =
                *reinterpret_cast<const Eight *>(values + lane);
        return;
    }
    for (unsigned lane = 0; lane < kLanes; lane++) {
        const u32 chosen = -u32{(lanes & kLaneBits[lane]) != 0};
        row[lane] = (values[lane] & chosen) | (row[lane] & ~chosen);
    }
}

#ifdef __x86_64__
template <auto Function, class... Arguments>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(Arguments... arguments) {
    Function(arguments...);
}
#endif

// The function, compiled a second time for AVX2 and FMA if the host has them.
template <auto Function>
decltype(Function) fastest() {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return with_avx2<Function>;
#endif
    return Function;
}

template <class T>
constexpr ptx::Type type_of() {
    if (std::is_same_v<T, bool>)
        return kPredicate;
    return {std::is_floating_point_v<T> ? 'f' : 'b', sizeof(T)};
}

// Wraps the decoded handler if the statement has .ftz, .sat or a directed rounding.
void apply_float_modes(Decoder &decoder, std::initializer_list<ptx::Type> operand_types);

// Adds a result and its sources, one operand for each type.
void decode_operands(Decoder &decoder, std::initializer_list<ptx::Type> types, Handler handler);

template <auto Function, class = decltype(Function)>
struct Lanewise;

template <auto Function, class Result, class... Sources>
struct Lanewise<Function, Result (*)(Sources...)> {
    // Computes every lane, so that the loop vectorises: Function must accept any bits.
    template <size_t... I>
    static void compute(Warp &warp, const Instruction &in, Mask lanes, std::index_sequence<I...>) {
        const u32 *const sources[] = {warp.row(in.rows[I + 1])...};
        alignas(32) u32 values[kRowsOf<Result> * kLanes];
        for (unsigned lane = 0; lane < kLanes; lane++)
            put(values, lane, Function(get<Sources>(sources[I], lane)...));
        for (unsigned row = 0; row < kRowsOf<Result>; row++)
            commit(warp.row(in.rows[0]) + row * kLanes, values + row * kLanes, lanes);
    }

    static void run(Warp &warp, const Instruction &in, Mask lanes) {
        compute(warp, in, lanes, std::index_sequence_for<Sources...>());
    }

    static void decode(Decoder &decoder, Handler handler) {
        decode_operands(decoder, {type_of<Result>(), type_of<Sources>()...}, handler);
    }
};

// Decodes "op d, a, b, ..." as d = Function(a, b, ...) in each lane.
template <auto Function>
void lanewise(Decoder &decoder) {
    Lanewise<Function>::decode(decoder, Lanewise<Function>::run);
}

// The same, for the instructions that dominate a kernel's time.
template <auto Function>
void hot(Decoder &decoder) {
    Lanewise<Function>::decode(decoder, fastest<Lanewise<Function>::run>());
}

} // namespace gpusim
