/* Ranks cannot each look at their own clock, so they ask rank 0 whether a checkpoint is due. That
 * waits for the device, so rank 0 also says when they are to ask next. A tick is a step or a call.
 */
#ifndef MGPU_HOST_TRAIN_HOOKS_POLL_PACE_H
#define MGPU_HOST_TRAIN_HOOKS_POLL_PACE_H

#include <math.h>

#include "host/core/clock.h"
#include "host/core/sizes.h"

/* Of the latest poll. All zeros is none. */
typedef struct mgpu_poll_pace {
    int64_t tick;
    double seconds;
} mgpu_poll_pace;

/* The tick that is about `interval` seconds on. Ticks may slow down, so it is never far. */
static inline int64_t mgpu_next_poll(mgpu_poll_pace *pace, int64_t tick, double interval) {
    enum { MOST_TICKS = 128 };
    const double now = mgpu_seconds(), ticks = (double)(tick - pace->tick);
    const double wanted = ticks * interval / fmax(now - pace->seconds, interval / MOST_TICKS);
    const double stride = pace->seconds > 0 ? fmin(fmin(wanted, 4 * ticks), MOST_TICKS) : 1;
    *pace = (mgpu_poll_pace){tick, now};
    return tick + mgpu_max(1, (int64_t)stride);
}

#endif
