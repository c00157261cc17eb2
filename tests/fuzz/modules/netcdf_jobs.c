/* In place of tools/datafiles/netcdf_jobs.c: the module is linked in, and its jobs run here. */
#include "tools/datafiles/netcdf_jobs.h"

#include <netcdf.h>

#include "tests/fuzz/harness.h"

extern const netcdf_plugin mgpu_netcdf_plugin;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer's. */
void __lsan_disable(void), __lsan_enable(void);

/* libnetcdf numbers its open files from 1, in the high half of an id. */
enum { MOST_OPEN = 3, FILE_SHIFT = 16 };

/* A child has its own copy of the stores. */
static mgpu_status read_rows(netcdf_rows_job job, mgpu_buffer *reply) {
    mgpu_row_store stores[NETCDF_SIDES] = {job.stores[0], job.stores[1]};
    job.stores = stores;
    const mgpu_status status = mgpu_netcdf_plugin.jobs[NETCDF_READ_ROWS](NULL, &job, reply);
    for (int side = 0; side < NETCDF_SIDES; side++)
        mgpu_buffer_free(&stores[side].pending);
    return status;
}

/* A job leaves texts, and after a failure its files, to the end of its process. */
mgpu_status mgpu_netcdf_run(netcdf_job job, const void *argument, const char *path,
                            mgpu_buffer *reply) {
    (void)path;
    __lsan_disable();
    const mgpu_status status = job == NETCDF_READ_ROWS
                                   ? read_rows(*(const netcdf_rows_job *)argument, reply)
                                   : mgpu_netcdf_plugin.jobs[job](NULL, argument, reply);
    for (int file = 1; file <= MOST_OPEN; file++)
        (void)nc_close(file << FILE_SHIFT);
    __lsan_enable();
    return status;
}

mgpu_status mgpu_netcdf_ask(netcdf_job job, const void *argument, const char *path,
                            json_t **reply) {
    mgpu_buffer text = {0};
    const mgpu_status status = mgpu_netcdf_run(job, argument, path, &text);
    *reply = status == MGPU_OK ? json_loadb(text.data, text.bytes, 0, NULL) : NULL;
    CHECK(status != MGPU_OK || *reply);
    mgpu_buffer_free(&text);
    return status;
}

mgpu_status mgpu_netcdf_ask_each(netcdf_job job, const void *argument, const char *path, int count,
                                 json_t **replies) {
    CHECK(count == 1);
    return mgpu_netcdf_ask(job, argument, path, replies);
}
