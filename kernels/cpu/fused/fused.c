/* chain_forward and chain_gradients: a thread takes a tile of rows through every layer, and for
 * the gradients through the loss and back, while the tile stays in its cache. */
#include "kernels/cpu/fused/layers.h"
#include "kernels/cpu/gemm/one_row.h"
#include "kernels/optimizer.h"

/* ---- Inference ---- */

typedef struct forward_job {
    const mgpu_chain_forward_args *args;
    const struct mgpu_bf16_kernels *bf16;
    int64_t tiles;
} forward_job;

static void forward_tile(const void *context, int64_t tile, float *memory) {
    const forward_job *job = context;
    const mgpu_chain *chain = &job->args->chain;
    const mgpu_matrix *outputs = &job->args->outputs;
    const mgpu_range rows = part_of(outputs->rows, 1, job->tiles, tile);
    band b = {.chain = chain,
              .bf16 = job->bf16,
              .rows = length(rows),
              .inputs = rows_from(job->args->inputs, rows.begin),
              .memory = memory};
    const int64_t buffer_floats = b.rows * widest_output(chain);
    for (int i = 0; i < chain->depth; i++) {
        b.y[i] = memory + MGPU_GEMM_FLOATS + i % 2 * buffer_floats;
        forward_layer(&b, i);
    }
    const mgpu_matrix last = by_outputs(&b, chain->depth - 1, b.y[chain->depth - 1]);
    const epilogue copy = {.to = *outputs};
    finish_block(&copy, (terms){last.data, last.row_stride, 1, 0}, rows,
                 (mgpu_range){0, outputs->cols});
}

/* A row's bits do not depend on its tile, so the tiles may depend on the team. */
KERNEL(chain_forward) {
    const struct mgpu_bf16_kernels *bf16 = bf16_kernels_for(cpu, args->chain.precision);
    if (!bf16 && is_one_short_row(args)) {
        forward_one_row(cpu, args);
        return;
    }
    const int64_t rows = args->outputs.rows;
    const int width = mgpu_team_width(cpu, chain_cycles(&args->chain, rows));
    const int64_t even = divide_up(rows, (int64_t)FORWARD_TILE_ROWS * width) * width;
    const forward_job job = {args, bf16, min64(even, divide_up(rows, TILE_ROWS))};
    mgpu_team_run(cpu, width, job.tiles, forward_tile, &job);
}

/* ---- Gradients. Each split of the batch sums into a slab of scratch, laid out like them. ---- */

typedef struct gradient_job {
    const mgpu_chain_gradients_args *args;
    const struct mgpu_bf16_kernels *bf16;
    int64_t splits, slab_floats;
    mgpu_loss_sums *sums; /* [splits] */
    int adders;
} gradient_job;

/* Returns where the gathered inputs go. A hidden layer's gradient replaces its output, or else the
 * slopes that it is found from. */
static float *place_tile(band *b, float *next) {
    for (int i = 0; i < b->chain->depth; i++) {
        const int64_t floats = GRADIENT_TILE_ROWS * whole_lines(b->chain->layers[i].ld);
        const bool apart = i == b->chain->depth - 1 || saves_slopes(b->chain, i);
        b->y[i] = next;
        b->dz[i] = apart ? next + floats : next;
        next = b->dz[i] + floats;
    }
    return next;
}

static void gather_tile(band *b, const mgpu_rows *inputs, float *to) {
    const int64_t in = b->chain->layers[0].in, ld = whole_lines(in);
    pack_block(inputs, (mgpu_range){b->first_row, b->first_row + b->rows}, (mgpu_range){0, in},
               (panels){to, ld, TILE_COLS});
    b->inputs = mgpu_rows_of(mgpu_matrix_strided(to, MGPU_F32, b->rows, in, ld));
}

static void backward_tile(const band *b, float *slab, bool accumulate) {
    const int lowest = mgpu_chain_lowest_trained(b->chain);
    for (int i = b->chain->depth - 1; i >= lowest; i--) {
        const mgpu_chain_layer *l = &b->chain->layers[i];
        epilogue e = {.accumulate = accumulate, .to = kernel_rows(l, slab, (mgpu_range){0, l->in})};
        if (l->trains_kernel)
            kernel_gradient(b, i, input_of(b, i), &e);
        e.to = mgpu_matrix_packed(slab + l->bias, MGPU_F32, 1, l->ld);
        if (l->trains_bias)
            bias_gradient(b, i, &e);
        if (i > lowest)
            backward_layer(b, i);
    }
}

static void sum_split(const void *context, int64_t split, float *memory) {
    const gradient_job *job = context;
    const mgpu_chain *chain = &job->args->chain;
    const mgpu_train_batch *train_batch = &job->args->train_batch;
    const mgpu_range rows = part_of(train_batch->rows, 1, job->splits, split);
    float *slab = (float *)job->args->scratch + split * job->slab_floats;
    band b = {.chain = chain, .bf16 = job->bf16, .memory = memory};
    transpose_kernels(&b, memory + MGPU_GEMM_FLOATS);
    float *inputs = place_tile(&b, memory + MGPU_GEMM_FLOATS + transposed_floats(chain));
    mgpu_loss_sums sums = {0};
    for (b.first_row = rows.begin; b.first_row < rows.end; b.first_row += b.rows) {
        b.rows = min64(GRADIENT_TILE_ROWS, rows.end - b.first_row);
        gather_tile(&b, &train_batch->inputs, inputs);
        fetch_targets(&b, train_batch);
        for (int i = 0; i < chain->depth; i++)
            forward_layer(&b, i);
        mgpu_sums_add(&sums, score_band(&b, train_batch, NULL));
        backward_tile(&b, slab, b.first_row > rows.begin);
    }
    job->sums[split] = sums;
}

/* Adds up the slabs for some rows of the parameter at `offset`. */
static void add_rows(const gradient_job *job, const mgpu_chain_layer *l, int64_t offset,
                     mgpu_range rows) {
    const mgpu_chain_gradients_args *args = job->args;
    const epilogue e = {
        .accumulate = args->train_batch.accumulate,
        .finite_check = {&args->train_batch.state->non_finite, args->train_batch.gradient_limit},
        .to = mgpu_matrix_strided(args->gradients + offset, MGPU_F32, rows.end, l->out, l->ld)};
    const float *first = (const float *)args->scratch + offset + rows.begin * l->ld;
    finish_block(&e, (terms){first, l->ld, job->splits, job->slab_floats}, rows,
                 (mgpu_range){0, l->out});
}

static void add_slabs(const void *context, int64_t adder, float *memory) {
    (void)memory;
    const gradient_job *job = context;
    for (int i = 0; i < job->args->chain.depth; i++) {
        const mgpu_chain_layer *l = &job->args->chain.layers[i];
        if (l->trains_kernel)
            add_rows(job, l, l->kernel, part_of(l->in, 1, job->adders, adder));
        if (l->trains_bias && i % job->adders == adder)
            add_rows(job, l, l->bias, (mgpu_range){0, 1});
    }
}

KERNEL(chain_gradients) {
    const mgpu_chain *chain = &args->chain;
    const int64_t rows = args->train_batch.rows;
    mgpu_loss_sums sums[MOST_SPLITS];
    gradient_job job = {args,
                        bf16_kernels_for(cpu, chain->precision),
                        gradient_splits(chain, rows),
                        flat_floats(chain),
                        sums,
                        1};
    mgpu_team_run(cpu, mgpu_team_width(cpu, 3 * chain_cycles(chain, rows)), job.splits, sum_split,
                  &job);
    job.adders = mgpu_team_width(cpu, job.slab_floats / LANES * (4 + 2 * job.splits));
    mgpu_team_run(cpu, job.adders, job.adders, add_slabs, &job);

    mgpu_step_state *state = args->train_batch.state;
    if (!args->train_batch.accumulate)
        state->batch = (mgpu_loss_sums){0};
    for (int64_t split = 0; split < job.splits; split++)
        mgpu_sums_add(&state->batch, sums[split]);
    if (!isfinite(state->batch.loss))
        state->non_finite = 1;
}
