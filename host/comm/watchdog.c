/* The thread samples a counter that every begin and end advances, and counts its own ticks instead
 * of reading a clock. So the watched thread takes no lock, and a job that is suspended as a whole
 * does not time out when it resumes. */
#include "host/comm/watchdog.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/core/clock.h"
#include "host/core/thread.h"

struct mgpu_watchdog {
    mgpu_comm_options options;
    pthread_t thread;
    pthread_mutex_t lock; /* for `closing` */
    pthread_cond_t wake;
    bool closing;
    atomic_int depth;
    atomic_uint events;
    _Atomic(const char *) what; /* of the outermost wait */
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

static void *watch(void *argument) {
    mgpu_watchdog *w = argument;
    const double tick = fmin(w->options.timeout / 20, 0.25);
    unsigned seen = 0;
    for (double waited = 0; waited < w->options.timeout;) {
        if (!rest(w, tick))
            return NULL;
        const unsigned events = w->events;
        waited = w->depth > 0 && events == seen ? waited + tick : 0;
        seen = events;
    }
    char message[256];
    snprintf(message, sizeof message, MGPU_STALL_MESSAGE, w->options.timeout,
             atomic_load(&w->what));
    w->options.on_stall(w->options.stall_user, message);
    return NULL;
}

static void release(mgpu_watchdog *w) {
    pthread_cond_destroy(&w->wake);
    pthread_mutex_destroy(&w->lock);
    free(w);
}

mgpu_status mgpu_watchdog_create(const mgpu_comm_options *options, mgpu_watchdog **watchdog) {
    *watchdog = NULL;
    if (!options || options->timeout == 0 || !options->on_stall)
        return MGPU_OK;
    mgpu_watchdog *w = calloc(1, sizeof *w);
    if (!w)
        return MGPU_OUT_OF_MEMORY("a watchdog");
    w->options = *options;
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

void mgpu_watchdog_begin(mgpu_watchdog *watchdog, const char *what) {
    if (!watchdog)
        return;
    if (watchdog->depth == 0)
        watchdog->what = what;
    watchdog->events++;
    watchdog->depth++;
}

void mgpu_watchdog_end(mgpu_watchdog *watchdog) {
    if (!watchdog)
        return;
    watchdog->events++;
    watchdog->depth--;
}
