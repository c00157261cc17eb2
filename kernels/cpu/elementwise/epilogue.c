/* Bias, activation and dropout, and their gradients: after a GEMM, or as operations. */
#include "kernels/cpu/elementwise/epilogue.h"

#include "kernels/cpu/common/activations.h"
#include "kernels/cpu/common/philox.h"

INLINE bool needs_mask(const epilogue *e) {
    return e->f.dropout && !(e->gate.data && e->f.activation == MGPU_ACTIVATION_RELU);
}

INLINE vec activate(const mgpu_nonlinearity *f, vec z) {
    if (f->activation == MGPU_ACTIVATION_RELU)
        return relu(z);
    return activation_value(f->activation, f->alpha, z);
}

INLINE vec activation_gradient(const epilogue *e, vec v, vec saved) {
    const mgpu_nonlinearity *f = &e->f;
    if (f->activation == MGPU_ACTIVATION_RELU)
        return relu_gradient(v, saved);
    if (e->saves_slope)
        return v * saved;
    return v * activation_slope(f->activation, f->alpha, saved * mgpu_saved_scale(f));
}

/* Finishes up to `count` elements from (row, col). Returns the lanes that fail the finite check. */
INLINE ivec finish_vector(const epilogue *e, vec v, const uint32_t *random, int64_t row,
                          int64_t col, int64_t count) {
    if (e->bias)
        v += load_first(e->bias + col, count);
    if (e->pre_activation.data)
        store_first(row_of(&e->pre_activation, row) + col,
                    e->saves_slope ? activation_slope(e->f.activation, e->f.alpha, v) : v, count);
    if (e->gate.data)
        v = activation_gradient(e, v, load_first(row_of(&e->gate, row) + col, count));
    else if (e->f.activation != MGPU_ACTIVATION_NONE)
        v = activate(&e->f, v);
    if (e->f.dropout)
        v *= e->f.keep_scale;
    if (needs_mask(e)) {
        uvec words;
        memcpy(&words, random, sizeof words);
        v = keep(words < e->f.keep_below, v);
    }
    float *to = row_of(&e->to, row) + col;
    if (e->accumulate)
        v += load_first(to, count);
    store_first(to, v, count);
    return out_of_bounds(v, e->finite_check.limit);
}

INLINE vec add_terms(terms sums, int64_t offset, int64_t count) {
    vec total = load_first(sums.first + offset, count);
    for (int64_t i = 1; i < sums.count; i++)
        total += load_first(sums.first + offset + i * sums.stride, count);
    return total;
}

static void finish_any(const epilogue *e, terms sums, mgpu_range rows, mgpu_range cols) {
    const epilogue own = *e; /* a copy, which the stores below cannot alias */
    const int64_t step = mgpu_counter_read(own.f.step);
    uint32_t random[PHILOX_RUN];
    ivec tripped = {0};
    for (int64_t r = rows.begin; r < rows.end; r++) {
        for (int64_t col = cols.begin; col < cols.end; col += PHILOX_RUN) {
            const int64_t count = min64(PHILOX_RUN, cols.end - col);
            const int64_t offset = (r - rows.begin) * sums.ld + col - cols.begin;
            if (needs_mask(&own))
                philox_words(mgpu_dropout_counter(&own.f, step, r, col), own.f.seed, count, random);
            int64_t i = 0;
            for (; i + LANES <= count; i += LANES)
                tripped |= finish_vector(&own, add_terms(sums, offset + i, LANES), random + i, r,
                                         col + i, LANES);
            if (i < count)
                tripped |= finish_vector(&own, add_terms(sums, offset + i, count - i), random + i,
                                         r, col + i, count - i);
        }
    }
    flag_non_finite(own.finite_check, tripped);
}

/* ---- A general activation after a GEMM, in loops that have nothing else to decide ---- */

INLINE void activate_row(const epilogue *e, mgpu_activation function, const float *sums,
                         int64_t row, mgpu_range cols) {
    const float *bias = e->bias, alpha = e->f.alpha;
    float *saved = e->pre_activation.data ? row_of(&e->pre_activation, row) : NULL;
    const bool saves_slope = mgpu_gradient_needs_input(function) && e->saves_slope;
    float *to = row_of(&e->to, row);
    for (int64_t col = cols.begin; col < cols.end; col += LANES, sums += LANES) {
        const int64_t left = cols.end - col;
        const vec z = load_first(sums, left) + load_first(bias + col, left);
        const vec y = activation_value(function, alpha, z);
        if (saved)
            store_first(saved + col, saves_slope ? activation_slope(function, alpha, z) : z, left);
        store_first(to + col, y, left);
    }
}

INLINE void slope_row(const epilogue *e, mgpu_activation function, const float *sums, int64_t row,
                      mgpu_range cols) {
    const float *saved = row_of(&e->gate, row), alpha = e->f.alpha;
    const bool saves_slope = mgpu_gradient_needs_input(function) && e->saves_slope;
    float *to = row_of(&e->to, row);
    for (int64_t col = cols.begin; col < cols.end; col += LANES, sums += LANES) {
        const int64_t left = cols.end - col;
        const vec at = load_first(saved + col, left);
        const vec slope = saves_slope ? at : activation_slope(function, alpha, at);
        store_first(to + col, load_first(sums, left) * slope, left);
    }
}

INLINE void finish_activation(const epilogue *e, mgpu_activation function, terms sums,
                              mgpu_range rows, mgpu_range cols) {
    for (int64_t r = rows.begin; r < rows.end; r++, sums.first += sums.ld) {
        if (e->gate.data)
            slope_row(e, function, sums.first, r, cols);
        else
            activate_row(e, function, sums.first, r, cols);
    }
}

static void finish_plain_activation(const epilogue *e, terms sums, mgpu_range rows,
                                    mgpu_range cols) {
#define CASE(name)                                                                                 \
    case MGPU_ACTIVATION_##name:                                                                   \
        finish_activation(e, MGPU_ACTIVATION_##name, sums, rows, cols);                            \
        break;
    switch (e->f.activation) {
        CASE(TANH)
        CASE(SIGMOID)
        CASE(GELU)
        CASE(SILU)
        CASE(LEAKY_RELU)
        CASE(ELU)
        CASE(CELU)
        CASE(SELU)
        CASE(SOFTPLUS)
        CASE(SOFTSIGN)
        CASE(GELU_TANH)
        CASE(SIN)
        CASE(MISH)
    case MGPU_ACTIVATION_DEFAULT:
    case MGPU_ACTIVATION_NONE:
    case MGPU_ACTIVATION_RELU:
        break;
    }
#undef CASE
}

static bool is_plain_activation(const epilogue *e, terms sums) {
    return mgpu_is_general_activation(e->f.activation) && (e->bias || e->gate.data) &&
           !e->f.dropout && !e->accumulate && !e->finite_check.flag && sums.count == 1;
}

/* ---- Sums that take only a bias, or are only added: outputs, and a tile's gradients ---- */

static bool is_linear(const epilogue *e, terms sums) {
    return e->f.activation == MGPU_ACTIVATION_NONE && !e->f.dropout && !e->pre_activation.data &&
           !e->gate.data && !e->finite_check.flag && sums.count == 1;
}

/* A load waits for a masked store that its whole vector overlaps, as the next of narrow rows does.
 * So it takes the even rows first, and then the odd. */
static void finish_linear(const epilogue *e, terms sums, mgpu_range rows, mgpu_range cols) {
    const float *bias = e->bias;
    const bool accumulate = e->accumulate;
    const mgpu_matrix result = e->to;
    for (int64_t first = rows.begin; first < rows.begin + 2; first++) {
        for (int64_t r = first; r < rows.end; r += 2) {
            const float *from = sums.first + (r - rows.begin) * sums.ld;
            float *to = row_of(&result, r);
            for (int64_t col = cols.begin; col < cols.end; col += LANES, from += LANES) {
                const int64_t left = cols.end - col;
                vec v = load_first(from, left);
                if (bias)
                    v += load_first(bias + col, left);
                store_first(to + col, accumulate ? v + load_first(to + col, left) : v, left);
            }
        }
    }
}

void finish_block(const epilogue *e, terms sums, mgpu_range rows, mgpu_range cols) {
    if (is_plain_activation(e, sums))
        finish_plain_activation(e, sums, rows, cols);
    else if (is_linear(e, sums))
        finish_linear(e, sums, rows, cols);
    else
        finish_any(e, sums, rows, cols);
}

/* ---- On a team ---- */

typedef struct finish_job {
    const epilogue *e;
    terms sums;
} finish_job;

static void finish_rows(const void *job, mgpu_range rows) {
    const finish_job *j = job;
    terms sums = j->sums;
    sums.first += rows.begin * sums.ld;
    finish_block(j->e, sums, rows, (mgpu_range){0, j->e->to.cols});
}

void finish_all(mgpu_cpu *cpu, const epilogue *e, terms sums) {
    const int64_t vectors = e->to.rows * divide_up(e->to.cols, LANES);
    const int64_t cycles_each = 4 + 2 * sums.count + (needs_mask(e) ? 20 : 0) +
                                (mgpu_is_general_activation(e->f.activation) ? 10 : 0);
    const finish_job job = {e, sums};
    if (vectors > 0)
        mgpu_team_for(cpu, e->to.rows, vectors * cycles_each, finish_rows, &job);
}

KERNEL(activation_forward) {
    const epilogue e = {.bias = args->bias, .f = args->after, .to = args->y};
    finish_all(cpu, &e, (terms){args->x.data, args->x.row_stride, 1, 0});
}

KERNEL(activation_backward) {
    const epilogue e = gradient_epilogue(args->before, args->y, args->dx);
    finish_all(cpu, &e, (terms){args->dy.data, args->dy.row_stride, 1, 0});
}
