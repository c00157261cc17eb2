/* What the chain operations share: one thread taking some rows of a batch through a layer.
 *
 * GEMMs cover a layer's padding too, whose zeros make rows of whole vectors. */
#ifndef MGPU_KERNELS_CPU_FUSED_LAYERS_H
#define MGPU_KERNELS_CPU_FUSED_LAYERS_H

#include "kernels/cpu/chain_sizes.h"
#include "kernels/cpu/common/sources.h"
#include "kernels/cpu/gemm/gemm.h"

/* Rows [first_row, first_row + rows) of a batch. The arrays are indexed by layer. */
typedef struct band {
    const mgpu_chain *chain;
    const struct mgpu_bf16_kernels *bf16; /* as in a gemm */
    int64_t first_row, rows;
    mgpu_rows inputs;
    float *y[MGPU_MAX_CHAIN_DEPTH];  /* outputs, as by_outputs() describes them */
    float *dz[MGPU_MAX_CHAIN_DEPTH]; /* likewise: the gradients by x w + bias */
    float *transposed[MGPU_MAX_CHAIN_DEPTH];
    float *memory; /* the thread's own */
} band;

/* A row for each of the band's, and a column for each output of layer i. */
INLINE mgpu_matrix by_outputs(const band *b, int i, const float *data) {
    const int64_t ld = b->chain->layers[i].ld;
    return mgpu_matrix_strided(data, MGPU_F32, b->rows, ld, whole_lines(ld));
}

INLINE mgpu_rows input_of(const band *b, int i) {
    return i == 0 ? b->inputs : mgpu_rows_of(by_outputs(b, i - 1, b->y[i - 1]));
}

INLINE mgpu_rows rows_from(mgpu_rows x, int64_t row) {
    x.first.value += row;
    return x;
}

/* Some rows of a layer's kernel, or of its gradient. */
INLINE mgpu_matrix kernel_rows(const mgpu_chain_layer *l, const float *flat, mgpu_range rows) {
    return mgpu_matrix_packed(flat + l->kernel + rows.begin * l->ld, MGPU_F32, length(rows), l->ld);
}

/* Roughly what one GEMM with every layer takes. */
INLINE int64_t chain_cycles(const mgpu_chain *chain, int64_t rows) {
    return (rows + 4) * flat_floats(chain) / LANES / 2;
}

/* All of a GEMM, on this thread. */
#define multiply_whole SIMD_NAME(multiply_whole)
void multiply_whole(const gemm *p, float *memory);

/* What turns layer i's x w into y[i]. */
#define layer_epilogue SIMD_NAME(layer_epilogue)
epilogue layer_epilogue(const band *b, int i);

/* Sets y[i]. Where saves_slopes(), it leaves them in dz[i], unless that is NULL. */
#define forward_layer SIMD_NAME(forward_layer)
void forward_layer(const band *b, int i);

/* Asks for the targets, early enough that score_band() need not wait for them. */
#define fetch_targets SIMD_NAME(fetch_targets)
void fetch_targets(const band *b, const mgpu_train_batch *train_batch);

/* Sets the last layer's dz. `row_losses` is optional, and starts at the band's first row. */
#define score_band SIMD_NAME(score_band)
mgpu_loss_sums score_band(const band *b, const mgpu_train_batch *train_batch, float *row_losses);

/* Sets `transposed` for the layers above the lowest that is trained, in transposed_floats(). */
#define transpose_kernels SIMD_NAME(transpose_kernels)
void transpose_kernels(band *b, float *to);

/* Sets dz[i - 1] from dz[i]. It may be y[i - 1], unless saves_slopes(). */
#define backward_layer SIMD_NAME(backward_layer)
void backward_layer(const band *b, int i);

/* Hands x^T dz[i] to `e`, where x is the layer's input or some of its columns. */
#define kernel_gradient SIMD_NAME(kernel_gradient)
void kernel_gradient(const band *b, int i, mgpu_rows x, const epilogue *e);

/* Hands the sum of dz[i]'s rows to `e`. */
#define bias_gradient SIMD_NAME(bias_gradient)
void bias_gradient(const band *b, int i, const epilogue *e);

#endif
