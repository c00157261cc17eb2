/* A lock on a folder, which the system drops when its process ends in any way. */
#ifndef MGPU_HOST_CORE_LOCK_H
#define MGPU_HOST_CORE_LOCK_H

#include "host/core/directory.h"
#include "host/core/log.h"

#define MGPU_LOCK_NAME "mgpu.lock"

/* Zeroed, it holds nothing. */
typedef struct mgpu_lock {
    mgpu_directory folder; /* open while the lock is held */
    int descriptor;        /* of its file */
    bool enforced;         /* the file system has locks */
} mgpu_lock;

/* MGPU_ERROR_ARGUMENT if another holds it. On a file system without locks it only warns. */
mgpu_status mgpu_lock_take(mgpu_lock *lock, const char *folder, const mgpu_logger *logger);
void mgpu_lock_release(mgpu_lock *lock);

/* For before each change to the folder. MGPU_ERROR_IO once the lock's file has been taken away,
 * since another trainer may have been there since. */
mgpu_status mgpu_lock_check(const mgpu_lock *lock);

/* Fails, with errno's reason, if the disk, a quota or `ulimit -f` leaves no room in the folder for
 * a file of that size. Where the file system cannot tell, it passes. */
mgpu_status mgpu_lock_check_room(const mgpu_lock *lock, int64_t bytes);

/* It needs no right to write, and delays one who is taking the lock by a moment at most. */
bool mgpu_lock_is_held(const char *folder);

#endif
