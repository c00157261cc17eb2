// ld and st. Their rows are the pieces of the value, lowest first: a 64-bit element is two.
#include "isa/forms.h"
#include "isa/memory_model.h"
#include "isa/rows.h"

namespace gpusim {
namespace {

// In Instruction::mode: the registers are 64 bits wide though the elements are not.
constexpr u32 kWidens = 1 << 2;
constexpr u32 kSigned = 1 << 3;

void finish_load(Warp &warp, const Instruction &in, Mask lanes, unsigned count, u64 address) {
    if (in.mode & kWidens)
        for (unsigned i = 0; i < count; i++) {
            u32 *row = warp.row(in.rows[i]);
            for (const unsigned lane : Lanes{lanes})
                row[kLanes + lane] = in.mode & kSigned ? get<s32>(row, lane) >> 31 : 0;
        }
    fence_if(kFenceAfter, warp, in, lanes);
    if (in.access.manner >= Manner::Volatile)
        warp.poll(lanes, address);
}

template <class Piece, unsigned Count>
void run_load(Warp &warp, const Instruction &in, Mask lanes) {
    Piece pieces[kLanes][Count];
    if (lanes != kAllLanes)
        memset(pieces, 0, sizeof pieces);
    Request request(warp, in, in.access, Request::Reads, lanes);
    for (; request.next(); request.finish())
        request.gather(pieces);
    u32 values[Count][kLanes];
    for (unsigned lane = 0; lane < kLanes; lane++)
#pragma GCC unroll 4
        for (unsigned i = 0; i < Count; i++)
            put(values[i], lane, pieces[lane][i]);
    for (unsigned i = 0; i < Count; i++)
        commit(warp.row(in.rows[i]), values[i], lanes);
    finish_load(warp, in, lanes, Count, request.addresses[first_lane(lanes)]);
}

template <class Piece, unsigned Count>
void run_store(Warp &warp, const Instruction &in, Mask lanes) {
    const u32 *rows[Count];
    for (unsigned i = 0; i < Count; i++)
        rows[i] = warp.row(in.rows[i]);
    Piece pieces[kLanes][Count];
    for (unsigned lane = 0; lane < kLanes; lane++)
#pragma GCC unroll 4
        for (unsigned i = 0; i < Count; i++)
            pieces[lane][i] = get<Piece>(rows[i], lane);
    fence_if(kFenceBefore, warp, in, lanes);
    for (Request request(warp, in, in.access, Request::Writes, lanes); request.next();)
        request.finish(request.scatter(pieces));
}

// Every kernel starts with these, and all lanes read the same words.
void run_load_parameter(Warp &warp, const Instruction &in, Mask lanes) {
    const u8 *bytes = &warp.launch->parameters[*warp.row(in.access.base) + in.access.offset];
    for (unsigned i = 0; i < in.access.bytes / sizeof(u32); i++) {
        u32 word, values[kLanes];
        memcpy(&word, bytes + i * sizeof word, sizeof word);
        std::fill_n(values, kLanes, word);
        commit(warp.row(in.rows[i]), values, lanes);
    }
}

struct Transfer {
    unsigned piece_bytes, count;
    Handler load, load_signed, store;
};

template <class Piece, unsigned Count>
Transfer transfer() {
    if constexpr (sizeof(Piece) == 4) {
        const Handler load = fastest<run_load<Piece, Count>>();
        return {4, Count, load, load, run_store<Piece, Count>};
    } else {
        return {sizeof(Piece), Count, run_load<Piece, Count>,
                run_load<std::make_signed_t<Piece>, Count>, run_store<Piece, Count>};
    }
}

const Transfer kTransfers[] = {
    transfer<u8, 1>(),  transfer<u8, 2>(),  transfer<u8, 4>(),
    transfer<u16, 1>(), transfer<u16, 2>(), transfer<u16, 4>(),
    transfer<u32, 1>(), transfer<u32, 2>(), transfer<u32, 4>(),
};

const Transfer &decode_transfer(Decoder &d, size_t address, size_t values) {
    const ptx::Type type = d.type();
    const std::vector<ptx::Operand> elements = d.items(values);
    d.expect_operands(2);
    d.instruction.access = d.address(d.operand(address), d.space(), type.bytes * elements.size());
    decode_ordering(d, false);
    for (const ptx::Operand &element : elements) {
        const Row row =
            element.kind == ptx::Operand::Absent ? kDiscardRow : d.source_row(element, type);
        d.add_row(row);
        if (type.bytes == 8)
            d.add_row(row + kRowWords);
    }
    for (const Transfer &transfer : kTransfers)
        if (transfer.piece_bytes == std::min(type.bytes, 4U) &&
            transfer.piece_bytes * transfer.count == d.instruction.access.bytes)
            return transfer;
    d.reject("unsupported vector");
}

void load(Decoder &d) {
    const Transfer &transfer = decode_transfer(d, 1, 0);
    Instruction &in = d.instruction;
    const bool is_signed = d.type().kind == 's';
    in.run = is_signed ? transfer.load_signed : transfer.load;
    if (d.type().bytes < 8 && d.is_wide(d.items(0)[0]))
        in.mode |= kWidens | (is_signed ? kSigned : 0);
    else if (in.access.space == ptx::Space::Param && in.access.base < 0 &&
             transfer.piece_bytes == 4)
        in.run = fastest<run_load_parameter>();
}

void store(Decoder &d) {
    d.instruction.run = decode_transfer(d, 0, 1).store;
}

} // namespace

Forms load_store_forms() {
    return {
        {"ld space? .nc? .ca|.cg|.cs|.lu|.cv? eviction? prefetch? .v2|.v4? any", load},
        {"ld .volatile space? .v2|.v4? any", load},
        {"ld .relaxed|.acquire scope space? .v2|.v4? any", load},
        {"st space? .wb|.cg|.cs|.wt? eviction? .v2|.v4? any", store},
        {"st .volatile space? .v2|.v4? any", store},
        {"st .relaxed|.release scope space? .v2|.v4? any", store},
    };
}

} // namespace gpusim
