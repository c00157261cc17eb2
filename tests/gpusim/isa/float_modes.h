// Rounding modes, flushing and saturation, which any floating-point instruction may carry.
#pragma once

#include "isa/rows.h"

#include <cmath>

namespace gpusim {

inline float flush_denormal(float x) {
    return std::fabs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x;
}

// The 16-bit formats. Narrowing obeys the host's current rounding mode.
float from_bf16(u16 bits);
float from_f16(u16 bits);
u16 to_bf16(long double value);
u16 to_f16(long double value);

} // namespace gpusim
