/* A thread that calls a handler, once, when a wait has lasted too long. */
#ifndef MGPU_HOST_COMM_WATCHDOG_H
#define MGPU_HOST_COMM_WATCHDOG_H

#include "mgpu/comm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Takes the timeout, and what was under way. */
#define MGPU_STALL_MESSAGE                                                                         \
    "no answer from the other ranks for %g seconds, during %s; one has died or stalled, or the "   \
    "timeout is too short"

typedef struct mgpu_watchdog mgpu_watchdog;

/* With no timeout or no handler the result is NULL, which the other calls accept. */
mgpu_status mgpu_watchdog_create(const mgpu_comm_options *options, mgpu_watchdog **watchdog);
void mgpu_watchdog_destroy(mgpu_watchdog *watchdog);

/* They nest, and each begins the count again. They are cheap enough for every step. `what` is a
 * literal for the message, such as "a broadcast". */
void mgpu_watchdog_begin(mgpu_watchdog *watchdog, const char *what);
void mgpu_watchdog_end(mgpu_watchdog *watchdog);

#ifdef __cplusplus
}
#endif
#endif
