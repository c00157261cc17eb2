/* The optimizers; kernels/optimizer.h has the formulas. */
#include "kernels/cpu/optimizer/update.h"

#include "kernels/cpu/statistics/bounds.h"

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

static bool are_all_finite(const mgpu_update_args *args) {
    bool finite = true;
    for (int member = 0; member < mgpu_at_least_one(args->members.count); member++)
        finite &= mgpu_member_gain(args, member).is_finite;
    return finite;
}

static void update_members(mgpu_cpu *cpu, const mgpu_update_args *args,
                           mgpu_update_factors factors) {
    update_job job = {.factors = factors, .slots = mgpu_optimizer_slots(args->rule.kind)};
    const int64_t lines = divide_up(args->arrays.count, LINE_FLOATS);
    for (int member = 0; member < mgpu_at_least_one(args->members.count); member++) {
        job.arrays = mgpu_arrays_from(args->arrays, member * args->members.floats);
        job.factors.gain = (float)mgpu_member_gain(args, member).gain;
        mgpu_team_for(cpu, lines, lines * 6 * (1 + job.slots), update_lines, &job);
    }
}

KERNEL(update) {
    const mgpu_update_decision decision =
        mgpu_decide_update(args, (mgpu_gradient_gain){1, are_all_finite(args)});
    if (decision.action == MGPU_APPLY)
        update_members(cpu, args, decision.factors);
    if (!args->ends_step)
        return;
    if (decision.action == MGPU_APPLY)
        add_to_windows(args->state, decision.scores);
    end_step_bounds(cpu, &args->bounds, decision.action == MGPU_APPLY);
    mgpu_step_close(args, decision.action);
}

static void square_parts(const void *context, mgpu_range parts) {
    const mgpu_gradient_squares_args *args = context;
    const int each = mgpu_square_parts(args->count);
    for (int64_t part = parts.begin; part < parts.end; part++) {
        const float *gradients = args->gradients + part / each * args->members.floats;
        const mgpu_range mine = part_of(args->count, LINE_FLOATS, each, part % each);
        double_vec sums = {0};
        for (int64_t i = mine.begin; i < mine.end; i += LANES) {
            const vec g = load(gradients + i);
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
    const int64_t members = mgpu_at_least_one(args->members.count);
    mgpu_team_for(cpu, members * mgpu_square_parts(args->count), members * args->count / 2,
                  square_parts, args);
}
