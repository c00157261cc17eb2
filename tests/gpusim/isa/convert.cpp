// cvt: quick forms for the common pairs of types, and one general form for the rest.
#include "isa/arithmetic.h"
#include "isa/float_modes.h"
#include "isa/forms.h"

#include <algorithm>

namespace gpusim {
namespace {

// Holds every 64-bit integer and every float exactly, so a conversion rounds only once.
using Exact = long double;

struct Format {
    std::string_view name;
    Exact (*read)(u64 bits);
    u64 (*write)(Exact value);
};

template <class T>
Exact read_integer(u64 bits) {
    return static_cast<T>(bits);
}

// Out of range values saturate, and a NaN becomes 0.
template <class T>
u64 write_integer(Exact value) {
    using Limits = std::numeric_limits<T>;
    const Exact clamped = std::clamp<Exact>(value, Limits::min(), Limits::max());
    return std::isnan(value) ? 0 : static_cast<u64>(static_cast<T>(clamped));
}

template <class T>
constexpr Format integer_format(std::string_view name) {
    return {name, read_integer<T>, write_integer<T>};
}

constexpr Format kFormats[] = {
    integer_format<s8>(".s8"),
    integer_format<u8>(".u8"),
    integer_format<s16>(".s16"),
    integer_format<u16>(".u16"),
    integer_format<s32>(".s32"),
    integer_format<u32>(".u32"),
    integer_format<s64>(".s64"),
    integer_format<u64>(".u64"),
    {".f16", [](u64 bits) -> Exact { return from_f16(bits); },
     [](Exact value) -> u64 { return to_f16(value); }},
    {".bf16", [](u64 bits) -> Exact { return from_bf16(bits); },
     [](Exact value) -> u64 { return to_bf16(value); }},
    {".f32", [](u64 bits) -> Exact { return bit_cast<float>(static_cast<u32>(bits)); },
     [](Exact value) -> u64 { return bit_cast<u32>(static_cast<float>(value)); }},
    {".f64", [](u64 bits) -> Exact { return bit_cast<double>(bits); },
     [](Exact value) { return bit_cast<u64>(static_cast<double>(value)); }},
};

// Instruction::mode of the general form: the two formats in its low nibbles, then these.
enum : u32 { kToWhole = 1 << 8, kWraps = 1 << 9, kWideSource = 1 << 10, kWideResult = 1 << 11 };

void run_convert(Warp &warp, const Instruction &in, Mask lanes) {
    const Format &to = kFormats[in.mode & 15], &from = kFormats[in.mode >> 4 & 15];
    const u32 *source = warp.row(in.rows[1]);
    u32 *result = warp.row(in.rows[0]);
    for (const unsigned lane : Lanes{lanes}) {
        Exact value = from.read(in.mode & kWideSource ? get<u64>(source, lane) : source[lane]);
        if (in.mode & kToWhole)
            value = std::rint(value);
        if (in.mode & kWraps)
            value = to.read(value < 0 ? static_cast<s64>(value) : static_cast<u64>(value));
        const u64 bits = to.write(value);
        in.mode &kWideResult ? put(result, lane, bits) : put<u32>(result, lane, bits);
    }
}

u32 format_index(std::string_view name) {
    u32 index = 0;
    while (kFormats[index].name != name)
        index++;
    return index;
}

void convert(Decoder &d) {
    const ptx::Type to = d.type(0), from = d.type(1);
    const bool wide_result = d.is_wide(d.operand(0)); // may be wider than the type
    u32 &mode = d.instruction.mode;
    mode = format_index(d.type_name(0)) | format_index(d.type_name(1)) << 4;
    if (d.choice({".rni", ".rzi", ".rmi", ".rpi"}, 4) < 4)
        mode |= kToWhole;
    if (to.kind != 'f' && from.kind != 'f' && !d.has(".sat"))
        mode |= kWraps;
    if (from.bytes == 8)
        mode |= kWideSource;
    if (wide_result)
        mode |= kWideResult;
    decode_operands(d, {wide_result ? ptx::Type{to.kind, 8} : to, from}, run_convert);
}

template <auto Function>
void quick(Decoder &d) {
    if (d.is_wide(d.operand(0)) == (d.type(0).bytes == 8))
        hot<Function>(d);
    else
        convert(d);
}

u16 nearest_bf16(float a) {
    const u32 bits = bit_cast<u32>(a);
    return std::isnan(a) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

u32 nearest_bf16_pair(float high, float low) {
    return u32{nearest_bf16(high)} << 16 | nearest_bf16(low);
}

template <u16 (*Narrow)(long double)>
u32 narrow_pair(float high, float low) {
    return u32{Narrow(high)} << 16 | Narrow(low);
}

// Nearest, with ties away from zero.
u32 nearest_tf32(float a) {
    return std::isnan(a) ? 0x7fffe000 : (bit_cast<u32>(a) + 0x1000) & ~0x1fffU;
}

} // namespace

Forms convert_forms() {
    return {
        {"cvt i16|i32 i32|i64", quick<cast<u32>>},
        {"cvt i16|i32 .u8", quick<cast<u32, u8>>},
        {"cvt i32 .u16", quick<cast<u32, u16>>},
        {"cvt i64 .s32", quick<cast<s64, s32>>},
        {"cvt i64 .u32", quick<cast<u64, u32>>},
        {"cvt round .f32 .u16", quick<cast<float, u16>>},
        {"cvt round .f32 .s32", quick<cast<float, s32>>},
        {"cvt round .f32 .u32", quick<cast<float, u32>>},
        {"cvt .ftz? .sat? .f32 .f32", quick<cast<float>>},
        {"cvt .f32 .bf16", lanewise<from_bf16>},
        {"cvt .rn .bf16 .f32", hot<nearest_bf16>},
        {"cvt .rn .bf16x2 .f32", hot<nearest_bf16_pair>},
        {"cvt .rz .bf16x2 .f32", lanewise<narrow_pair<to_bf16>>},
        {"cvt .rn|.rz .f16x2 .f32", lanewise<narrow_pair<to_f16>>},
        {"cvt .rna .tf32 .f32", lanewise<nearest_tf32>},

        {"cvt .sat? integer integer", convert},
        {"cvt whole .ftz? .sat? integer float", convert},
        {"cvt round|whole? .ftz? float integer|float", convert},
        {"cvt round|whole? .ftz? .sat .f32 integer|float", convert},
    };
}

} // namespace gpusim
