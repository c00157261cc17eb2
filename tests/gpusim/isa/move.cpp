// Moves, packing and unpacking, and conversion between address spaces.
#include "exec/access.h"
#include "isa/arithmetic.h"
#include "isa/forms.h"
#include "isa/rows.h"

namespace gpusim {
namespace {

// Rows: the whole register, then its Count parts of Bits each, lowest first.
template <unsigned Count, unsigned Bits>
void run_pack(Warp &warp, const Instruction &in, Mask lanes) {
    u32 words[Count * Bits] = {};
    for (unsigned i = 0; i < Count; i++) {
        const u32 *part = warp.row(in.rows[1 + i]);
        for (unsigned lane = 0; lane < kLanes; lane++)
            words[i * Bits / 32 * kLanes + lane] |= (part[lane] & ~0U >> (32 - Bits))
                                                    << i * Bits % 32;
    }
    for (unsigned row = 0; row < Count * Bits / 32; row++)
        commit(warp.row(in.rows[0]) + row * kLanes, words + row * kLanes, lanes);
}

template <unsigned Count, unsigned Bits>
void run_unpack(Warp &warp, const Instruction &in, Mask lanes) {
    u32 words[Count * Bits];
    memcpy(words, warp.row(in.rows[0]), sizeof words);
    for (unsigned i = 0; i < Count; i++) {
        u32 part[kLanes];
        for (unsigned lane = 0; lane < kLanes; lane++)
            part[lane] = words[i * Bits / 32 * kLanes + lane] >> i * Bits % 32;
        commit(warp.row(in.rows[1 + i]), part, lanes);
    }
}

struct Packing {
    unsigned bytes, count;
    Handler pack, unpack;
};

constexpr Packing kPackings[] = {
    {4, 2, run_pack<2, 16>, run_unpack<2, 16>},
    {4, 4, run_pack<4, 8>, run_unpack<4, 8>},
    {8, 2, run_pack<2, 32>, run_unpack<2, 32>},
    {8, 4, run_pack<4, 16>, run_unpack<4, 16>},
};

void decode_packing(Decoder &d, bool unpacks) {
    const std::vector<ptx::Operand> parts = d.items(unpacks ? 0 : 1);
    unpacks ? d.add_source(d.operand(1), d.type()) : d.add_result(d.operand(0), d.type());
    for (const ptx::Operand &part : parts)
        unpacks ? d.add_result(part, kWord) : d.add_source(part, kWord);
    for (const Packing &packing : kPackings)
        if (packing.bytes == d.type().bytes && packing.count == parts.size())
            d.instruction.run = unpacks ? packing.unpack : packing.pack;
    if (!d.instruction.run)
        d.reject("unsupported packing");
}

void move(Decoder &d) {
    const bool unpacks = d.operand(0).kind == ptx::Operand::List;
    if (unpacks || d.operand(1).kind == ptx::Operand::List)
        return decode_packing(d, unpacks);
    decode_operands(d, {d.type(), d.type()},
                    d.type().bytes == 8 ? fastest<Lanewise<cast<u64>>::run>()
                                        : fastest<Lanewise<cast<u32>>::run>());
}

void convert_address(Decoder &d) {
    const u64 window = window_of(d.space());
    decode_operands(d, {d.type(), d.type()}, fastest<Lanewise<add<u64>>::run>());
    d.add_row(d.names.constant_row(d.has(".to") ? -window : window));
}

} // namespace

Forms move_forms() {
    return {
        {"mov .pred|any16|any32|any64", move},
        {"cvta .to? space .u64", convert_address},
    };
}

} // namespace gpusim
