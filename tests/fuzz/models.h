/* From a checkpoint to a model, as the tools go. */
#ifndef MGPU_TESTS_FUZZ_MODELS_H
#define MGPU_TESTS_FUZZ_MODELS_H

#include "host/convert/source.h"
#include "tests/fuzz/harness.h"

/* The CPU, with little memory. */
mgpu_device *the_device(void);

/* For one hidden layer of 3. */
mgpu_model_options small_options(void);

/* That it is a checkpoint whose network can be made, and that a row gives the same bits alone. */
void check_import(const mgpu_source *source);

/* Makes a model with that option, which must load again as the same network. */
void try_layers(const char *layers, unsigned mode);

/* Makes the checkpoint's own model, and warm-starts and resumes others from it. `var_map` is the
 * text of a file, or empty. A mode's low two bits pick the options. */
enum { EXPORTS = 128 }; /* also as ONNX and as C */
void try_checkpoint(const char *path, mgpu_text var_map, unsigned mode);

#endif
