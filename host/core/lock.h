/* A lock on a folder, which ends with its process: flock, and a lease for where that does not
 * reach. */
#ifndef MGPU_HOST_CORE_LOCK_H
#define MGPU_HOST_CORE_LOCK_H

#include "host/core/directory.h"
#include "host/core/lease.h"
#include "host/core/log.h"

#define MGPU_LOCK_NAME "mgpu.lock"

/* Zeroed, it holds nothing. */
typedef struct mgpu_lock {
    mgpu_directory folder; /* open while the lock is held */
    int descriptor;        /* of its file */
    bool enforced;         /* the file system has locks */
    mgpu_lease *lease;     /* NULL if the file could not be written, and flock holds alone */
} mgpu_lock;

/* MGPU_ERROR_ARGUMENT if another holds it. After a holder was killed on another machine, or
 * on a file system without locks, it waits for MGPU_LEASE_SECONDS. */
mgpu_status mgpu_lock_take(mgpu_lock *lock, const char *folder, const mgpu_logger *logger);
void mgpu_lock_release(mgpu_lock *lock);

/* For before each change to the folder. MGPU_ERROR_IO once the lock's file or its lease has been
 * taken away, since another trainer may have been there since. */
mgpu_status mgpu_lock_check(const mgpu_lock *lock);

/* Fails, with errno's reason, if the disk, a quota or `ulimit -f` leaves no room in the folder for
 * a file of that size. Where the file system cannot tell, it passes. */
mgpu_status mgpu_lock_check_room(const mgpu_lock *lock, int64_t bytes);

/* It needs no right to write, and delays one who is taking the lock by a moment at most. */
bool mgpu_lock_is_held(const char *folder);

#endif
