/* A lock on a folder, which the system drops when its process ends in any way. */
#ifndef MGPU_HOST_CORE_LOCK_H
#define MGPU_HOST_CORE_LOCK_H

#include "host/core/files.h"
#include "host/core/log.h"

#define MGPU_LOCK_NAME "mgpu.lock"

/* Zeroed, it holds nothing. */
typedef struct mgpu_lock {
    bool open;
    int descriptor;
    mgpu_path path;
} mgpu_lock;

/* MGPU_ERROR_ARGUMENT if another holds it. On a file system without locks it only warns. */
mgpu_status mgpu_lock_take(mgpu_lock *lock, const char *folder, const mgpu_logger *logger);
void mgpu_lock_release(mgpu_lock *lock);

/* It needs no right to write, and delays one who is taking the lock by a moment at most. */
bool mgpu_lock_is_held(const char *folder);

#endif
