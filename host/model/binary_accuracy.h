/* How often a sigmoid's outputs are right: an output above 0 says yes, as a target above 1/2 does.
 * The loss's kernels count only labels, so the host counts these. */
#ifndef MGPU_HOST_MODEL_BINARY_ACCURACY_H
#define MGPU_HOST_MODEL_BINARY_ACCURACY_H

#include "host/data/staging_buffer.h"

/* Adds each value of a pass to `rows` of the sums, and the right ones to `correct`. `truths` are
 * the targets as MGPU_U8 in the staging buffer, which `targets` must not lie in. Waits. */
mgpu_status mgpu_binary_accuracy_add(mgpu_staging_buffer *staging, mgpu_matrix outputs,
                                     mgpu_rows targets, mgpu_loss_sums *sums, mgpu_matrix *truths);

#endif
