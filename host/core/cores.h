/* The cores of this process, which it may share with an OpenMP runtime. */
#ifndef MGPU_HOST_CORE_CORES_H
#define MGPU_HOST_CORE_CORES_H

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>

/* The number that `text` starts with, or 0 if there is no positive one. */
static inline int mgpu_leading_count(const char *text) {
    const long count = text ? strtol(text, NULL, 10) : 0;
    return count > 0 && count <= INT_MAX ? (int)count : 0;
}

/* The calling thread's affinity mask. If an OpenMP runtime binds threads, that is just one of its
 * places, so this gives the mask that the process had before. False if the system does not say. */
bool mgpu_process_cores(cpu_set_t *cores);

/* The outermost level of OMP_NUM_THREADS, or 0 if that gives no positive number. */
int mgpu_openmp_num_threads(void);

/* Whether the caller is one of several threads of an OpenMP parallel region. */
bool mgpu_in_parallel_region(void);

#endif
