/* How the chain operations cut their work and lay out their memory. The kernels and the rules in
 * chain_fit.c share it. All of it follows from the shapes, so bits are the same on any team. */
#ifndef MGPU_KERNELS_CPU_CHAIN_SIZES_H
#define MGPU_KERNELS_CPU_CHAIN_SIZES_H

#include "kernels/cpu/team.h"

enum {
    FORWARD_TILE_ROWS = 96,
    GRADIENT_TILE_ROWS = 64, /* a weight gradient sums over as many in one pass */
    MOST_SPLITS = 64
};

/* Rows of activations start on cache lines, and hold whole vectors of every instruction set. */
static inline int64_t whole_lines(int64_t floats) {
    return divide_up(floats, 16) * 16;
}

/* Of the flat buffers, as far as the chain uses them. */
static inline int64_t flat_floats(const mgpu_chain *chain) {
    int64_t end = 0;
    for (int i = 0; i < chain->depth; i++) {
        const mgpu_chain_layer *l = &chain->layers[i];
        end = max64(end, max64(l->kernel + (int64_t)l->in * l->ld, l->bias + l->ld));
    }
    return whole_lines(end);
}

static inline int64_t widest_output(const mgpu_chain *chain) {
    int64_t widest = 0;
    for (int i = 0; i < chain->depth; i++)
        widest = max64(widest, whole_lines(chain->layers[i].ld));
    return widest;
}

/* One row of every layer's output. */
static inline int64_t output_floats(const mgpu_chain *chain) {
    int64_t floats = 0;
    for (int i = 0; i < chain->depth; i++)
        floats += whole_lines(chain->layers[i].ld);
    return floats;
}

/* The backward pass reads each kernel but the first as [out, in]. */
static inline int64_t transposed_floats(const mgpu_chain *chain) {
    int64_t floats = 0;
    for (int i = 1; i < chain->depth; i++)
        floats += chain->layers[i].out * whole_lines(chain->layers[i - 1].ld);
    return floats;
}

/* Whether layer i's activation has slopes that its outputs do not give. */
static inline bool saves_slopes(const mgpu_chain *chain, int i) {
    return mgpu_gradient_needs_input(i < chain->depth - 1 ? chain->hidden.activation
                                                          : chain->output);
}

/* What chain_gradients keeps on a thread: the transposed kernels, and a tile's inputs, outputs,
 * saved slopes and loss gradient. */
static inline int64_t gradient_thread_floats(const mgpu_chain *chain) {
    const int64_t gradients = saves_slopes(chain, 0) ? output_floats(chain) : widest_output(chain);
    const int64_t row = whole_lines(chain->layers[0].in) + output_floats(chain) + gradients;
    return transposed_floats(chain) + GRADIENT_TILE_ROWS * row;
}

/* The parts of a batch that chain_gradients sums apart. More serve more threads, but each costs a
 * pass over the gradients, so they grow as the root of the rows. Never fewer for more rows. */
static inline int64_t gradient_splits(const mgpu_chain *chain, int64_t rows) {
    enum { MOST_FLOATS = 1 << 21 };
    const int64_t limit = min64(MOST_SPLITS, MOST_FLOATS / max64(1, flat_floats(chain)));
    int64_t splits = 1; /* a power of two, which divides evenly among most teams */
    while (2 * splits <= limit && 64 * splits * splits <= rows)
        splits *= 2;
    return splits;
}

/* The slices into which chain_train cuts the inputs: 1 unless the first layer is wide. */
static inline int64_t input_slices(const mgpu_chain *chain) {
    enum { LEAST_INPUTS = 128, MOST_SLICES = 16 };
    const int64_t least = max64(LEAST_INPUTS, chain->layers[0].out);
    int64_t slices = 1;
    while (2 * slices <= MOST_SLICES && 2 * slices * least <= chain->layers[0].in)
        slices *= 2;
    return slices;
}

/* Slices hold whole vectors where they can, and neighbouring ones add up to nearly equal shares. */
static inline mgpu_range input_slice(const mgpu_chain *chain, int64_t slices, int64_t slice) {
    const int64_t in = chain->layers[0].in, units = divide_up(in, 8);
    return (mgpu_range){units * slice / slices * 8, min64(units * (slice + 1) / slices * 8, in)};
}

/* Where things are in chain_train's scratch, in floats. The flat gradients come first. */
typedef struct train_layout {
    int64_t slices, slice_ld;
    int64_t inputs;       /* [slices, rows, slice_ld] */
    int64_t partial_sums; /* [slices, rows, the first layer's outputs] */
    int64_t outputs, dz;  /* each [rows, that layer's outputs] for one layer after another */
    int64_t row_losses;   /* [rows] */
    int64_t end;
} train_layout;

static inline train_layout lay_out_training(const mgpu_chain *chain, int64_t rows) {
    train_layout l = {.slices = input_slices(chain), .inputs = flat_floats(chain)};
    /* An odd number of lines, so that a column spreads over all of a cache's sets. */
    l.slice_ld = whole_lines(divide_up(chain->layers[0].in, l.slices)) | 16;
    l.partial_sums = l.inputs + l.slices * rows * l.slice_ld;
    l.outputs = l.partial_sums + l.slices * rows * whole_lines(chain->layers[0].ld);
    l.dz = l.outputs + rows * output_floats(chain);
    l.row_losses = l.dz + rows * output_floats(chain);
    l.end = l.row_losses + whole_lines(rows);
    return l;
}

/* ---- A tile program's memory on a thread ---- */

/* A tile has at most 48 rows. In bf16 the pairs of a step's inputs take half as much again. */
static inline int64_t tile_floats(const mgpu_tile_program *program) {
    return 48 * (int64_t)program->places;
}

/* Between rows of pairs of weights: an odd number of lines, which spread over a cache's sets. */
static inline int64_t paired_ld(int64_t cols) {
    return whole_lines(cols) | 16;
}

/* Enough for the pairs of any one step's weights. */
static inline int64_t paired_step_floats(const mgpu_tile_program *program) {
    return program->places / 2 * paired_ld(program->widest);
}

#endif
