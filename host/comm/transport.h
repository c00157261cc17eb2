/* A communicator, and the table through which it reaches the other ranks. */
#ifndef MGPU_HOST_COMM_TRANSPORT_H
#define MGPU_HOST_COMM_TRANSPORT_H

#include "host/comm/watchdog.h"
#include "host/device/device.h"

enum { MGPU_COMM_MAX_GATHER_BYTES = 512 };

typedef struct mgpu_comm_info {
    mgpu_device *device;
    const char *transport; /* "NCCL", "MPI" or "MPI through host memory" */
    bool queued; /* the device queues all-reduces, and the host runs ahead; alike on all ranks */
} mgpu_comm_info;

typedef mgpu_status (*mgpu_poll_fn)(void *context, bool *done);

/* comm.h describes the calls. comm.c has checked that none failed before, and no size is 0. */
typedef struct mgpu_transport {
    mgpu_status (*start_all_reduce)(mgpu_comm *comm, float *values, int64_t count, bool last);
    mgpu_status (*join)(mgpu_comm *comm);
    mgpu_status (*wait)(mgpu_comm *comm);
    mgpu_status (*wait_until)(mgpu_comm *comm, mgpu_poll_fn poll, void *context); /* as `abandon` */
    mgpu_status (*broadcast)(mgpu_comm *comm, void *data, int64_t bytes);
    mgpu_status (*gather)(mgpu_comm *comm, const void *mine, void *all, int bytes);
    void (*attach)(mgpu_comm *comm);  /* once `comm` has its final address; as `abandon` */
    void (*abandon)(mgpu_comm *comm); /* NULL if nothing is ever queued */
    void (*close)(mgpu_comm *comm);   /* also after an opening that failed */
} mgpu_transport;

struct mgpu_comm {
    mgpu_comm_info info;
    const mgpu_transport *transport; /* NULL until one is opened */
    void *state;                     /* the transport's */
    mgpu_ranks ranks; /* from a caller's NCCL communicator, only `rank` and `count` */
    double timeout;
    mgpu_watchdog *watchdog;
    bool failed;
    bool gpus_hidden; /* some rank cannot see those of the other ranks on its machine */
};

/* host_transport.c: the caller's callbacks. Opening involves no other rank. */
mgpu_status mgpu_host_transport_open(mgpu_comm *comm);

/* They call comm->ranks under the watchdog, on host memory, whatever the transport. */
mgpu_status mgpu_ranks_broadcast(mgpu_comm *comm, void *data, int64_t bytes);
mgpu_status mgpu_ranks_gather(mgpu_comm *comm, const void *mine, void *all, int bytes);

/* choose_transport.c: opens the transport that suits every rank. `status` is how this rank has
 * fared so far, and if any rank has failed, all do. */
mgpu_status mgpu_transport_choose(mgpu_comm *comm, mgpu_status status);

#endif
