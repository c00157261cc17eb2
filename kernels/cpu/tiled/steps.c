/* The steps that stay within the tile, other than GEMMs. */
#include "kernels/cpu/common/activations.h"
#include "kernels/cpu/tiled/operands.h"
#include "kernels/ensemble.h"
#include "kernels/function_values.h"

INLINE void activate_floats(mgpu_activation activation, float alpha, float *values, int64_t count) {
    const mgpu_instruction instruction = {.activation = (uint8_t)activation, .alpha = alpha};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const vec z = load(values + i);
        store(values + i, function_value(MGPU_FUNCTION_ACTIVATION, &instruction, z, z, z));
    }
    if (i < count) {
        const vec z = load_first(values + i, count - i);
        store_first(values + i, function_value(MGPU_FUNCTION_ACTIVATION, &instruction, z, z, z),
                    count - i);
    }
}

void activate_step(const row_tile *t, const mgpu_tile_step *step) {
    UNROLL for (int activation = MGPU_ACTIVATION_RELU; activation <= MGPU_ACTIVATION_MISH;
                activation++) {
        if (step->activation == activation)
            activate_floats((mgpu_activation)activation, step->alpha, place_in(t, step->to),
                            step->cols * t->height);
    }
}

/* ---- Functions ---- */

static vec evaluate(mgpu_function function, vec a, vec b, vec c) {
    switch (function) {
#define CASE(word, onnx, operands)                                                                 \
    case MGPU_FUNCTION_##word:                                                                     \
        return function_value(MGPU_FUNCTION_##word, NULL, a, b, c);
        MGPU_FUNCTIONS(CASE)
#undef CASE
    default:
        return a;
    }
}

void function_step(const row_tile *t, const mgpu_tile_step *step) {
    for (operands x = first_operands(t, step); x.count > 0; x = next_operands(t, step, x))
        store_first(place_in(t, step->to) + x.at,
                    evaluate((mgpu_function)step->function, x.of[0], x.of[1], x.of[2]), x.count);
}

void gather_step(const row_tile *t, const mgpu_tile_step *step) {
    const int32_t *entries = t->program->table + step->first;
    for (int64_t col = 0; col < step->cols; col++)
        for (int64_t r = 0; r < t->height; r += LANES) {
            const int64_t count = t->height - r;
            const vec v = entries[col] >= 0 ? load_first(place_in(t, entries[col]) + r, count)
                                            : splat(t->weights[~entries[col]]);
            store_first(place_in(t, step->to + col) + r, v, count);
        }
}

/* ---- Along a row ---- */

/* A group of columns, of as many rows as a vector holds. */
typedef struct column_group {
    mgpu_row_function function;
    const float *x;
    int64_t width, height, count;
    vec shift, scale; /* as in mgpu_row_statistics */
} column_group;

INLINE vec column(const column_group *g, int64_t c) {
    return load_first(g->x + c * g->height, g->count);
}

static vec shift_of(const column_group *g) {
    const bool is_maximum = g->function == MGPU_ROW_MAX || g->function >= MGPU_ROW_SOFTMAX;
    vec result = splat(is_maximum ? -INFINITY : 0);
    for (int64_t c = 0; c < g->width && g->function != MGPU_ROW_RMS_NORM; c++)
        result = is_maximum ? function_value(MGPU_FUNCTION_max, NULL, result, column(g, c), result)
                            : result + column(g, c);
    return is_maximum || g->function == MGPU_ROW_SUM ? result : result / (float)g->width;
}

static vec scale_of(const column_group *g, float epsilon) {
    const bool is_norm = mgpu_row_normalizes(g->function);
    vec sum = splat(0.0f);
    for (int64_t c = 0; c < g->width; c++) {
        const vec centred = column(g, c) - g->shift;
        sum = is_norm ? multiply_add(centred, centred, sum) : sum + exponential(centred);
    }
    return 1.0f / (is_norm ? square_root(sum / (float)g->width + epsilon) : sum);
}

static void normalize(const row_tile *t, const mgpu_tile_step *step, column_group *g, float *y) {
    g->scale = scale_of(g, step->alpha);
    const vec log_scale = logarithm(g->scale);
    for (int64_t c = 0; c < g->width; c++) {
        vec v = column(g, c) - g->shift;
        if (mgpu_row_normalizes(g->function))
            v = multiply_add(v * g->scale, splat(t->weights[step->kernel + c]),
                             splat(step->bias == MGPU_NO_PLACE ? 0 : t->weights[step->bias + c]));
        else
            v = g->function == MGPU_ROW_SOFTMAX ? exponential(v) * g->scale : v + log_scale;
        store_first(y + c * g->height, v, g->count);
    }
}

void row_step(const row_tile *t, const mgpu_tile_step *step) {
    column_group g = {.function = (mgpu_row_function)step->function,
                      .width = step->depth,
                      .height = t->height,
                      .count = min64(t->height, LANES)};
    const int64_t out_width = mgpu_row_reduces(g.function) ? 1 : g.width;
    for (int64_t group = 0; group * out_width < step->cols; group++)
        for (int64_t r = 0; r < t->height; r += LANES) {
            float *y = place_in(t, step->to + group * out_width) + r;
            g.x = place_in(t, step->from[0] + group * g.width) + r;
            g.shift = shift_of(&g);
            if (mgpu_row_reduces(g.function))
                store_first(y, g.shift, g.count);
            else
                normalize(t, step, &g, y);
        }
}

void combine_step(const row_tile *t, const mgpu_tile_step *step) {
    float *restrict mean = place_in(t, step->to), *restrict spread = place_in(t, step->from[1]);
    const float *restrict values = place_in(t, step->from[0]);
    const int member = t->member, members = t->program->members;
    for (int64_t i = 0, count = step->cols * t->height; i < count; i++) {
        const mgpu_member_sums before = {member ? mean[i] : 0, member ? spread[i] : 0};
        const mgpu_member_sums sums = mgpu_add_member(before, values[i], member, members);
        mean[i] = sums.mean, spread[i] = sums.spread;
    }
}
