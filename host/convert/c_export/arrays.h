/* Which local array of the generated function holds each value of a network. */
#ifndef MGPU_HOST_CONVERT_C_EXPORT_ARRAYS_H
#define MGPU_HOST_CONVERT_C_EXPORT_ARRAYS_H

#include "host/network/network.h"

/* A GPU keeps an array in registers only if every index into it is a constant. So loops over narrow
 * values are unrolled, and those values share no array with wide ones. */
typedef struct mgpu_c_arrays {
    int64_t narrow; /* the most columns of a narrow value; 0 if the code would be too long */
    int count;
    int64_t floats[MGPU_MAX_NODES + 1]; /* of each array */
    int of_value[MGPU_MAX_NODES + 1];   /* a constant has none: it is read among the weights */
} mgpu_c_arrays;

void mgpu_c_arrays_plan(const mgpu_network *network, mgpu_c_arrays *arrays);

#endif
