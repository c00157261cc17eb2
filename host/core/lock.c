/* The lock is on a file, since NFS keeps a lock on a folder to the one machine. */
#include "host/core/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/core/clock.h"

/* A second in all: the lock of a process that was killed can outlast it for a moment. */
enum { ATTEMPTS = 100 };
static const double pause_seconds = 0.01;

/* The last holder removes the file, perhaps just after we opened it. */
static bool is_still_named(const mgpu_lock *lock) {
    struct stat opened, named;
    return fstat(lock->descriptor, &opened) == 0 && stat(lock->path.text, &named) == 0 &&
           opened.st_ino == named.st_ino;
}

mgpu_status mgpu_lock_take(mgpu_lock *lock, const char *folder, const mgpu_logger *logger) {
    MGPU_TRY(mgpu_path_format(&lock->path, "%s/" MGPU_LOCK_NAME, folder));
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        lock->descriptor = open(lock->path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (lock->descriptor < 0)
            return mgpu_refused("write in", folder);
        const bool locked = flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0;
        const bool no_locks = !locked && errno != EWOULDBLOCK;
        if (no_locks) {
            mgpu_refused("lock", folder);
            mgpu_log(logger, MGPU_LOG_WARNING,
                     "%s; going on without the lock, so run only one trainer there",
                     mgpu_last_error());
        }
        lock->open = no_locks || (locked && is_still_named(lock));
        if (lock->open)
            return MGPU_OK;
        close(lock->descriptor);
        mgpu_sleep(pause_seconds);
    }
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "%s is in use by another trainer; wait for it to end, or use another folder",
                     folder);
}

void mgpu_lock_release(mgpu_lock *lock) {
    if (!lock->open)
        return;
    unlink(lock->path.text);
    close(lock->descriptor);
    lock->open = false;
}

bool mgpu_lock_is_held(const char *folder) {
    mgpu_path path;
    if (mgpu_path_format(&path, "%s/" MGPU_LOCK_NAME, folder) != MGPU_OK)
        return false;
    const int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const bool held = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(descriptor);
    return held;
}
