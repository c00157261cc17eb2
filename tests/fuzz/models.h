/* From a checkpoint to a model, as the tools go. */
#ifndef MGPU_TESTS_FUZZ_MODELS_H
#define MGPU_TESTS_FUZZ_MODELS_H

#include "mgpu/device.h"
#include "tests/fuzz/harness.h"

/* The CPU, with little memory. */
mgpu_device *the_device(void);

/* Makes the checkpoint's own model, and warm-starts and resumes one of 2-3-2 from it. `var_map` is
 * the text of a file, or empty. A mode's low two bits pick the options. */
void try_checkpoint(const char *path, mgpu_text var_map, unsigned mode);

#endif
