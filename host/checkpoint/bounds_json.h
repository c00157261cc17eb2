/* The bounds of a model's inputs as a file has them: {"lowest": [...], "highest": [...]}, with null
 * for an input that has had no value. Being metadata, they travel with an export too. */
#ifndef MGPU_HOST_CHECKPOINT_BOUNDS_JSON_H
#define MGPU_HOST_CHECKPOINT_BOUNDS_JSON_H

#include "host/formats/json.h"
#include "host/formats/tensors.h"
#include "mgpu/model.h"

#define MGPU_BOUNDS_KEY "input_bounds"

/* `keys` is a table of kernels/bounds.h, in host memory. An empty one is left out, and so is one of
 * more than MGPU_MAX_BOUNDED_INPUTS. */
mgpu_status mgpu_bounds_add_table(const uint64_t *keys, int64_t inputs, mgpu_tensors *contents);

/* Adds the model's. Waits. With a communicator it is collective, and adds those of all the ranks.
 */
mgpu_status mgpu_bounds_add(const mgpu_model *model, mgpu_comm *comm, mgpu_tensors *contents);

/* Gives a table from malloc, or NULL if `json` is NULL. `path` is for messages. */
mgpu_status mgpu_bounds_read(const json_t *json, int64_t inputs, const char *path, uint64_t **keys);

/* Replaces the model's, by none if `json` is NULL. If they are damaged, it changes nothing. */
mgpu_status mgpu_bounds_restore(mgpu_model *model, const json_t *json, const char *path);

/* The same from a checkpoint. */
mgpu_status mgpu_bounds_restore_saved(mgpu_model *model, const mgpu_tensors *contents,
                                      const char *path);

#endif
