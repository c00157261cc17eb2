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

mgpu_status pr_thresholds_check(const flag_value *thresholds);

#endif
