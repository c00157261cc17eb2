/* The calls on a trainer's replay buffer. */
#include <inttypes.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/train/kept_arrays.h"
#include "host/train/user_steps.h"
#include "kernels/random.h"

enum { MOST_PASS_ROWS = 1 << 16 };

/* ---- Memory ---- */

static mgpu_matrix shape_of(const mgpu_stepper *s, mgpu_side side, int64_t rows) {
    if (side == MGPU_SIDE_TARGETS && mgpu_score_takes_labels(s->score))
        return mgpu_matrix_packed(NULL, MGPU_I32, rows, 1);
    const bool has_jacobians = side == MGPU_SIDE_TARGETS && s->plan.derivatives;
    return mgpu_matrix_packed(
        NULL, mgpu_model_standardizes(s->model, side) ? MGPU_F64 : MGPU_F32, rows,
        has_jacobians ? mgpu_columns_with_jacobian(s->model) : mgpu_model_columns(s->model, side));
}

static mgpu_status reserve(const mgpu_stepper *s, int64_t bytes, void **memory) {
    return mgpu_device_reserve_zeros(s->device, "the replay buffer", bytes, memory);
}

static mgpu_status reserve_rows(const mgpu_stepper *s, int64_t rows, mgpu_weighted_rows *to) {
    to->inputs = shape_of(s, MGPU_SIDE_INPUTS, rows);
    to->targets = shape_of(s, MGPU_SIDE_TARGETS, rows);
    MGPU_TRY(reserve(s, mgpu_matrix_span(to->inputs), &to->inputs.data));
    MGPU_TRY(reserve(s, mgpu_matrix_span(to->targets), &to->targets.data));
    void *weights;
    MGPU_TRY(reserve(s, rows * (int64_t)sizeof(float), &weights));
    to->weights = weights;
    return MGPU_OK;
}

static mgpu_status reserve_words(const mgpu_stepper *s, int64_t count, uint64_t **words) {
    void *memory;
    MGPU_TRY(reserve(s, count * (int64_t)sizeof **words, &memory));
    *words = memory;
    return MGPU_OK;
}

static mgpu_status build(mgpu_replay *r, const mgpu_stepper *s, int64_t capacity) {
    r->pass_rows = mgpu_min(s->batch_size, MOST_PASS_ROWS);
    /* Epochs have the keys from -1 on. */
    r->reservoir.key = mgpu_order_key(s->plan.seed, -2 - mgpu_comm_rank(s->comm));
    MGPU_TRY(reserve_rows(s, capacity, &r->reservoir.slots));
    MGPU_TRY(reserve_words(s, capacity, &r->reservoir.numbers));
    MGPU_TRY(reserve_words(s, 1, &r->reservoir.seen));
    MGPU_TRY(reserve_rows(s, r->pass_rows, &r->drawn));
    mgpu_staging_init(&r->inputs, s->device, "the inputs to remember", r->pass_rows,
                      r->drawn.inputs.cols);
    mgpu_staging_init(&r->targets, s->device, "the targets to remember", r->pass_rows,
                      r->drawn.targets.cols);
    return reserve_words(s, mgpu_remember_scratch_count(r->pass_rows), &r->scratch);
}

static mgpu_array array_of(mgpu_element type, int64_t count, void *data) {
    return (mgpu_array){.type = type, .rank = 1, .shape = {count}, .data = data};
}

static mgpu_array array_of_side(mgpu_matrix m) {
    return array_of(m.type == MGPU_F64   ? MGPU_ELEMENT_F64
                    : m.type == MGPU_F32 ? MGPU_ELEMENT_F32
                                         : MGPU_ELEMENT_I32,
                    m.rows * m.cols, m.data);
}

/* Rows are kept as they were given. So the two layouts of Jacobians have different names, and
 * neither resumes the other. */
static mgpu_status keep(mgpu_kept_arrays *kept, const mgpu_reservoir *r, const mgpu_stepper *s) {
    const int64_t rows = r->slots.inputs.rows, count_before = kept->count;
    const mgpu_kept_kind kind = MGPU_KEPT_REPLAY;
    const mgpu_array targets = array_of_side(r->slots.targets);
    const bool by_input = s->plan.derivatives && s->derivatives.by_input;
    const mgpu_kept_array arrays[] = {
        {"replay/row_numbers", kind, array_of(MGPU_ELEMENT_I64, rows, r->numbers)},
        {"replay/row_weights", kind, array_of(MGPU_ELEMENT_F32, rows, r->slots.weights)},
        {"replay/inputs", kind, array_of_side(r->slots.inputs)},
        by_input ? (mgpu_kept_array){"replay/targets_by_input", kind, targets}
                 : (mgpu_kept_array){"replay/targets", kind, targets},
        {MGPU_REPLAY_SEEN, kind, array_of(MGPU_ELEMENT_I64, 1, r->seen)}};
    mgpu_status status = MGPU_OK;
    for (size_t i = 0; status == MGPU_OK && i < sizeof arrays / sizeof *arrays; i++)
        status = mgpu_kept_add(kept, &arrays[i]);
    if (status != MGPU_OK)
        kept->count = count_before;
    return status;
}

mgpu_status mgpu_trainer_add_replay(mgpu_trainer *trainer, int64_t capacity) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    MGPU_TRY(mgpu_count_check("capacity", capacity));
    MGPU_REQUIRE(capacity > 0, "capacity is 0, but a replay buffer needs room for a row");
    MGPU_REQUIRE(!trainer->replay.scratch, "the trainer has a replay buffer already");
    MGPU_TRY(mgpu_kept_check_trainer(trainer, "a replay buffer"));
    mgpu_status status = build(&trainer->replay, &trainer->stepper, capacity);
    if (status == MGPU_OK)
        status = keep(&trainer->kept, &trainer->replay.reservoir, &trainer->stepper);
    if (status != MGPU_OK)
        mgpu_replay_release(&trainer->replay, trainer->stepper.device);
    return status;
}

static mgpu_status check(const mgpu_trainer *t) {
    MGPU_TRY(mgpu_user_call_check(t));
    MGPU_REQUIRE(t->replay.scratch,
                 "the trainer has no replay buffer; call mgpu_trainer_add_replay first");
    return MGPU_OK;
}

/* ---- Remembering ---- */

static mgpu_status remember_pass(mgpu_trainer *t, const mgpu_user_batch *given, int64_t first,
                                 int64_t rows) {
    mgpu_replay *r = &t->replay;
    const mgpu_stepper *s = &t->stepper;
    mgpu_loss_terms terms = {0};
    mgpu_rows inputs, targets;
    MGPU_TRY(mgpu_accumulator_take_weights(&t->accumulator, given, first, rows, &terms));
    MGPU_TRY(
        mgpu_staging_keep_in(&r->inputs, mgpu_matrix_rows(given->inputs, first, rows), &inputs));
    MGPU_TRY(
        mgpu_staging_keep_in(&r->targets, mgpu_matrix_rows(given->targets, first, rows), &targets));
    const mgpu_remember_rows_args args = {
        .reservoir = r->reservoir,
        .given = {inputs.source, targets.source, (float *)terms.row_weights},
        .column_weights = terms.column_weights,
        .has_labels = mgpu_score_takes_labels(s->score),
        .outputs = s->model->network.outputs,
        .scratch = r->scratch};
    return s->device->backend->remember_rows(s->device, &args);
}

mgpu_status mgpu_trainer_remember(mgpu_trainer *trainer, mgpu_matrix inputs, mgpu_matrix targets,
                                  const mgpu_step_options *options) {
    MGPU_TRY(check(trainer));
    mgpu_user_batch given;
    MGPU_TRY(mgpu_user_batch_make(&trainer->stepper, inputs, targets, options, &given));
    float scale;
    MGPU_TRY(mgpu_model_fix_scale(trainer->stepper.model, given.inputs, &scale));
    MGPU_TRY(mgpu_user_batch_order_reads(&trainer->stepper, &given));
    const int64_t rows = given.inputs.rows, most = trainer->replay.pass_rows;
    for (int64_t first = 0; first < rows; first += most)
        MGPU_TRY(remember_pass(trainer, &given, first, mgpu_min(most, rows - first)));
    return MGPU_OK;
}

/* ---- Replaying ---- */

static mgpu_status replay_pass(mgpu_trainer *t, mgpu_user_batch batch, int64_t rows) {
    const mgpu_stepper *s = &t->stepper;
    const mgpu_weighted_rows *room = &t->replay.drawn;
    batch.inputs = mgpu_matrix_rows(room->inputs, 0, rows);
    batch.targets = mgpu_matrix_rows(room->targets, 0, rows);
    batch.row_weights = mgpu_matrix_packed(room->weights, MGPU_F32, rows, 1);
    const mgpu_draw_rows_args args = {.reservoir = t->replay.reservoir,
                                      .step = {0, &s->state->step},
                                      .first_row = t->accumulator.rows,
                                      .drawn = {batch.inputs, batch.targets, room->weights}};
    MGPU_TRY(
        mgpu_accumulator_or_drop(&t->accumulator, s->device->backend->draw_rows(s->device, &args)));
    return mgpu_accumulator_add(&t->accumulator, &batch, false);
}

mgpu_status mgpu_trainer_replay(mgpu_trainer *trainer, int64_t rows,
                                const mgpu_step_options *options) {
    MGPU_TRY(check(trainer));
    MGPU_REQUIRE(rows >= 0 && rows <= INT32_MAX, "rows is %" PRId64 ", but must be from 0 to 2^31",
                 rows);
    mgpu_user_batch batch;
    MGPU_TRY(mgpu_user_batch_make_replayed(&trainer->stepper, options, &batch));
    mgpu_status status = mgpu_user_call_enter(trainer);
    const int64_t most = trainer->replay.pass_rows;
    for (int64_t first = 0; status == MGPU_OK && first < rows; first += most)
        status = replay_pass(trainer, batch, mgpu_min(most, rows - first));
    return mgpu_trainer_leave(trainer, status);
}
