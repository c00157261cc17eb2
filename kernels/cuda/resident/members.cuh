// The resident kernel on an ensemble. Each member has a cluster, which is a row of the grid. They
// may not all fit on the GPU at once, so none can wait to hear that another has diverged. A run of
// steps is therefore two launches:
//   1. Each member saves its weights and slots, and takes as many of the steps as it can.
//   2. A member that got further than another starts again from what it saved, and stops where that
//      one did. Usually none has to. One warp adds the steps that all took to the trainer's state.
#pragma once

#include "kernels/cuda/common/reduce.cuh"
#include "kernels/optimizer.h"

namespace mgpu {

constexpr int MOST_ENSEMBLE_STEPS = 512; // of a run

// Flat; m and v are optional.
struct ResidentArrays {
    float *weights, *m, *v;
};

// Of a member's first launch.
struct MemberRun {
    int64_t first_step, first_position;
    int64_t steps; // that it applied; -1 if the trainer had stopped
};

// All zeros but `from` is the one launch of a single network.
struct ResidentRound {
    ResidentArrays from, saved; // the latter is optional
    MemberRun *runs;            // [members]
    mgpu_loss_sums *scores;     // [MOST_ENSEMBLE_STEPS, members]
    bool is_second;

    __device__ bool is_first() const { return runs && !is_second; }
    __device__ mgpu_loss_sums &score(int64_t step, int member) const {
        return scores[(step & (MOST_ENSEMBLE_STEPS - 1)) * gridDim.y + member];
    }

    // That every member applied. This and the next are for a whole warp.
    __device__ int common_steps() const {
        int steps = MOST_ENSEMBLE_STEPS;
#pragma unroll 1
        for (int member = lane(); member < gridDim.y; member += WARP)
            steps = min(steps, static_cast<int>(runs[member].steps));
        return all_min<WARP>(steps);
    }

    __device__ mgpu_loss_sums total_score(int64_t step) const {
        double loss = 0;
        int correct = 0, rows = 0;
#pragma unroll 1
        for (int member = lane(); member < gridDim.y; member += WARP) {
            const mgpu_loss_sums own = score(step, member);
            loss += own.loss, correct += own.correct, rows += own.rows;
        }
        return {all_sum<WARP>(loss), all_sum<WARP>(correct), all_sum<WARP>(rows)};
    }
};

__device__ inline void end_resident_run(mgpu_step_state *state, int64_t step, int64_t position,
                                        bool diverged) {
    state->step = step;
    state->position = position;
    state->non_finite = diverged;
    state->stop_reason = diverged ? MGPU_DIVERGED : MGPU_RUNNING;
}

// A step at a time, so that the sums do not depend on how the steps are cut into runs.
__device__ inline void count_common_steps(const mgpu_chain_train_args &args,
                                          const ResidentRound &round, int steps) {
    mgpu_step_state *state = args.train_batch.state;
    const int64_t first = round.runs->first_step;
    int64_t position = round.runs->first_position;
#pragma unroll 1
    for (int64_t step = first; step < first + steps; step++) {
        const mgpu_loss_sums scores = round.total_score(step);
        if (lane() < MGPU_SCORE_WINDOWS)
            mgpu_sums_add(&state->windows[lane()], scores);
        position = mgpu_position_after(position, args.train_batch.rows, args.epoch_rows);
    }
    if (lane() == 0)
        end_resident_run(state, first + steps, position, steps < args.steps);
}

// Scratch memory holds the saved weights and slots, the scores and the runs.
inline int64_t ensemble_scratch_bytes(mgpu_members members) {
    return members.count *
           static_cast<int64_t>(3 * members.floats * sizeof(float) +
                                MOST_ENSEMBLE_STEPS * sizeof(mgpu_loss_sums) + sizeof(MemberRun));
}

inline ResidentRound first_round(const mgpu_chain_train_args &args) {
    const mgpu_members members = args.chain.members;
    if (members.count <= 1)
        return {{args.chain.weights, args.m, args.v}, {}, nullptr, nullptr, false};
    const int64_t floats = members.count * members.floats;
    float *saved = static_cast<float *>(args.scratch);
    auto *scores = reinterpret_cast<mgpu_loss_sums *>(saved + 3 * floats);
    return {{args.chain.weights, args.m, args.v},
            {saved, args.m ? saved + floats : nullptr, args.v ? saved + 2 * floats : nullptr},
            reinterpret_cast<MemberRun *>(scores + MOST_ENSEMBLE_STEPS * members.count),
            scores,
            false};
}

inline ResidentRound second_round(const ResidentRound &first) {
    return {first.saved, {}, first.runs, first.scores, true};
}

} // namespace mgpu
