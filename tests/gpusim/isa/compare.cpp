// Comparison and selection.
#include "isa/forms.h"
#include "isa/rows.h"

#include <cmath>

namespace gpusim {
namespace {

// Instruction::mode of setp: the outcomes that count as true, then how to combine the answer.
enum Outcome : u32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
constexpr unsigned kCombineShift = 4; // 0 and, 1 or, 2 xor
constexpr u32 kNegateCondition = 1 << 6;
constexpr u32 kLongForm = 1 << 7;

constexpr std::pair<std::string_view, u32> kComparisons[] = {
    {".eq", kEqual},
    {".ne", kLess | kGreater},
    {".lt", kLess},
    {".le", kLess | kEqual},
    {".gt", kGreater},
    {".ge", kGreater | kEqual},
    {".lo", kLess},
    {".ls", kLess | kEqual},
    {".hi", kGreater},
    {".hs", kGreater | kEqual},
    {".equ", kUnordered | kEqual},
    {".neu", kUnordered | kLess | kGreater},
    {".ltu", kUnordered | kLess},
    {".leu", kUnordered | kLess | kEqual},
    {".gtu", kUnordered | kGreater},
    {".geu", kUnordered | kGreater | kEqual},
    {".num", kLess | kEqual | kGreater},
    {".nan", kUnordered},
};

// setp.cmp.op p|q, a, b, c gives p = cmp op c and q = !cmp op c. Rows: p, a, b, q, c.
[[gnu::noinline]] void finish_long_form(Warp &warp, const Instruction &in, Mask lanes,
                                        const u32 *answers) {
    const unsigned how = in.mode >> kCombineShift & 3;
    for (const unsigned lane : Lanes{lanes}) {
        const u32 c = warp.row(in.rows[4])[lane] ^ (in.mode & kNegateCondition ? ~0U : 0);
        const auto combine = [&](u32 t) { return how == 0 ? t & c : how == 1 ? t | c : t ^ c; };
        warp.row(in.rows[0])[lane] = combine(answers[lane]);
        warp.row(in.rows[3])[lane] = combine(~answers[lane]);
    }
}

template <class T>
void run_compare(Warp &warp, const Instruction &in, Mask lanes) {
    const u32 *left = warp.row(in.rows[1]), *right = warp.row(in.rows[2]);
    const auto counts = [&in](Outcome outcome) { return -u32{(in.mode & outcome) != 0}; };
    const u32 if_less = counts(kLess), if_equal = counts(kEqual), if_greater = counts(kGreater);
    const u32 if_unordered = std::is_floating_point_v<T> ? counts(kUnordered) : 0;
    u32 answers[kLanes];
    for (unsigned lane = 0; lane < kLanes; lane++) {
        const T a = get<T>(left, lane), b = get<T>(right, lane);
        const u32 less = -u32{a < b}, equal = -u32{a == b}, greater = -u32{a > b};
        answers[lane] = (less & if_less) | (equal & if_equal) | (greater & if_greater) |
                        (~(less | equal | greater) & if_unordered);
    }
    if (in.mode & kLongForm)
        finish_long_form(warp, in, lanes, answers);
    else
        commit(warp.row(in.rows[0]), answers, lanes);
}

void decode_compare(Decoder &d, Handler handler) {
    const std::vector<ptx::Operand> results = d.items(0);
    u32 &mode = d.instruction.mode;
    for (const auto &[name, outcomes] : kComparisons)
        mode |= d.has(name) ? outcomes : 0;
    mode |= d.choice({".and", ".or", ".xor"}) << kCombineShift;
    d.add_result(results[0], kPredicate);
    d.add_source(d.operand(1), d.type());
    d.add_source(d.operand(2), d.type());
    d.add_result(results.size() > 1 ? results[1] : ptx::Operand{}, kPredicate);
    if (d.operand_count() < 4)
        d.add_row(d.names.constant_row(~u64{0}));
    else if (d.add_condition(d.operand(3)))
        mode |= kNegateCondition;
    if (results.size() > 1 || d.operand_count() > 3)
        mode |= kLongForm;
    d.instruction.run = handler;
    apply_float_modes(d, {kPredicate, d.type(), d.type()});
}

template <class T>
void compare(Decoder &d) {
    decode_compare(d, fastest<run_compare<T>>());
}

template <class T>
T select(T a, T b, bool first) {
    return first ? a : b;
}

template <class T>
bool is_finite(T a) {
    return std::isfinite(a);
}

} // namespace

Forms compare_forms() {
    return {
        {"setp compare combine? .s16", compare<s16>},
        {"setp compare combine? .s32", compare<s32>},
        {"setp compare combine? .s64", compare<s64>},
        {"setp compare|unsigned combine? .b16|.u16", compare<u16>},
        {"setp compare|unsigned combine? .b32|.u32", compare<u32>},
        {"setp compare|unsigned combine? .b64|.u64", compare<u64>},
        {"setp compare|unordered combine? .ftz? .f32", compare<float>},
        {"setp compare|unordered combine? .f64", compare<double>},
        {"selp any16|any32", hot<select<u32>>},
        {"selp any64", hot<select<u64>>},
        {"testp .finite .f32", lanewise<is_finite<float>>},
        {"testp .finite .f64", lanewise<is_finite<double>>},
    };
}

} // namespace gpusim
