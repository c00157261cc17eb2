/* Making a data set, and destroying it. */
#include <inttypes.h>
#include <stdlib.h>

#include "host/core/options.h"
#include "host/data/data_placement.h"
#include "host/data/shard.h"
#include "host/ops/checks.h"
#include "kernels/random.h"

static const mgpu_dataset_options defaults = {.size = sizeof defaults, .batch_size = 1024};

void mgpu_dataset_options_init(mgpu_dataset_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status check_arrays(mgpu_matrix *inputs, mgpu_matrix *targets,
                                const mgpu_dataset_options *o) {
    const int64_t sample_size = o->sample_size;
    const bool may_be_empty = o->comm && !o->same_rows;
    MGPU_TRY(mgpu_scale_check(o->input_scale));
    MGPU_TRY(mgpu_matrix_check("inputs", inputs, MGPU_ROLE_GIVEN));
    MGPU_TRY(mgpu_matrix_check("targets", targets, MGPU_ROLE_GIVEN_TARGETS));
    MGPU_REQUIRE(inputs->rows == targets->rows,
                 "the inputs have %" PRId64 " rows, but the targets have %" PRId64, inputs->rows,
                 targets->rows);
    MGPU_REQUIRE((inputs->rows > 0 || may_be_empty) && inputs->cols > 0 && targets->cols > 0,
                 "the data set is empty: it has %" PRId64 " rows of %" PRId64 " inputs and %" PRId64
                 " targets",
                 inputs->rows, inputs->cols, targets->cols);
    MGPU_REQUIRE(!mgpu_dtype_is_label(targets->type) || targets->cols == 1,
                 "the labels have %" PRId64 " columns, but need 1: a class number a row",
                 targets->cols);
    MGPU_REQUIRE(sample_size >= 0 && sample_size <= inputs->rows,
                 "cannot draw a sample of %" PRId64 " rows from the %" PRId64
                 " there are (sample_size)",
                 sample_size, inputs->rows);
    return MGPU_OK;
}

static mgpu_status find_top_label(mgpu_dataset *d, mgpu_matrix labels) {
    for (int64_t row = 0; row < labels.rows; row++) {
        const int64_t label = mgpu_label_of(labels, row);
        if (label < 0)
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "row %" PRId64 " has the label %" PRId64 ", but classes count from 0",
                             row, label);
        if (label > d->top_label) {
            d->top_label = label;
            d->top_label_row = row;
        }
    }
    return MGPU_OK;
}

/* For the operations that take labels as a plain matrix, with no index. */
static mgpu_status sample_labels(mgpu_dataset *d, mgpu_matrix labels, uint64_t key) {
    const int64_t bytes = d->rows * (int64_t)sizeof(int32_t);
    MGPU_TRY(mgpu_device_reserve(d->device, "the samples", bytes, &d->label_copy));
    int32_t *sampled = malloc((size_t)bytes);
    if (!sampled)
        return MGPU_OUT_OF_MEMORY("the labels");
    for (int64_t i = 0; i < d->rows; i++)
        sampled[i] = mgpu_label_of(labels, mgpu_permute(i, labels.rows, key));
    const mgpu_status status = mgpu_device_copy(d->device, d->label_copy, sampled, bytes);
    free(sampled);
    return status;
}

/* The labels may be in device memory, so they are read through a copy. */
static mgpu_status scan_labels(mgpu_dataset *d, mgpu_matrix labels, uint64_t sample_key) {
    const int64_t bytes = mgpu_matrix_span(labels);
    mgpu_matrix copy = labels;
    copy.data = malloc((size_t)bytes);
    if (!copy.data)
        return MGPU_OUT_OF_MEMORY("the labels");
    mgpu_status status = mgpu_device_copy(d->device, copy.data, labels.data, bytes);
    if (status == MGPU_OK)
        status = find_top_label(d, copy);
    if (status == MGPU_OK && d->sample)
        status = sample_labels(d, copy, sample_key);
    free(copy.data);
    return status;
}

static mgpu_status fill(mgpu_dataset *d, const mgpu_dataset_options *options) {
    const mgpu_matrix targets = d->targets;
    MGPU_TRY(mgpu_data_placement_init(d, options));
    if (mgpu_dtype_is_label(targets.type) && d->rows > 0)
        MGPU_TRY(scan_labels(d, targets, d->sample_key));
    return mgpu_device_synchronize(d->device);
}

/* After a failure too, a data set that it has made must be destroyed. */
static mgpu_status make(mgpu_device *device, mgpu_matrix inputs, mgpu_matrix targets,
                        const mgpu_dataset_options *o, mgpu_dataset **dataset) {
    MGPU_TRY(check_arrays(&inputs, &targets, o));
    mgpu_dataset *d = *dataset = malloc(sizeof *d);
    if (!d)
        return MGPU_OUT_OF_MEMORY("a data set");
    *d = (mgpu_dataset){.device = device,
                        .inputs = inputs,
                        .targets = targets,
                        .input_scale = mgpu_scale_or_usual(o->input_scale, inputs.type),
                        .scale_is_given = o->input_scale != 0,
                        .rows = o->sample_size > 0 ? o->sample_size : inputs.rows,
                        .sample_key = mgpu_dataset_sample_key(o->seed),
                        .same_rows = o->same_rows};
    return fill(d, o);
}

mgpu_status mgpu_dataset_create(mgpu_device *device, mgpu_matrix inputs, mgpu_matrix targets,
                                const mgpu_dataset_options *options, mgpu_dataset **dataset) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(dataset);
    mgpu_dataset_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_dataset_options"));
    mgpu_dataset *d = NULL;
    mgpu_status status = make(device, inputs, targets, &o, &d);
    if (o.comm)
        status = mgpu_shard_init(d, o.comm, status);
    if (status == MGPU_OK)
        *dataset = d;
    else
        mgpu_dataset_destroy(d);
    return status;
}

void mgpu_dataset_destroy(mgpu_dataset *dataset) {
    if (!dataset)
        return;
    mgpu_data_placement_release(dataset);
    free(dataset->rank_rows);
    free(dataset);
}
