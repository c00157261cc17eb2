#ifndef MGPU_HOST_OPS_NAMES_H
#define MGPU_HOST_OPS_NAMES_H

#include "host/core/text.h"
#include "mgpu/ops.h"
#include "mgpu/standardize.h"

/* The names that checkpoints and logs give these values. NULL for no such value. */
const char *mgpu_activation_name(mgpu_activation activation);
const char *mgpu_loss_name(mgpu_loss_kind loss);
const char *mgpu_optimizer_name(mgpu_optimizer_kind kind);
const char *mgpu_schedule_name(mgpu_schedule schedule);

bool mgpu_loss_named(const char *name, mgpu_loss_kind *loss);
bool mgpu_activation_named(mgpu_text name, mgpu_activation *activation);

#define MGPU_SIDES 2 /* no enumerator, as GCC warns of comparing one with a mgpu_side */

/* "inputs" or "targets" */
const char *mgpu_side_name(mgpu_side side);

#endif
