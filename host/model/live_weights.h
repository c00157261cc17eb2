/* What a model and a header from mgpu_ckpt export must agree on. */
#ifndef MGPU_HOST_MODEL_LIVE_WEIGHTS_H
#define MGPU_HOST_MODEL_LIVE_WEIGHTS_H

#include "host/model/model.h"

/* What it multiplies floats and doubles by. */
float mgpu_model_float_scale(const mgpu_model *model);

typedef struct mgpu_layout_text {
    char text[128];
} mgpu_layout_text;

/* All that a header has built in, even when its weights and statistics come by pointer. */
mgpu_layout_text mgpu_model_layout(const mgpu_model *model);

#endif
