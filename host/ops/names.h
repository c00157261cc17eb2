#ifndef MGPU_HOST_OPS_NAMES_H
#define MGPU_HOST_OPS_NAMES_H

#include "mgpu/ops.h"

/* The names that checkpoints and logs give these values. NULL for no such value. */
const char *mgpu_activation_name(mgpu_activation activation);
const char *mgpu_loss_name(mgpu_loss_kind loss);
const char *mgpu_optimizer_name(mgpu_optimizer_kind kind);

#endif
