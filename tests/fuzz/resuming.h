/* From a checkpoint to a run that goes on. */
#ifndef MGPU_TESTS_FUZZ_RESUMING_H
#define MGPU_TESTS_FUZZ_RESUMING_H

/* Loads it into two trainers: one of 2-3-2 with a data set and validation, and an ensemble of two
 * residual networks in a loop of its own, with a replay buffer and an array. */
void try_resuming(const char *path);

#endif
