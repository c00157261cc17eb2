#include "host/core/lease.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "host/core/clock.h"
#include "host/core/thread.h"

/* "<machine> <process> <time>", padded with blanks. The time tells a process's leases apart. */
typedef struct holder {
    char text[MGPU_LEASE_BYTES];
} holder;

struct mgpu_lease {
    int descriptor;
    holder holder;
    sem_t ended;
    pthread_t thread;
};

static holder new_holder(void) {
    struct utsname system = {0};
    uname(&system);
    holder h;
    memset(h.text, ' ', sizeof h.text);
    const int length = snprintf(h.text, sizeof h.text, "%s %d %.9f", system.nodename, (int)getpid(),
                                mgpu_unix_seconds());
    h.text[length] = ' ';
    h.text[sizeof h.text - 1] = '\n';
    return h;
}

static bool read_holder(int descriptor, holder *h) {
    return TEMP_FAILURE_RETRY(pread(descriptor, h->text, sizeof h->text, 0)) == sizeof h->text;
}

static bool is_on_this_machine(const holder *h) {
    const holder mine = new_holder();
    const char *blank = memchr(mine.text, ' ', sizeof mine.text);
    return memcmp(h->text, mine.text, (size_t)(blank - mine.text) + 1) == 0;
}

bool mgpu_lease_is_claimed(int descriptor, bool has_flock) {
    holder h;
    return read_holder(descriptor, &h) && !(has_flock && is_on_this_machine(&h));
}

bool mgpu_lease_await_touch(int descriptor) {
    struct stat first, now;
    if (fstat(descriptor, &first) != 0)
        return false;
    for (const double end = mgpu_seconds() + MGPU_LEASE_SECONDS; mgpu_seconds() < end;) {
        mgpu_sleep(0.1);
        if (fstat(descriptor, &now) != 0 || now.st_nlink == 0) /* its holder has released it */
            return false;
        if (now.st_mtim.tv_sec != first.st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != first.st_mtim.tv_nsec)
            return true;
    }
    return false;
}

/* That also keeps a purge of old scratch files from removing the file. */
static void *touch_each_second(void *argument) {
    mgpu_lease *lease = argument;
    for (;;) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_sec++;
        if (sem_timedwait(&lease->ended, &next) == 0)
            return NULL;
        if (mgpu_lease_is_ours(lease))
            futimens(lease->descriptor, NULL);
    }
}

static bool write_holder(int descriptor, const holder *h) {
    errno = ENOSPC; /* for a short write */
    return TEMP_FAILURE_RETRY(pwrite(descriptor, h->text, sizeof h->text, 0)) == sizeof h->text &&
           (fdatasync(descriptor) == 0 || errno == EINVAL);
}

mgpu_lease *mgpu_lease_take(int descriptor) {
    mgpu_lease *lease = malloc(sizeof *lease);
    if (!lease)
        return NULL;
    *lease = (mgpu_lease){.descriptor = descriptor, .holder = new_holder()};
    sem_init(&lease->ended, 0, 0);
    if (write_holder(descriptor, &lease->holder) &&
        mgpu_thread_try_start(&lease->thread, touch_each_second, lease))
        return lease;
    sem_destroy(&lease->ended);
    free(lease);
    return NULL;
}

bool mgpu_lease_is_ours(const mgpu_lease *lease) {
    holder h;
    return read_holder(lease->descriptor, &h) && memcmp(&h, &lease->holder, sizeof h) == 0;
}

void mgpu_lease_end(mgpu_lease *lease) {
    if (!lease)
        return;
    sem_post(&lease->ended);
    pthread_join(lease->thread, NULL);
    sem_destroy(&lease->ended);
    free(lease);
}
