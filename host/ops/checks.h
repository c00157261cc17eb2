/* Checks and conversions that the public operations share with the model and the trainer. */
#ifndef MGPU_HOST_OPS_CHECKS_H
#define MGPU_HOST_OPS_CHECKS_H

#include "host/core/matrix.h"
#include "host/device/device.h"

/* `options` may be NULL, for neither an activation nor dropout. */
mgpu_status mgpu_nonlinearity_from(const mgpu_activation_options *options, mgpu_nonlinearity *f);

mgpu_status mgpu_precision_check(mgpu_device *device, mgpu_precision precision);

/* As mgpu_matrix_check_shape, for the roles that allow a type which not every device offers. */
mgpu_status mgpu_operand_check(mgpu_device *device, const char *name, mgpu_matrix *matrix,
                               mgpu_matrix_role role, int64_t rows, int64_t cols);

mgpu_status mgpu_loss_kind_check(mgpu_loss_kind kind);
mgpu_status mgpu_huber_delta_check(float delta);

/* That the targets have the type and the columns which scoring `outputs` columns needs. */
mgpu_status mgpu_targets_check(mgpu_row_score score, mgpu_matrix targets, int64_t outputs);

mgpu_status mgpu_scale_check(float scale);

/* For data sets and models, where 0 stands for the usual scale of the inputs' type. */
float mgpu_scale_or_usual(float scale, mgpu_dtype type);

/* For arguments that a caller is likely to give as plain host memory. A kernel's fault on that
 * would end the CUDA context for the whole process. NULL is accepted. */
mgpu_status mgpu_reach_check(mgpu_device *device, const char *name, const void *memory);

/* Of a precision-recall curve. */
mgpu_status mgpu_thresholds_check(int thresholds);

/* NULL is accepted, as no scratch memory. */
mgpu_status mgpu_scratch_check(const void *scratch, int64_t bytes, int64_t needed);

/* `options` may be NULL, for the defaults. */
mgpu_status mgpu_optimizer_rule_from(const mgpu_optimizer_options *options,
                                     mgpu_optimizer_options *rule);

#endif
