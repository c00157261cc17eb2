/* The thread samples a counter that every begin and end advances, and counts its own ticks instead
 * of reading a clock. So the watched thread takes no lock, and a job that is suspended as a whole
 * does not time out when it resumes. */
#include "host/comm/watchdog.h"

#include <fenv.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "host/comm/timeout.h"
#include "host/core/clock.h"
#include "host/core/thread.h"
#include "host/device/device.h"

/* Both are in one word, so that no call can begin between the last sample and the expiry. */
enum { EXPIRED = 1, EVENT = 2 };

struct mgpu_watchdog {
    mgpu_comm_options options;
    const mgpu_device *device;
    pthread_t thread;
    pthread_mutex_t lock; /* for `closing` and `queue` */
    pthread_cond_t wake;
    bool closing;
    mgpu_watched_queue queue;
    atomic_int depth;
    atomic_uint events;
    atomic_bool gave_up;
    _Atomic(const char *) what;  /* of the outermost wait */
    _Atomic(const char *) cause; /* of the expiry */
};

/* False once the watchdog is closing. */
static bool rest(mgpu_watchdog *w, double seconds) {
    const double end = mgpu_seconds() + seconds;
    const struct timespec until = {(time_t)end, (long)(1e9 * (end - floor(end)))};
    pthread_mutex_lock(&w->lock);
    while (!w->closing && pthread_cond_timedwait(&w->wake, &w->lock, &until) == 0)
        continue;
    const bool open = !w->closing;
    pthread_mutex_unlock(&w->lock);
    return open;
}

static bool is_waiting(mgpu_watchdog *w) {
    pthread_mutex_lock(&w->lock);
    const bool waiting =
        w->depth > 0 || (w->queue.context && w->queue.is_pending(w->queue.context));
    pthread_mutex_unlock(&w->lock);
    return waiting;
}

/* False if the watchdog closes first. The device is not asked until half the time has passed with
 * no event, so a healthy job never meets this thread in the driver. */
static bool await_expiry(mgpu_watchdog *w) {
    const double timeout = w->options.timeout, tick = fmin(timeout / 20, 0.25);
    unsigned seen = 0;
    for (double waited = 0; rest(w, tick);) {
        const unsigned events = w->events;
        waited = events == seen && (waited < timeout / 2 || is_waiting(w)) ? waited + tick : 0;
        seen = events;
        if (waited < timeout)
            continue;
        w->cause = w->depth > 0 ? atomic_load(&w->what) : "a queued all-reduce";
        if (atomic_compare_exchange_strong(&w->events, &seen, events | EXPIRED))
            return true;
        waited = 0;
    }
    return false;
}

static void *watch(void *argument) {
    mgpu_watchdog *w = argument;
    fesetenv(FE_DFL_ENV); /* not the host program's traps */
    if (!await_expiry(w))
        return NULL;
    (void)mgpu_watchdog_check(w); /* for its message */
    if (w->options.on_stall)
        w->options.on_stall(w->options.stall_user, mgpu_last_error());
    w->gave_up = true;
    pthread_mutex_lock(&w->lock);
    if (w->queue.context)
        w->queue.interrupt(w->queue.context);
    pthread_mutex_unlock(&w->lock);
    if (w->device && rest(w, mgpu_grace_after(w->options.timeout)) && is_waiting(w) &&
        mgpu_watchdog_check(w) != MGPU_OK)
        mgpu_log(&w->device->logger, MGPU_LOG_WARNING,
                 "%s. The wait cannot be interrupted: end the job, or set on_stall to do so",
                 mgpu_last_error());
    return NULL;
}

static void release(mgpu_watchdog *w) {
    pthread_cond_destroy(&w->wake);
    pthread_mutex_destroy(&w->lock);
    free(w);
}

mgpu_status mgpu_watchdog_create(const mgpu_comm_options *options, const mgpu_device *device,
                                 mgpu_watchdog **watchdog) {
    *watchdog = NULL;
    if (!options || options->timeout == 0)
        return MGPU_OK;
    mgpu_watchdog *w = calloc(1, sizeof *w);
    if (!w)
        return MGPU_OUT_OF_MEMORY("a watchdog");
    w->options = *options;
    w->device = device;
    pthread_mutex_init(&w->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&w->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);
    const mgpu_status status = mgpu_thread_start(&w->thread, watch, w);
    if (status == MGPU_OK)
        *watchdog = w;
    else
        release(w);
    return status;
}

void mgpu_watchdog_destroy(mgpu_watchdog *watchdog) {
    if (!watchdog)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->closing = true;
    pthread_cond_signal(&watchdog->wake);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
    release(watchdog);
}

bool mgpu_watchdog_begin(mgpu_watchdog *watchdog, const char *what) {
    if (!watchdog)
        return true;
    const unsigned events = atomic_fetch_add(&watchdog->events, EVENT);
    if (watchdog->depth == 0)
        watchdog->what = what;
    watchdog->depth++;
    return !(events & EXPIRED);
}

mgpu_status mgpu_watchdog_end(mgpu_watchdog *watchdog) {
    if (!watchdog)
        return MGPU_OK;
    watchdog->events += EVENT;
    watchdog->depth--;
    return mgpu_watchdog_check(watchdog);
}

mgpu_status mgpu_watchdog_check(const mgpu_watchdog *watchdog) {
    if (watchdog && watchdog->events & EXPIRED)
        return mgpu_fail_stalled(watchdog->options.timeout, watchdog->cause);
    return MGPU_OK;
}

bool mgpu_watchdog_gave_up(const mgpu_watchdog *watchdog) {
    return watchdog && watchdog->gave_up;
}

void mgpu_watchdog_watch_queue(mgpu_watchdog *watchdog, const mgpu_watched_queue *queue) {
    if (!watchdog)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->queue = queue ? *queue : (mgpu_watched_queue){0};
    pthread_mutex_unlock(&watchdog->lock);
}
