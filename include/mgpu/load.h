/* Loading weights from mgpu's checkpoints or another framework's. docs/warm-start.md has the rules.
 *
 *     mgpu_model *loaded, *fresh;
 *     mgpu_model_load(device, "runs/closure", NULL, &loaded); // makes the model that it holds
 *     mgpu_model_options options;
 *     mgpu_model_options_init(&options, sizeof options);
 *     options.layers = "256,128";
 *     mgpu_model_create(device, 784, 10, &options, &fresh);
 *     mgpu_model_warm_start(fresh, "from_torch.safetensors", NULL); // fills a model of yours
 *
 * A `path` is one of our checkpoints, a model folder, an ONNX file, a TensorFlow V2 prefix or
 * SavedModel, or PyTorch's state_dict as safetensors. A folder gives its best checkpoint if its run
 * validates (mgpu/validation.h), which the device's log is told, and else its newest. Both calls
 * wait. */
#ifndef MGPU_LOAD_H
#define MGPU_LOAD_H

#include <stdbool.h>

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the model that the checkpoint holds.
 *
 * Our checkpoints and exports describe theirs, and an activation in `options` that contradicts one
 * is an error. `options` gives the precision, executor, batch size, layer types and family, and an
 * input scale if that is not 0.
 *
 * So does an ONNX file, whose inputs and outputs lie side by side in the columns (docs/onnx.md).
 * One that mgpu cannot compute row by row is MGPU_ERROR_UNSUPPORTED, and the message names the
 * node.
 *
 * A file with test rows (docs/importing.md) is MGPU_ERROR_DATA unless the model reproduces them.
 *
 * Bare weights, which another framework saved without its network, give only the widths. They are
 * refused unless `options` names the activation, every weight is used, and the layers' order and
 * layout are certain or given. Naming the activation asserts what no such file shows: that the
 * network is a plain chain of these layers, with that activation after each but the last, and no
 * skip connection or other step. */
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

    /* These three are as in mgpu_model_options. */
    const char *layer_order;
    const char *ignore_weights;
    mgpu_kernel_layout kernel_layout;
    /* false; true: it is only a warning if the layers that are taken had another activation, other
     * steps between them, or another input scale or standardising than they get in this model */
    bool allow_other_function;
} mgpu_warm_start_options;

MGPU_API void mgpu_warm_start_options_init(mgpu_warm_start_options *options, size_t size);

/* Gives each parameter the weight that matches it by the map, else by name, else by a unique
 * suffix, else by the order of the layers, and logs each match.
 *
 * A refusal changes nothing. It refuses a weight of another shape, one that is not finite, an order
 * or layout that it would have to guess, and an unused weight that may belong to the loaded layers,
 * lie between them, or transform their inputs. Other unused weights, such as a head's, are a
 * warning. */
MGPU_API mgpu_status mgpu_model_warm_start(mgpu_model *model, const char *path,
                                           const mgpu_warm_start_options *options);

#ifdef __cplusplus
}
#endif
#endif
