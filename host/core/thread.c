#include "host/core/thread.h"

#include <errno.h>
#include <signal.h>

#include "host/core/files.h"

mgpu_status mgpu_thread_start(pthread_t *thread, void *(*work)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int code = pthread_create(thread, NULL, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
    return code == 0 ? MGPU_OK : mgpu_refused("start", "a thread");
}
