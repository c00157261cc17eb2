/* The memory and processor time that this process may use. Under a batch system or in a container
 * they are its cgroup's, and not the machine's. They are read once. */
#ifndef MGPU_HOST_CORE_RESOURCES_H
#define MGPU_HOST_CORE_RESOURCES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct mgpu_allowance {
    int64_t amount;
    uint64_t cgroup; /* the same for a machine's processes that share it; 0: the machine's own */
} mgpu_allowance;

/* In bytes. */
mgpu_allowance mgpu_memory_allowance(void);

/* The CPU quota in cores, rounded up; INT_MAX if there is none. It comes on top of the affinity
 * mask, which shows a cpuset. */
mgpu_allowance mgpu_core_allowance(void);

/* Whether one of the fault-finding switches, such as MGPU_NO_GRAPHS, is on in the environment. */
bool mgpu_switch_is_on(const char *name);

#endif
