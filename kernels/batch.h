/* How kernels find a batch's rows, and numbers that advance on the device. */
#ifndef MGPU_KERNELS_BATCH_H
#define MGPU_KERNELS_BATCH_H

#include "mgpu/ops.h"

/* For the small functions that both back ends and the host share. */
#ifdef __CUDACC__
#define MGPU_INLINE static __host__ __device__ __forceinline__
#else
#define MGPU_INLINE static inline
#endif

/* A number that may advance on the device, so that a replayed graph sees its current value. */
typedef struct mgpu_counter {
    int64_t value;
    const int64_t *offset; /* optional */
} mgpu_counter;

MGPU_INLINE int64_t mgpu_counter_read(mgpu_counter counter) {
    return counter.value + (counter.offset ? *counter.offset : 0);
}

/* An ensemble's members, whose parts of a flat buffer start `floats` apart. All zeros is a single
 * network. */
typedef struct mgpu_members {
    int count;
    int64_t floats;
} mgpu_members;

MGPU_INLINE int mgpu_at_least_one(int members) {
    return members > 1 ? members : 1;
}

/* For its initial weights and its dropout. Ensembles of neighbouring seeds share no member. */
MGPU_INLINE uint64_t mgpu_member_seed(uint64_t seed, int member) {
    return seed + (uint64_t)member * (UINT64_C(1) << 32);
}

/* A batch that is read straight from where its rows are stored. With p = first + r, row r is
 * scale * source[index ? index[p] : p]. The operation's other arguments give the row count. */
typedef struct mgpu_rows {
    mgpu_matrix source;   /* any strides */
    const int64_t *index; /* optional */
    mgpu_counter first;
    float scale; /* not applied to targets */
} mgpu_rows;

/* The rows of a matrix, as they are. */
MGPU_INLINE mgpu_rows mgpu_rows_of(mgpu_matrix matrix) {
    mgpu_rows rows = {matrix, NULL, {0, NULL}, 1.0f};
    return rows;
}

#endif
