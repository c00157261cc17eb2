/* An optimizer's options, checked. */
#ifndef MGPU_HOST_OPS_OPTIMIZER_OPTIONS_H
#define MGPU_HOST_OPS_OPTIMIZER_OPTIONS_H

#include "mgpu/optimizer.h"

/* `options` may be NULL, for the defaults. */
mgpu_status mgpu_optimizer_rule_from(const mgpu_optimizer_options *options,
                                     mgpu_optimizer_options *rule);

/* As checkpoints and messages give it. NULL for no such value. */
const char *mgpu_schedule_name(mgpu_schedule schedule);

#endif
