/* The steps that only a program for derivatives has. */
#include "kernels/convert.h"
#include "kernels/cpu/derivatives/partials.h"
#include "kernels/cpu/tiled/operands.h"

/* The first or second derivative. With the activation a constant, it takes no call. */
INLINE void activation_partials(const row_tile *t, const mgpu_tile_step *step,
                                mgpu_activation activation) {
    const mgpu_instruction i = {.activation = (uint8_t)activation, .alpha = step->alpha};
    const float *a = place_in(t, step->from[0]), *y = place_in(t, step->from[2]);
    float *to = place_in(t, step->to);
    const bool is_slope = step->first == 0;
    for (int64_t at = 0, floats = step->cols * t->height; at < floats; at += LANES) {
        const vec z = load_first(a + at, floats - at);
        const partials p =
            partials_of(MGPU_FUNCTION_ACTIVATION, 1, &i, z, z, load_first(y + at, floats - at));
        store_first(to + at, is_slope ? p.first[0] : p.aa, floats - at);
    }
}

void partial_step(const row_tile *t, const mgpu_tile_step *step) {
    if (step->function == MGPU_FUNCTION_ACTIVATION) {
        UNROLL for (int f = MGPU_ACTIVATION_RELU; f <= MGPU_ACTIVATION_MISH; f++) {
            if (step->depth == f)
                activation_partials(t, step, (mgpu_activation)f);
        }
        return;
    }
    const mgpu_instruction i = {.function = step->function};
    for (operands x = first_operands(t, step); x.count > 0; x = next_operands(t, step, x)) {
        partials p;
        partials_at(&i, x.of[0], x.of[1], x.of[2], &p);
        store_first(place_in(t, step->to) + x.at, partial_number(&p, step->first), x.count);
    }
}

/* Each of the last two operands is in the tile, or is one weight. */
INLINE void chain_floats(const row_tile *t, const mgpu_tile_step *step, bool has_factors,
                         bool has_terms) {
    const float *x = place_in(t, step->from[0]);
    const float *factor = has_factors ? place_in(t, step->from[1]) : t->weights + step->from[1];
    const float *term = has_terms ? place_in(t, step->from[2]) : t->weights + step->from[2];
    const vec one_factor = splat(*factor), one_term = splat(*term);
    float *to = place_in(t, step->to);
    for (int64_t at = 0, left = step->cols * t->height; left > 0; at += LANES, left -= LANES) {
        const vec product = chained(load_first(x + at, left),
                                    has_factors ? load_first(factor + at, left) : one_factor);
        store_first(to + at, product + (has_terms ? load_first(term + at, left) : one_term), left);
    }
}

void chain_step(const row_tile *t, const mgpu_tile_step *step) {
    const bool has_terms = step->operands[2] == MGPU_IN_TILE;
    if (step->operands[1] == MGPU_IN_WEIGHTS) {
        for (operands x = first_operands(t, step); x.count > 0; x = next_operands(t, step, x))
            store_first(place_in(t, step->to) + x.at, chained(x.of[0], x.of[1]) + x.of[2], x.count);
    } else if (step->operands[1] == MGPU_ONE_WEIGHT) {
        chain_floats(t, step, false, has_terms);
    } else if (has_terms) {
        chain_floats(t, step, true, true);
    } else {
        chain_floats(t, step, true, false);
    }
}

/* ---- The caller's arrays ---- */

/* One column. Lanes past the last row are zeros. */
INLINE void move_column(const row_tile *t, float *restrict own, void *array, mgpu_dtype type,
                        int64_t stride, double unit, bool into_tile) {
    for (int64_t r = 0, rows = t->rows; r < rows; r++) {
        if (into_tile)
            own[r] = (float)(mgpu_element_read(array, type, r * stride) * unit);
        else
            mgpu_element_write(array, type, r * stride, own[r] * unit);
    }
    for (int64_t r = t->rows; into_tile && r < t->height; r++)
        own[r] = 0;
}

INLINE void move_as(const row_tile *t, const mgpu_tile_step *step, mgpu_dtype type,
                    bool into_tile) {
    const mgpu_matrix m = t->derivatives->of[step->function];
    const double *units = t->derivatives->units;
    for (int64_t c = 0; c < step->cols; c++) {
        float *own = place_in(t, (into_tile ? step->to : step->from[0]) + c);
        const int64_t start =
            t->first_row * m.row_stride + (step->first + c * step->ld) * m.col_stride;
        void *array = (char *)m.data + start * (type == MGPU_F64 ? 8 : 4);
        const double unit = units[step->kernel + c] * units[step->bias];
        if (m.row_stride == 1)
            move_column(t, own, array, type, 1, unit, into_tile);
        else
            move_column(t, own, array, type, m.row_stride, unit, into_tile);
    }
}

void move_derivative_step(const row_tile *t, const mgpu_tile_step *step) {
    const mgpu_dtype type = t->derivatives->of[step->function].type;
    if (step->kind == MGPU_TILE_LOAD_DERIVATIVE)
        move_as(t, step, type, true);
    else if (type == MGPU_F64)
        move_as(t, step, MGPU_F64, false);
    else
        move_as(t, step, MGPU_F32, false);
}
