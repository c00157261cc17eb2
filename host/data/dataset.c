#include "host/data/dataset.h"

#include <inttypes.h>

#include "host/ops/checks.h"
#include "kernels/random.h"

uint64_t mgpu_dataset_sample_key(uint64_t seed) {
    return mgpu_order_key(seed, -1);
}

mgpu_status mgpu_dataset_check_inputs(const mgpu_dataset *dataset, const mgpu_device *device,
                                      int64_t inputs) {
    MGPU_REQUIRE(dataset->device == device,
                 "the data set and the model were made on different device handles (%s and %s)",
                 dataset->device->info.name, device->info.name);
    MGPU_REQUIRE(dataset->inputs.cols == inputs,
                 "the data set has %" PRId64 " features a row, but the model takes %" PRId64,
                 dataset->inputs.cols, inputs);
    return MGPU_OK;
}

mgpu_status mgpu_dataset_check_fit(const mgpu_dataset *dataset, const mgpu_device *device,
                                   int64_t inputs, int64_t outputs, mgpu_loss_kind loss) {
    MGPU_TRY(mgpu_dataset_check_inputs(dataset, device, inputs));
    MGPU_TRY(mgpu_loss_kind_check(loss));
    MGPU_TRY(mgpu_targets_check((mgpu_row_score)loss, dataset->targets, outputs));
    if (dataset->top_label >= outputs)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "row %" PRId64 " has the label %" PRId64
                         ", but the model's classes are 0 to %" PRId64,
                         dataset->top_label_row, dataset->top_label, outputs - 1);
    return MGPU_OK;
}
