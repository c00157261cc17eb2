/* A thread that notices when a wait for the other ranks has lasted too long. It then expires, for
 * good: it calls on_stall, interrupts what is queued, and warns if the wait goes on even so. */
#ifndef MGPU_HOST_COMM_WATCHDOG_H
#define MGPU_HOST_COMM_WATCHDOG_H

#include "mgpu/comm.h"

typedef struct mgpu_watchdog mgpu_watchdog;

/* With no timeout the result is NULL, which the other calls accept. `device` has the log for the
 * warning, and may be NULL. */
mgpu_status mgpu_watchdog_create(const mgpu_comm_options *options, const mgpu_device *device,
                                 mgpu_watchdog **watchdog);
void mgpu_watchdog_destroy(mgpu_watchdog *watchdog);

/* They bracket a call that may block. They nest, each begins the count again, and they are cheap
 * enough for every step. `what` is a literal for the message, such as "a broadcast". Once the
 * watchdog has expired, `begin` is false, and the call must not be made; `end` is as `check`. */
bool mgpu_watchdog_begin(mgpu_watchdog *watchdog, const char *what);
mgpu_status mgpu_watchdog_end(mgpu_watchdog *watchdog);

/* MGPU_ERROR_COMM once it has expired. */
mgpu_status mgpu_watchdog_check(const mgpu_watchdog *watchdog);

/* Whether a call that polls should return: the watchdog has expired, and on_stall has returned. */
bool mgpu_watchdog_gave_up(const mgpu_watchdog *watchdog);

/* Collectives that are queued on a device. They count as a wait from the latest `end`, since any
 * call of the device may block behind them. Both functions run on the watchdog's thread. */
typedef struct mgpu_watched_queue {
    void *context;
    bool (*is_pending)(void *context);
    void (*interrupt)(void *context);
} mgpu_watched_queue;

/* NULL ends it. On return, no function of the former queue is running. */
void mgpu_watchdog_watch_queue(mgpu_watchdog *watchdog, const mgpu_watched_queue *queue);

#endif
