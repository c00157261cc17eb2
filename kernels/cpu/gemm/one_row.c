/* One row through a whole network, as a simulation asks for from its innermost loop. A GEMM's
 * tile has too few sums in a row to hide the multiplier's latency, and setting one up takes as long
 * as the arithmetic. */
#include "kernels/cpu/gemm/one_row.h"

#include "kernels/cpu/chain_sizes.h"
#include "kernels/cpu/common/sources.h"
#include "kernels/cpu/gemm/gemm.h"

enum { ROW_VECTORS = 8 };
_Static_assert(MGPU_CHAIN_FLOATS / 2 / FORWARD_TILE_ROWS <= MGPU_SHARED_FLOATS / 2,
               "the outputs of any chain that is accepted must fit");

#define EACH_VECTOR UNROLL for (int v = 0; v < ROW_VECTORS; v++) if (v < vectors)

/* y (+)= x w over one pass of terms, for that many vectors of `lanes` columns. */
INLINE void multiply_columns(const float *x, const float *w, int64_t ld, mgpu_range depth,
                             int vectors, int64_t lanes, float *y) {
    vec sums[ROW_VECTORS];
    EACH_VECTOR sums[v] = splat(0.0f);
    for (int64_t k = depth.begin; k < depth.end; k++) {
        EACH_VECTOR {
            sums[v] = multiply_add(splat(x[k]), load_first(w + k * ld + v * LANES, lanes), sums[v]);
        }
    }
    EACH_VECTOR store(y + v * LANES, depth.begin > 0 ? sums[v] + load(y + v * LANES) : sums[v]);
}

static void multiply_pass(const float *x, const float *w, int64_t ld, mgpu_range depth, float *y) {
    int64_t c = 0;
    for (; ld - c >= ROW_VECTORS * LANES; c += ROW_VECTORS * LANES)
        multiply_columns(x, w + c, ld, depth, ROW_VECTORS, LANES, y + c);
    for (; ld - c >= 4 * LANES; c += 4 * LANES)
        multiply_columns(x, w + c, ld, depth, 4, LANES, y + c);
    for (; ld - c >= 2 * LANES; c += 2 * LANES)
        multiply_columns(x, w + c, ld, depth, 2, LANES, y + c);
    for (; c < ld; c += LANES) /* a leading dimension is a multiple of 8 */
        multiply_columns(x, w + c, ld, depth, 1, LANES <= 8 ? LANES : ld - c, y + c);
}

static void finish_row(const mgpu_chain *chain, int i, float *y) {
    const mgpu_chain_layer *l = &chain->layers[i];
    const float *bias = chain->weights + l->bias;
    const bool is_last = i == chain->depth - 1;
    const mgpu_activation f = is_last ? chain->output : chain->hidden.activation;
    if (f != MGPU_ACTIVATION_NONE && f != MGPU_ACTIVATION_RELU) {
        const epilogue e = {
            .bias = bias,
            .f = {.activation = f, .alpha = is_last ? chain->output_alpha : chain->hidden.alpha},
            .to = mgpu_matrix_packed(y, MGPU_F32, 1, l->ld)};
        finish_block(&e, (terms){y, 0, 1, 0}, (mgpu_range){0, 1}, (mgpu_range){0, l->ld});
        return;
    }
    for (int64_t c = 0; c < l->ld; c += LANES) {
        const vec z = load(y + c) + load_first(bias + c, l->ld - c);
        store(y + c, f == MGPU_ACTIVATION_RELU ? relu(z) : z);
    }
}

void forward_one_row(mgpu_cpu *cpu, const mgpu_chain_forward_args *args) {
    const mgpu_chain *chain = &args->chain;
    const mgpu_matrix *source = &args->inputs.source;
    float *x = mgpu_team_shared_memory(cpu), *y = x + MGPU_SHARED_FLOATS / 2;
    const void *from = element_at(source, source_row(&args->inputs, 0), 0);
    for (int64_t c = 0, in = chain->layers[0].in; c < in; c += LANES)
        store(x + c, args->inputs.scale *
                         load_elements(from, source->type, source->col_stride, c, in - c));
    for (int i = 0; i < chain->depth; i++) {
        const mgpu_chain_layer *l = &chain->layers[i];
        const int64_t passes = divide_up(l->in, PASS_DEPTH);
        for (int64_t pass = 0; pass < passes; pass++)
            multiply_pass(x, chain->weights + l->kernel, l->ld,
                          passes == 1 ? (mgpu_range){0, l->in} : part_of(l->in, 1, passes, pass),
                          y);
        finish_row(chain, i, y);
        float *spent = x;
        x = y;
        y = spent;
    }
    memcpy(args->outputs.data, x, (size_t)args->outputs.cols * sizeof *x);
}
