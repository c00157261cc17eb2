/* From files to a data set, as the tools go. */
#ifndef MGPU_TESTS_FUZZ_DATA_SETS_H
#define MGPU_TESTS_FUZZ_DATA_SETS_H

#include "tests/fuzz/harness.h"
#include "tools/datafiles/load.h"

/* A mode's low four bits pick the request. The others are the target's. */
enum { FIRST_FREE_BIT = 16 };
mgpu_data_request request_for(unsigned mode, const char *path);

/* Loads the data, checks it, and reads it again as mgpu_eval and mgpu_predict would. Returns the
 * fingerprint of the training set; "" if it was refused. */
mgpu_fingerprint try_data_set(mgpu_data_request request);

#endif
