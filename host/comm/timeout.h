/* Waiting for other ranks for no longer than a timeout, in seconds; 0 is no limit. */
#ifndef MGPU_HOST_COMM_TIMEOUT_H
#define MGPU_HOST_COMM_TIMEOUT_H

#include <stdbool.h>
#include <stddef.h>

#include "host/core/error.h"

/* MGPU_ERROR_COMM, with its message. `what` was under way, such as "a broadcast". */
mgpu_status mgpu_fail_stalled(double timeout, const char *what);

/* How long what is done about a timeout may itself take. */
double mgpu_grace_after(double timeout);

/* Set the timeout, and leave the rest 0. */
typedef struct mgpu_poll_timer {
    double timeout, waited, before;
} mgpu_poll_timer;

/* Pauses between two polls. False once the time is up. */
bool mgpu_poll_timer_pause(mgpu_poll_timer *timer);

/* For a call that blocks and cannot be interrupted: runs `work` on another thread, on a copy of
 * `job`, and copies that back. If the time is up first, the result is false, and the thread is left
 * behind; should `work` ever end, it then calls `undo`, which may be NULL. */
bool mgpu_call_within(double timeout, void (*work)(void *job), void (*undo)(void *job), void *job,
                      size_t bytes);

#endif
