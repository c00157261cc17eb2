#include "tools/common/choices.h"

#include "host/data/load.h"
#include "mgpu/model.h"

const flag_choice task_choices[] = {
    {"classify", MGPU_TASK_CLASSIFY}, {"regress", MGPU_TASK_REGRESS}, {NULL, 0}};

const flag_choice activation_choices[] = {{"relu", MGPU_ACTIVATION_RELU},
                                          {"none", MGPU_ACTIVATION_NONE},
                                          {"linear", MGPU_ACTIVATION_NONE},
                                          {NULL, 0}};

const flag_choice loss_choices[] = {
    {"cross_ent", MGPU_LOSS_CROSS_ENTROPY}, {"mse", MGPU_LOSS_MSE}, {NULL, 0}};

const flag_choice precision_choices[] = {{"fp32", MGPU_PRECISION_FP32},
                                         {"tf32", MGPU_PRECISION_TF32},
                                         {"bf16", MGPU_PRECISION_BF16},
                                         {NULL, 0}};

const flag_choice executor_choices[] = {{"auto", MGPU_EXECUTOR_AUTO},
                                        {"layered", MGPU_EXECUTOR_LAYERED},
                                        {"fused", MGPU_EXECUTOR_FUSED},
                                        {"resident", MGPU_EXECUTOR_RESIDENT},
                                        {NULL, 0}};

mgpu_status pr_thresholds_check(const flag_value *thresholds) {
    MGPU_REQUIRE(thresholds->integer != 1,
                 "--pr-thresholds cannot be 1; a curve needs at least 2, and 0 is for no curves");
    return MGPU_OK;
}
