#include "host/checkpoint/bounds_json.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/model/bounds.h"
#include "kernels/bound_values.h"

static json_t *list_of(const uint64_t *keys, int64_t count, bool negated) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) {
        const double value = mgpu_bound_of_key(keys[i]);
        if (json_array_append_new(list, mgpu_json_number(negated ? 0 - value : value)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

mgpu_status mgpu_bounds_add_table(const uint64_t *keys, int64_t inputs, mgpu_tensors *contents) {
    bool is_empty = true;
    for (int64_t col = 0; col < inputs; col++)
        is_empty &= keys[col] == 0;
    if (is_empty || inputs > MGPU_MAX_BOUNDED_INPUTS)
        return MGPU_OK;
    return mgpu_checkpoint_set_json(contents, MGPU_BOUNDS_KEY,
                                    json_pack("{s:o, s:o}", "lowest", list_of(keys, inputs, true),
                                              "highest", list_of(keys + inputs, inputs, false)));
}

mgpu_status mgpu_bounds_add(const mgpu_model *model, mgpu_comm *comm, mgpu_tensors *contents) {
    uint64_t *keys;
    mgpu_status status = mgpu_model_copy_bounds(model, comm, &keys);
    if (status == MGPU_OK)
        status = mgpu_bounds_add_table(keys, model->network.inputs, contents);
    free(keys);
    return status;
}

static bool read_keys(const json_t *lowest, const json_t *highest, size_t inputs, uint64_t *keys) {
    for (size_t col = 0; col < inputs; col++) {
        const json_t *low = json_array_get(lowest, col), *high = json_array_get(highest, col);
        if (json_is_null(low) && json_is_null(high))
            continue;
        if (!json_is_number(low) || !json_is_number(high) ||
            json_number_value(low) > json_number_value(high))
            return false;
        keys[col] = mgpu_bound_key(-json_number_value(low));
        keys[inputs + col] = mgpu_bound_key(json_number_value(high));
    }
    return true;
}

mgpu_status mgpu_bounds_read(const json_t *json, int64_t inputs, const char *path,
                             uint64_t **keys) {
    *keys = NULL;
    if (!json)
        return MGPU_OK;
    const json_t *lowest = json_object_get(json, "lowest"),
                 *highest = json_object_get(json, "highest");
    const size_t count = (size_t)inputs;
    const bool fits = json_array_size(lowest) == count && json_array_size(highest) == count;
    if (fits && !(*keys = calloc(2 * count + 1, sizeof **keys)))
        return MGPU_OUT_OF_MEMORY("the inputs' bounds");
    if (fits && read_keys(lowest, highest, count, *keys))
        return MGPU_OK;
    free(*keys);
    *keys = NULL;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "the " MGPU_BOUNDS_KEY " of %s are not a lowest and a highest value for each "
                     "of its %" PRId64 " inputs; use an earlier checkpoint, or export it again",
                     path, inputs);
}

mgpu_status mgpu_bounds_restore(mgpu_model *model, const json_t *json, const char *path) {
    uint64_t *keys;
    MGPU_TRY(mgpu_bounds_read(json, model->network.inputs, path, &keys));
    const mgpu_status status = mgpu_model_replace_bounds(model, keys);
    free(keys);
    return status;
}

mgpu_status mgpu_bounds_restore_saved(mgpu_model *model, const mgpu_tensors *contents,
                                      const char *path) {
    json_t *json = mgpu_checkpoint_json(contents, MGPU_BOUNDS_KEY);
    const mgpu_status status = mgpu_bounds_restore(model, json, path);
    json_decref(json);
    return status;
}
