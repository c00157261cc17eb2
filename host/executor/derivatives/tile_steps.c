#include "host/executor/derivatives/tile_steps.h"

#include <stdlib.h>

#include "host/core/sizes.h"

typedef mgpu_step_writer writer;

mgpu_tile_step mgpu_new_step(mgpu_tile_step_kind kind, int64_t cols) {
    return (mgpu_tile_step){.kind = (uint8_t)kind,
                            .cols = (int32_t)cols,
                            .from = {MGPU_NO_PLACE, MGPU_NO_PLACE, MGPU_NO_PLACE}};
}

int32_t mgpu_emit_step(writer *w, mgpu_tile_step step) {
    mgpu_tile_program *p = &w->tile.code->program;
    const int32_t place = p->count * MGPU_STEP_PLACES;
    if (step.kind == MGPU_TILE_DENSE)
        p->widest = (int32_t)mgpu_max(
            p->widest, mgpu_min(MGPU_MAX_TILE_WIDTH, mgpu_round_up(step.cols, MGPU_TILE_GROUP)));
    w->tile.is_full |= step.cols > MGPU_STEP_PLACES;
    mgpu_tile_append(&w->tile, &step, sizeof step);
    return place;
}

/* ---- Elementwise ---- */

/* 0, 1 or -1. */
static mgpu_factor literal(const writer *w, int value) {
    return (mgpu_factor){MGPU_ONE_WEIGHT, (int32_t)w->setup->zeros - (value > 0 ? 2 : -value)};
}

static bool is_literal(const writer *w, mgpu_factor f, int value) {
    return f.kind == MGPU_ONE_WEIGHT && f.at == literal(w, value).at;
}

static bool is_flat(mgpu_function f) {
    return f == MGPU_FUNCTION_sign || f == MGPU_FUNCTION_floor || f == MGPU_FUNCTION_ceil ||
           f == MGPU_FUNCTION_round || f == MGPU_FUNCTION_less || f == MGPU_FUNCTION_less_equal ||
           f == MGPU_FUNCTION_equal;
}

/* The commonest partials are constants or arguments, and take no step. */
mgpu_factor mgpu_emit_partial(writer *w, const mgpu_node *node, int number) {
    const mgpu_instruction i = mgpu_instruction_of(node);
    const bool is_slope = number < MGPU_BY_A_TWICE;
    mgpu_tile_step step = mgpu_tile_other_step(&w->tile, node);
    if (is_flat((mgpu_function)i.function))
        return literal(w, 0);
    if (i.function == MGPU_FUNCTION_identity || i.function == MGPU_FUNCTION_add ||
        i.function == MGPU_FUNCTION_sub)
        return literal(w, !is_slope ? 0 : i.function == MGPU_FUNCTION_sub && number == 1 ? -1 : 1);
    if (i.function == MGPU_FUNCTION_mul)
        return is_slope ? (mgpu_factor){step.operands[1 - number], step.from[1 - number]}
                        : literal(w, number == MGPU_BY_A_AND_B);
    step.kind = MGPU_TILE_PARTIAL, step.function = i.function, step.first = number;
    step.depth = i.activation, step.activation = MGPU_ACTIVATION_NONE;
    step.operands[2] = MGPU_IN_TILE, step.from[2] = w->tile.place[node->out->number];
    return (mgpu_factor){MGPU_IN_TILE, mgpu_emit_step(w, step)};
}

int32_t mgpu_emit_chain(writer *w, int32_t x, mgpu_factor factor, int32_t sum, int64_t cols) {
    if (x == MGPU_ZEROS || is_literal(w, factor, 0))
        return sum;
    if (sum == MGPU_ZEROS && is_literal(w, factor, 1))
        return x;
    const mgpu_factor term = sum == MGPU_ZEROS ? literal(w, 0) : (mgpu_factor){MGPU_IN_TILE, sum};
    mgpu_tile_step step = mgpu_new_step(MGPU_TILE_CHAIN, cols);
    step.from[0] = x;
    step.from[1] = factor.at, step.operands[1] = factor.kind;
    step.from[2] = term.at, step.operands[2] = term.kind;
    return mgpu_emit_step(w, step);
}

/* ---- Linear ---- */

/* A gather of zeros, whose entries the caller may then change. NULL once the writer is full. */
static int32_t *emit_gather(writer *w, int64_t cols, int32_t *place) {
    mgpu_tile_step step = mgpu_new_step(MGPU_TILE_GATHER, mgpu_min(cols, MGPU_STEP_PLACES + 1));
    int32_t *entries = mgpu_tile_grow_table(&w->tile, step.cols, &step.first);
    *place = mgpu_emit_step(w, step);
    for (int64_t col = 0; entries && col < step.cols; col++)
        entries[col] = ~literal(w, 0).at;
    return w->tile.is_full ? NULL : entries;
}

int32_t mgpu_emit_unit_vector(writer *w, int64_t one, int64_t cols) {
    int32_t place, *entries = emit_gather(w, cols, &place);
    if (entries && one >= 0)
        entries[one] = ~literal(w, 1).at;
    return place;
}

static int32_t emit_sums(writer *w, int32_t x, int64_t width, int64_t cols) {
    mgpu_tile_step step = mgpu_new_step(MGPU_TILE_ROW, cols);
    step.function = MGPU_ROW_SUM, step.depth = (int32_t)width, step.from[0] = x;
    return mgpu_emit_step(w, step);
}

/* x times the [depth, cols] kernel at this offset, plus `sum`. */
static int32_t emit_product(writer *w, int32_t x, int64_t kernel, int64_t depth, int64_t cols,
                            int32_t sum) {
    mgpu_tile_step step = mgpu_new_step(MGPU_TILE_DENSE, cols);
    step.from[0] = x, step.from[1] = sum;
    step.depth = (int32_t)depth, step.ld = (int32_t)mgpu_padded(cols);
    step.kernel = (int32_t)kernel, step.bias = (int32_t)w->setup->zeros;
    return mgpu_emit_step(w, step);
}

int32_t mgpu_emit_linear(writer *w, const mgpu_node *node, const int32_t *tangents) {
    bool are_zeros = true;
    for (int j = 0; j < node->input_count && node->op != &mgpu_row_max_op; j++)
        are_zeros &= tangents[node->in[j]->number] == MGPU_ZEROS;
    if (are_zeros)
        return MGPU_ZEROS;
    const int32_t x = tangents[node->in[0]->number];
    if (node->op == &mgpu_row_sum_op)
        return emit_sums(w, x, node->group_width, node->out->cols);
    if (node->op == &mgpu_dense_op)
        return emit_product(w, x, w->tile.network->parameters.list[node->kernel].offset,
                            node->kernel_rows, node->kernel_cols, MGPU_ZEROS);
    int32_t place, *entries = emit_gather(w, node->out->cols, &place);
    for (int64_t j = 0; entries && j < node->out->cols; j++) {
        int64_t column = node->attributes.columns[j];
        const int32_t from = tangents[mgpu_tile_gathered(node, &column)->number];
        if (from != MGPU_ZEROS)
            entries[j] = from + (int32_t)column;
    }
    return place;
}

/* Lists the readers of each of one input's columns in `entries`, which has room for `most` each, or
 * is NULL. Returns the most that any has. */
static int64_t list_readers(writer *w, const mgpu_node *gather, int input, int32_t gradient,
                            int64_t most, int32_t *entries) {
    const int64_t cols = gather->in[input]->cols;
    int64_t first = 0, found = 0, *counts = calloc((size_t)cols, sizeof *counts);
    w->tile.is_full |= !counts;
    for (int j = 0; j < input; j++)
        first += gather->in[j]->cols;
    for (int32_t j = 0; counts && j < gather->out->cols; j++) {
        const int64_t col = gather->attributes.columns[j] - first;
        if (col < 0 || col >= cols)
            continue;
        if (entries)
            entries[col * most + counts[col]] = gradient + j;
        found = mgpu_max(found, ++counts[col]);
    }
    free(counts);
    return found;
}

static int32_t emit_scatter(writer *w, const mgpu_node *gather, int input, int32_t gradient) {
    const int64_t cols = gather->in[input]->cols,
                  most = list_readers(w, gather, input, gradient, 0, NULL);
    if (most == 0)
        return MGPU_ZEROS;
    int32_t place, *entries = emit_gather(w, cols * most, &place);
    list_readers(w, gather, input, gradient, most, entries);
    return most == 1 ? place : emit_sums(w, place, most, cols);
}

static int32_t emit_broadcast(writer *w, int32_t sums, int64_t width, int64_t cols) {
    int32_t place, *entries = emit_gather(w, cols, &place);
    for (int64_t col = 0; entries && col < cols; col++)
        entries[col] = sums + (int32_t)(col / width);
    return place;
}

int32_t mgpu_emit_transposed(writer *w, const mgpu_node *node, int input, int32_t gradient,
                             int32_t sum) {
    const int64_t cols = node->in[input]->cols;
    if (gradient == MGPU_ZEROS || node->op == &mgpu_row_max_op)
        return sum;
    if (node->op == &mgpu_dense_op)
        return emit_product(w, gradient, w->setup->transposed[node->out->number - 1],
                            node->kernel_cols, cols, sum);
    const int32_t term = node->op == &mgpu_gather_op
                             ? emit_scatter(w, node, input, gradient)
                             : emit_broadcast(w, gradient, node->group_width, cols);
    return mgpu_emit_chain(w, term, literal(w, 1), sum, cols);
}
