#include "host/model/column_moments.h"

#include "host/comm/totals.h"
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "kernels/moments.h"

enum { PASS_PARTS = 8192 }; /* of all the columns together: a thread of a GPU each */

static int64_t bytes_of(int64_t moments) {
    return moments * (int64_t)sizeof(mgpu_moments);
}

mgpu_status mgpu_column_moments_init(mgpu_column_moments *columns, mgpu_device *device,
                                     const char *what, int64_t cols, int64_t usual_rows) {
    const int64_t parts =
        mgpu_max(1, mgpu_min(mgpu_ceil_div(usual_rows, MGPU_MOMENT_ROWS), PASS_PARTS / cols));
    void *memory;
    MGPU_TRY(mgpu_device_reserve_zeros(device, what, bytes_of((1 + parts) * cols), &memory));
    *columns = (mgpu_column_moments){device, cols, parts * MGPU_MOMENT_ROWS, memory};
    return MGPU_OK;
}

void mgpu_column_moments_release(mgpu_column_moments *columns) {
    mgpu_device_free(columns->device, columns->moments);
}

mgpu_status mgpu_column_moments_reset(const mgpu_column_moments *columns) {
    return columns->device->backend->clear(columns->device, columns->moments,
                                           bytes_of(columns->cols));
}

mgpu_status mgpu_column_moments_add(const mgpu_column_moments *columns, mgpu_rows x, int64_t rows,
                                    mgpu_matrix less, mgpu_matrix weights) {
    for (int64_t first = 0; first < rows; first += columns->pass_rows) {
        const int64_t count = mgpu_min(columns->pass_rows, rows - first);
        const mgpu_moments_args args = {.x = x,
                                        .rows = count,
                                        .less = mgpu_matrix_rows_if_any(less, first, count),
                                        .weights = mgpu_matrix_rows_if_any(weights, first, count),
                                        .moments = columns->moments,
                                        .parts = columns->moments + columns->cols};
        MGPU_TRY(columns->device->backend->moments(columns->device, &args));
        x.first.value += count;
    }
    return MGPU_OK;
}

bool mgpu_moments_are_finite(mgpu_moments m) {
    return isfinite(m.weight) && isfinite(m.mean) && isfinite(m.squares);
}

/* The caller may trap on arithmetic with infinities. */
static void add_rank(void *total, const void *item) {
    mgpu_moments *sum = total;
    const mgpu_moments more = *(const mgpu_moments *)item;
    if (!mgpu_moments_are_finite(more))
        *sum = more;
    else if (mgpu_moments_are_finite(*sum))
        mgpu_moments_add(sum, more);
}

mgpu_status mgpu_column_moments_read(const mgpu_column_moments *columns, mgpu_comm *comm,
                                     mgpu_moments *moments) {
    MGPU_TRY(mgpu_device_copy(columns->device, moments, columns->moments, bytes_of(columns->cols)));
    return mgpu_comm_combine(comm, moments, columns->cols, sizeof *moments, add_rank);
}
