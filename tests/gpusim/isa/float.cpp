// Floating-point arithmetic. decode_operands adds the rounding mode, .ftz and .sat.
#include "core/random.h"
#include "isa/arithmetic.h"
#include "isa/float_modes.h"
#include "isa/forms.h"

namespace gpusim {
namespace {

// clang-format off
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T fused(T a, T b, T c) { return std::fma(a, b, c); }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T reciprocal(T a) { return 1 / a; }
template <class T> T root(T a) { return std::sqrt(a); }
template <class T> T absolute(T a) { return std::fabs(a); }
template <class T> T with_sign_of(T sign, T size) { return std::copysign(size, sign); }
double reciprocal_root(double a) { return 1 / std::sqrt(a); }
double power_of_two(double a) { return std::exp2(a); }
double logarithm(double a) { return std::log2(a); }
double sine(double a) { return std::sin(a); }
double cosine(double a) { return std::cos(a); }
double hyperbolic_tangent(double a) { return std::tanh(a); }
// clang-format on

// A NaN loses to a number unless the instruction has .NaN, and -0 is below +0.
template <class T, bool Larger, bool KeepNan = false>
T extreme(T a, T b) {
    if (std::isnan(a) || std::isnan(b))
        return KeepNan ? NAN : std::isnan(a) ? b : a;
    const bool a_is_lower = a == b ? std::signbit(a) : a < b;
    return a_is_lower == Larger ? b : a;
}

// Hardware's .approx results are not correctly rounded, and a test must not rely on ours being
// so. This picks either neighbour of an inexact value, always the same one for the same value.
float either_neighbour(double exact) {
    const auto nearest = static_cast<float>(exact);
    if (!std::isnormal(nearest) || nearest == exact || scramble(bit_cast<u64>(exact)) % 2)
        return nearest;
    const float other =
        bit_cast<float>(bit_cast<u32>(nearest) + (std::fabs(exact) > std::fabs(nearest) ? 1 : -1));
    return std::isnormal(other) ? other : nearest;
}

template <double (*Function)(double)>
float approximate(float a) {
    return either_neighbour(Function(a));
}

float approximate_quotient(float a, float b) {
    return either_neighbour(double{a} / b);
}

// div.approx multiplies by a reciprocal that has been flushed.
float fast_quotient(float a, float b) {
    return std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : approximate_quotient(a, b);
}

// The first guess of a Newton iteration: it reads and writes only the upper 32 bits.
template <double (*Function)(double)>
double coarse(double a) {
    const auto upper = [](double x) { return bit_cast<double>(bit_cast<u64>(x) >> 32 << 32); };
    const auto flush = [](double x) {
        return std::fabs(x) < 0x1p-1022 ? std::copysign(0.0, x) : x;
    };
    return std::isnan(a) ? a : upper(flush(Function(upper(flush(a)))));
}

// Two floats in a 64-bit register.
template <auto Function, class... Pairs>
u64 both_floats(Pairs... pairs) {
    const auto half = [&](int shift) {
        return u64{bit_cast<u32>(Function(bit_cast<float>(static_cast<u32>(pairs >> shift))...))};
    };
    return half(0) | half(32) << 32;
}

// Two bf16 values in a 32-bit register; a lone one is the lower of the two.
template <auto Function, class... Pairs>
u32 both_bf16(Pairs... pairs) {
    const auto half = [&](int shift) {
        return u32{to_bf16(Function(from_bf16(pairs >> shift)...))};
    };
    return half(0) | half(16) << 16;
}

} // namespace

Forms float_forms() {
    return {
        {"add round? .ftz? .sat? .f32", hot<add<float>>},
        {"sub round? .ftz? .sat? .f32", hot<subtract<float>>},
        {"mul round? .ftz? .sat? .f32", hot<multiply<float>>},
        {"fma round .ftz? .sat? .f32", hot<fused<float>>},
        {"div round .ftz? .f32", hot<divide<float>>},
        {"rcp round .ftz? .f32", lanewise<reciprocal<float>>},
        {"sqrt round .ftz? .f32", hot<root<float>>},
        {"neg .ftz? .f32", lanewise<negate<float>>},
        {"abs .ftz? .f32", lanewise<absolute<float>>},
        {"copysign .f32", lanewise<with_sign_of<float>>},
        {"min .ftz? .f32", lanewise<extreme<float, false>>},
        {"max .ftz? .f32", lanewise<extreme<float, true>>},
        {"min .ftz? .NaN .f32", lanewise<extreme<float, false, true>>},
        {"max .ftz? .NaN .f32", lanewise<extreme<float, true, true>>},

        {"div .approx .ftz? .f32", lanewise<fast_quotient>},
        {"div .full .ftz? .f32", lanewise<approximate_quotient>},
        {"rcp .approx .ftz? .f32", lanewise<approximate<reciprocal<double>>>},
        {"sqrt .approx .ftz? .f32", lanewise<approximate<root<double>>>},
        {"rsqrt .approx .ftz? .f32", lanewise<approximate<reciprocal_root>>},
        {"ex2 .approx .ftz? .f32", lanewise<approximate<power_of_two>>},
        {"lg2 .approx .ftz? .f32", lanewise<approximate<logarithm>>},
        {"sin .approx .ftz? .f32", lanewise<approximate<sine>>},
        {"cos .approx .ftz? .f32", lanewise<approximate<cosine>>},
        {"tanh .approx .f32", lanewise<approximate<hyperbolic_tangent>>},

        {"add round? .f64", lanewise<add<double>>},
        {"sub round? .f64", lanewise<subtract<double>>},
        {"mul round? .f64", lanewise<multiply<double>>},
        {"fma round .f64", hot<fused<double>>},
        {"div round .f64", lanewise<divide<double>>},
        {"rcp round .f64", lanewise<reciprocal<double>>},
        {"sqrt round .f64", lanewise<root<double>>},
        {"neg .f64", lanewise<negate<double>>},
        {"abs .f64", lanewise<absolute<double>>},
        {"copysign .f64", lanewise<with_sign_of<double>>},
        {"min .f64", lanewise<extreme<double, false>>},
        {"max .f64", lanewise<extreme<double, true>>},
        {"rcp .approx .ftz .f64", lanewise<coarse<reciprocal<double>>>},
        {"rsqrt .approx .ftz .f64", lanewise<coarse<reciprocal_root>>},
        {"rsqrt .approx .f64", lanewise<reciprocal_root>},

        {"add round? .f32x2", lanewise<both_floats<add<float>, u64, u64>>},
        {"sub round? .f32x2", lanewise<both_floats<subtract<float>, u64, u64>>},
        {"mul round? .f32x2", lanewise<both_floats<multiply<float>, u64, u64>>},
        {"fma round .f32x2", hot<both_floats<fused<float>, u64, u64, u64>>},

        {"add .rn? .bf16|.bf16x2", lanewise<both_bf16<add<double>, u32, u32>>},
        {"sub .rn? .bf16|.bf16x2", lanewise<both_bf16<subtract<double>, u32, u32>>},
        {"mul .rn? .bf16|.bf16x2", lanewise<both_bf16<multiply<double>, u32, u32>>},
        {"fma .rn .bf16|.bf16x2", lanewise<both_bf16<fused<double>, u32, u32, u32>>},
        {"neg .bf16|.bf16x2", lanewise<both_bf16<negate<double>, u32>>},
        {"abs .bf16|.bf16x2", lanewise<both_bf16<absolute<double>, u32>>},
        {"min .bf16|.bf16x2", lanewise<both_bf16<extreme<double, false>, u32, u32>>},
        {"max .bf16|.bf16x2", lanewise<both_bf16<extreme<double, true>, u32, u32>>},
    };
}

} // namespace gpusim
