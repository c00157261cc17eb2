/* Threads that work beside the caller's. */
#ifndef MGPU_HOST_CORE_THREAD_H
#define MGPU_HOST_CORE_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#include "host/core/error.h"

/* The thread takes no signals but its own faults, so the host program's handlers run where they did
 * before. It may use all of mgpu_process_cores, and is running when this returns. */
mgpu_status mgpu_thread_start(pthread_t *thread, void *(*work)(void *), void *argument);

/* The same, for a caller that can do without the thread. A failure sets only errno. */
bool mgpu_thread_try_start(pthread_t *thread, void *(*work)(void *), void *argument);

/* The same on these cores, or with NULL on the caller's, without waiting for it to run. */
bool mgpu_thread_try_start_on(const cpu_set_t *cores, pthread_t *thread, void *(*work)(void *),
                              void *argument);

#endif
