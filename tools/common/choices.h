/* The values of the options that several programs take. */
#ifndef MGPU_TOOLS_COMMON_CHOICES_H
#define MGPU_TOOLS_COMMON_CHOICES_H

#include "mgpu/statistics.h"
#include "tools/common/flags.h"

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

mgpu_status pr_thresholds_check(const flag_value *thresholds);

#endif
