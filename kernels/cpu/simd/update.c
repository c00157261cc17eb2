/* The optimizers; kernels/optimizer.h has the formulas. */
#include "kernels/cpu/simd/kernels.h"
#include "kernels/optimizer.h"

enum { LINE_FLOATS = 16 }; /* threads divide the arrays at cache lines */

typedef struct update_job {
    mgpu_optimizer_arrays arrays;
    mgpu_update_factors factors;
    int slots;
} update_job;

INLINE void update_vector(const update_job *job, int slots, int64_t i, int64_t count) {
    const mgpu_optimizer_arrays *a = &job->arrays;
    const mgpu_update_factors *f = &job->factors;
    const vec g = load_first(a->gradients + i, count);
    vec w = load_first(a->weights + i, count), direction = g;
    if (slots >= 1) {
        direction = multiply_add(splat(f->m_keep), load_first(a->m + i, count), f->m_gain * g);
        store_first(a->m + i, direction, count);
    }
    if (slots == 2) {
        const vec v =
            multiply_add(splat(f->v_keep), load_first(a->v + i, count), f->v_gain * g * g);
        store_first(a->v + i, v, count);
        direction /= square_root(v) + f->eps;
        w *= f->decay;
    }
    store_first(a->weights + i, multiply_add(splat(-f->rate), direction, w), count);
}

INLINE void update_range(const update_job *job, int slots, int64_t begin, int64_t end) {
    int64_t i = begin;
    for (; i + LANES <= end; i += LANES)
        update_vector(job, slots, i, LANES);
    if (i < end)
        update_vector(job, slots, i, end - i);
}

static void update_lines(const void *context, mgpu_range lines) {
    const update_job job = *(const update_job *)context; /* a copy, which stores cannot alias */
    const int64_t begin = lines.begin * LINE_FLOATS;
    const int64_t end = min64(lines.end * LINE_FLOATS, job.arrays.count);
    if (job.slots == 0)
        update_range(&job, 0, begin, end);
    else if (job.slots == 1)
        update_range(&job, 1, begin, end);
    else
        update_range(&job, 2, begin, end);
}

KERNEL(update) {
    mgpu_step_state *state = args->state;
    if (state && state->non_finite)
        return;
    const update_job job = {args->arrays,
                            mgpu_update_factors_at(&args->rule, mgpu_counter_read(args->step)),
                            mgpu_optimizer_slots(args->rule.kind)};
    const int64_t lines = divide_up(job.arrays.count, LINE_FLOATS);
    mgpu_team_for(cpu, lines, lines * 6 * (1 + job.slots), update_lines, &job);
    if (!state || !args->ends_step)
        return;
    for (int i = 0; i < MGPU_SCORE_WINDOWS; i++)
        mgpu_sums_add(&state->windows[i], state->batch);
    mgpu_step_advance(state, args->epoch_rows);
}
