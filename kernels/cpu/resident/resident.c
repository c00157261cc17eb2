/* chain_train: whole steps, in three jobs each, however deep the network.
 *
 * Every kernel is cut by rows into parts. A part goes to the same thread step after step, so its
 * weights, gradients and moments stay in one core's cache.
 *  1. Each part applies the previous step's update. If the first layer is wide, the part then
 *     gathers its own slice of the inputs and multiplies it by its rows of that kernel.
 *  2. Each band of the batch adds up those GEMMs, and goes through the other layers, the loss,
 *     and back. If the first layer is narrow, the band gathers and multiplies for it too.
 *  3. Each part finds its gradients and checks them.
 * The update waits for the next job because any part may yet set the non-finite flag. Only the
 * slices affect the order of a sum, so the bands and the other parts may depend on the team.
 *
 * An ensemble's members take each step in turn, with scratch of their own. So none has applied a
 * step before all have found it finite. */
#include "kernels/cpu/fused/layers.h"
#include "kernels/cpu/optimizer/update.h"
#include "kernels/cpu/statistics/bounds.h"

enum { MOST_BANDS = 64 };

typedef struct training {
    mgpu_chain chain;
    const struct mgpu_bf16_kernels *bf16;
    mgpu_train_batch train_batch;
    train_layout layout;
    float *scratch;
    int64_t parts, bands;
    int64_t *correct; /* [bands] */
    update_job update;
    bool update_is_due;
} training;

static bool is_sliced(const training *t) {
    return t->layout.slices > 1;
}

/* The rows of layer i's kernel, and so the columns of its input, that belong to a part. */
static mgpu_range own_rows(const training *t, int i, int64_t part) {
    if (i == 0 && is_sliced(t))
        return input_slice(&t->chain, t->parts, part);
    return part_of(t->chain.layers[i].in, 1, t->parts, part);
}

/* From the last part down, since the first ones may have a row more. */
static bool owns_bias(const training *t, int i, int64_t part) {
    return t->chain.layers[i].trains_bias && t->parts - 1 - i % t->parts == part;
}

/* The gathered inputs: [rows, the slice's columns]. */
static mgpu_matrix slice_of(const training *t, int64_t slice) {
    const train_layout *l = &t->layout;
    const int64_t rows = t->train_batch.rows;
    const int64_t cols = length(input_slice(&t->chain, l->slices, slice));
    return mgpu_matrix_strided(t->scratch + l->inputs + slice * rows * l->slice_ld, MGPU_F32, rows,
                               cols, l->slice_ld);
}

static mgpu_matrix partial_sums_of(const training *t, int64_t slice) {
    const int64_t rows = t->train_batch.rows, cols = t->chain.layers[0].ld, ld = whole_lines(cols);
    return mgpu_matrix_strided(t->scratch + t->layout.partial_sums + slice * rows * ld, MGPU_F32,
                               rows, cols, ld);
}

static band band_of(const training *t, mgpu_range rows, float *memory) {
    band b = {.chain = &t->chain,
              .bf16 = t->bf16,
              .first_row = rows.begin,
              .rows = length(rows),
              .inputs = rows_from(mgpu_rows_of(slice_of(t, 0)), rows.begin),
              .memory = memory};
    int64_t layer_start = 0;
    for (int i = 0; i < t->chain.depth; i++) {
        const int64_t ld = whole_lines(t->chain.layers[i].ld);
        b.y[i] = t->scratch + t->layout.outputs + layer_start + rows.begin * ld;
        b.dz[i] = t->scratch + t->layout.dz + layer_start + rows.begin * ld;
        layer_start += t->train_batch.rows * ld;
    }
    return b;
}

static void gather_slice(const training *t, int64_t slice, mgpu_range rows) {
    const mgpu_matrix x = slice_of(t, slice);
    pack_block(&t->train_batch.inputs, rows, input_slice(&t->chain, t->layout.slices, slice),
               (panels){row_of(&x, rows.begin), x.row_stride, TILE_COLS});
}

/* ---- Job 1 ---- */

static void update_part(const void *job, int64_t part, float *memory) {
    (void)memory;
    const training *t = job;
    for (int i = 0; i < t->chain.depth; i++) {
        const mgpu_chain_layer *l = &t->chain.layers[i];
        const mgpu_range rows = own_rows(t, i, part);
        if (l->trains_kernel)
            update_elements(&t->update, (mgpu_range){l->kernel + rows.begin * l->ld,
                                                     l->kernel + rows.end * l->ld});
        if (owns_bias(t, i, part))
            update_elements(&t->update, (mgpu_range){l->bias, l->bias + l->ld});
    }
}

static void start_slice(const void *job, int64_t slice, float *memory) {
    const training *t = job;
    if (t->update_is_due)
        update_part(t, slice, memory);
    gather_slice(t, slice, (mgpu_range){0, t->train_batch.rows});
    const mgpu_matrix w = kernel_rows(t->chain.layers, t->chain.weights, own_rows(t, 0, slice));
    const gemm p = {.a = mgpu_rows_of(slice_of(t, slice)),
                    .b = mgpu_rows_of(w),
                    .k = w.rows,
                    .bf16 = t->bf16,
                    .result = {.to = partial_sums_of(t, slice)}};
    multiply_whole(&p, memory);
}

/* ---- Job 2 ---- */

static void finish_first_layer(const training *t, const band *b) {
    const mgpu_matrix first = partial_sums_of(t, 0);
    const terms sums = {row_of(&first, b->first_row), first.row_stride, t->layout.slices,
                        first.rows * first.row_stride};
    const epilogue e = layer_epilogue(b, 0);
    finish_block(&e, sums, (mgpu_range){0, b->rows}, (mgpu_range){0, first.cols});
}

static void run_band(const void *job, int64_t index, float *memory) {
    const training *t = job;
    const mgpu_range rows = part_of(t->train_batch.rows, 1, t->bands, index);
    band b = band_of(t, rows, memory);
    fetch_targets(&b, &t->train_batch);
    if (is_sliced(t)) {
        finish_first_layer(t, &b);
    } else {
        gather_slice(t, 0, rows);
        forward_layer(&b, 0);
    }
    for (int i = 1; i < t->chain.depth; i++)
        forward_layer(&b, i);
    float *row_losses = t->scratch + t->layout.row_losses + rows.begin;
    t->correct[index] = score_band(&b, &t->train_batch, row_losses).correct;
    transpose_kernels(&b, memory + MGPU_GEMM_FLOATS);
    const int lowest = mgpu_chain_lowest_trained(&t->chain);
    for (int i = t->chain.depth - 1; i > lowest; i--)
        backward_layer(&b, i);
}

/* ---- Job 3 ---- */

static mgpu_rows own_input(const training *t, const band *b, int i, int64_t part) {
    if (i == 0 && is_sliced(t))
        return mgpu_rows_of(slice_of(t, part));
    const mgpu_range cols = own_rows(t, i, part);
    mgpu_rows x = input_of(b, i);
    x.source.data = row_of(&x.source, 0) + cols.begin;
    x.source.cols = length(cols);
    return x;
}

static void find_gradients(const void *job, int64_t part, float *memory) {
    const training *t = job;
    band b = band_of(t, (mgpu_range){0, t->train_batch.rows}, memory);
    epilogue e = {
        .finite_check = {&t->train_batch.state->non_finite, t->train_batch.gradient_limit}};
    for (int i = 0; i < t->chain.depth; i++) {
        const mgpu_chain_layer *l = &t->chain.layers[i];
        e.to = kernel_rows(l, t->scratch, own_rows(t, i, part));
        if (l->trains_kernel)
            kernel_gradient(&b, i, own_input(t, &b, i, part), &e);
        e.to = mgpu_matrix_packed(t->scratch + l->bias, MGPU_F32, 1, l->ld);
        if (owns_bias(t, i, part))
            bias_gradient(&b, i, &e);
    }
}

/* ---- The steps ---- */

static mgpu_loss_sums sum_batch(const training *t) {
    mgpu_loss_sums sums = {.rows = t->train_batch.rows};
    for (int64_t r = 0; r < sums.rows; r++)
        sums.loss += t->scratch[t->layout.row_losses + r];
    for (int64_t i = 0; i < t->bands; i++)
        sums.correct += t->correct[i];
    return sums;
}

/* Points `t` at a member's weights, slots and scratch. */
static void turn_to(training *t, const mgpu_chain_train_args *args, int member) {
    const mgpu_optimizer_arrays first = {
        .weights = args->chain.weights, .gradients = args->scratch, .m = args->m, .v = args->v};
    t->update.arrays = mgpu_arrays_from(first, member * args->chain.members.floats);
    t->update.arrays.gradients = t->scratch = (float *)args->scratch + member * t->layout.end;
    t->chain.weights = t->update.arrays.weights;
    t->chain.hidden.seed = mgpu_member_seed(args->chain.hidden.seed, member);
}

static mgpu_loss_sums run_jobs(mgpu_cpu *cpu, int width, const training *t) {
    if (is_sliced(t) || t->update_is_due)
        mgpu_team_run(cpu, width, t->parts, is_sliced(t) ? start_slice : update_part, t);
    mgpu_team_run(cpu, width, t->bands, run_band, t);
    mgpu_team_run(cpu, width, t->parts, find_gradients, t);
    return sum_batch(t);
}

static void take_step(mgpu_cpu *cpu, int width, training *t, const mgpu_chain_train_args *args) {
    mgpu_step_state *state = t->train_batch.state;
    t->chain.hidden.step = (mgpu_counter){state->step, NULL};
    t->train_batch.inputs.first = t->train_batch.targets.first =
        (mgpu_counter){state->position, NULL};
    state->batch = (mgpu_loss_sums){0};
    for (int member = 0; member < mgpu_at_least_one(t->chain.members.count); member++) {
        turn_to(t, args, member);
        mgpu_sums_add(&state->batch, run_jobs(cpu, width, t));
    }
    if (!isfinite(state->batch.loss))
        state->non_finite = 1;
    if (state->non_finite)
        state->stop_reason = MGPU_DIVERGED;
    t->update_is_due = !state->non_finite;
    if (t->update_is_due) {
        t->update.factors = mgpu_update_factors_at(&args->rule, state->step, state->skipped);
        add_to_windows(state, state->batch);
        mgpu_step_advance(state, t->train_batch.rows, args->epoch_rows);
    }
}

KERNEL(chain_train) {
    const int64_t rows = args->train_batch.rows;
    /* Every activation moves between cores, so a thread needs more work than usual to pay. */
    const int width = mgpu_team_width(cpu, chain_cycles(&args->chain, rows) / 4);
    int64_t correct[MOST_BANDS];
    training t = {.chain = args->chain,
                  .bf16 = bf16_kernels_for(cpu, args->chain.precision),
                  .train_batch = args->train_batch,
                  .layout = lay_out_training(&args->chain, rows),
                  .bands = min64(min64(width, MOST_BANDS), divide_up(rows, TILE_ROWS)),
                  .correct = correct,
                  .update.slots = mgpu_optimizer_slots(args->rule.kind)};
    t.parts = is_sliced(&t) ? t.layout.slices : width;
    for (int64_t i = 0; i < args->steps && args->train_batch.state->stop_reason == MGPU_RUNNING;
         i++)
        take_step(cpu, width, &t, args);
    for (int member = 0; t.update_is_due && member < mgpu_at_least_one(t.chain.members.count);
         member++) {
        turn_to(&t, args, member);
        mgpu_team_run(cpu, width, t.parts, update_part, &t);
    }
    end_step_bounds(cpu, &args->bounds, t.update_is_due);
}
