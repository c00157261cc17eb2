#include "host/model/bounds.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/sizes.h"
#include "host/data/batch_reader.h"
#include "host/data/data_placement.h"
#include "kernels/bound_values.h"

static int64_t key_count(const mgpu_model *model) {
    return 2 * model->network.inputs;
}

int64_t mgpu_bounds_bytes(const mgpu_model *model) {
    return key_count(model) * (int64_t)sizeof(uint64_t);
}

mgpu_status mgpu_bounds_reserve(const mgpu_model *model, uint64_t **table) {
    void *memory;
    MGPU_TRY(mgpu_device_reserve_zeros(model->device, "the inputs' bounds",
                                       mgpu_bounds_bytes(model), &memory));
    *table = memory;
    return MGPU_OK;
}

/* ---- Through the host ---- */

static void keep_larger(void *total, const void *item) {
    if (*(const uint64_t *)item > *(uint64_t *)total)
        *(uint64_t *)total = *(const uint64_t *)item;
}

void mgpu_bounds_unite(uint64_t *keys, const uint64_t *more, int64_t inputs) {
    for (int64_t i = 0; i < 2 * inputs; i++)
        keep_larger(keys + i, more + i);
}

static mgpu_status copy_table(const mgpu_model *model, const uint64_t *table, mgpu_comm *comm,
                              uint64_t **keys) {
    const int64_t bytes = mgpu_bounds_bytes(model);
    const mgpu_status status = (*keys = malloc((size_t)bytes))
                                   ? mgpu_device_copy(model->device, *keys, table, bytes)
                                   : MGPU_OUT_OF_MEMORY("the inputs' bounds");
    MGPU_TRY(mgpu_comm_agree(comm, status, NULL, 0));
    MGPU_TRY(status);
    return mgpu_comm_combine(comm, *keys, key_count(model), sizeof **keys, keep_larger);
}

mgpu_status mgpu_model_copy_bounds(const mgpu_model *model, mgpu_comm *comm, uint64_t **keys) {
    return copy_table(model, model->owner->bounds.table, comm, keys);
}

static mgpu_status merge_table(const mgpu_model *model, uint64_t *table, mgpu_comm *comm) {
    if (!comm)
        return MGPU_OK;
    uint64_t *keys;
    mgpu_status status = copy_table(model, table, comm, &keys);
    if (status == MGPU_OK)
        status = mgpu_device_copy(model->device, table, keys, mgpu_bounds_bytes(model));
    free(keys);
    return status;
}

mgpu_status mgpu_model_merge_bounds(mgpu_model *model, mgpu_comm *comm) {
    return merge_table(model, model->bounds.table, comm);
}

mgpu_status mgpu_model_broadcast_bounds(mgpu_model *model, mgpu_comm *comm) {
    mgpu_input_bounds *bounds = &model->bounds;
    MGPU_TRY(mgpu_comm_combine(comm, &bounds->are_missing, 1, sizeof bounds->are_missing, NULL));
    return comm ? mgpu_comm_broadcast(comm, bounds->table, mgpu_bounds_bytes(model)) : MGPU_OK;
}

mgpu_status mgpu_model_widen_bounds(mgpu_model *model, const uint64_t *table) {
    uint64_t *keys, *more = NULL;
    mgpu_status status = mgpu_model_copy_bounds(model, NULL, &keys);
    if (status == MGPU_OK)
        status = copy_table(model, table, NULL, &more);
    if (status == MGPU_OK) {
        mgpu_bounds_unite(keys, more, model->network.inputs);
        status = mgpu_model_replace_bounds(model, keys);
    }
    free(more);
    free(keys);
    return status;
}

mgpu_status mgpu_model_replace_bounds(mgpu_model *model, const uint64_t *keys) {
    mgpu_device *device = model->device;
    mgpu_input_bounds *bounds = &model->owner->bounds;
    bounds->are_missing = !keys;
    bounds->are_replaced = true;
    if (keys)
        return mgpu_device_copy(device, bounds->table, keys, mgpu_bounds_bytes(model));
    MGPU_TRY(device->backend->clear(device, bounds->table, mgpu_bounds_bytes(model)));
    return mgpu_device_synchronize(device);
}

/* ---- A data set ---- */

/* Ranks that hold the same rows divide them. */
static mgpu_status scan_rows(mgpu_batch_reader *reader, uint64_t *table) {
    const mgpu_dataset *d = reader->dataset;
    const mgpu_comm *sharers = d->same_rows ? d->comm : NULL;
    const int64_t share = mgpu_ceil_div(d->rows, mgpu_comm_size(sharers));
    const int64_t begin = share * mgpu_comm_rank(sharers), end = mgpu_min(begin + share, d->rows);
    mgpu_widen_bounds_args args = {.table = table};
    for (int64_t first = begin; first < end; first += args.rows) {
        MGPU_TRY(mgpu_batch_reader_reach(reader, 0, first, end - first, &args.rows));
        const mgpu_counter position = {mgpu_batch_reader_position(reader, first), NULL};
        args.x = mgpu_batch_reader_batch(reader, position, args.rows).inputs;
        MGPU_TRY(d->device->backend->widen_bounds(d->device, &args));
    }
    return mgpu_data_placement_check(d);
}

mgpu_status mgpu_bounds_of_dataset(const mgpu_model *model, const mgpu_dataset *dataset,
                                   uint64_t *table) {
    mgpu_batch_reader reader;
    mgpu_status status =
        mgpu_batch_reader_init(&reader, dataset, (mgpu_batch_reader_options){.batch_size = 1});
    if (status == MGPU_OK && !mgpu_is_dry_run(model->device))
        status = scan_rows(&reader, table);
    mgpu_batch_reader_release(&reader);
    MGPU_TRY(mgpu_comm_agree(dataset->comm, status, NULL, 0));
    return mgpu_is_dry_run(model->device) ? MGPU_OK : merge_table(model, table, dataset->comm);
}

/* ---- The caller's values ---- */

mgpu_status mgpu_model_require_bounds(const mgpu_model *model) {
    if (!model->owner->bounds.are_missing)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "the model has no bounds of its inputs, as its weights come from a file "
                     "without any, such as another framework's or release 0.1's; train it further "
                     "on its data, or give them (mgpu_model_write_bounds)");
}

static mgpu_status check_count(const mgpu_model *model, int64_t count) {
    MGPU_REQUIRE(count > 0 && count == model->network.inputs,
                 "the model has %" PRId64 " inputs, not %" PRId64 "; give that as count",
                 model->network.inputs, count);
    return MGPU_OK;
}

mgpu_status mgpu_model_read_bounds(mgpu_model *model, double *lowest, double *highest,
                                   int64_t count) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(lowest);
    MGPU_REQUIRE_POINTER(highest);
    MGPU_TRY(check_count(model, count));
    MGPU_TRY(mgpu_model_require_bounds(model));
    uint64_t *keys;
    const mgpu_status status = mgpu_model_copy_bounds(model, NULL, &keys);
    for (int64_t col = 0; status == MGPU_OK && col < count; col++) {
        lowest[col] = 0 - mgpu_bound_of_key(keys[col]);
        highest[col] = mgpu_bound_of_key(keys[count + col]);
    }
    free(keys);
    return status;
}

mgpu_status mgpu_model_write_bounds(mgpu_model *model, const double *lowest, const double *highest,
                                    int64_t count) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(lowest);
    MGPU_REQUIRE_POINTER(highest);
    MGPU_TRY(check_count(model, count));
    for (int64_t col = 0; col < count; col++)
        MGPU_REQUIRE(isfinite(lowest[col]) && isfinite(highest[col]) && lowest[col] <= highest[col],
                     "input %" PRId64 " (from 0) would run from %g to %g; both bounds must be "
                     "finite, and the first no larger",
                     col, lowest[col], highest[col]);
    uint64_t *keys = malloc((size_t)mgpu_bounds_bytes(model));
    if (!keys)
        return MGPU_OUT_OF_MEMORY("the inputs' bounds");
    for (int64_t col = 0; col < count; col++) {
        keys[col] = mgpu_bound_key(-lowest[col]);
        keys[count + col] = mgpu_bound_key(highest[col]);
    }
    const mgpu_status status = mgpu_model_replace_bounds(model, keys);
    free(keys);
    return status;
}
