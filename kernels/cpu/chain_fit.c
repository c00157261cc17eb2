/* Which networks the chain operations take, and for which they beat going layer by layer. */
#include "kernels/cpu/chain_sizes.h"

enum {
    NARROW = 128,               /* a GEMM reads a kernel this wide where it lies */
    CACHED_FLOATS = 128 * 1024, /* weights that stay in a core's L2 cache, or nearly */
    TALL = 128 /* rows from which it pays for each thread to sum all the gradients of its own */
};

static bool is_small(const mgpu_chain *chain) {
    return widest_output(chain) <= NARROW && flat_floats(chain) <= CACHED_FLOATS;
}

static mgpu_chain_fit fit_forward(const mgpu_chain *chain) {
    if (2 * FORWARD_TILE_ROWS * widest_output(chain) > MGPU_CHAIN_FLOATS)
        return (mgpu_chain_fit){.why_not = "its layers do not fit in a core's cache"};
    return (mgpu_chain_fit){.preferred = is_small(chain)};
}

static mgpu_chain_fit fit_gradients(const mgpu_chain *chain, int64_t rows) {
    if (gradient_thread_floats(chain) > MGPU_CHAIN_FLOATS)
        return (mgpu_chain_fit){.why_not = "its layers do not fit in a core's cache"};
    const int64_t floats = gradient_splits(chain, rows) * flat_floats(chain);
    /* A wide first layer's gradient is too large to add to for every tile. */
    return (mgpu_chain_fit){.preferred =
                                is_small(chain) && rows >= TALL && input_slices(chain) == 1,
                            .scratch_bytes = floats * (int64_t)sizeof(float)};
}

/* The host looks up only every 100 steps, so a step must be short. */
static mgpu_chain_fit fit_train(const mgpu_chain *chain, int64_t rows) {
    enum { MOST_MULTIPLY_ADDS = 1 << 26 };
    if (transposed_floats(chain) > MGPU_CHAIN_FLOATS || flat_floats(chain) > 8 * CACHED_FLOATS)
        return (mgpu_chain_fit){.why_not = "the weights do not fit in the cores' caches"};
    if (rows > MOST_MULTIPLY_ADDS / max64(1, flat_floats(chain)))
        return (mgpu_chain_fit){.why_not = "a batch does not fit in the cores' caches"};
    const int64_t floats =
        mgpu_at_least_one(chain->members.count) * lay_out_training(chain, rows).end;
    const bool is_short = input_slices(chain) > 1 ? rows <= 2 * TALL : rows < TALL;
    return (mgpu_chain_fit){.preferred = is_small(chain) && is_short,
                            .scratch_bytes = floats * (int64_t)sizeof(float)};
}

mgpu_chain_fit mgpu_cpu_fit_chain(const mgpu_chain *chain, mgpu_chain_use use, int64_t max_rows) {
    if (use == MGPU_CHAIN_FORWARD)
        return fit_forward(chain);
    return use == MGPU_CHAIN_TRAIN ? fit_train(chain, max_rows) : fit_gradients(chain, max_rows);
}

/* Each tile reads all the weights, so they must stay in a cache. */
mgpu_chain_fit mgpu_cpu_fit_tiles(const mgpu_tile_program *program) {
    int64_t floats = tile_floats(program);
    if (program->precision == MGPU_PRECISION_BF16)
        floats += floats / 2 + paired_step_floats(program);
    if (floats > MGPU_THREAD_FLOATS)
        return (mgpu_chain_fit){.why_not = "its values do not fit in a core's cache"};
    return (mgpu_chain_fit){.preferred = program->member_floats <= 1 << 20};
}
