/* How a caller's array gets to the kernels, and back. The matrices have been checked, and have the
 * buffer's columns and at most its rows. */
#ifndef MGPU_HOST_DATA_STAGING_BUFFER_H
#define MGPU_HOST_DATA_STAGING_BUFFER_H

#include "host/device/device.h"

/* One that is all zeros may be released. */
typedef struct mgpu_staging_buffer {
    mgpu_device *device;
    const char *what;
    int64_t max_rows, cols;
    void *floats; /* device memory: what mgpu_staging_in converts into */
    void *kept;   /* likewise, for rows that keep their type */

    /* Host arrays cross to a device that cannot read them a piece at a time. */
    void *piece;      /* device memory */
    uint64_t *bounds; /* optional: a table that the next array which is converted widens */
    mgpu_transfer_slots transfer_slots;
    int slot;
    mgpu_matrix awaited[MGPU_TRANSFER_SLOTS]; /* the caller's rows that each is bringing */
} mgpu_staging_buffer;

/* For at most max_rows rows of `cols` columns a call. It reserves each buffer at first need.
 * `what`, a literal, names the array in messages. */
void mgpu_staging_init(mgpu_staging_buffer *staging, mgpu_device *device, const char *what,
                       int64_t max_rows, int64_t cols);
void mgpu_staging_release(mgpu_staging_buffer *staging);

/* Reserves now all that device and managed arrays can need. */
mgpu_status mgpu_staging_reserve(mgpu_staging_buffer *staging);

/* Whether the array need not cross to the device. */
static inline bool mgpu_staging_holds(const mgpu_staging_buffer *staging, mgpu_matrix m) {
    return m.rows == 0 || mgpu_device_holds(staging->device, m.data);
}

/* Whether kernels can read the array as it is, with the scale. Its rows do not matter. */
bool mgpu_staging_passes(const mgpu_staging_buffer *staging, mgpu_matrix from,
                         mgpu_column_transform how);

/* `rows` is what kernels read: `from` itself if it passes, else a copy as MGPU_F32, which lasts
 * until the buffer's next use. Host memory has been read on return, so it needs
 * mgpu_device_order_reads first; nothing waits for device or managed memory. */
mgpu_status mgpu_staging_in(mgpu_staging_buffer *staging, mgpu_matrix from,
                            mgpu_column_transform how, mgpu_rows *rows);

/* The same, but always into `to`: device memory of MGPU_F32 or MGPU_BF16. */
mgpu_status mgpu_staging_copy_in(mgpu_staging_buffer *staging, mgpu_matrix from,
                                 mgpu_column_transform how, mgpu_matrix to);

/* The same for `count` rows of a data set, from a position that the host knows. `how` has their
 * scale. It leaves `rows` as it is if kernels can read them so. */
mgpu_status mgpu_staging_batch_in(mgpu_staging_buffer *staging, mgpu_column_transform how,
                                  int64_t count, mgpu_rows *rows);

/* Converts such rows into device memory. */
mgpu_status mgpu_rows_convert(mgpu_device *device, mgpu_rows rows, mgpu_column_transform how,
                              mgpu_matrix to);

/* For labels, or any other values that are to keep their type. */
mgpu_status mgpu_staging_keep_in(mgpu_staging_buffer *staging, mgpu_matrix from, mgpu_rows *rows);

/* Unless the device holds the array, makes it one of the same shape and type that the device does
 * hold, for a kernel to write. */
mgpu_status mgpu_staging_keep_out(mgpu_staging_buffer *staging, mgpu_matrix *array);

/* From device memory of any type of reals to the caller's MGPU_F32 or MGPU_F64. Waits only if
 * `to` is host memory. */
mgpu_status mgpu_staging_out(mgpu_staging_buffer *staging, mgpu_matrix from,
                             mgpu_column_transform how, mgpu_matrix to);

/* The same in two parts, so that the device goes on with the next pass while the host copies. Any
 * number of starts end with one finish, which takes their status: after it, and also after a
 * failure, nothing more is written to the caller's memory. */
mgpu_status mgpu_staging_start_out(mgpu_staging_buffer *staging, mgpu_matrix from,
                                   mgpu_column_transform how, mgpu_matrix to);
mgpu_status mgpu_staging_finish_out(mgpu_staging_buffer *staging, mgpu_status status);

/* Whether the dense kernels can read such values by themselves. */
static inline bool mgpu_transform_is_free(mgpu_dtype type, mgpu_column_transform how) {
    return type != MGPU_F64 && !how.subtract && !how.multiply && !how.add && !how.row_weights;
}

#endif
