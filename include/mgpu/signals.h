/* Stopping cleanly on a signal, as a job that is pre-empted must.
 *
 *     mgpu_signals_catch(NULL, 0);
 *     mgpu_trainer_run(trainer, 100);
 *     if (mgpu_signals_caught())
 *         return 75; // stopped early, so ask to be requeued
 *
 * Signals belong to the process, so unlike the rest of the library this concerns every trainer in
 * it. */
#ifndef MGPU_SIGNALS_H
#define MGPU_SIGNALS_H

#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Installs handlers for these signals; with a `count` of 0, for SIGUSR1, SIGUSR2, SIGALRM, SIGINT,
 * SIGTERM and SIGXCPU, and for SIGHUP unless that is ignored, as under nohup. Once one has come,
 * each run of a trainer ends after a whole step, as if asked to stop. A second SIGINT ends the
 * process at once. */
MGPU_API mgpu_status mgpu_signals_catch(const int *signals, int count);

/* The first signal that came, or 0. */
MGPU_API int mgpu_signals_caught(void);

/* Puts the earlier handlers back, and forgets what was caught. */
MGPU_API void mgpu_signals_release(void);

#ifdef __cplusplus
}
#endif
#endif
