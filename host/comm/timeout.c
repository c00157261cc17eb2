#include "host/comm/timeout.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/clock.h"
#include "host/core/thread.h"

mgpu_status mgpu_fail_stalled(double timeout, const char *what) {
    return MGPU_FAIL(MGPU_ERROR_COMM,
                     "no answer from the other ranks for %g seconds, during %s; one has died, "
                     "stalled or left early, or the timeout is too short",
                     timeout, what);
}

double mgpu_grace_after(double timeout) {
    return timeout == 0 ? 0 : fmin(fmax(timeout, 2), 10);
}

/* A short wait spins, and a long one sleeps for a small share of its length. */
bool mgpu_poll_timer_pause(mgpu_poll_timer *p) {
    if (p->timeout > 0 && p->waited > p->timeout)
        return false;
    if (p->before == 0)
        p->before = mgpu_seconds();
    if (p->waited < 1e-3)
        sched_yield();
    else
        mgpu_sleep(fmin(p->waited / 32, 1e-3));
    const double now = mgpu_seconds();
    p->waited += fmin(now - p->before, 0.25); /* any more, and this process was suspended */
    p->before = now;
    return true;
}

typedef struct call {
    void (*work)(void *job), (*undo)(void *job);
    atomic_bool ended; /* the work or the wait; whichever ends second frees the call */
    max_align_t job[];
} call;

static void *run_call(void *argument) {
    call *c = argument;
    c->work(c->job);
    if (!atomic_exchange(&c->ended, true))
        return NULL;
    if (c->undo)
        c->undo(c->job);
    free(c);
    return NULL;
}

static call *start_call(void (*work)(void *), void (*undo)(void *), const void *job, size_t bytes,
                        pthread_t *thread) {
    call *c = malloc(sizeof *c + bytes);
    if (!c)
        return NULL;
    *c = (call){.work = work, .undo = undo};
    memcpy(c->job, job, bytes);
    if (mgpu_thread_start(thread, run_call, c) == MGPU_OK)
        return c;
    free(c);
    return NULL;
}

bool mgpu_call_within(double timeout, void (*work)(void *job), void (*undo)(void *job), void *job,
                      size_t bytes) {
    pthread_t thread;
    call *c = start_call(work, undo, job, bytes, &thread);
    if (!c) { /* the other ranks need the call, with a limit or without */
        work(job);
        return true;
    }
    for (mgpu_poll_timer timer = {.timeout = timeout}; !c->ended && mgpu_poll_timer_pause(&timer);)
        continue;
    if (!atomic_exchange(&c->ended, true)) {
        pthread_detach(thread);
        return false;
    }
    pthread_join(thread, NULL);
    memcpy(job, c->job, bytes);
    free(c);
    return true;
}
