/* A value has its places from the step that makes it to the last that reads it. Inputs that only
 * one dense layer reads, and the outputs of a dense layer, go through the tile a part at a time, so
 * they may have any width. */
#include "host/executor/tile_program.h"

#include <stdlib.h>

enum { GROUP = MGPU_TILE_GROUP, LEAST_PART = 32 };

/* A layer with fewer inputs costs little in fp32, and they are often coordinates, which need their
 * digits. */
enum { LEAST_ROUNDED_DEPTH = 16 };

typedef struct writer {
    mgpu_tile_writer tile;
    int32_t part; /* the columns of a part */
    int32_t mean, spread;
} writer;

/* ---- Places ---- */

static bool has_inputs_in_parts(const writer *w) {
    const mgpu_network *n = w->tile.network;
    const int reader = n->values[0].last_use;
    return n->inputs > w->part && n->values[0].uses == 1 && n->nodes[reader].op == &mgpu_dense_op &&
           (reader < n->count - 1 || n->outputs <= w->part);
}

/* Every member reads the inputs. */
static void free_inputs_of(writer *w, int i) {
    const mgpu_node *node = &w->tile.network->nodes[i];
    for (int j = 0; j < node->input_count; j++) {
        const mgpu_value *value = node->in[j];
        const bool stays = value->number == 0 && w->tile.network->members > 1;
        if (value->last_use == i && w->tile.place[value->number] != MGPU_NO_PLACE && !stays)
            mgpu_tile_give_back(&w->tile, w->tile.place[value->number], value->cols);
    }
}

/* ---- Steps ---- */

static void emit(writer *w, mgpu_tile_step step) {
    mgpu_tile_append(&w->tile, &step, sizeof step);
}

static void emit_move(writer *w, mgpu_tile_step_kind kind, int32_t place, int64_t first,
                      int64_t cols) {
    emit(w, (mgpu_tile_step){.kind = (uint8_t)kind,
                             .to = place,
                             .from = {place},
                             .first = (int32_t)first,
                             .cols = (int32_t)cols});
}

static void emit_outputs(writer *w, int32_t place, int32_t first, int32_t cols) {
    if (w->tile.network->members == 1) {
        emit_move(w, MGPU_TILE_STORE_OUTPUTS, place, first, cols);
        return;
    }
    emit_move(w, MGPU_TILE_STORE_MEMBER, place, first, cols);
    emit(w, (mgpu_tile_step){.kind = MGPU_TILE_COMBINE,
                             .to = w->mean + first,
                             .cols = cols,
                             .from = {place, w->spread + first}});
}

/* ---- Dense layers ---- */

/* Only the first part starts from the bias, and only the last has what follows the sum. */
static void emit_over_input_parts(writer *w, mgpu_tile_step whole) {
    const int32_t inputs = mgpu_tile_take(&w->tile, w->part, whole.to);
    for (int64_t first = 0; first < whole.depth && !w->tile.is_full; first += w->part) {
        mgpu_tile_step step = whole;
        step.from[0] = inputs;
        step.depth = (int32_t)mgpu_min(w->part, whole.depth - first);
        step.kernel += (int32_t)first * whole.ld;
        step.bias = first == 0 ? whole.bias : MGPU_NO_PLACE;
        if (first + step.depth < whole.depth)
            step.activation = MGPU_ACTIVATION_NONE, step.from[1] = MGPU_NO_PLACE;
        emit_move(w, MGPU_TILE_LOAD, inputs, first, step.depth);
        emit(w, step);
    }
    mgpu_tile_give_back(&w->tile, inputs, w->part);
}

static void emit_product(writer *w, mgpu_tile_step step) {
    mgpu_tile_program *p = &w->tile.code->program;
    p->widest = (int32_t)mgpu_max(p->widest, mgpu_round_up(step.cols, GROUP));
    if (step.from[0] == MGPU_NO_PLACE)
        emit_over_input_parts(w, step);
    else
        emit(w, step);
}

static void emit_output_layer(writer *w, mgpu_tile_step whole) {
    whole.to = mgpu_tile_take(&w->tile, mgpu_min(w->part, whole.cols), whole.from[0]);
    for (int64_t first = 0; first < whole.cols && !w->tile.is_full; first += w->part) {
        mgpu_tile_step step = whole;
        step.cols = (int32_t)mgpu_min(w->part, whole.cols - first);
        step.kernel += (int32_t)first, step.bias += (int32_t)first;
        emit_product(w, step);
        emit_outputs(w, step.to, (int32_t)first, step.cols);
    }
}

/* Returns the last node that it has covered. */
static int emit_dense(writer *w, int i) {
    const mgpu_network *n = w->tile.network;
    const mgpu_node *node = &n->nodes[i];
    const mgpu_value *residual = mgpu_tile_residual_of(n, i);
    const mgpu_node *last = residual ? node + 1 : node;
    mgpu_tile_step step = mgpu_tile_dense_step(&w->tile, node, residual);
    step.may_round = step.depth >= LEAST_ROUNDED_DEPTH && !mgpu_node_is_encoding(node);
    if (i == n->count - 1) {
        emit_output_layer(w, step);
    } else {
        w->tile.place[last->out->number] = step.to =
            mgpu_tile_take(&w->tile, step.cols, step.from[0]);
        emit_product(w, step);
    }
    return (int)(last - n->nodes);
}

/* ---- Other nodes ---- */

static void emit_other(writer *w, const mgpu_node *node) {
    mgpu_tile_step step = mgpu_tile_other_step(&w->tile, node);
    w->tile.place[node->out->number] = step.to =
        mgpu_tile_take(&w->tile, step.cols, w->tile.place[node->in[0]->number]);
    emit(w, step);
}

/* ---- The whole ---- */

static void emit_nodes(writer *w) {
    const mgpu_network *n = w->tile.network;
    for (int i = 0; i < n->count && !w->tile.is_full; i++) {
        const int first = i;
        if (n->nodes[i].op == &mgpu_dense_op)
            i = emit_dense(w, i);
        else if (!n->nodes[i].out->is_constant)
            emit_other(w, &n->nodes[i]);
        for (int covered = first; covered <= i; covered++)
            free_inputs_of(w, covered);
    }
    if (mgpu_network_last(n)->op != &mgpu_dense_op)
        emit_outputs(w, w->tile.place[n->count], 0, (int32_t)n->outputs);
}

/* False if a tile of so many groups is too small. */
static bool try_tile(writer *w, int groups) {
    const mgpu_network *n = w->tile.network;
    mgpu_tile_program *p = &w->tile.code->program;
    w->tile = (mgpu_tile_writer){
        .network = n, .code = w->tile.code, .place = w->tile.place, .groups = groups};
    *p = (mgpu_tile_program){.places = GROUP * groups,
                             .widest = GROUP,
                             .members = n->members,
                             .member_floats = (int32_t)n->member_floats};
    w->tile.code->steps.bytes = w->tile.code->table.bytes = 0;
    for (int i = 0; i <= n->count; i++)
        w->tile.place[i] = MGPU_NO_PLACE;
    if (!has_inputs_in_parts(w))
        emit_move(w, MGPU_TILE_LOAD,
                  w->tile.place[0] = mgpu_tile_take(&w->tile, n->inputs, MGPU_NO_PLACE), 0,
                  n->inputs);
    if (n->members > 1)
        w->mean = mgpu_tile_take(&w->tile, n->outputs, MGPU_NO_PLACE),
        w->spread = mgpu_tile_take(&w->tile, n->outputs, MGPU_NO_PLACE);
    p->member_begin = p->count;
    emit_nodes(w);
    p->member_end = p->count;
    if (n->members > 1) {
        emit_move(w, MGPU_TILE_STORE_OUTPUTS, w->mean, 0, n->outputs);
        emit_move(w, MGPU_TILE_STORE_SPREAD, w->spread, 0, n->outputs);
    }
    return !w->tile.is_full;
}

const char *mgpu_tile_code_write(const mgpu_network *n, mgpu_tile_code *code) {
    *code = (mgpu_tile_code){0};
    /* A part is as wide as the widest hidden layer, which the tile must hold anyway. */
    int64_t part = n->count > 1
                       ? LEAST_PART
                       : mgpu_round_up(mgpu_min(n->outputs, MGPU_MAX_TILE_WIDTH), LEAST_PART);
    const char *why_not = mgpu_tile_check_nodes(n, &part);
    if (why_not)
        return why_not;
    writer w = {.tile = {.network = n,
                         .code = code,
                         .place = malloc(((size_t)n->count + 1) * sizeof *w.tile.place)},
                .part = (int32_t)part};
    bool fits = false;
    for (int groups = 1; w.tile.place && !fits && groups <= MGPU_MOST_TILE_GROUPS;
         groups += 1 + groups / 64)
        fits = try_tile(&w, groups);
    free(w.tile.place);
    return fits ? NULL : "its values do not fit on chip";
}

void mgpu_tile_code_release(mgpu_tile_code *code) {
    mgpu_buffer_free(&code->steps);
    mgpu_buffer_free(&code->table);
}
