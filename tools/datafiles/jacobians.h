/* The derivatives that a NumPy data set may hold beside its targets, as dydx_train. */
#ifndef MGPU_TOOLS_DATAFILES_JACOBIANS_H
#define MGPU_TOOLS_DATAFILES_JACOBIANS_H

#include "tools/datafiles/split.h"

/* Refuses Jacobians whose shape does not go with the split's inputs and targets. */
mgpu_status mgpu_jacobians_check_shape(const mgpu_split *split, const char *name);

/* Puts each row's Jacobian after its targets, which are finished values, as a trainer takes them.
 * NaN stays, and an infinite entry is refused. `doubles` is as in mgpu_data_request. */
mgpu_status mgpu_jacobians_join(mgpu_split *split, const char *name, bool doubles);

#endif
