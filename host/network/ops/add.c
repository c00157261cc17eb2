/* The sum of two values, as at the end of a residual block. */
#include "host/network/ops/elementwise.h"

MGPU_ELEMENTWISE_OP(add, "Add", 2)
