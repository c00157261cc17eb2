/* A value keeps its places until the backward pass has left the node that made it. Its gradient has
 * places from the first step that adds to it until then. */
#include "host/executor/tile_training.h"

#include <stdlib.h>

#include "host/executor/optimizer.h"
#include "host/executor/tile_writer.h"

/* Of one value. */
typedef struct progress {
    mgpu_tile_step maker; /* with the value's places in `to`, and no activation */
    int first_node;       /* that the maker covers: it may be a dense layer and the sum after it */
    int32_t saved;        /* what its activation's slope is found from */
    int32_t gradient;     /* MGPU_NO_PLACE until something is added to it */
    int readers_left;     /* that have yet to add to it */
    bool needs_gradient, is_undone; /* its gradient has passed its activation */
} progress;

typedef struct writer {
    mgpu_tile_writer tile;
    const mgpu_plan *plan;
    mgpu_tile_training *program;
    progress *of;
} writer;

static int32_t take(writer *w, int64_t cols) {
    const int32_t place = mgpu_tile_take(&w->tile, cols, MGPU_NO_PLACE);
    mgpu_tile_program *p = &w->tile.code->program;
    if (!w->tile.is_full)
        p->places = (int32_t)mgpu_max(p->places, place + mgpu_round_up(cols, MGPU_TILE_GROUP));
    return place;
}

static void emit(writer *w, mgpu_training_kind kind, mgpu_training_step step) {
    step.kind = (uint8_t)kind;
    mgpu_tile_append(&w->tile, &step, sizeof step);
}

static void emit_in_place(writer *w, mgpu_training_kind kind, int32_t place,
                          const mgpu_node *node) {
    const mgpu_tile_step at = {.activation = (uint8_t)node->after.activation,
                               .alpha = node->after.alpha,
                               .to = place,
                               .cols = (int32_t)node->out->cols};
    emit(w, kind, (mgpu_training_step){.node = at, .after = node->after});
}

/* The latest step may have left out its barrier, but the next must not overwrite what that reads.
 */
static void end_with_barrier(const writer *w) {
    const mgpu_tile_code *code = w->tile.code;
    if (!w->tile.is_full)
        ((mgpu_training_step *)code->steps.data)[code->program.count - 1].joins_next = false;
}

/* ---- Forward ---- */

static int32_t emit_load(writer *w, mgpu_training_kind kind, int64_t cols) {
    const mgpu_tile_step load = {.to = take(w, cols), .cols = (int32_t)cols};
    emit(w, kind, (mgpu_training_step){.node = load, .joins_next = true});
    return load.to;
}

static int32_t emit_copy(writer *w, int32_t from, int32_t cols) {
    const mgpu_tile_step copy = {.kind = MGPU_TILE_FUNCTION,
                                 .function = MGPU_FUNCTION_identity,
                                 .to = take(w, cols),
                                 .cols = cols,
                                 .from = {from, from, from}};
    emit(w, MGPU_TRAINING_NODE, (mgpu_training_step){.node = copy});
    return copy.to;
}

/* From the step of the nodes up to `last`, to the value that they make. */
static void emit_value(writer *w, mgpu_tile_step step, const mgpu_node *last) {
    progress *value = &w->of[last->out->number];
    const mgpu_activation activation = last->after.activation;
    const bool has_relu = step.kind == MGPU_TILE_DENSE && activation == MGPU_ACTIVATION_RELU;
    value->saved = step.to = take(w, step.cols);
    step.activation = has_relu ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE;
    emit(w, MGPU_TRAINING_NODE, (mgpu_training_step){.node = step});
    if (step.kind == MGPU_TILE_FUNCTION || step.kind == MGPU_TILE_ROW)
        emit_in_place(w, MGPU_TRAINING_HIDE, step.to, last);
    if (value->needs_gradient && mgpu_gradient_needs_input(activation))
        step.to = emit_copy(w, step.to, step.cols);
    if (activation != MGPU_ACTIVATION_NONE && !has_relu)
        emit_in_place(w, MGPU_TRAINING_ACTIVATE, step.to, last);
    if (last->after.dropout)
        emit_in_place(w, MGPU_TRAINING_DROPOUT, step.to, last);
    step.activation = MGPU_ACTIVATION_NONE;
    value->maker = step;
    w->tile.place[last->out->number] = step.to;
}

static void note_dense(writer *w, const mgpu_node *node) {
    mgpu_tile_training *p = w->program;
    mgpu_tile_program *tile = &w->tile.code->program;
    p->layers++;
    p->largest_layer = (int32_t)mgpu_max(p->largest_layer, node->kernel_rows * node->kernel_cols);
    tile->widest = (int32_t)mgpu_max(tile->widest, mgpu_round_up(node->out->cols, MGPU_TILE_GROUP));
}

static void emit_forward(writer *w) {
    const mgpu_network *n = w->tile.network;
    for (int i = 0; i < n->count && !w->tile.is_full; i++) {
        const mgpu_node *node = &n->nodes[i];
        const int first = i;
        const mgpu_value *residual = node->after.dropout ? NULL : mgpu_tile_residual_of(n, i);
        i += residual != NULL;
        w->of[i + 1].first_node = first;
        if (node->op == &mgpu_dense_op) {
            note_dense(w, node);
            emit_value(w, mgpu_tile_dense_step(&w->tile, node, residual), &n->nodes[i]);
        } else if (!node->out->is_constant) {
            mgpu_tile_step step = mgpu_tile_other_step(&w->tile, node);
            if (mgpu_node_normalizes(node))
                step.alpha = mgpu_training_epsilon(node);
            emit_value(w, step, node);
        }
    }
}

/* ---- Gradients by parameters ---- */

static bool trains(const writer *w, int parameter) {
    return mgpu_optimizer_trains(w->plan->optimizer, parameter);
}

static void emit_sums(writer *w, mgpu_training_kind kind, int32_t dy, int64_t cols, int parameter) {
    const mgpu_tile_step sums = {
        .cols = (int32_t)cols, .bias = (int32_t)w->tile.network->parameters.list[parameter].offset};
    emit(w, kind, (mgpu_training_step){.node = sums, .dy = dy, .joins_next = true});
}

static void emit_gamma_gradient(writer *w, const mgpu_node *node, mgpu_training_step step) {
    step.dx = take(w, node->out->cols);
    emit(w, MGPU_TRAINING_GAMMA_TERMS, step);
    emit_sums(w, MGPU_TRAINING_COLUMN_SUMS, step.dx, node->out->cols, node->kernel);
    end_with_barrier(w);
    mgpu_tile_give_back(&w->tile, step.dx, node->out->cols);
}

static void emit_parameter_gradients(writer *w, const mgpu_node *node, mgpu_training_step step) {
    if (trains(w, node->bias))
        emit_sums(w, MGPU_TRAINING_COLUMN_SUMS, step.dy, node->out->cols, node->bias);
    if (!trains(w, node->kernel))
        return;
    if (node->out->is_constant) {
        emit_sums(w, node->kernel_cols > 1 ? MGPU_TRAINING_COLUMN_SUMS : MGPU_TRAINING_TOTAL,
                  step.dy, node->out->cols, node->kernel);
    } else if (node->op == &mgpu_dense_op) {
        step.joins_next = true;
        emit(w, MGPU_TRAINING_WEIGHT_GRADIENT, step);
    } else {
        emit_gamma_gradient(w, node, step);
    }
}

/* ---- Gradients by values ---- */

/* Makes the step add to the value's gradient, or start it. */
static mgpu_training_step toward(writer *w, const mgpu_value *value, mgpu_training_step step) {
    progress *p = &w->of[value->number];
    step.accumulates = p->gradient != MGPU_NO_PLACE;
    step.dx = p->gradient = step.accumulates ? p->gradient : take(w, value->cols);
    p->readers_left--;
    return step;
}

static bool needs_gradient(const writer *w, const mgpu_value *value) {
    return w->of[value->number].needs_gradient;
}

static void emit_dense_gradient(writer *w, const mgpu_value *input, mgpu_training_step step) {
    progress *p = &w->of[input->number];
    const mgpu_nonlinearity *before = &w->tile.network->nodes[input->number - 1].after;
    step = toward(w, input, step);
    p->is_undone =
        p->readers_left == 0 && before->activation == MGPU_ACTIVATION_RELU && !before->dropout;
    step.node.activation = p->is_undone ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE;
    emit(w, MGPU_TRAINING_DENSE_GRADIENT, step);
}

/* True if the residual has taken dy itself for the start of its gradient. */
static bool emit_residual_gradient(writer *w, const mgpu_value *residual, const mgpu_value *input,
                                   int32_t dy) {
    progress *p = &w->of[residual->number];
    if (p->gradient == MGPU_NO_PLACE && residual != input) {
        p->gradient = dy;
        p->readers_left--;
        return true;
    }
    const mgpu_tile_step identity = {
        .function = MGPU_FUNCTION_identity, .cols = (int32_t)residual->cols, .from = {dy, dy}};
    emit(w, MGPU_TRAINING_FUNCTION_GRADIENT,
         toward(w, residual, (mgpu_training_step){.node = identity, .dy = dy}));
    return false;
}

static int32_t gradient_place(const writer *w, const mgpu_node *gather, int64_t column) {
    const mgpu_value *source = mgpu_tile_gathered(gather, &column);
    return needs_gradient(w, source) ? w->of[source->number].gradient + (int32_t)column
                                     : MGPU_NO_PLACE;
}

static void emit_scatter(writer *w, const mgpu_node *node, mgpu_training_step step) {
    for (int j = 0; j < node->input_count; j++) {
        if (!needs_gradient(w, node->in[j]))
            continue;
        const mgpu_training_step clear =
            toward(w, node->in[j], (mgpu_training_step){.node.cols = (int32_t)node->in[j]->cols});
        if (!clear.accumulates)
            emit(w, MGPU_TRAINING_CLEAR, clear);
    }
    int32_t *places = mgpu_tile_grow_table(&w->tile, node->out->cols, &step.node.first);
    for (int64_t j = 0; places && j < node->out->cols; j++)
        places[j] = gradient_place(w, node, node->attributes.columns[j]);
    emit(w, MGPU_TRAINING_SCATTER, step);
}

static void emit_input_gradients(writer *w, const mgpu_node *node, mgpu_training_step step) {
    if (node->op == &mgpu_gather_op) {
        emit_scatter(w, node, step);
        return;
    }
    for (int j = 0; j < node->input_count; j++) {
        step.argument = (uint8_t)j;
        if (!needs_gradient(w, node->in[j]))
            continue;
        if (node->op == &mgpu_dense_op)
            emit_dense_gradient(w, node->in[j], step);
        else
            emit(w,
                 node->op->is_elementwise ? MGPU_TRAINING_FUNCTION_GRADIENT
                                          : MGPU_TRAINING_ROW_GRADIENT,
                 toward(w, node->in[j], step));
    }
}

/* ---- Backward ---- */

static void emit_undo(writer *w, const mgpu_node *last) {
    const progress *p = &w->of[last->out->number];
    const mgpu_tile_step saved = {.to = p->saved, .cols = (int32_t)last->out->cols};
    if (last->after.activation != MGPU_ACTIVATION_NONE && !p->is_undone)
        emit(w, MGPU_TRAINING_UNDO_ACTIVATION,
             (mgpu_training_step){.node = saved, .dy = p->gradient, .after = last->after});
    if (last->after.dropout)
        emit_in_place(w, MGPU_TRAINING_DROPOUT, p->gradient, last);
}

/* Through the one or two nodes that end with `last`. */
static void emit_backward(writer *w, const mgpu_node *last) {
    const mgpu_network *n = w->tile.network;
    const progress *p = &w->of[last->out->number];
    const mgpu_node *node = &n->nodes[p->first_node];
    const int64_t cols = last->out->cols;
    emit_undo(w, last);
    if (!last->out->is_constant && p->maker.to != p->gradient) {
        mgpu_tile_give_back(&w->tile, p->maker.to, cols);
        mgpu_tile_give_back(&w->tile, p->saved, cols);
    }
    const mgpu_training_step step = {.node = p->maker, .dy = p->gradient};
    const mgpu_value *residual = node == last ? NULL : mgpu_tile_residual_of(n, p->first_node);
    const bool is_handed_on = residual && needs_gradient(w, residual) &&
                              emit_residual_gradient(w, residual, node->in[0], step.dy);
    emit_parameter_gradients(w, node, step);
    emit_input_gradients(w, node, step);
    end_with_barrier(w);
    if (!is_handed_on)
        mgpu_tile_give_back(&w->tile, step.dy, cols);
}

/* The outputs turn into their gradient, unless an activation's slope needs them. */
static void emit_loss(writer *w, int32_t targets) {
    const mgpu_network *n = w->tile.network;
    progress *outputs = &w->of[n->count];
    const mgpu_tile_step loss = {.cols = (int32_t)n->outputs, .from = {outputs->maker.to, targets}};
    outputs->gradient = mgpu_network_last(n)->after.activation == MGPU_ACTIVATION_NONE
                            ? outputs->maker.to
                            : take(w, n->outputs);
    emit(w, MGPU_TRAINING_LOSS, (mgpu_training_step){.node = loss, .dx = outputs->gradient});
    if (targets != MGPU_NO_PLACE)
        mgpu_tile_give_back(&w->tile, targets, n->outputs);
}

/* ---- The whole ---- */

static void start_values(writer *w) {
    const mgpu_network *n = w->tile.network;
    for (int i = 0; i <= n->count; i++) {
        w->tile.place[i] = MGPU_NO_PLACE;
        w->of[i] = (progress){.gradient = MGPU_NO_PLACE, .readers_left = n->values[i].uses};
    }
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++) {
        bool needs = mgpu_optimizer_trains_node(w->plan->optimizer, node);
        for (int j = 0; j < node->input_count; j++)
            needs |= needs_gradient(w, node->in[j]);
        w->of[node->out->number].needs_gradient = needs;
    }
}

static void emit_all(writer *w) {
    const mgpu_network *n = w->tile.network;
    start_values(w);
    const mgpu_tile_step inputs = {.to = emit_load(w, MGPU_TRAINING_LOAD_INPUTS, n->inputs),
                                   .cols = (int32_t)n->inputs};
    const int32_t targets = mgpu_score_takes_labels(w->plan->score)
                                ? MGPU_NO_PLACE
                                : emit_load(w, MGPU_TRAINING_LOAD_TARGETS, n->outputs);
    end_with_barrier(w);
    emit(w, MGPU_TRAINING_HIDE, (mgpu_training_step){.node = inputs});
    w->tile.place[0] = inputs.to;
    emit_forward(w);
    emit_loss(w, targets);
    for (int value = n->count; value > 0 && !w->tile.is_full; value = w->of[value].first_node)
        if (w->of[value].needs_gradient)
            emit_backward(w, &n->nodes[value - 1]);
}

const char *mgpu_tile_training_write(const mgpu_plan *plan, mgpu_tile_code *code,
                                     mgpu_tile_training *program) {
    const mgpu_network *n = plan->network;
    *code = (mgpu_tile_code){0};
    int64_t widest_hidden = 0;
    const char *why_not = plan->own_loss ? "it takes only mgpu's own losses"
                                         : mgpu_tile_check_nodes(n, &widest_hidden);
    if (why_not)
        return why_not;
    code->program = (mgpu_tile_program){.members = 1,
                                        .member_floats = (int32_t)n->member_floats,
                                        .precision = MGPU_PRECISION_FP32,
                                        .weights = plan->weights};
    *program = (mgpu_tile_training){.members = n->members,
                                    .begin = (int32_t)plan->optimizer->begin,
                                    .end = (int32_t)plan->optimizer->end};
    const size_t values = (size_t)n->count + 1;
    writer w = {.tile = {.network = n,
                         .code = code,
                         .place = malloc(values * sizeof *w.tile.place),
                         .groups = MGPU_MOST_TILE_GROUPS},
                .plan = plan,
                .program = program,
                .of = calloc(values, sizeof *w.of)};
    w.tile.is_full = !w.tile.place || !w.of;
    if (!w.tile.is_full)
        emit_all(&w);
    free(w.tile.place);
    free(w.of);
    program->tile = code->program;
    return w.tile.is_full ? "its values do not fit on chip" : NULL;
}
