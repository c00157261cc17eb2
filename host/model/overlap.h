#ifndef MGPU_HOST_MODEL_OVERLAP_H
#define MGPU_HOST_MODEL_OVERLAP_H

#include "host/core/matrix.h"

/* That no row's outputs lie on another row's inputs, which a later pass has yet to read. Both are
 * checked matrices with the same number of rows. */
mgpu_status mgpu_check_overlap(mgpu_matrix inputs, mgpu_matrix outputs);

#endif
