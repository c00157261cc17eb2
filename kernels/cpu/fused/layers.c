#include "kernels/cpu/fused/layers.h"

#include "kernels/cpu/rows/loss.h"

void multiply_whole(const gemm *p, float *memory) {
    const int64_t m = p->result.to.rows, n = p->result.to.cols;
    for (int64_t row = 0; row < m; row += BLOCK_ROWS) {
        for (int64_t col = 0; col < n; col += BLOCK_COLS) {
            const block part = {
                {row, min64(row + BLOCK_ROWS, m)}, {col, min64(col + BLOCK_COLS, n)}, {0, p->k}};
            multiply_block(p, &part, &p->result, memory);
        }
    }
}

static mgpu_nonlinearity nonlinearity_of(const band *b, int i) {
    if (i == b->chain->depth - 1)
        return (mgpu_nonlinearity){.activation = b->chain->output, .alpha = b->chain->output_alpha};
    mgpu_nonlinearity f = b->chain->hidden;
    f.layer += (uint32_t)i;
    f.first_row += b->first_row;
    return f;
}

epilogue layer_epilogue(const band *b, int i) {
    const bool saves = saves_slopes(b->chain, i);
    return (epilogue){.bias = b->chain->weights + b->chain->layers[i].bias,
                      .pre_activation = by_outputs(b, i, saves ? b->dz[i] : NULL),
                      .saves_slope = saves,
                      .f = nonlinearity_of(b, i),
                      .to = by_outputs(b, i, b->y[i])};
}

/* What turns the gradient by y[i] into dz[i]. */
static epilogue undoing_epilogue(const band *b, int i) {
    const bool saves = saves_slopes(b->chain, i);
    const mgpu_matrix dz = by_outputs(b, i, b->dz[i]);
    epilogue e =
        gradient_epilogue(nonlinearity_of(b, i), saves ? dz : by_outputs(b, i, b->y[i]), dz);
    e.saves_slope = saves;
    return e;
}

void forward_layer(const band *b, int i) {
    const mgpu_chain_layer *l = &b->chain->layers[i];
    const gemm p = {.a = input_of(b, i),
                    .b = mgpu_rows_of(kernel_rows(l, b->chain->weights, (mgpu_range){0, l->in})),
                    .k = l->in,
                    .bf16 = b->bf16,
                    .result = layer_epilogue(b, i)};
    multiply_whole(&p, b->memory);
}

void fetch_targets(const band *b, const mgpu_train_batch *train_batch) {
    const mgpu_rows *targets = &train_batch->targets;
    for (int64_t r = b->first_row; r < b->first_row + b->rows; r++)
        __builtin_prefetch(element_at(&targets->source, source_row(targets, r), 0));
}

/* Where dz is taken by the slopes, the loss's gradient replaces y, whose padding is then zeros. */
mgpu_loss_sums score_band(const band *b, const mgpu_train_batch *train_batch, float *row_losses) {
    const int last = b->chain->depth - 1;
    const bool in_place = saves_slopes(b->chain, last);
    mgpu_loss_args loss = {.score = train_batch->score,
                           .terms = train_batch->terms,
                           .outputs = by_outputs(b, last, b->y[last]),
                           .targets = rows_from(train_batch->targets, b->first_row),
                           .gradient = by_outputs(b, last, in_place ? b->y[last] : b->dz[last]),
                           .gradient_scale = mgpu_train_batch_scale(train_batch),
                           .row_losses = row_losses};
    const mgpu_range rows = {0, b->rows}, padded = {0, loss.outputs.cols};
    loss.outputs.cols = loss.gradient.cols = b->chain->layers[last].out;
    if (loss.terms.row_weights)
        loss.terms.row_weights += b->first_row;
    const int64_t ld = loss.gradient.row_stride;
    if (!in_place)
        memset(b->dz[last], 0, (size_t)(b->rows * ld) * sizeof(float)); /* for the padding */
    const mgpu_loss_sums sums = score_rows(&loss, rows);
    if (b->chain->output != MGPU_ACTIVATION_NONE) {
        const epilogue e = undoing_epilogue(b, last);
        finish_block(&e, (terms){loss.gradient.data, ld, 1, 0}, rows, padded);
    }
    return sums;
}

void transpose_kernels(band *b, float *to) {
    for (int i = mgpu_chain_lowest_trained(b->chain) + 1; i < b->chain->depth; i++) {
        const mgpu_chain_layer *l = &b->chain->layers[i];
        const mgpu_range inputs = {0, l->in};
        const mgpu_rows w =
            mgpu_rows_of(mgpu_matrix_transposed(kernel_rows(l, b->chain->weights, inputs)));
        const int64_t ld = whole_lines(b->chain->layers[i - 1].ld);
        if (l->in < ld)
            memset(to, 0, (size_t)(l->out * ld) * sizeof(float));
        pack_block(&w, (mgpu_range){0, l->out}, inputs, (panels){to, ld, TILE_COLS});
        b->transposed[i] = to;
        to += l->out * ld;
    }
}

void backward_layer(const band *b, int i) {
    gemm p = {.a = mgpu_rows_of(by_outputs(b, i, b->dz[i])),
              .b = mgpu_rows_of(by_outputs(b, i - 1, b->transposed[i])),
              .k = b->chain->layers[i].out,
              .bf16 = b->bf16,
              .result = undoing_epilogue(b, i - 1)};
    p.b.source.rows = p.k;
    multiply_whole(&p, b->memory);
}

void kernel_gradient(const band *b, int i, mgpu_rows x, const epilogue *e) {
    const gemm p = {.a = x,
                    .b = mgpu_rows_of(by_outputs(b, i, b->dz[i])),
                    .a_transposed = true,
                    .k = b->rows,
                    .bf16 = b->bf16,
                    .result = *e};
    multiply_whole(&p, b->memory);
}

void bias_gradient(const band *b, int i, const epilogue *e) {
    const mgpu_matrix dz = by_outputs(b, i, b->dz[i]);
    for (int64_t col = 0; col < dz.cols; col += BLOCK_COLS) {
        const block part = {.cols = {col, min64(col + BLOCK_COLS, dz.cols)}, .depth = {0, b->rows}};
        sum_columns(&dz, &part, e, b->memory);
    }
}
