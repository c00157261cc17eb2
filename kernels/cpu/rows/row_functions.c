/* Reductions, norms and softmax as nodes. A group is read several times, from the L1 cache. */
#include "kernels/cpu/common/functions.h"
#include "kernels/cpu/common/kernels.h"
#include "kernels/row_gradient.h"

typedef mgpu_row_forward_args forward_args;

/* The sum over a group of `term`, in which `c` is the column and `n` how many are left. */
#define SUM_OVER(f, total, term)                                                                   \
    do {                                                                                           \
        vec sum = splat(0.0f);                                                                     \
        for (int64_t c = 0, n = (f)->width; n > 0; c += LANES, n -= LANES)                         \
            sum += keep(first_lanes(n), term);                                                     \
        (total) = lane_sum(sum);                                                                   \
    } while (0)

static float maximum(const forward_args *f, const float *x) {
    vec most = splat(-INFINITY);
    ivec nans = {0};
    for (int64_t c = 0, n = f->width; n > 0; c += LANES, n -= LANES) {
        const vec v = choose(first_lanes(n), load_first(x + c, n), most);
        most = larger(v, most);
        nans |= nan_lanes(v);
    }
    return lane_bits(nans) ? NAN : lane_max(most);
}

INLINE vec square(vec v) {
    return v * v;
}

static mgpu_row_statistics statistics_of(const forward_args *f, const float *x) {
    mgpu_row_statistics s = {0, 1};
    float total = 0;
    if (f->function == MGPU_ROW_MAX || f->function >= MGPU_ROW_SOFTMAX) {
        s.shift = maximum(f, x);
    } else if (f->function != MGPU_ROW_RMS_NORM) {
        SUM_OVER(f, total, load_first(x + c, n));
        s.shift = f->function == MGPU_ROW_SUM ? total : total / (float)f->width;
    }
    if (mgpu_row_normalizes(f->function)) {
        SUM_OVER(f, total, square(load_first(x + c, n) - s.shift));
        s.scale = 1 / sqrtf(total / (float)f->width + f->epsilon);
    } else if (!mgpu_row_reduces(f->function)) {
        SUM_OVER(f, total, exponential(load_first(x + c, n) - s.shift));
        s.scale = 1 / total;
    }
    return s;
}

INLINE vec times_gamma(const forward_args *f, vec v, int64_t c) {
    return f->gamma ? v * load_first(f->gamma + c, f->width - c) : v;
}

static void forward_group(const forward_args *f, const float *x, float *y) {
    const mgpu_row_statistics s = statistics_of(f, x);
    if (mgpu_row_reduces(f->function)) {
        *y = s.shift;
        return;
    }
    const bool is_log = f->function == MGPU_ROW_LOG_SOFTMAX;
    const vec log_scale = is_log ? logarithm(splat(s.scale)) : splat(0.0f);
    for (int64_t c = 0, n = f->width; n > 0; c += LANES, n -= LANES) {
        const vec v = load_first(x + c, n);
        const vec result =
            is_log ? v - s.shift + log_scale : times_gamma(f, normalized(f->function, s, v), c);
        store_first(y + c, f->beta ? result + load_first(f->beta + c, n) : result, n);
    }
}

/* ---- Backward ---- */

INLINE void put(const mgpu_row_backward_args *b, float *dx, vec v, int64_t count) {
    store_first(dx, b->accumulate ? load_first(dx, count) + v : v, count);
}

static void spread_gradient(const mgpu_row_backward_args *b, const float *x, float dy, float *dx) {
    const forward_args *f = &b->forward;
    const bool is_max = f->function == MGPU_ROW_MAX;
    const float most = is_max ? maximum(f, x) : 0;
    float shares = f->function == MGPU_ROW_MEAN ? (float)f->width : 1;
    if (is_max)
        SUM_OVER(f, shares, keep(load_first(x + c, n) == most, splat(1.0f)));
    const vec share = splat(dy / shares);
    for (int64_t c = 0, n = f->width; n > 0; c += LANES, n -= LANES)
        put(b, dx + c, is_max ? keep(load_first(x + c, n) == most, share) : share, n);
}

static void backward_group(const mgpu_row_backward_args *b, const float *x, const float *dy,
                           float *dx) {
    const forward_args *f = &b->forward;
    const mgpu_row_statistics s = statistics_of(f, x);
    mgpu_row_gradient_sums sums = {0, 0};
    if (!b->by_gamma) {
        SUM_OVER(f, sums.plain, times_gamma(f, load_first(dy + c, n), c));
        SUM_OVER(f, sums.weighted,
                 times_gamma(f, load_first(dy + c, n), c) *
                     normalized(f->function, s, load_first(x + c, n)));
    }
    for (int64_t c = 0, n = f->width; n > 0; c += LANES, n -= LANES) {
        const vec g = load_first(dy + c, n), h = normalized(f->function, s, load_first(x + c, n));
        put(b, dx + c, b->by_gamma ? g * h : row_gradient(f, s, sums, times_gamma(f, g, c), h), n);
    }
}

/* ---- On a team ---- */

static int64_t output_width(const forward_args *f) {
    return mgpu_row_reduces(f->function) ? 1 : f->width;
}

static void forward_rows(const void *job, mgpu_range rows) {
    const forward_args *f = job;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t group = 0; group * f->width < f->x.cols; group++)
            forward_group(f, row_of(&f->x, row) + group * f->width,
                          row_of(&f->y, row) + group * output_width(f));
}

static void backward_rows(const void *job, mgpu_range rows) {
    const mgpu_row_backward_args *b = job;
    const forward_args *f = &b->forward;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t group = 0; group * f->width < f->x.cols; group++) {
            const float *x = row_of(&f->x, row) + group * f->width;
            const float *dy = row_of(&b->dy, row) + group * output_width(f);
            float *dx = row_of(&b->dx, row) + group * f->width;
            if (mgpu_row_reduces(f->function))
                spread_gradient(b, x, *dy, dx);
            else
                backward_group(b, x, dy, dx);
        }
}

static int64_t cycles_of(const forward_args *f) {
    return f->x.rows * (f->x.cols / f->width) * (40 + 8 * divide_up(f->width, LANES));
}

KERNEL(row_forward) {
    mgpu_team_for(cpu, args->x.rows, cycles_of(args), forward_rows, args);
}

KERNEL(row_backward) {
    mgpu_team_for(cpu, args->dx.rows, 2 * cycles_of(&args->forward), backward_rows, args);
}
