/* The bounds of a model's inputs, in the tables of kernels/bounds.h. */
#ifndef MGPU_HOST_MODEL_BOUNDS_H
#define MGPU_HOST_MODEL_BOUNDS_H

#include "host/model/model_state.h"
#include "mgpu/bounds.h"

int64_t mgpu_bounds_bytes(const mgpu_model *model);

/* MGPU_ERROR_NOT_FOUND, with the remedy, if the model's are missing. */
mgpu_status mgpu_model_require_bounds(const mgpu_model *model);

/* An empty table in device memory. */
mgpu_status mgpu_bounds_reserve(const mgpu_model *model, uint64_t **table);

/* Widens such a table by the data set's rows. Collective as that is, and then covers all ranks. */
mgpu_status mgpu_bounds_of_dataset(const mgpu_model *model, const mgpu_dataset *dataset,
                                   uint64_t *table);

/* Widens one table in host memory by another. */
void mgpu_bounds_unite(uint64_t *keys, const uint64_t *more, int64_t inputs);

/* Widens the model's table by another in device memory. Waits. */
mgpu_status mgpu_model_widen_bounds(mgpu_model *model, const uint64_t *table);

/* A host copy of the model's table, from malloc. Waits. With a communicator it is collective, and
 * gives the union of the ranks' tables. After a failure too, `*keys` must be freed. */
mgpu_status mgpu_model_copy_bounds(const mgpu_model *model, mgpu_comm *comm, uint64_t **keys);

/* From a table in host memory, or with NULL to none. Waits. */
mgpu_status mgpu_model_replace_bounds(mgpu_model *model, const uint64_t *keys);

/* Both are collective. The first gives every rank the union of the tables, and the second gives it
 * rank 0's. A NULL communicator is one rank. */
mgpu_status mgpu_model_merge_bounds(mgpu_model *model, mgpu_comm *comm);
mgpu_status mgpu_model_broadcast_bounds(mgpu_model *model, mgpu_comm *comm);

#endif
