/* What happens to a sum on its way to memory. The GEMMs and the activations share it. */
#ifndef MGPU_KERNELS_CPU_ELEMENTWISE_EPILOGUE_H
#define MGPU_KERNELS_CPU_ELEMENTWISE_EPILOGUE_H

#include "kernels/cpu/common/kernels.h"

/* In the order in which they apply. With only `to` set, the sums are stored as they are. */
typedef struct epilogue {
    const float *bias;
    mgpu_matrix pre_activation;
    mgpu_nonlinearity f;
    mgpu_matrix gate; /* if present, what was saved for f's gradient: apply that, and not f */
    /* For an activation that needs its input: `pre_activation` receives the slope, which comes
     * almost free with the value, and `gate` holds that. */
    bool saves_slope;
    bool accumulate;
    mgpu_finite_check finite_check;
    mgpu_matrix to;
} epilogue;

/* A block of sums, each the total of `count` terms that lie `stride` floats apart. */
typedef struct terms {
    const float *first; /* of the block's first row and column */
    int64_t ld, count, stride;
} terms;

/* Finishes a block of e->to. Its first column is a multiple of 4. */
#define finish_block SIMD_NAME(finish_block)
void finish_block(const epilogue *e, terms sums, mgpu_range rows, mgpu_range cols);

/* Finishes all of e->to, on as many threads as pay. */
#define finish_all SIMD_NAME(finish_all)
void finish_all(mgpu_cpu *cpu, const epilogue *e, terms sums);

/* The gradient of `f`. `to` may be `saved`. Dropout alone is its own gradient. */
INLINE epilogue gradient_epilogue(mgpu_nonlinearity f, mgpu_matrix saved, mgpu_matrix to) {
    const bool gated = f.activation != MGPU_ACTIVATION_NONE;
    return (epilogue){.f = f, .gate = gated ? saved : (mgpu_matrix){0}, .to = to};
}

/* Applies the gradient of `f`, which has no dropout, to these rows of dx. */
INLINE void undo_in_place(mgpu_nonlinearity f, mgpu_matrix saved, mgpu_matrix dx, mgpu_range rows) {
    const epilogue e = gradient_epilogue(f, saved, dx);
    if (e.gate.data)
        finish_block(&e, (terms){row_of(&dx, rows.begin), dx.row_stride, 1, 0}, rows,
                     (mgpu_range){0, dx.cols});
}

INLINE vec relu_gradient(vec v, vec saved) {
    return keep(saved > 0.0f, v);
}

INLINE ivec out_of_bounds(vec v, float limit) {
    return ~(magnitude(v) <= limit);
}

INLINE void flag_non_finite(mgpu_finite_check finite_check, ivec out_of_bounds) {
    if (finite_check.flag && lane_bits(out_of_bounds))
        __atomic_store_n(finite_check.flag, 1, __ATOMIC_RELAXED);
}

#endif
