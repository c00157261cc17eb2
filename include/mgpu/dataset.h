/* A data set: rows of inputs with a target each, held where a device can read them.
 *
 *     mgpu_dataset *train_set;
 *     mgpu_dataset_create(device, inputs, labels, NULL, &train_set);
 *     mgpu_scores scores;
 *     mgpu_model_evaluate(model, train_set, MGPU_LOSS_CROSS_ENTROPY, &scores);
 *     mgpu_dataset_destroy(train_set);
 */
#ifndef MGPU_DATASET_H
#define MGPU_DATASET_H

#include "mgpu/comm.h"
#include "mgpu/matrix.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_dataset mgpu_dataset;

typedef struct mgpu_dataset_options {
    size_t size;
    /* Multiplies the inputs as they are read. 0: 1/255 for bytes, else 1; a model that has another
     * scale then refuses the data set. */
    float input_scale;
    int64_t sample_size; /* 0: every row. Else that many, drawn without replacement. */
    uint64_t seed;       /* 0; picks the sample */
    bool always_stream;  /* false: only if it does not fit under the device's cap */
    /* 1024: the most rows that are read at once, which sizes the buffers for streaming. For a
     * larger batch, a trainer reserves its own, and so does each evaluation. */
    int64_t batch_size;
    /* NULL. Else the data set is sharded over these ranks, and creating it, evaluating on it, and
     * creating and running a trainer on it are collective. See docs/clusters.md. */
    mgpu_comm *comm;
    /* false: each rank brings its own rows, any number or none, and a batch takes batch_size from
     * each. true: all hold the same rows, and each takes a shard of a batch of batch_size. */
    bool same_rows;
} mgpu_dataset_options;

MGPU_API void mgpu_dataset_options_init(mgpu_dataset_options *options, size_t size);

/* `inputs` is [rows, features], MGPU_F32, MGPU_F64 or MGPU_U8. `targets` is labels from 0, [rows,
 * 1] of MGPU_U8 or MGPU_I32, or values, [rows, outputs] of MGPU_F32 or MGPU_F64. Both take any
 * strides, and may be host or device memory. They must outlive the data set unchanged: what the
 * device can reach is used in place, and the rest is copied to it in its own type. Waits.
 *
 * Host arrays that do not fit are streamed instead, with the same results. If a later object needs
 * the memory, a device copy that no trainer uses is evicted and streamed too. */
MGPU_API mgpu_status mgpu_dataset_create(mgpu_device *device, mgpu_matrix inputs,
                                         mgpu_matrix targets, const mgpu_dataset_options *options,
                                         mgpu_dataset **dataset);
MGPU_API void mgpu_dataset_destroy(mgpu_dataset *dataset);

#ifdef __cplusplus
}
#endif
#endif
