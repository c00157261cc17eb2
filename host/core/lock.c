/* The lock is on a file, since NFS keeps a lock on a folder to the one machine. */
#include "host/core/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/core/clock.h"

/* A second in all: the lock of a process that was killed can outlast it for a moment. */
enum { ATTEMPTS = 100 };
static const double pause_seconds = 0.01;

/* Without locks, inode numbers may not be steady either. */
static bool is_still_named(const mgpu_lock *lock) {
    struct stat opened, named;
    return fstat(lock->descriptor, &opened) == 0 &&
           fstatat(lock->folder.descriptor, MGPU_LOCK_NAME, &named, 0) == 0 &&
           (lock->enforced ? opened.st_ino == named.st_ino : opened.st_nlink > 0);
}

static bool is_leased(const mgpu_lock *lock, const mgpu_logger *logger) {
    if (!mgpu_lease_is_claimed(lock->descriptor, lock->enforced))
        return false;
    mgpu_log(logger, MGPU_LOG_INFO, "waiting up to %d s to see whether another trainer is in %s",
             MGPU_LEASE_SECONDS, lock->folder.path.text);
    return mgpu_lease_await_touch(lock->descriptor);
}

/* A full disk takes no lease, but flock must still let one clear the folder or read its run. */
static mgpu_status take_lease(mgpu_lock *lock, const char *folder) {
    lock->lease = mgpu_lease_take(lock->descriptor);
    if (lock->lease || lock->enforced)
        return MGPU_OK;
    const mgpu_status status = mgpu_refused("lock", folder);
    close(lock->descriptor);
    return status;
}

static mgpu_status take(mgpu_lock *lock, const char *folder, const mgpu_logger *logger) {
    bool leased = false;
    for (int attempt = 0; attempt < ATTEMPTS && !leased; attempt++) {
        lock->descriptor =
            openat(lock->folder.descriptor, MGPU_LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (lock->descriptor < 0)
            return mgpu_refused("write in", folder);
        lock->enforced = flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0;
        if (lock->enforced || errno != EWOULDBLOCK) {
            leased = is_leased(lock, logger);
            /* The last holder removes the file, perhaps just after we opened it. */
            if (!leased && is_still_named(lock))
                return take_lease(lock, folder);
        }
        close(lock->descriptor);
        mgpu_sleep(pause_seconds);
    }
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "%s is in use by another trainer; wait for it to end, or use another folder",
                     folder);
}

mgpu_status mgpu_lock_take(mgpu_lock *lock, const char *folder, const mgpu_logger *logger) {
    MGPU_TRY(mgpu_directory_open(NULL, folder, &lock->folder));
    const mgpu_status status = take(lock, folder, logger);
    if (status != MGPU_OK)
        mgpu_directory_close(&lock->folder);
    return status;
}

static bool is_ours(const mgpu_lock *lock) {
    return is_still_named(lock) && (!lock->lease || mgpu_lease_is_ours(lock->lease));
}

void mgpu_lock_release(mgpu_lock *lock) {
    if (!lock->folder.open)
        return;
    if (is_ours(lock))
        unlinkat(lock->folder.descriptor, MGPU_LOCK_NAME, 0);
    mgpu_lease_end(lock->lease);
    close(lock->descriptor);
    mgpu_directory_close(&lock->folder);
}

mgpu_status mgpu_lock_check(const mgpu_lock *lock) {
    if (is_ours(lock))
        return MGPU_OK;
    const mgpu_path folder = mgpu_directory_location(&lock->folder);
    if (mgpu_directory_is_removed(&lock->folder))
        return MGPU_FAIL(MGPU_ERROR_IO, "the folder %s was removed while this run used it",
                         folder.text);
    if (is_still_named(lock))
        return MGPU_FAIL(MGPU_ERROR_IO, "another trainer has taken over the folder %s",
                         folder.text);
    return MGPU_FAIL(MGPU_ERROR_IO,
                     "%s/" MGPU_LOCK_NAME " was removed, so another run may have the folder now",
                     folder.text);
}

/* It reserves the blocks in the lock's own file, so that a kill leaves no other behind. */
static bool has_room(const mgpu_lock *lock, int64_t bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur) {
        errno = EFBIG; /* trying would raise SIGXFSZ */
        return false;
    }
    const int code = fallocate(lock->descriptor, 0, 0, bytes) == 0 ? 0 : errno;
    (void)!ftruncate(lock->descriptor, lock->lease ? MGPU_LEASE_BYTES : 0);
    errno = code;
    return code != ENOSPC && code != EDQUOT && code != EFBIG;
}

mgpu_status mgpu_lock_check_room(const mgpu_lock *lock, int64_t bytes) {
    char verb[48];
    snprintf(verb, sizeof verb, "write %lld bytes in", (long long)bytes);
    return has_room(lock, bytes) ? MGPU_OK : mgpu_refused(verb, lock->folder.path.text);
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
