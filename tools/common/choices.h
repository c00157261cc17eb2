/* The values of the options that several programs take. */
#ifndef MGPU_TOOLS_COMMON_CHOICES_H
#define MGPU_TOOLS_COMMON_CHOICES_H

#include "mgpu/ops.h"
#include "mgpu/statistics.h"
#include "tools/common/flags.h"
#include "tools/datafiles/load.h"

extern const flag_choice task_choices[], activation_choices[], loss_choices[], precision_choices[],
    executor_choices[];

#define PR_THRESHOLDS_OF(values)                                                                   \
    FLAG_OF(values, INTEGER, pr_thresholds, "N",                                                   \
            "of each class's precision-recall curve; 0: no curves", .fallback = "127",             \
            .synonym = "num-thresholds", .max = MGPU_MAX_BUCKETS)

#define MEMORY_FLAGS_OF(values)                                                                    \
    FLAG_OF(values, REAL, memory_fraction, "X", "of each GPU's total memory, at most",             \
            .fallback = "0.95", .synonym = "per-process-gpu-memory-fraction", .above_min = true,   \
            .max = 1),                                                                             \
        FLAG_OF(values, SIZE, memory_limit, "SIZE",                                                \
                "of each device's memory, at most, as in 512M or 8G (none)"),                      \
        FLAG_OF(values, SWITCH, no_memory_growth, NULL, "take all of that at the start")

/* What a --loss, if it is set, says about the targets. */
void loss_shapes_request(const flag_value *loss, mgpu_data_request *request);

/* What it means for the task; if it is not set, the usual one. */
mgpu_status loss_for_task(const flag_value *loss, mgpu_task task, mgpu_loss_kind *kind);

/* `which` is "train" or "test". */
mgpu_status sample_size_check(const char *which, const flag_value *size, int64_t rows);

mgpu_status pr_thresholds_check(const flag_value *thresholds);

#endif
