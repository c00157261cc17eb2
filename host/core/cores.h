/* The cores of this process, which it may share with an OpenMP runtime and with other ranks. */
#ifndef MGPU_HOST_CORE_CORES_H
#define MGPU_HOST_CORE_CORES_H

#include <sched.h>
#include <stdbool.h>

/* The calling thread's affinity mask. If an OpenMP runtime binds threads, that is just one of its
 * places, so this gives the mask that the process had before. False if the system does not say. */
bool mgpu_process_cores(cpu_set_t *cores);

/* How many of them this process can keep busy: no more than its cgroup's quota, or its part of what
 * the launcher's ranks have on this node. At least 1. */
int mgpu_usable_cores(void);

/* The outermost level of OMP_NUM_THREADS, or 0 if that gives no positive number. */
int mgpu_openmp_num_threads(void);

/* Whether the caller is one of several threads of an OpenMP parallel region. */
bool mgpu_in_parallel_region(void);

#endif
