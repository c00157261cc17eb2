/* One row through a layer or a whole network, as a simulation asks for from its innermost loop. A
 * GEMM's tile has too few sums in a row to hide the multiplier's latency, and setting one up takes
 * as long as the arithmetic. */
#include "kernels/cpu/gemm/one_row.h"

#include "kernels/cpu/chain_sizes.h"
#include "kernels/cpu/common/sources.h"
#include "kernels/cpu/gemm/tile.h"
#include "kernels/cpu/gemm/weight_rows.h"

enum { ROW_VECTORS = USE_NEON ? MOST_ROW_VECTORS : 8 };
_Static_assert(MGPU_CHAIN_FLOATS / 2 / FORWARD_TILE_ROWS <= MGPU_SHARED_FLOATS / 2,
               "the outputs of any chain that is accepted must fit");

#define EACH_VECTOR UNROLL for (int v = 0; v < ROW_VECTORS; v++) if (v < vectors)

INLINE void add_term(float x, const float *w, int vectors, int64_t last, bool is_shifted,
                     vec sums[ROW_VECTORS]) {
    vec b[MOST_ROW_VECTORS];
    load_weights(w, vectors, last, is_shifted, b);
    EACH_VECTOR sums[v] = multiply_add_scalar(x, b[v], sums[v]);
}

/* Unless `is_whole`, the last of the vectors may be a part of one. */
INLINE void multiply_columns(const row_pass *p, int64_t col, int vectors, bool is_whole) {
    const int64_t last = is_whole ? LANES : p->cols - col - (int64_t)(vectors - 1) * LANES;
    const int64_t ld = p->ld, step = p->x_step;
    const float *x = p->x, *w = p->w + col;
    float *y = p->y + col;
    vec sums[ROW_VECTORS];
    EACH_VECTOR sums[v] = splat(0.0f);
    int64_t left = p->depth;
    if (splits_lines(ld)) {
        if ((uintptr_t)w % sizeof(vec) != 0) {
            add_term(*x, w, vectors, last, false, sums);
            left--, x += step, w += ld;
        }
        for (; left >= 2; left -= 2, x += 2 * step, w += 2 * ld) {
            add_term(x[0], w, vectors, last, false, sums);
            add_term(x[step], w + ld, vectors, last, true, sums);
        }
    }
    for (; left > 0; left--, x += step, w += ld)
        add_term(*x, w, vectors, last, false, sums);
    EACH_VECTOR store(y + v * LANES, p->adds ? sums[v] + load(y + v * LANES) : sums[v]);
}

/* A sum waits for the one before it, so the groups of vectors are as few as can be, and even. NEON
 * has no masked load, so there a part of a vector goes alone. */
static void multiply_in_registers(const row_pass *p) {
    const int64_t most = p->cols > 128 ? min64(64 / LANES, ROW_VECTORS) : ROW_VECTORS;
    const int64_t vectors = USE_NEON ? p->cols / LANES : divide_up(p->cols, LANES);
    const int64_t groups = divide_up(vectors, most);
    for (int64_t group = 0; group < groups; group++) {
        const mgpu_range part =
            groups == 1 ? (mgpu_range){0, vectors} : part_of(vectors, 1, groups, group);
        UNROLL for (int count = 1; count <= ROW_VECTORS; count++) {
            if (length(part) == count)
                multiply_columns(p, part.begin * LANES, count, USE_NEON);
        }
    }
    if (USE_NEON && p->cols % LANES)
        multiply_columns(p, vectors * LANES, 1, false);
}

void multiply_row(const row_pass *p) {
    const bool is_wide = p->cols > BLOCK_COLS && p->cols <= ROW_BLOCK_COLS;
    (is_wide ? multiply_wide_row : multiply_in_registers)(p);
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
        for (int64_t pass = 0; pass < passes; pass++) {
            const mgpu_range depth =
                passes == 1 ? (mgpu_range){0, l->in} : part_of(l->in, 1, passes, pass);
            multiply_row(&(row_pass){.x = x + depth.begin,
                                     .x_step = 1,
                                     .w = chain->weights + l->kernel + depth.begin * l->ld,
                                     .ld = l->ld,
                                     .depth = length(depth),
                                     .cols = l->ld,
                                     .adds = pass > 0,
                                     .y = y});
        }
        finish_row(chain, i, y);
        float *spent = x;
        x = y;
        y = spent;
    }
    memcpy(args->outputs.data, x, (size_t)args->outputs.cols * sizeof *x);
}
