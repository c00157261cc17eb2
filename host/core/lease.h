/* A claim on a lock's file that needs no flock, which some cluster file systems lack and others
 * keep to one machine. The holder writes its name into the file, and touches it each second. */
#ifndef MGPU_HOST_CORE_LEASE_H
#define MGPU_HOST_CORE_LEASE_H

#include <stdbool.h>

enum {
    MGPU_LEASE_BYTES = 128, /* of the holder's name, at the start of the file */
    MGPU_LEASE_SECONDS = 10 /* without a touch, after which the holder counts as gone */
};

typedef struct mgpu_lease mgpu_lease;

/* Whether the file names a holder that may still run. A caller who `has_flock` knows that none on
 * its own machine does. */
bool mgpu_lease_is_claimed(int descriptor, bool has_flock);

/* Whether the file is touched within MGPU_LEASE_SECONDS. No two clocks are compared. */
bool mgpu_lease_await_touch(int descriptor);

/* Replaces any holder. NULL, with errno, on a failure. The descriptor must outlast the lease. */
mgpu_lease *mgpu_lease_take(int descriptor);

/* False once another has taken it, as it may while this process is suspended. */
bool mgpu_lease_is_ours(const mgpu_lease *lease);

/* NULL does nothing. */
void mgpu_lease_end(mgpu_lease *lease);

#endif
