/* A value has its places from the step that makes it to the last that reads it. Inputs that only
 * one dense layer reads, and the outputs of a dense layer, go through the tile a part at a time, so
 * they may have any width. */
#include "host/executor/tile_program.h"

#include <stdlib.h>

enum { GROUP = MGPU_TILE_GROUP, MOST_GROUPS = 512, MOST_STEPS = 8192, LEAST_PART = 32 };

typedef struct writer {
    const mgpu_network *network;
    mgpu_tile_code *code;
    int32_t part;   /* the columns of a part */
    int32_t *place; /* of each value */
    int32_t mean, spread;
    int groups; /* of the tile */
    bool is_taken[MOST_GROUPS];
    bool is_full;
} writer;

static int groups_of(int64_t cols) {
    return (int)mgpu_min(MOST_GROUPS + 1, mgpu_round_up(cols, GROUP) / GROUP);
}

/* ---- Places ---- */

static void mark(writer *w, int32_t place, int64_t cols, bool taken) {
    if (!w->is_full)
        memset(&w->is_taken[place / GROUP], taken, (size_t)groups_of(cols) * sizeof(bool));
}

/* At the other end of the tile from `near`, so that a chain's values take turns at its two ends. */
static int32_t take(writer *w, int64_t cols, int32_t near) {
    const bool from_top = near >= 0 && 2 * near / GROUP + 1 < w->groups && w->is_taken[0];
    const int wanted = groups_of(cols);
    for (int i = 0, unbroken = 0; i < w->groups; i++) {
        const int group = from_top ? w->groups - 1 - i : i;
        unbroken = w->is_taken[group] ? 0 : unbroken + 1;
        if (unbroken < wanted)
            continue;
        const int32_t place = GROUP * (from_top ? group : group + 1 - wanted);
        mark(w, place, cols, true);
        return place;
    }
    w->is_full = true;
    return 0;
}

static bool has_inputs_in_parts(const writer *w) {
    const mgpu_network *n = w->network;
    const int reader = n->values[0].last_use;
    return n->inputs > w->part && n->values[0].uses == 1 && n->nodes[reader].op == &mgpu_dense_op &&
           (reader < n->count - 1 || n->outputs <= w->part);
}

/* Every member reads the inputs. */
static void free_inputs_of(writer *w, int i) {
    const mgpu_node *node = &w->network->nodes[i];
    for (int j = 0; j < node->input_count; j++) {
        const mgpu_value *value = node->in[j];
        const bool stays = value->number == 0 && w->network->members > 1;
        if (value->last_use == i && w->place[value->number] != MGPU_NO_PLACE && !stays)
            mark(w, w->place[value->number], value->cols, false);
    }
}

/* ---- Steps ---- */

static void emit(writer *w, mgpu_tile_step step) {
    mgpu_tile_step *next =
        w->code->program.count < MOST_STEPS ? mgpu_buffer_grow(&w->code->steps, sizeof step) : NULL;
    w->is_full |= !next;
    if (next)
        *next = step, w->code->program.count++;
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
    if (w->network->members == 1) {
        emit_move(w, MGPU_TILE_STORE_OUTPUTS, place, first, cols);
        return;
    }
    emit_move(w, MGPU_TILE_STORE_MEMBER, place, first, cols);
    emit(w, (mgpu_tile_step){.kind = MGPU_TILE_COMBINE,
                             .to = w->mean + first,
                             .cols = cols,
                             .from = {place, w->spread + first}});
}

static int32_t offset_of(const writer *w, int parameter) {
    return parameter == MGPU_NO_PARAMETER ? MGPU_NO_PLACE
                                          : (int32_t)w->network->parameters.list[parameter].offset;
}

/* Where a value's first column is. */
static int32_t operand_of(const writer *w, const mgpu_value *value, uint8_t *kind) {
    *kind = MGPU_IN_TILE;
    if (!value->is_constant)
        return w->place[value->number];
    const mgpu_node *constant = &w->network->nodes[value->number - 1];
    *kind = constant->kernel_cols > 1 ? MGPU_IN_WEIGHTS : MGPU_ONE_WEIGHT;
    return offset_of(w, constant->kernel);
}

static mgpu_tile_step step_of(const writer *w, const mgpu_node *node, mgpu_tile_step_kind kind) {
    mgpu_tile_step step = {.kind = (uint8_t)kind,
                           .function = (uint8_t)node->op->function,
                           .activation = (uint8_t)node->after.activation,
                           .alpha = node->after.alpha,
                           .cols = (int32_t)node->out->cols,
                           .kernel = offset_of(w, node->kernel),
                           .bias = offset_of(w, node->bias)};
    /* A function's other arguments repeat its last, so that a kernel may read all three. */
    for (int j = 0; j < MGPU_MAX_ARGUMENTS; j++)
        step.from[j] =
            operand_of(w, node->in[mgpu_min(j, node->input_count - 1)], &step.operands[j]);
    return step;
}

/* ---- Dense layers ---- */

/* The other term of the sum that follows dense node i, if the two can be one step. */
static const mgpu_value *residual_of(const mgpu_network *n, int i) {
    const mgpu_node *dense = &n->nodes[i], *sum = dense + 1;
    if (dense->op != &mgpu_dense_op || i + 1 == n->count || sum->op != &mgpu_add_op ||
        dense->out->uses != 1 || dense->out->last_use != i + 1 || dense->after.activation)
        return NULL;
    const mgpu_value *other = sum->in[sum->in[0] == dense->out];
    return other->is_constant ? NULL : other;
}

/* Only the first part starts from the bias, and only the last has what follows the sum. */
static void emit_over_input_parts(writer *w, mgpu_tile_step whole) {
    const int32_t inputs = take(w, w->part, whole.to);
    for (int64_t first = 0; first < whole.depth && !w->is_full; first += w->part) {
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
    mark(w, inputs, w->part, false);
}

static void emit_product(writer *w, mgpu_tile_step step) {
    mgpu_tile_program *p = &w->code->program;
    p->widest = (int32_t)mgpu_max(p->widest, mgpu_round_up(step.cols, GROUP));
    if (step.from[0] == MGPU_NO_PLACE)
        emit_over_input_parts(w, step);
    else
        emit(w, step);
}

static void emit_output_layer(writer *w, mgpu_tile_step whole) {
    whole.to = take(w, mgpu_min(w->part, whole.cols), whole.from[0]);
    for (int64_t first = 0; first < whole.cols && !w->is_full; first += w->part) {
        mgpu_tile_step step = whole;
        step.cols = (int32_t)mgpu_min(w->part, whole.cols - first);
        step.kernel += (int32_t)first, step.bias += (int32_t)first;
        emit_product(w, step);
        emit_outputs(w, step.to, (int32_t)first, step.cols);
    }
}

/* Returns the last node that it has covered. */
static int emit_dense(writer *w, int i) {
    const mgpu_network *n = w->network;
    const mgpu_node *node = &n->nodes[i];
    const mgpu_value *residual = residual_of(n, i);
    const mgpu_node *last = residual ? node + 1 : node;
    mgpu_tile_step step = step_of(w, node, MGPU_TILE_DENSE);
    step.depth = (int32_t)node->kernel_rows;
    step.ld = (int32_t)n->parameters.list[node->kernel].ld;
    step.from[1] = residual ? w->place[residual->number] : MGPU_NO_PLACE;
    step.activation = (uint8_t)last->after.activation, step.alpha = last->after.alpha;
    if (i == n->count - 1) {
        emit_output_layer(w, step);
    } else {
        w->place[last->out->number] = step.to = take(w, step.cols, step.from[0]);
        emit_product(w, step);
    }
    return (int)(last - n->nodes);
}

/* ---- Other nodes ---- */

static int32_t table_entry(const writer *w, const mgpu_node *node, int64_t column) {
    int input = 0;
    for (; column >= node->in[input]->cols; input++)
        column -= node->in[input]->cols;
    uint8_t kind;
    const int32_t first = operand_of(w, node->in[input], &kind);
    const int32_t at = first + (kind == MGPU_ONE_WEIGHT ? 0 : (int32_t)column);
    return kind == MGPU_IN_TILE ? at : ~at;
}

static int32_t add_to_table(writer *w, const mgpu_node *node) {
    const int32_t first = (int32_t)(w->code->table.bytes / sizeof(int32_t));
    int32_t *entries = mgpu_buffer_grow(&w->code->table, (size_t)node->out->cols * sizeof *entries);
    w->is_full |= !entries;
    for (int64_t j = 0; entries && j < node->out->cols; j++)
        entries[j] = table_entry(w, node, node->attributes.columns[j]);
    return first;
}

static void emit_other(writer *w, const mgpu_node *node) {
    const bool gathers = node->op == &mgpu_gather_op;
    mgpu_tile_step step = step_of(w, node,
                                  gathers                    ? MGPU_TILE_GATHER
                                  : node->op->is_elementwise ? MGPU_TILE_FUNCTION
                                                             : MGPU_TILE_ROW);
    w->place[node->out->number] = step.to = take(w, step.cols, w->place[node->in[0]->number]);
    if (gathers && !w->is_full)
        step.first = add_to_table(w, node);
    if (step.kind == MGPU_TILE_ROW)
        step.depth = (int32_t)node->group_width, step.alpha = node->attributes.epsilon;
    emit(w, step);
}

/* ---- The whole ---- */

static void emit_nodes(writer *w) {
    const mgpu_network *n = w->network;
    for (int i = 0; i < n->count && !w->is_full; i++) {
        const int first = i;
        if (n->nodes[i].op == &mgpu_dense_op)
            i = emit_dense(w, i);
        else if (!n->nodes[i].out->is_constant)
            emit_other(w, &n->nodes[i]);
        for (int covered = first; covered <= i; covered++)
            free_inputs_of(w, covered);
    }
    if (mgpu_network_last(n)->op != &mgpu_dense_op)
        emit_outputs(w, w->place[n->count], 0, (int32_t)n->outputs);
}

/* False if a tile of so many groups is too small. */
static bool try_tile(writer *w, int groups) {
    const mgpu_network *n = w->network;
    mgpu_tile_program *p = &w->code->program;
    *w = (writer){
        .network = n, .code = w->code, .part = w->part, .place = w->place, .groups = groups};
    *p = (mgpu_tile_program){.places = GROUP * groups,
                             .widest = GROUP,
                             .members = n->members,
                             .member_floats = (int32_t)n->member_floats};
    w->code->steps.bytes = w->code->table.bytes = 0;
    for (int i = 0; i <= n->count; i++)
        w->place[i] = MGPU_NO_PLACE;
    if (!has_inputs_in_parts(w))
        emit_move(w, MGPU_TILE_LOAD, w->place[0] = take(w, n->inputs, MGPU_NO_PLACE), 0, n->inputs);
    if (n->members > 1)
        w->mean = take(w, n->outputs, MGPU_NO_PLACE),
        w->spread = take(w, n->outputs, MGPU_NO_PLACE);
    p->member_begin = p->count;
    emit_nodes(w);
    p->member_end = p->count;
    if (n->members > 1) {
        emit_move(w, MGPU_TILE_STORE_OUTPUTS, w->mean, 0, n->outputs);
        emit_move(w, MGPU_TILE_STORE_SPREAD, w->spread, 0, n->outputs);
    }
    return !w->is_full;
}

static const char *check_nodes(const mgpu_network *n, int64_t *widest_hidden) {
    if (n->parameters.floats > INT32_MAX)
        return "the model is far too large";
    for (int i = 0; i < n->count; i++) {
        const mgpu_node *node = &n->nodes[i];
        if (node->op->calls_back || node->window_shape.size > 0)
            return "it takes no convolution, pooling or layer of your own";
        if (node->op == &mgpu_dense_op && i < n->count - 1)
            *widest_hidden = mgpu_max(*widest_hidden, mgpu_round_up(node->out->cols, GROUP));
    }
    return *widest_hidden > MGPU_MAX_TILE_WIDTH ? "it takes at most 256 units a hidden layer"
                                                : NULL;
}

const char *mgpu_tile_code_write(const mgpu_network *n, mgpu_tile_code *code) {
    *code = (mgpu_tile_code){0};
    /* A part is as wide as the widest hidden layer, which the tile must hold anyway. */
    int64_t part = n->count > 1
                       ? LEAST_PART
                       : mgpu_round_up(mgpu_min(n->outputs, MGPU_MAX_TILE_WIDTH), LEAST_PART);
    const char *why_not = check_nodes(n, &part);
    if (why_not)
        return why_not;
    writer w = {.network = n,
                .code = code,
                .part = (int32_t)part,
                .place = malloc(((size_t)n->count + 1) * sizeof *w.place)};
    bool fits = false;
    for (int groups = 1; w.place && !fits && groups <= MOST_GROUPS; groups += 1 + groups / 64)
        fits = try_tile(&w, groups);
    free(w.place);
    return fits ? NULL : "its values do not fit on chip";
}

void mgpu_tile_code_release(mgpu_tile_code *code) {
    mgpu_buffer_free(&code->steps);
    mgpu_buffer_free(&code->table);
}
