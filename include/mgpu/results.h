/* A results file, with one line a job, for comparing the jobs of a parameter sweep.
 *
 *     mgpu_results_append("sweep.txt", 0.87, "job-7", "lr=0.001");
 */
#ifndef MGPU_RESULTS_H
#define MGPU_RESULTS_H

#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Appends "Acc:<accuracy> Tag:<tag> Params: <parameters> " to `path`, or to results/results.txt if
 * that is NULL. Missing folders are made. Lines stay whole however many jobs write at once, and a
 * control character in a text is written as \xNN. */
MGPU_API mgpu_status mgpu_results_append(const char *path, double accuracy, const char *tag,
                                         const char *parameters);

#ifdef __cplusplus
}
#endif
#endif
