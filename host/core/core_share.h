/* A process's share of a node's cores. */
#ifndef MGPU_HOST_CORE_CORE_SHARE_H
#define MGPU_HOST_CORE_CORE_SHARE_H

/* How many cores this process can keep busy: no more than its cgroup's quota, or its part of what
 * the launcher's ranks have on this node. At least 1. */
int mgpu_usable_cores(void);

#endif
