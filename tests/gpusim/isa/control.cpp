// Branches, exits, block barriers and fences.
#include "exec/launch.h"
#include "isa/forms.h"
#include "isa/rows.h"

namespace gpusim {
namespace {

void run_branch(Warp &warp, const Instruction &in, Mask lanes) {
    warp.jump(lanes, in.target);
}

void branch(Decoder &d) {
    d.names.jump_to(&d.operand(0));
    d.instruction.run = run_branch;
}

void return_from_function(Decoder &d) {
    d.names.jump_to(nullptr);
    d.instruction.run = run_branch;
}

void run_indexed_branch(Warp &warp, const Instruction &in, Mask lanes) {
    const std::vector<u32> &table = warp.launch->program.branch_tables[in.target];
    for (const unsigned lane : Lanes{lanes}) {
        const u32 index = warp.row(in.rows[0])[lane];
        if (index >= table.size())
            warp.fail(lane, cudaErrorInvalidPc, "branch index out of range");
        warp.jump(lane_bit(lane), table[index]);
    }
}

void indexed_branch(Decoder &d) {
    d.add_source(d.operand(0), kWord);
    d.names.jump_to(&d.operand(1));
    d.instruction.run = run_indexed_branch;
}

void run_exit(Warp &warp, const Instruction &, Mask lanes) {
    warp.exit(lanes);
}

void run_trap(Warp &warp, const Instruction &, Mask lanes) {
    warp.fail(first_lane(lanes), cudaErrorLaunchFailure, "trap");
}

void run_failed_assertion(Warp &warp, const Instruction &, Mask lanes) {
    warp.fail(first_lane(lanes), cudaErrorAssert, "failed assertion");
}

void run_nothing(Warp &, const Instruction &, Mask) {}

void run_fence(Warp &warp, const Instruction &, Mask lanes) {
    warp.launch->order.fence(lanes);
}

template <Handler Run>
void just(Decoder &d) {
    d.instruction.run = Run;
}

// Functions with a body have been inlined before this.
void call_outside(Decoder &d) {
    if (d.operand(0).name != "__assertfail")
        d.reject("only direct calls within the module, and assert, are simulated");
    d.instruction.run = run_failed_assertion;
}

void run_barrier(Warp &warp, const Instruction &, Mask lanes) {
    warp.block->arrive(warp, lanes, 0);
}

void barrier(Decoder &d) {
    d.expect_operands(1); // A second would be a thread count, for part of a block.
    d.integer(0);
    d.instruction.run = run_barrier;
}

// bar.red. Rows: result, predicate. Mode: the reduction, and whether the predicate is negated.
enum Reduction : u32 { kCount, kAll, kAny, kNegated = 4 };

void run_voting_barrier(Warp &warp, const Instruction &in, Mask lanes) {
    const Mask yes = true_lanes(warp.row(in.rows[1])) ^ (in.mode & kNegated ? kAllLanes : 0);
    warp.block->arrive(warp, lanes, count_lanes(yes & lanes));
}

void deliver_votes(Warp &warp, const Instruction &in, Mask lanes) {
    const u32 votes = warp.block->votes(), reduction = in.mode & ~kNegated;
    const bool verdict = reduction == kAll ? votes == warp.launch->shape.block.count() : votes > 0;
    for (const unsigned lane : Lanes{lanes})
        warp.row(in.rows[0])[lane] = reduction == kCount ? votes : -u32{verdict};
}

void voting_barrier(Decoder &d) {
    d.expect_operands(3);
    d.add_result(d.operand(0), d.type());
    d.instruction.mode = d.choice({".popc", ".and", ".or"});
    if (d.add_condition(d.operand(2)))
        d.instruction.mode |= kNegated;
    d.instruction.run = run_voting_barrier;
    d.instruction.inner = deliver_votes;
}

} // namespace

Forms control_forms() {
    return {
        {"bra .uni?", branch},
        {"brx .idx .uni?", indexed_branch},
        {"ret .uni?", return_from_function},
        {"call .uni?", call_outside},
        {"exit", just<run_exit>},
        {"trap", just<run_trap>},
        {"nanosleep .u32", just<run_nothing>},
        {"prefetch .global .L2", just<run_nothing>},
        // A kernel starts only once those before it have ended.
        {"griddepcontrol .wait|.launch_dependents", just<run_nothing>},

        {"bar .cta? .sync", barrier},
        {"barrier .cta? .sync .aligned?", barrier},
        {"bar .cta? .red .popc|.and|.or .u32|.pred", voting_barrier},
        {"barrier .cta? .red .popc|.and|.or .aligned? .u32|.pred", voting_barrier},

        // Within a block the race check accepts only barriers, so a fence there orders nothing.
        {"membar .cta", just<run_nothing>},
        {"fence .sc|.acq_rel? .cta", just<run_nothing>},
        {"membar .gl|.sys", just<run_fence>},
        {"fence .sc|.acq_rel? .gpu|.sys", just<run_fence>},
    };
}

} // namespace gpusim
