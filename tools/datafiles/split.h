/* A training set or a test set in host memory: read, or mapped. */
#ifndef MGPU_TOOLS_DATAFILES_SPLIT_H
#define MGPU_TOOLS_DATAFILES_SPLIT_H

#include "host/formats/array.h"
#include "mgpu/dataset.h"

/* The first dimension counts rows. Inputs are U8, or finite F32 or F64. Targets are labels in
 * range, U8 or I32, or else finite F32 or F64 values. */
typedef struct mgpu_split {
    mgpu_array inputs, targets;
    /* Rows that are a test set, and so not in use. They stay in the arrays, which may be mapped:
     * they come last in the order from which a data set with the same seed draws its sample. */
    int64_t held_out;
    bool holds_out_last;  /* they are instead the last rows of the arrays, as a time series needs */
    int64_t first_row;    /* with that, the rows before this one are not in use either */
    mgpu_array jacobians; /* only while it is loaded, until they are joined to the targets */
    bool has_jacobians;   /* each row of targets goes on with its Jacobian, which may hold NaN */
} mgpu_split;

static inline int64_t mgpu_split_rows(const mgpu_split *split) {
    return split->inputs.shape[0] - split->held_out - split->first_row;
}

/* The targets a row, less any Jacobian. */
static inline int64_t mgpu_split_outputs(const mgpu_split *split) {
    return mgpu_array_columns(&split->targets) /
           (split->has_jacobians ? 1 + mgpu_array_columns(&split->inputs) : 1);
}

/* In their shapes. Rows of 784 may stand for 28 x 28, but 14 x 56 is another picture. */
bool mgpu_rows_are_alike(const mgpu_array *a, const mgpu_array *b);

/* Copies the rows whose mark is `wanted`, of which there is at least one. `what` is for messages.
 */
mgpu_status mgpu_rows_copy(const mgpu_array *all, const bool *marks, bool wanted, const char *what,
                           mgpu_array *copy);

/* Copies the first `count` of the rows that `all` holds out. After a failure too, `held` must be
 * freed. */
mgpu_status mgpu_split_copy_held_out(const mgpu_split *all, uint64_t seed, int64_t count,
                                     mgpu_split *held);

void mgpu_split_free(mgpu_split *split);

/* One of those arrays as [rows, everything else]. */
mgpu_matrix mgpu_data_matrix(const mgpu_array *array);

/* mgpu_dataset_create, for the rows in use; so the options' seed must be the one that held rows
 * out. The data set fails from then on if a mapped file changes. After a failure too, destroy what
 * `dataset` holds. */
mgpu_status mgpu_split_dataset(const mgpu_split *split, mgpu_device *device,
                               const mgpu_dataset_options *options, mgpu_dataset **dataset);

#endif
