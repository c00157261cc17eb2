/* The layered executor of derivatives: it predicts them, takes a caller's gradients by them, and
 * has the built-in loss on a Jacobian.
 *
 * With few outputs, training goes by reverse mode too. The gradient by a Jacobian has a row for
 * each output. With that row as a direction of the inputs, that output's tangent is a term of the
 * loss. So there are only as many tangents as outputs. */
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/executor/derivatives/passes.h"

typedef mgpu_tangent_pass pass;

static const mgpu_derivative_setup *setup_of(const pass *p) {
    return &p->stacks->setup;
}

static mgpu_stack output_values(const pass *p) {
    return mgpu_pass_values(p, setup_of(p)->primitives.count);
}

static mgpu_stack output_gradients(const pass *p) {
    return mgpu_pass_gradients(p, setup_of(p)->primitives.count);
}

static mgpu_stack input_tangents(const pass *p) {
    return mgpu_stack_from(mgpu_pass_values(p, 0), 1);
}

static mgpu_status convert(const pass *p, const mgpu_convert_channels_args *args) {
    return args->count > 0 ? p->plan->device->backend->convert_channels(p->plan->device, args)
                           : MGPU_OK;
}

static mgpu_status load_values(const pass *p, mgpu_rows from, mgpu_column_transform how,
                               mgpu_stack to) {
    return convert(p, &(mgpu_convert_channels_args){
                          .stack = to, .count = 1, .array = from, .col_step = 1, .how = how});
}

/* A unit vector for each direction. */
static mgpu_status seed(const pass *p, mgpu_stack to) {
    const mgpu_derivative_setup *s = setup_of(p);
    return convert(p,
                   &(mgpu_convert_channels_args){.stack = to,
                                                 .count = s->channels.directions,
                                                 .order = s->is_reverse ? NULL : s->prepare.order});
}

static mgpu_status clear_channels(const pass *p, mgpu_stack stack, int first) {
    const int64_t floats = (mgpu_channel_count(setup_of(p)->channels) - first) * stack.apart;
    return floats > 0 ? p->plan->device->backend->clear(p->plan->device,
                                                        mgpu_stack_at(&stack, first, 0, 0),
                                                        floats * (int64_t)sizeof(float))
                      : MGPU_OK;
}

/* ---- The caller's arrays ---- */

/* Of a call, from this row on. */
typedef struct part {
    const mgpu_prediction *values;
    const mgpu_derivative_arrays *derivatives;
    int64_t first_row;
} part;

static mgpu_rows from_row(mgpu_rows rows, int64_t first) {
    rows.first.value += first;
    return rows;
}

/* Each member has its share of an ensemble's mean. */
static mgpu_status move(const pass *p, part at, mgpu_derivative_array array, mgpu_stack stack,
                        bool to_array) {
    const mgpu_derivative_setup *s = setup_of(p);
    const mgpu_slice slice = mgpu_slice_of(s, p->plan->derivatives, array);
    const double *units = s->prepare.units.entries;
    const mgpu_convert_channels_args args = {
        .stack = stack,
        .count = array == MGPU_FIRSTS    ? s->channels.directions
                 : array == MGPU_SECONDS ? s->channels.chosen
                                         : 1,
        .array = from_row(mgpu_rows_of(at.derivatives->of[array]), at.first_row),
        .channel_step = slice.channel_step,
        .col_step = slice.col_step,
        .order = slice.is_ordered ? s->prepare.order : NULL,
        .how = {.scale = array == MGPU_VECTORS ? 1 : 1 / (float)p->plan->network->members,
                .multiply = units + slice.column_units},
        .units = units + slice.channel_units,
        .to_array = to_array,
        .accumulate = to_array && p->member > 0};
    return args.array.source.data ? convert(p, &args) : MGPU_OK;
}

static mgpu_status move_outputs(const pass *p, part at, mgpu_stack stack, bool to_array) {
    const mgpu_column_transform *out = &at.values->out;
    const mgpu_convert_channels_args args = {
        .stack = stack,
        .count = at.values->outputs.data != NULL,
        .array = from_row(mgpu_rows_of(at.values->outputs), at.first_row),
        .col_step = 1,
        .how = {.scale = 1 / (float)p->plan->network->members,
                .multiply = out->multiply,
                .add = to_array && p->member == 0 ? out->add : NULL},
        .to_array = to_array,
        .accumulate = to_array && p->member > 0};
    return convert(p, &args);
}

/* All the channels of the outputs in forward mode, or the gradients by them. */
static mgpu_status move_channels(const pass *p, part at, mgpu_stack stack, bool to_array) {
    const mgpu_channels c = setup_of(p)->channels;
    MGPU_TRY(move_outputs(p, at, stack, to_array));
    MGPU_TRY(move(p, at, MGPU_FIRSTS, mgpu_stack_from(stack, 1), to_array));
    MGPU_TRY(
        move(p, at, MGPU_SECONDS, mgpu_stack_from(stack, mgpu_second_channel(c, 0)), to_array));
    return move(p, at, MGPU_LAPLACIANS, mgpu_stack_from(stack, mgpu_laplacian_channel(c)),
                to_array);
}

/* ---- Derivatives ---- */

/* The built-in loss has none of a caller's arrays. */
static mgpu_status start_directions(const pass *p, part at, mgpu_stack stack) {
    return !at.derivatives || p->plan->derivatives->product == MGPU_NO_PRODUCT
               ? seed(p, stack)
               : move(p, at, MGPU_VECTORS, stack, false);
}

/* These two follow the loading of the inputs. The derivatives end in the outputs' stack, and in the
 * inputs' gradients. */
static mgpu_status run_forward_mode(const pass *p, part at) {
    MGPU_TRY(start_directions(p, at, input_tangents(p)));
    MGPU_TRY(
        clear_channels(p, mgpu_pass_values(p, 0), mgpu_second_channel(setup_of(p)->channels, 0)));
    return mgpu_pass_forward(p, MGPU_VALUES_AND_TANGENTS);
}

static mgpu_status run_reverse_mode(const pass *p, part at) {
    MGPU_TRY(mgpu_pass_forward(p, MGPU_VALUES_ALONE));
    MGPU_TRY(start_directions(p, at, output_gradients(p)));
    return mgpu_pass_reverse(p);
}

static mgpu_status predict_pass(const pass *p, part at) {
    if (!setup_of(p)->is_reverse) {
        MGPU_TRY(run_forward_mode(p, at));
        return move_channels(p, at, output_values(p), true);
    }
    MGPU_TRY(run_reverse_mode(p, at));
    MGPU_TRY(move_outputs(p, at, output_values(p), true));
    return move(p, at, MGPU_FIRSTS, mgpu_pass_gradients(p, 0), true);
}

/* ---- A caller's gradients by them ---- */

static mgpu_status backward_pass(const pass *p, part at) {
    const mgpu_stack gradients = output_gradients(p);
    MGPU_TRY(clear_channels(p, gradients, 0));
    if (setup_of(p)->is_reverse) {
        MGPU_TRY(move(p, at, MGPU_FIRSTS, input_tangents(p), false));
        MGPU_TRY(mgpu_pass_forward(p, MGPU_VALUES_AND_TANGENTS));
        MGPU_TRY(move_outputs(p, at, gradients, false));
        MGPU_TRY(seed(p, mgpu_stack_from(gradients, 1)));
    } else {
        MGPU_TRY(run_forward_mode(p, at));
        MGPU_TRY(move_channels(p, at, gradients, false));
    }
    return mgpu_pass_backward(p);
}

static mgpu_status run_passes(const mgpu_plan *plan, const mgpu_train_batch *batch,
                              const mgpu_prediction *values,
                              const mgpu_derivative_arrays *derivatives) {
    const mgpu_stacks *s = plan->state;
    MGPU_TRY(mgpu_derivative_setup_refresh(&s->setup, plan, values));
    mgpu_train_batch own = batch ? *batch : (mgpu_train_batch){0};
    for (part at = {values, derivatives, 0}; at.first_row < values->outputs.rows;
         at.first_row += s->pass_rows, own.accumulate = true) {
        pass p = {plan, s, mgpu_min(s->pass_rows, values->outputs.rows - at.first_row), 0,
                  batch ? &own : NULL};
        for (; p.member < plan->network->members; p.member++) {
            MGPU_TRY(load_values(&p, from_row(values->inputs, at.first_row), values->in,
                                 mgpu_pass_values(&p, 0)));
            MGPU_TRY(batch ? backward_pass(&p, at) : predict_pass(&p, at));
        }
    }
    return MGPU_OK;
}

/* ---- The built-in loss ---- */

static mgpu_matrix output_gradient_of(const pass *p) {
    mgpu_matrix m = output_values(p).first;
    m.data = p->stacks->output_gradient;
    return m;
}

/* Leaves each row's loss, with no weight, in row_losses. */
static mgpu_status score_rows(const pass *p, mgpu_stack jacobian, mgpu_stack gradient) {
    const mgpu_train_batch *b = p->batch;
    const mgpu_network *n = p->plan->network;
    mgpu_loss_args values = {.score = b->score,
                             .terms = b->terms,
                             .outputs = output_values(p).first,
                             .targets = b->targets,
                             .gradient = output_gradient_of(p),
                             .gradient_scale = 1,
                             .row_losses = p->stacks->row_losses,
                             .sums = p->stacks->loss_sums,
                             .scratch = p->stacks->loss_scratch};
    values.terms.row_weights = NULL;
    values.targets.source.cols = n->outputs;
    MGPU_TRY(p->plan->device->backend->loss(p->plan->device, &values));
    const mgpu_slice slice = mgpu_slice_of(setup_of(p), p->plan->derivatives, MGPU_FIRSTS);
    const mgpu_derivative_loss_args derivatives = {.jacobian = jacobian,
                                                   .count = setup_of(p)->channels.directions,
                                                   .inputs = (int32_t)n->inputs,
                                                   .outputs = (int32_t)n->outputs,
                                                   .channel_step = slice.channel_step,
                                                   .col_step = slice.col_step,
                                                   .by_input = p->plan->derivatives->by_input,
                                                   .targets = b->targets,
                                                   .row_weights = b->terms.row_weights,
                                                   .column_weights = b->terms.column_weights,
                                                   .weight = p->plan->derivatives->loss_weight /
                                                             (float)(n->inputs * n->outputs),
                                                   .gradient_scale = mgpu_train_batch_scale(b),
                                                   .gradient = gradient,
                                                   .row_losses = p->stacks->row_losses};
    return p->plan->device->backend->derivative_loss(p->plan->device, &derivatives);
}

/* Adds up the rows' losses, and gives the outputs their gradient. */
static mgpu_status weigh_rows(const pass *p) {
    const mgpu_train_batch *b = p->batch;
    const mgpu_loss_args total = {
        .score = MGPU_SCORE_MEAN,
        .terms.row_weights = b->terms.row_weights,
        .outputs = mgpu_matrix_packed(p->stacks->row_losses, MGPU_F32, p->rows, 1),
        .sums = &b->state->batch,
        .accumulate = b->accumulate,
        .non_finite = &b->state->non_finite,
        .scratch = p->stacks->loss_scratch};
    MGPU_TRY(p->plan->device->backend->loss(p->plan->device, &total));
    const mgpu_column_transform weighed = {
        .scale = mgpu_train_batch_scale(b), .row_weights = b->terms.row_weights, .weigh = true};
    return load_values(p, mgpu_rows_of(output_gradient_of(p)), weighed, output_gradients(p));
}

static mgpu_status loss_pass(const pass *p) {
    const mgpu_rows inputs = p->batch->inputs;
    const mgpu_stack by_tangents = mgpu_stack_from(output_gradients(p), 1);
    MGPU_TRY(load_values(p, inputs, (mgpu_column_transform){.scale = inputs.scale},
                         mgpu_pass_values(p, 0)));
    if (setup_of(p)->is_reverse) {
        MGPU_TRY(run_reverse_mode(p, (part){0}));
        MGPU_TRY(score_rows(p, mgpu_pass_gradients(p, 0), input_tangents(p)));
        MGPU_TRY(mgpu_pass_forward(p, MGPU_TANGENTS_ALONE));
        MGPU_TRY(seed(p, by_tangents));
    } else {
        MGPU_TRY(run_forward_mode(p, (part){0}));
        MGPU_TRY(score_rows(p, mgpu_stack_from(output_values(p), 1), by_tangents));
    }
    MGPU_TRY(weigh_rows(p));
    return mgpu_pass_backward(p);
}

/* Each pass keeps the whole batch's count of rows, which divides the loss. */
static mgpu_status find_gradients(const mgpu_plan *plan, const mgpu_train_batch *batch) {
    const mgpu_stacks *s = plan->state;
    for (int64_t first = 0; first < batch->rows; first += s->pass_rows) {
        mgpu_train_batch own = *batch;
        own.inputs = from_row(batch->inputs, first);
        own.targets = from_row(batch->targets, first);
        own.accumulate |= first > 0;
        if (own.terms.row_weights)
            own.terms.row_weights += first;
        MGPU_TRY(loss_pass(&(pass){plan, s, mgpu_min(s->pass_rows, batch->rows - first), 0, &own}));
    }
    return MGPU_OK;
}

/* ---- The executor ---- */

static mgpu_chain_fit fit(const mgpu_plan *plan) {
    (void)plan;
    return (mgpu_chain_fit){.preferred = true};
}

static void release(void *state) {
    mgpu_derivative_setup_release(&((mgpu_stacks *)state)->setup);
}

const mgpu_executor_table mgpu_layered_derivatives = {.id = MGPU_EXECUTOR_LAYERED,
                                                      .has_derivatives = true,
                                                      .fit = fit,
                                                      .prepare = mgpu_stacks_prepare,
                                                      .release = release,
                                                      .differentiate = run_passes,
                                                      .find_gradients = find_gradients};
