#include "host/ops/names.h"

/* These names are part of the file format. A switch, so that the compiler notices a new value. */
const char *mgpu_activation_name(mgpu_activation activation) {
    switch (activation) {
    case MGPU_ACTIVATION_NONE:
        return "none";
    case MGPU_ACTIVATION_RELU:
        return "relu";
    case MGPU_ACTIVATION_TANH:
        return "tanh";
    case MGPU_ACTIVATION_SIGMOID:
        return "sigmoid";
    case MGPU_ACTIVATION_GELU:
        return "gelu";
    case MGPU_ACTIVATION_SILU:
        return "silu";
    case MGPU_ACTIVATION_LEAKY_RELU:
        return "leaky_relu";
    case MGPU_ACTIVATION_ELU:
        return "elu";
    case MGPU_ACTIVATION_CELU:
        return "celu";
    case MGPU_ACTIVATION_SELU:
        return "selu";
    case MGPU_ACTIVATION_SOFTPLUS:
        return "softplus";
    case MGPU_ACTIVATION_SOFTSIGN:
        return "softsign";
    case MGPU_ACTIVATION_GELU_TANH:
        return "gelu_tanh";
    case MGPU_ACTIVATION_SIN:
        return "sin";
    case MGPU_ACTIVATION_MISH:
        return "mish";
    case MGPU_ACTIVATION_DEFAULT:
        break;
    }
    return NULL;
}

bool mgpu_activation_named(mgpu_text name, mgpu_activation *activation) {
    for (*activation = 0; mgpu_activation_name(*activation); ++*activation)
        if (mgpu_text_equal(mgpu_text_of(mgpu_activation_name(*activation)), name))
            return true;
    return false;
}

const char *mgpu_loss_name(mgpu_loss_kind loss) {
    switch (loss) {
    case MGPU_LOSS_CROSS_ENTROPY:
        return "cross_entropy";
    case MGPU_LOSS_SOFTMAX_MSE:
        return "softmax_mse";
    case MGPU_LOSS_MSE:
        return "mse";
    case MGPU_LOSS_L1:
        return "l1";
    case MGPU_LOSS_HUBER:
        return "huber";
    case MGPU_LOSS_SIGMOID_CROSS_ENTROPY:
        return "sigmoid_cross_entropy";
    }
    return NULL;
}

const char *mgpu_optimizer_name(mgpu_optimizer_kind kind) {
    switch (kind) {
    case MGPU_OPTIMIZER_SGD:
        return "sgd";
    case MGPU_OPTIMIZER_MOMENTUM:
        return "momentum";
    case MGPU_OPTIMIZER_ADAM:
        return "adam";
    case MGPU_OPTIMIZER_ADAM_TF1:
        return "adam_tf1";
    case MGPU_OPTIMIZER_ADAMW:
        return "adamw";
    }
    return NULL;
}

const char *mgpu_side_name(mgpu_side side) {
    return side == MGPU_SIDE_INPUTS ? "inputs" : "targets";
}

const char *mgpu_schedule_name(mgpu_schedule schedule) {
    static const char *const names[] = {"constant", "step", "cosine", "linear"};
    return (size_t)schedule < sizeof names / sizeof *names ? names[schedule] : NULL;
}

bool mgpu_loss_named(const char *name, mgpu_loss_kind *loss) {
    for (*loss = 0; mgpu_loss_name(*loss); ++*loss)
        if (strcmp(mgpu_loss_name(*loss), name) == 0)
            return true;
    return false;
}
