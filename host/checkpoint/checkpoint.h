/* A model's weights in a model folder, as "model.ckpt-<step>.safetensors". The metadata has "step",
 * and "model": JSON with all that is needed to run the network. */
#ifndef MGPU_HOST_CHECKPOINT_CHECKPOINT_H
#define MGPU_HOST_CHECKPOINT_CHECKPOINT_H

#include "host/core/files.h"
#include "mgpu/model.h"

/* What the parameters' names and shapes do not tell. */
typedef struct mgpu_model_description {
    const mgpu_model_options *options; /* those that the model was made with */
    float input_scale;
    mgpu_loss_kind loss;
} mgpu_model_description;

/* Makes the folder if it is missing, writes atomically, and sets `path` to the file. */
mgpu_status mgpu_checkpoint_save(mgpu_model *model, const mgpu_model_description *description,
                                 const char *folder, int64_t step, mgpu_path *path);

/* Whether a file of this name belongs to a checkpoint, ours or TensorFlow's. */
bool mgpu_is_checkpoint_name(const char *name);

#endif
