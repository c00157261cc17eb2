/* The optimizers; kernels/optimizer.h has the formulas. */
#include "kernels/cpu/optimizer/update.h"

enum { LINE_FLOATS = 16 }; /* threads divide the arrays at cache lines */

INLINE void update_vector(const update_job *job, int slots, int64_t i, int64_t count) {
    const mgpu_optimizer_arrays *a = &job->arrays;
    const mgpu_update_factors *f = &job->factors;
    const vec g = f->gain * load_first(a->gradients + i, count);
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

void update_elements(const update_job *given, mgpu_range elements) {
    const update_job job = *given; /* a copy, which stores cannot alias */
    if (job.slots == 0)
        update_range(&job, 0, elements.begin, elements.end);
    else if (job.slots == 1)
        update_range(&job, 1, elements.begin, elements.end);
    else
        update_range(&job, 2, elements.begin, elements.end);
}

static void update_lines(const void *context, mgpu_range lines) {
    const update_job *job = context;
    const int64_t end = min64(lines.end * LINE_FLOATS, job->arrays.count);
    update_elements(job, (mgpu_range){lines.begin * LINE_FLOATS, end});
}

KERNEL(update) {
    double squares = 0;
    for (int i = 0; args->policy.squares && i < args->policy.parts; i++)
        squares += args->policy.squares[i];
    const mgpu_update_decision decision = mgpu_decide_update(args, squares);
    const update_job job = {args->arrays, decision.factors, mgpu_optimizer_slots(args->rule.kind)};
    const int64_t lines = divide_up(job.arrays.count, LINE_FLOATS);
    if (decision.action == MGPU_APPLY)
        mgpu_team_for(cpu, lines, lines * 6 * (1 + job.slots), update_lines, &job);
    if (!args->ends_step)
        return;
    if (decision.action == MGPU_APPLY)
        add_to_windows(args->state, decision.scores);
    mgpu_step_close(args->state, decision.action, args->epoch_rows);
}

static void square_parts(const void *context, mgpu_range parts) {
    const mgpu_gradient_squares_args *args = context;
    for (int64_t part = parts.begin; part < parts.end; part++) {
        const mgpu_range mine =
            part_of(args->count, LINE_FLOATS, mgpu_square_parts(args->count), part);
        double_vec sums = {0};
        for (int64_t i = mine.begin; i < mine.end; i += LANES) {
            const vec g = load(args->gradients + i);
            const double_vec low = half_as_doubles(g, 0), high = half_as_doubles(g, 1);
            sums += low * low + high * high;
        }
        double total = 0;
        for (int i = 0; i < LANES / 2; i++)
            total += sums[i];
        args->squares[part] = total;
    }
}

KERNEL(gradient_squares) {
    mgpu_team_for(cpu, mgpu_square_parts(args->count), args->count / 2, square_parts, args);
}
