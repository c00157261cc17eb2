#include "tools/common/choices.h"

#include <inttypes.h>

#include "mgpu/model.h"

const flag_choice task_choices[] = {
    {"classify", MGPU_TASK_CLASSIFY}, {"regress", MGPU_TASK_REGRESS}, {NULL, 0}};

const flag_choice activation_choices[] = {{"relu", MGPU_ACTIVATION_RELU},
                                          {"leaky_relu", MGPU_ACTIVATION_LEAKY_RELU},
                                          {"gelu", MGPU_ACTIVATION_GELU},
                                          {"silu", MGPU_ACTIVATION_SILU},
                                          {"tanh", MGPU_ACTIVATION_TANH},
                                          {"sigmoid", MGPU_ACTIVATION_SIGMOID},
                                          {"elu", MGPU_ACTIVATION_ELU},
                                          {"celu", MGPU_ACTIVATION_CELU},
                                          {"selu", MGPU_ACTIVATION_SELU},
                                          {"softplus", MGPU_ACTIVATION_SOFTPLUS},
                                          {"softsign", MGPU_ACTIVATION_SOFTSIGN},
                                          {"gelu_tanh", MGPU_ACTIVATION_GELU_TANH},
                                          {"sin", MGPU_ACTIVATION_SIN},
                                          {"mish", MGPU_ACTIVATION_MISH},
                                          {"none", MGPU_ACTIVATION_NONE},
                                          {"linear", MGPU_ACTIVATION_NONE},
                                          {NULL, 0}};

const flag_choice loss_choices[] = {{"cross_ent", MGPU_LOSS_CROSS_ENTROPY},
                                    {"mse", MGPU_LOSS_MSE},
                                    {"l1", MGPU_LOSS_L1},
                                    {"huber", MGPU_LOSS_HUBER},
                                    {"sigmoid_cross_ent", MGPU_LOSS_SIGMOID_CROSS_ENTROPY},
                                    {NULL, 0}};

const flag_choice precision_choices[] = {{"fp32", MGPU_PRECISION_FP32},
                                         {"tf32", MGPU_PRECISION_TF32},
                                         {"bf16", MGPU_PRECISION_BF16},
                                         {NULL, 0}};

const flag_choice executor_choices[] = {{"auto", MGPU_EXECUTOR_AUTO},
                                        {"layered", MGPU_EXECUTOR_LAYERED},
                                        {"fused", MGPU_EXECUTOR_FUSED},
                                        {"resident", MGPU_EXECUTOR_RESIDENT},
                                        {NULL, 0}};

void loss_shapes_request(const flag_value *loss, mgpu_data_request *request) {
    if (!loss->set)
        return;
    request->binary = loss->integer == MGPU_LOSS_SIGMOID_CROSS_ENTROPY;
    const bool regresses = loss->integer == MGPU_LOSS_L1 || loss->integer == MGPU_LOSS_HUBER;
    if (regresses && request->task == MGPU_TASK_FROM_TARGETS)
        request->task = MGPU_TASK_REGRESS;
}

mgpu_status loss_for_task(const flag_value *loss, mgpu_task task, mgpu_loss_kind *kind) {
    const bool regress = task == MGPU_TASK_REGRESS;
    *kind = loss->set ? (mgpu_loss_kind)loss->integer
            : regress ? MGPU_LOSS_MSE
                      : MGPU_LOSS_CROSS_ENTROPY;
    MGPU_REQUIRE(!regress || *kind != MGPU_LOSS_CROSS_ENTROPY,
                 "--loss %s needs classes, but the task is to regress; use --loss mse, or --task "
                 "classify if the targets are class numbers",
                 loss->text);
    MGPU_REQUIRE(regress || (*kind != MGPU_LOSS_L1 && *kind != MGPU_LOSS_HUBER),
                 "--loss %s needs values, but the task is to classify; use --loss cross_ent, or "
                 "--task regress",
                 loss->text);
    if (!regress && *kind == MGPU_LOSS_MSE)
        *kind = MGPU_LOSS_SOFTMAX_MSE;
    return MGPU_OK;
}

mgpu_status sample_size_check(const char *which, const flag_value *size, int64_t rows) {
    MGPU_REQUIRE(size->integer <= rows,
                 "--%s-sample-size cannot be %s; there are only %" PRId64 " rows to draw from",
                 which, size->text, rows);
    return MGPU_OK;
}

mgpu_status pr_thresholds_check(const flag_value *thresholds) {
    MGPU_REQUIRE(thresholds->integer != 1,
                 "--pr-thresholds cannot be 1; a curve needs at least 2, and 0 is for no curves");
    return MGPU_OK;
}
