/* Weights from a checkpoint, ours or another framework's. docs/warm-start.md has the rules.
 *
 * A `path` is one of our checkpoints, a model folder (for its newest), a TensorFlow V2 prefix or
 * SavedModel, or PyTorch's state_dict as safetensors. Both calls wait. */
#ifndef MGPU_LOAD_H
#define MGPU_LOAD_H

#include <stdbool.h>

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the model that the checkpoint holds. Ours describe theirs, and `options` then gives only
 * the precision, executor, batch size, layer types and family, and an input scale if that is not 0.
 * Another framework's gives the widths, and `options` the rest. */
MGPU_API mgpu_status mgpu_model_load(mgpu_device *device, const char *path,
                                     const mgpu_model_options *options, mgpu_model **model);

typedef struct mgpu_warm_start_options {
    size_t size;
    const char *exclude; /* "": none. Scopes that keep their values, as "mlp_l1,mlp_l2/bias". */
    /* "": none. Pairs of names or scopes, as "mlp_l0=encoder,mlp_l1/bias=b2", with the model's on
     * the left. Or the path of a file of them, or of a JSON object. */
    const char *var_map;
    bool ignore_missing; /* false; true: a parameter that nothing matches is only a warning */
    bool reshape;        /* false; true: another shape will do if it has as many elements */
} mgpu_warm_start_options;

MGPU_API void mgpu_warm_start_options_init(mgpu_warm_start_options *options, size_t size);

/* Gives each parameter the weight that matches it by the map, else by name, else by a unique
 * suffix, else by the order of the layers. Logs each match, and warns of weights left unused. A
 * weight of another shape, or one that is not finite, is MGPU_ERROR_DATA and changes nothing. */
MGPU_API mgpu_status mgpu_model_warm_start(mgpu_model *model, const char *path,
                                           const mgpu_warm_start_options *options);

#ifdef __cplusplus
}
#endif
#endif
