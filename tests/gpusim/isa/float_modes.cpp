#include "isa/float_modes.h"

#include <algorithm>
#include <cfenv>

namespace gpusim {
namespace {

// Instruction::mode of a wrapped instruction. The low 16 bits stay the inner handler's.
constexpr unsigned kRoundingShift = 16; // index into kRoundings
constexpr unsigned kFlushShift = 20;    // a bit for each operand to flush, the result first
constexpr u32 kSaturate = 1 << 18;
constexpr int kRoundings[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

void run_with_modes(Warp &warp, const Instruction &in, Mask lanes) {
    Instruction inner = in;
    for (unsigned i = 1; i < 4; i++) {
        if (!(in.mode >> (kFlushShift + i) & 1))
            continue;
        inner.rows[i] = kScratchRow + i * kRowWords;
        const u32 *source = warp.row(in.rows[i]);
        u32 *flushed = warp.row(inner.rows[i]);
        for (unsigned lane = 0; lane < kLanes; lane++)
            put(flushed, lane, flush_denormal(get<float>(source, lane)));
    }
    // Called through a pointer, so the compiler cannot move its arithmetic past fesetround.
    const int rounding = kRoundings[in.mode >> kRoundingShift & 3];
    if (rounding != FE_TONEAREST)
        fesetround(rounding);
    in.inner(warp, inner, lanes);
    if (rounding != FE_TONEAREST)
        fesetround(FE_TONEAREST);

    u32 *result = warp.row(in.rows[0]);
    if (in.mode >> kFlushShift & 1)
        for (const unsigned lane : Lanes{lanes})
            put(result, lane, flush_denormal(get<float>(result, lane)));
    if (in.mode & kSaturate) // A NaN becomes 0.
        for (const unsigned lane : Lanes{lanes})
            put(result, lane, std::min(std::max(0.0F, get<float>(result, lane)), 1.0F));
}

// Rounds to a 16-bit format with `mantissa` stored bits and the given exponent bias.
u16 narrow(long double value, int mantissa, int bias) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const int infinity = (2 * bias + 1) << mantissa;
    if (std::isnan(value))
        return 0x7fff;
    if (std::isinf(value))
        return sign | infinity;
    const int exponent = std::max(value == 0 ? -bias : std::ilogb(value), 1 - bias);
    const auto units = std::abs(std::lrint(std::ldexp(value, mantissa - exponent)));
    // The leading 1 of `units` carries into the exponent field.
    const long bits = (long{exponent + bias - 1} << mantissa) + units;
    if (bits < infinity)
        return sign | bits;
    const int rounding = fegetround();
    const bool outward = rounding == FE_TONEAREST || rounding == (sign ? FE_DOWNWARD : FE_UPWARD);
    return sign | (outward ? infinity : infinity - 1);
}

} // namespace

float from_bf16(u16 bits) {
    return bit_cast<float>(u32{bits} << 16);
}

float from_f16(u16 bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? std::ldexp(float(fraction), -24)
                                       : std::ldexp(float(1024 + fraction), exponent - 25);
    return bits & 0x8000 ? -size : size;
}

u16 to_bf16(long double value) {
    return narrow(value, 7, 127);
}
u16 to_f16(long double value) {
    return narrow(value, 10, 15);
}

void apply_float_modes(Decoder &decoder, std::initializer_list<ptx::Type> operand_types) {
    u32 modes = (decoder.choice({".rn", ".rz", ".rm", ".rp"}) |
                 decoder.choice({".rni", ".rzi", ".rmi", ".rpi"}))
                << kRoundingShift;
    for (const ptx::Type &type : operand_types) {
        const size_t position = &type - operand_types.begin();
        if (type.kind != 'f' || type.bytes != 4)
            continue;
        if (decoder.has(".ftz"))
            modes |= 1 << (kFlushShift + position);
        if (decoder.has(".sat") && position == 0)
            modes |= kSaturate;
    }
    if (modes == 0)
        return;
    decoder.instruction.mode |= modes;
    decoder.instruction.inner = std::exchange(decoder.instruction.run, run_with_modes);
}

void decode_operands(Decoder &decoder, std::initializer_list<ptx::Type> types, Handler handler) {
    decoder.expect_operands(types.size());
    decoder.add_result(decoder.operand(0), *types.begin());
    for (size_t i = 1; i < types.size(); i++)
        decoder.add_source(decoder.operand(i), types.begin()[i]);
    decoder.instruction.run = handler;
    apply_float_modes(decoder, types);
}

} // namespace gpusim
