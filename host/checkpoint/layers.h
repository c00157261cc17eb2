/* The weights in a file of tensors, whichever framework wrote it, and the dense layers that they
 * make. docs/warm-start.md has the rules. */
#ifndef MGPU_HOST_CHECKPOINT_LAYERS_H
#define MGPU_HOST_CHECKPOINT_LAYERS_H

#include "host/core/log.h"
#include "host/core/text.h"
#include "host/formats/tensors.h"
#include "host/model/network.h"

typedef enum mgpu_weight_role {
    MGPU_WEIGHT_UNKNOWN,
    MGPU_WEIGHT_KERNEL,
    MGPU_WEIGHT_BIAS
} mgpu_weight_role;

/* A tensor that is no optimizer slot, counter or other bookkeeping. */
typedef struct mgpu_weight {
    const mgpu_tensor *tensor;
    mgpu_text name;        /* the tensor's, less what TensorFlow adds to a variable's */
    mgpu_text layer;       /* the name less its last part */
    mgpu_weight_role role; /* what that last part says */
    bool is_torchs;
    bool transposed; /* PyTorch's [out, in] */
} mgpu_weight;

typedef struct mgpu_found_layer {
    const mgpu_weight *kernel, *bias; /* the bias may be NULL */
    int64_t in, out;
} mgpu_found_layer;

/* It borrows the tensors, and the path, which is for messages. */
typedef struct mgpu_layers {
    const char *path;
    mgpu_weight *weights;
    int64_t weight_count;
    mgpu_found_layer *list; /* from the input on */
    int count;
} mgpu_layers;

/* After a failure too, `layers` must be freed. */
mgpu_status mgpu_layers_find(const mgpu_tensors *contents, const char *path, mgpu_layers *layers);
void mgpu_layers_free(mgpu_layers *layers);

/* As mgpu_model_create takes them. */
typedef struct mgpu_widths {
    int64_t inputs, outputs;
    char hidden[21 * MGPU_MAX_LAYERS]; /* "256,128" or "none" */
} mgpu_widths;

/* Fails unless there are layers, and each takes what the one before it gives. */
mgpu_status mgpu_layers_widths(const mgpu_layers *layers, mgpu_widths *widths);

/* Warns of the weights that are not used[i]. */
void mgpu_layers_warn_unused(const mgpu_layers *layers, const bool *used,
                             const mgpu_logger *logger);

/* A tensor's variable: its name less ":0" or "/.ATTRIBUTES/VARIABLE_VALUE". */
mgpu_text mgpu_variable_name(mgpu_text name);

/* Fills `values` with the tensor's elements as packed floats, those of a matrix transposed if
 * asked. Fails unless they are floating-point and finite. `path` is for messages. */
mgpu_status mgpu_tensor_floats(const mgpu_tensor *tensor, bool transposed, const char *path,
                               float *values);

#endif
