/* A communicator of one rank on the node's NCCL, from loading it to each way of ending it. */
#include <stdio.h>
#include <string.h>

#include "host/comm/comm.h"
#include "host/comm/gpu.h"
#include "perf/gpu_check/probe/probe.h"

static int broadcast(void *user, void *data, int64_t bytes) {
    (void)user, (void)data, (void)bytes;
    return 0;
}

static int gather(void *user, const void *mine, void *all, int bytes) {
    (void)user;
    memcpy(all, mine, (size_t)bytes);
    return 0;
}

static mgpu_status use(mgpu_device *device, mgpu_comm *comm, float *values) {
    const float given[3] = {1, 2, 3};
    float got[3], gathered[3];
    MGPU_TRY(mgpu_device_copy(device, values, given, sizeof given));
    MGPU_TRY(mgpu_comm_start_all_reduce(comm, values, 3, false));
    MGPU_TRY(mgpu_comm_all_reduce_mean(comm, values, 3));
    MGPU_TRY(mgpu_comm_broadcast(comm, values, sizeof given));
    MGPU_TRY(mgpu_device_copy(device, got, values, sizeof got));
    MGPU_TRY(mgpu_comm_gather(comm, got, gathered, sizeof got));
    if (gathered[0] != 1 || gathered[1] != 2 || gathered[2] != 3)
        return MGPU_FAIL(MGPU_ERROR_COMM, "one rank's collectives changed 1 2 3 to %g %g %g",
                         gathered[0], gathered[1], gathered[2]);
    return MGPU_OK;
}

static mgpu_status live(mgpu_device *device, float *values, bool aborts) {
    const mgpu_ranks ranks = {
        .size = sizeof ranks, .count = 1, .broadcast = broadcast, .gather = gather};
    mgpu_comm *comm;
    MGPU_TRY(mgpu_comm_create(device, &ranks, NULL, &comm));
    const char *transport = mgpu_comm_describe(comm)->transport;
    const mgpu_status status = use(device, comm, values);
    if (aborts)
        mgpu_comm_abandon(comm);
    mgpu_comm_destroy(comm);
    MGPU_TRY(status);
    MGPU_TRY(mgpu_device_synchronize(device));
    printf("%s: sum, broadcast and gather, then %s: ok\n", transport,
           aborts ? "abort" : "finalize and destroy");
    return mgpu_cuda_check(cudaGetLastError(), "the communicator's end");
}

mgpu_status mgpu_probe_nccl(mgpu_device *device) {
    int version = 0;
    if (mgpu_nccl_version(&version) != MGPU_OK) {
        printf("no NCCL: %s\n", mgpu_last_error());
        return MGPU_OK;
    }
    printf("NCCL %d\n", version);
    void *values;
    MGPU_TRY(mgpu_device_alloc(device, 3 * sizeof(float), &values));
    MGPU_TRY(live(device, values, false));
    return live(device, values, true);
}
