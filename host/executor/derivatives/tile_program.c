/* The values go through the network once, and leave each function's slopes in the tile. Then each
 * direction goes through by itself, forward or in reverse, so the tile need not grow with their
 * number. But second derivatives need the tangents along the chosen directions at each node, so
 * those go along with the values. */
#include "host/executor/derivatives/tile_program.h"

#include <stdlib.h>

#include "host/executor/derivatives/tile_steps.h"

typedef struct writer {
    mgpu_step_writer steps;
    const mgpu_derivative_job *job;
    const mgpu_network *n;
    mgpu_channels c;
    mgpu_factor (*slopes)[MGPU_MAX_ARGUMENTS]; /* of each node */
    int32_t *places;                           /* of each value, a channel after another */
    mgpu_buffer last_steps;                    /* that store an ensemble's means */
} writer;

static int32_t *channel(const writer *w, int number) {
    return w->places + (int64_t)number * (w->n->count + 1);
}

/* ---- The caller's arrays ---- */

static mgpu_tile_step array_step(const writer *w, mgpu_tile_step_kind kind,
                                 mgpu_derivative_array array, int number, int64_t cols) {
    const mgpu_slice slice = mgpu_slice_of(w->steps.setup, w->job, array);
    const int32_t j = slice.is_ordered ? w->steps.setup->order[number] : number;
    mgpu_tile_step step = mgpu_new_step(kind, cols);
    step.function = (uint8_t)array;
    step.first = (int32_t)(j * slice.channel_step), step.ld = (int32_t)slice.col_step;
    step.kernel = slice.column_units, step.bias = slice.channel_units + j;
    return step;
}

static void emit_store(writer *w, mgpu_tile_step store, int32_t place) {
    store.from[0] = place == MGPU_ZEROS ? mgpu_emit_unit_vector(&w->steps, -1, store.cols) : place;
    if (w->n->members == 1) {
        mgpu_emit_step(&w->steps, store);
        return;
    }
    mgpu_tile_step combine = mgpu_new_step(MGPU_TILE_COMBINE, store.cols);
    combine.from[0] = store.from[0];
    store.from[0] = mgpu_emit_step(&w->steps, combine);
    mgpu_buffer_add(&w->last_steps, &store, sizeof store);
}

/* `number` counts the array's own channels. */
static void store_derivative(writer *w, mgpu_derivative_array array, int number,
                             const int32_t *places) {
    const mgpu_value *value = &w->n->values[w->steps.setup->is_reverse ? 0 : w->n->count];
    if (array != MGPU_FIRSTS || w->job->has_jacobian || w->job->product != MGPU_NO_PRODUCT)
        emit_store(w, array_step(w, MGPU_TILE_STORE_DERIVATIVE, array, number, value->cols),
                   places[value->number]);
}

static int32_t start_direction(writer *w, int direction) {
    const mgpu_derivative_setup *s = w->steps.setup;
    const int64_t cols = s->is_reverse ? w->n->outputs : w->n->inputs;
    if (w->job->product != MGPU_NO_PRODUCT)
        return mgpu_emit_step(&w->steps,
                              array_step(w, MGPU_TILE_LOAD_DERIVATIVE, MGPU_VECTORS, 0, cols));
    return mgpu_emit_unit_vector(&w->steps, s->is_reverse ? direction : s->order[direction], cols);
}

/* ---- One node ---- */

/* Whether a dense step can apply the node's activation, whose slope then follows from its value. */
static bool joins_dense_step(const writer *w, int i) {
    const mgpu_node *node = &w->n->nodes[i];
    return i > 0 && i < w->n->count && node->after.activation &&
           !mgpu_gradient_needs_input(node->after.activation) && node[-1].op == &mgpu_dense_op &&
           node->in[0] == node[-1].out && node->in[0]->uses == 1;
}

static int32_t emit_value(writer *w, int i) {
    const mgpu_node *node = &w->n->nodes[i];
    if (joins_dense_step(w, i))
        return channel(w, 0)[i];
    if (node->op != &mgpu_dense_op)
        return mgpu_emit_step(&w->steps, mgpu_tile_other_step(&w->steps.tile, node));
    mgpu_tile_step step = mgpu_tile_dense_step(&w->steps.tile, node, NULL);
    if (joins_dense_step(w, i + 1))
        step.activation = (uint8_t)node[1].after.activation, step.alpha = node[1].after.alpha;
    return mgpu_emit_step(&w->steps, step);
}

/* `sum` is only for an elementwise node. */
static void emit_tangent(writer *w, int i, int32_t *tangents, int32_t sum) {
    const mgpu_node *node = &w->n->nodes[i];
    for (int j = 0; node->op->is_elementwise && j < node->input_count; j++)
        sum = mgpu_emit_chain(&w->steps, tangents[node->in[j]->number], w->slopes[i][j], sum,
                              node->out->cols);
    tangents[i + 1] = node->op->is_elementwise ? sum : mgpu_emit_linear(&w->steps, node, tangents);
}

/* t^T H t, for the tangents t along one direction and the node's second partials H. */
static int32_t emit_bend(writer *w, const mgpu_node *node, const mgpu_factor hessian[3],
                         const int32_t *tangents) {
    const int arguments = node->input_count == 1 ? 1 : 2;
    int32_t bend = MGPU_ZEROS;
    for (int j = 0; j < arguments; j++) {
        const mgpu_factor own = {MGPU_IN_TILE, tangents[node->in[j]->number]};
        int32_t row = MGPU_ZEROS;
        for (int k = 0; k < arguments && own.at != MGPU_ZEROS; k++)
            row = mgpu_emit_chain(&w->steps, tangents[node->in[k]->number], hessian[j + k], row,
                                  node->out->cols);
        bend = mgpu_emit_chain(&w->steps, row, own, bend, node->out->cols);
    }
    return bend;
}

static void emit_chosen_tangents(writer *w, int i) {
    const mgpu_node *node = &w->n->nodes[i];
    mgpu_factor hessian[3] = {{0}};
    for (int k = 0; node->op->is_elementwise && k < (node->input_count == 1 ? 1 : 3); k++)
        hessian[k] = mgpu_emit_partial(&w->steps, node, MGPU_BY_A_TWICE + k);
    int32_t bends = MGPU_ZEROS;
    for (int d = 0; d < w->c.chosen; d++) {
        const int32_t bend =
            node->op->is_elementwise ? emit_bend(w, node, hessian, channel(w, 1 + d)) : MGPU_ZEROS;
        const mgpu_factor weight = {MGPU_ONE_WEIGHT,
                                    (int32_t)w->steps.setup->prepare.laplacian_weights + d};
        bends = mgpu_emit_chain(&w->steps, bend, weight, bends, node->out->cols);
        if (w->c.has_seconds)
            emit_tangent(w, i, channel(w, mgpu_second_channel(w->c, d)), bend);
        emit_tangent(w, i, channel(w, 1 + d), MGPU_ZEROS);
    }
    if (w->c.has_laplacian)
        emit_tangent(w, i, channel(w, mgpu_laplacian_channel(w->c)), bends);
}

/* ---- Passes ---- */

static void emit_values(writer *w) {
    channel(w, 0)[0] = mgpu_emit_step(&w->steps, mgpu_new_step(MGPU_TILE_LOAD, w->n->inputs));
    for (int d = 0; d < w->c.chosen; d++)
        channel(w, 1 + d)[0] = start_direction(w, d);
    for (int i = 0; i < w->n->count && !w->steps.tile.is_full; i++) {
        const mgpu_node *node = &w->n->nodes[i];
        if (node->out->is_constant)
            continue;
        channel(w, 0)[i + 1] = emit_value(w, i);
        for (int j = 0; node->op->is_elementwise && j < node->input_count; j++)
            w->slopes[i][j] = mgpu_emit_partial(&w->steps, node, j);
        if (w->c.chosen > 0)
            emit_chosen_tangents(w, i);
    }
}

static void store_values(writer *w) {
    emit_store(w, mgpu_new_step(MGPU_TILE_STORE_OUTPUTS, w->n->outputs),
               channel(w, 0)[w->n->count]);
    for (int d = 0; d < w->c.chosen; d++) {
        store_derivative(w, MGPU_FIRSTS, d, channel(w, 1 + d));
        if (w->c.has_seconds)
            store_derivative(w, MGPU_SECONDS, d, channel(w, mgpu_second_channel(w->c, d)));
    }
    if (w->c.has_laplacian)
        store_derivative(w, MGPU_LAPLACIANS, 0, channel(w, mgpu_laplacian_channel(w->c)));
}

static void emit_forward_direction(writer *w, int direction, int32_t *tangents) {
    tangents[0] = start_direction(w, direction);
    for (int i = 0; i < w->n->count; i++)
        emit_tangent(w, i, tangents, MGPU_ZEROS);
}

static void emit_reverse_direction(writer *w, int direction, int32_t *gradients) {
    gradients[w->n->count] = start_direction(w, direction);
    for (int i = w->n->count - 1; i >= 0; i--) {
        const mgpu_node *node = &w->n->nodes[i];
        for (int j = 0; j < node->input_count; j++) {
            int32_t *sum = &gradients[node->in[j]->number];
            *sum = node->op->is_elementwise
                       ? mgpu_emit_chain(&w->steps, gradients[i + 1], w->slopes[i][j], *sum,
                                         node->out->cols)
                       : mgpu_emit_transposed(&w->steps, node, j, gradients[i + 1], *sum);
        }
    }
}

static void emit_program(writer *w) {
    mgpu_tile_writer *tile = &w->steps.tile;
    emit_values(w);
    store_values(w);
    for (int d = w->c.chosen; d < w->c.directions && !tile->is_full; d++) {
        (w->steps.setup->is_reverse ? emit_reverse_direction
                                    : emit_forward_direction)(w, d, channel(w, 1 + d));
        store_derivative(w, MGPU_FIRSTS, d, channel(w, 1 + d));
    }
    tile->code->program.member_end = tile->code->program.count;
    for (size_t at = 0; at < w->last_steps.bytes; at += sizeof(mgpu_tile_step))
        mgpu_tile_append(tile, w->last_steps.data + at, sizeof(mgpu_tile_step));
    tile->is_full |= w->last_steps.failed;
}

const char *mgpu_tile_derivatives_write(const mgpu_derivative_setup *setup,
                                        const mgpu_derivative_job *job, mgpu_tile_code *code) {
    const mgpu_network *n = &setup->primitives;
    *code = (mgpu_tile_code){.program = {.widest = MGPU_TILE_GROUP,
                                         .members = n->members,
                                         .member_floats = (int32_t)n->parameters.floats}};
    int64_t widest = 0;
    const char *why_not = mgpu_tile_check_nodes(n, &widest);
    if (why_not || setup->channels.directions > MGPU_STEP_PLACES)
        return why_not ? why_not : "it has too many directions";
    const size_t places = (size_t)mgpu_channel_count(setup->channels) * ((size_t)n->count + 1);
    writer w = {.steps = {{.network = n, .code = code}, setup},
                .job = job,
                .n = n,
                .c = setup->channels,
                .slopes = calloc((size_t)n->count, sizeof *w.slopes),
                .places = malloc(places * sizeof *w.places)};
    w.steps.tile.place = w.places;
    w.steps.tile.is_full = !w.slopes || !w.places;
    for (size_t i = 0; w.places && i < places; i++)
        w.places[i] = MGPU_ZEROS;
    if (!w.steps.tile.is_full)
        emit_program(&w);
    free(w.slopes);
    free(w.places);
    mgpu_buffer_free(&w.last_steps);
    return !w.steps.tile.is_full && mgpu_tile_assign_places(code)
               ? NULL
               : "its values and their derivatives do not fit on chip";
}
