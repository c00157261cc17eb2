#ifndef MGPU_HOST_CORE_CLOCK_H
#define MGPU_HOST_CORE_CLOCK_H

#include <time.h>

/* Seconds since an arbitrary moment; never goes back. */
static inline double mgpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The time of day, which may go back. */
static inline double mgpu_unix_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* A signal ends it early. */
static inline void mgpu_sleep(double seconds) {
    const time_t whole = (time_t)seconds;
    const struct timespec pause = {whole, (long)(1e9 * (seconds - (double)whole))};
    nanosleep(&pause, NULL);
}

#endif
