#include "host/core/thread.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "host/core/cores.h"
#include "host/core/files.h"

/* Where the system refuses the mask, as a sandbox may, the thread inherits the caller's. */
static int create(const cpu_set_t *cores, pthread_t *thread, void *(*work)(void *),
                  void *argument) {
    pthread_attr_t attributes;
    if (!cores || pthread_attr_init(&attributes) != 0)
        return pthread_create(thread, NULL, work, argument);
    (void)pthread_attr_setaffinity_np(&attributes, sizeof *cores, cores);
    const int code = pthread_create(thread, &attributes, work, argument);
    pthread_attr_destroy(&attributes);
    return code == 0 || code == EAGAIN ? code : pthread_create(thread, NULL, work, argument);
}

/* A fault goes to the thread that caused it. If that blocks it, Linux ends the process without
 * calling the host's handler. */
static sigset_t all_but_faults(void) {
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&set, faults[i]);
    return set;
}

bool mgpu_thread_try_start_on(const cpu_set_t *cores, pthread_t *thread, void *(*work)(void *),
                              void *argument) {
    const sigset_t blocked = all_but_faults();
    sigset_t before;
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int code = create(cores, thread, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
    return code == 0;
}

typedef struct thread_start {
    void *(*work)(void *);
    void *argument;
    sem_t running;
} thread_start;

static void *signal_and_work(void *argument) {
    thread_start *start = argument;
    void *(*work)(void *) = start->work;
    argument = start->argument;
    sem_post(&start->running);
    return work(argument);
}

/* The caller may fork next. A thread that is still starting can hold a lock of AddressSanitizer's
 * allocator, which the child would wait for without end. */
bool mgpu_thread_try_start(pthread_t *thread, void *(*work)(void *), void *argument) {
    cpu_set_t cores;
    thread_start start = {.work = work, .argument = argument};
    sem_init(&start.running, 0, 0);
    const bool started = mgpu_thread_try_start_on(mgpu_process_cores(&cores) ? &cores : NULL,
                                                  thread, signal_and_work, &start);
    if (started)
        (void)TEMP_FAILURE_RETRY(sem_wait(&start.running));
    sem_destroy(&start.running);
    return started;
}

mgpu_status mgpu_thread_start(pthread_t *thread, void *(*work)(void *), void *argument) {
    return mgpu_thread_try_start(thread, work, argument) ? MGPU_OK
                                                         : mgpu_refused("start", "a thread");
}
