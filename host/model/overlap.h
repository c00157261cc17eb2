/* A caller's arrays that share memory. */
#ifndef MGPU_HOST_MODEL_OVERLAP_H
#define MGPU_HOST_MODEL_OVERLAP_H

#include "host/core/matrix.h"

/* That no row's outputs lie on another row's inputs, which a later pass has yet to read. Both are
 * checked matrices with the same number of rows. */
mgpu_status mgpu_check_outputs_among_inputs(mgpu_matrix inputs, mgpu_matrix outputs);

/* Whether they surely have no element in common. Either may be absent. */
bool mgpu_arrays_are_apart(mgpu_matrix a, mgpu_matrix b);

#endif
