#include "host/executor/tile_writer.h"

enum { GROUP = MGPU_TILE_GROUP, MOST_STEPS = 8192 };

const char *mgpu_tile_check_nodes(const mgpu_network *n, int64_t *widest_hidden) {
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

/* ---- Places ---- */

static int groups_of(int64_t cols) {
    return (int)mgpu_min(MGPU_MOST_TILE_GROUPS + 1, mgpu_round_up(cols, GROUP) / GROUP);
}

static void mark(mgpu_tile_writer *w, int32_t place, int64_t cols, bool taken) {
    if (!w->is_full)
        memset(&w->is_taken[place / GROUP], taken, (size_t)groups_of(cols) * sizeof(bool));
}

int32_t mgpu_tile_take(mgpu_tile_writer *w, int64_t cols, int32_t near) {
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

void mgpu_tile_give_back(mgpu_tile_writer *w, int32_t place, int64_t cols) {
    mark(w, place, cols, false);
}

/* ---- Steps ---- */

void mgpu_tile_append(mgpu_tile_writer *w, const void *step, size_t bytes) {
    void *next =
        w->code->program.count < MOST_STEPS ? mgpu_buffer_grow(&w->code->steps, bytes) : NULL;
    w->is_full |= !next;
    if (next)
        memcpy(next, step, bytes), w->code->program.count++;
}

int32_t *mgpu_tile_grow_table(mgpu_tile_writer *w, int64_t count, int32_t *first) {
    *first = (int32_t)(w->code->table.bytes / sizeof(int32_t));
    int32_t *entries =
        w->is_full ? NULL : mgpu_buffer_grow(&w->code->table, (size_t)count * sizeof *entries);
    w->is_full |= !entries;
    return entries;
}

static int32_t offset_of(const mgpu_tile_writer *w, int parameter) {
    return parameter == MGPU_NO_PARAMETER ? MGPU_NO_PLACE
                                          : (int32_t)w->network->parameters.list[parameter].offset;
}

/* Where a value's first column is. */
static int32_t operand_of(const mgpu_tile_writer *w, const mgpu_value *value, uint8_t *kind) {
    *kind = MGPU_IN_TILE;
    if (!value->is_constant)
        return w->place[value->number];
    const mgpu_node *constant = &w->network->nodes[value->number - 1];
    *kind = constant->kernel_cols > 1 ? MGPU_IN_WEIGHTS : MGPU_ONE_WEIGHT;
    return offset_of(w, constant->kernel);
}

static mgpu_tile_step step_of(const mgpu_tile_writer *w, const mgpu_node *node,
                              mgpu_tile_step_kind kind) {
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

const mgpu_value *mgpu_tile_residual_of(const mgpu_network *n, int i) {
    const mgpu_node *dense = &n->nodes[i], *sum = dense + 1;
    if (dense->op != &mgpu_dense_op || i + 1 == n->count || sum->op != &mgpu_add_op ||
        dense->out->uses != 1 || dense->out->last_use != i + 1 || dense->after.activation)
        return NULL;
    const mgpu_value *other = sum->in[sum->in[0] == dense->out];
    return other->is_constant ? NULL : other;
}

mgpu_tile_step mgpu_tile_dense_step(const mgpu_tile_writer *w, const mgpu_node *node,
                                    const mgpu_value *residual) {
    const mgpu_node *last = residual ? node + 1 : node;
    mgpu_tile_step step = step_of(w, node, MGPU_TILE_DENSE);
    step.depth = (int32_t)node->kernel_rows;
    step.ld = (int32_t)w->network->parameters.list[node->kernel].ld;
    step.from[1] = residual ? w->place[residual->number] : MGPU_NO_PLACE;
    step.activation = (uint8_t)last->after.activation, step.alpha = last->after.alpha;
    return step;
}

const mgpu_value *mgpu_tile_gathered(const mgpu_node *gather, int64_t *column) {
    int input = 0;
    for (; *column >= gather->in[input]->cols; input++)
        *column -= gather->in[input]->cols;
    return gather->in[input];
}

static int32_t table_entry(const mgpu_tile_writer *w, const mgpu_node *node, int64_t column) {
    uint8_t kind;
    const int32_t first = operand_of(w, mgpu_tile_gathered(node, &column), &kind);
    const int32_t at = first + (kind == MGPU_ONE_WEIGHT ? 0 : (int32_t)column);
    return kind == MGPU_IN_TILE ? at : ~at;
}

mgpu_tile_step mgpu_tile_other_step(mgpu_tile_writer *w, const mgpu_node *node) {
    const bool gathers = node->op == &mgpu_gather_op;
    mgpu_tile_step step = step_of(w, node,
                                  gathers                    ? MGPU_TILE_GATHER
                                  : node->op->is_elementwise ? MGPU_TILE_FUNCTION
                                                             : MGPU_TILE_ROW);
    int32_t *entries = gathers ? mgpu_tile_grow_table(w, step.cols, &step.first) : NULL;
    for (int64_t j = 0; entries && j < step.cols; j++)
        entries[j] = table_entry(w, node, node->attributes.columns[j]);
    if (step.kind == MGPU_TILE_ROW)
        step.depth = (int32_t)node->group_width, step.alpha = node->attributes.epsilon;
    return step;
}
