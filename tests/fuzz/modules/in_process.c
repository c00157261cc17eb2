/* In place of tools/common/isolated.c, so that libFuzzer sees what a job covers. The files that
 * libhdf5 and libnetcdf get are their own, so they need no isolation. */
#include "tests/fuzz/harness.h"
#include "tools/common/isolated.h"

int isolated_index(const isolated_child *child) {
    (void)child;
    return 0;
}

void isolated_guard(isolated_child *child, int64_t seconds, mgpu_status status, const char *format,
                    ...) {
    (void)child, (void)format;
    CHECK(seconds >= 0 && status != MGPU_OK);
}

mgpu_status isolated_run(isolated_job job, const void *argument, const char *path,
                         mgpu_buffer *reply) {
    (void)path;
    return job(NULL, argument, reply);
}

mgpu_status isolated_run_each(isolated_job job, const void *argument, const char *path, int count,
                              mgpu_buffer *replies) {
    CHECK(count == 1);
    return isolated_run(job, argument, path, replies);
}
