/* A run's validation set, and the rows that it leaves to train on. The test rows stay those of a
 * run without one: the validation rows come just before them, in the order that held them out. */
#ifndef MGPU_TOOLS_TRAIN_VALIDATION_SET_H
#define MGPU_TOOLS_TRAIN_VALIDATION_SET_H

#include "tools/datafiles/load.h"
#include "tools/mgpu_train/options.h"

/* Zeroed, it holds nothing. */
typedef struct validation_set {
    /* Views of the data, or of `own`. Without a validation set, the second is zeros. */
    mgpu_split training_rows, rows;
    mgpu_data own; /* its `test` is a file's rows, or a copy of random ones */
} validation_set;

static inline bool validation_set_exists(const validation_set *v) {
    return v->rows.inputs.rank > 0;
}

/* `data` was loaded by `request`, and must outlive the set. After a failure too, free it. */
mgpu_status validation_set_make(validation_set *v, const train_options *options,
                                mgpu_data_request request, const mgpu_data *data);
void validation_set_free(validation_set *v);

#endif
