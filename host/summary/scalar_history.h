/* Reads scalars back from a folder's event log, as TensorBoard would show them. */
#ifndef MGPU_HOST_SUMMARY_SCALAR_HISTORY_H
#define MGPU_HOST_SUMMARY_SCALAR_HISTORY_H

#include <stdint.h>

#include "host/core/error.h"

enum { MGPU_HISTORY_POINTS = 1024 };

typedef struct mgpu_history_point {
    int64_t step;
    double value;
} mgpu_history_point;

/* Set the tag, and start the rest as zeros. Of more points than it has room for, it keeps evenly
 * spaced ones, and the last. */
typedef struct mgpu_scalar_history {
    const char *tag;
    mgpu_history_point points[MGPU_HISTORY_POINTS]; /* by rising step */
    int count;
    int halvings; /* one point in 2^halvings is kept */
    /* Points since the last that is. The newest of them is there too, until another comes. */
    int64_t skipped;
} mgpu_scalar_history;

/* From the files that mgpu wrote there, each up to its first record that is damaged or still being
 * written. A restart drops what was logged past its checkpoint. */
mgpu_status mgpu_scalar_history_read(const char *folder, mgpu_scalar_history *list, int count);

#endif
