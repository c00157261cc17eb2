/* A trainer's list of the arrays of kept_arrays.h. */
#ifndef MGPU_HOST_TRAIN_KEPT_LIST_H
#define MGPU_HOST_TRAIN_KEPT_LIST_H

#include "host/formats/array.h"

typedef enum mgpu_kept_kind { MGPU_KEPT_CALLERS, MGPU_KEPT_REPLAY, MGPU_KEPT_KINDS } mgpu_kept_kind;

typedef struct mgpu_kept_array {
    char tensor[80]; /* its name in a file */
    mgpu_kept_kind kind;
    mgpu_array array; /* of rank 1; it borrows the memory, which may be a device's */
} mgpu_kept_array;

/* All zeros is none. The list is from malloc. */
typedef struct mgpu_kept_arrays {
    mgpu_kept_array *list;
    int64_t count;
} mgpu_kept_arrays;

#endif
