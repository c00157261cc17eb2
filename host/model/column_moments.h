/* The moments of some columns, which add up on the device, batch by batch. */
#ifndef MGPU_HOST_MODEL_COLUMN_MOMENTS_H
#define MGPU_HOST_MODEL_COLUMN_MOMENTS_H

#include "host/comm/comm.h"

typedef struct mgpu_column_moments {
    mgpu_device *device;
    int64_t cols;
    int64_t pass_rows;     /* a multiple of MGPU_MOMENT_ROWS */
    mgpu_moments *moments; /* device memory; the parts of a pass follow */
} mgpu_column_moments;

/* A batch may be of any size; `usual_rows` only saves memory. All zeros may be released. */
mgpu_status mgpu_column_moments_init(mgpu_column_moments *columns, mgpu_device *device,
                                     const char *what, int64_t cols, int64_t usual_rows);
void mgpu_column_moments_release(mgpu_column_moments *columns);

mgpu_status mgpu_column_moments_reset(const mgpu_column_moments *columns);

/* The matrices are optional, as in mgpu_moments_args. */
mgpu_status mgpu_column_moments_add(const mgpu_column_moments *columns, mgpu_rows x, int64_t rows,
                                    mgpu_matrix less, mgpu_matrix weights);

/* To host memory. Waits. With a communicator it is collective, and covers the rows of all the ranks
 * in their order, so all get the same bits. */
mgpu_status mgpu_column_moments_read(const mgpu_column_moments *columns, mgpu_comm *comm,
                                     mgpu_moments *moments);

/* Without raising a floating-point exception. */
bool mgpu_moments_are_finite(mgpu_moments moments);

#endif
