/* The scale of a file's inputs, for a model that was trained before. */
#ifndef MGPU_TOOLS_COMMON_INPUT_SCALE_H
#define MGPU_TOOLS_COMMON_INPUT_SCALE_H

#include "host/formats/array.h"
#include "tools/common/flags.h"

/* That of --input-scale, or else the model's, which may be 0 for none. It refuses inputs that may
 * or may not have been scaled already, unless they are `of_the_run`. */
mgpu_status input_scale_choose(const flag_value *given, float of_model, const mgpu_array *inputs,
                               bool of_the_run, float *scale);

#endif
