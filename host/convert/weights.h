/* The tensors of a file that are weights, and what their names say. */
#ifndef MGPU_HOST_CONVERT_WEIGHTS_H
#define MGPU_HOST_CONVERT_WEIGHTS_H

#include "host/core/text.h"
#include "host/formats/tensors.h"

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
    bool transposed;  /* a matrix that is stored as [out, in] */
    bool layout_open; /* a matrix for which nothing has settled that */
    bool ignored;     /* the caller has said that it may go unused */
} mgpu_weight;

/* False if the tensor is no weight. `described`: mgpu wrote the file. */
bool mgpu_weight_describe(const mgpu_tensors *contents, const mgpu_tensor *tensor, bool described,
                          mgpu_weight *weight);

/* What a user calls a kernel's layer: "fc1" for "fc1.weight", and "W1" for "W1". */
mgpu_text mgpu_weight_label(const mgpu_weight *weight);

/* Whether the labels differ only in their numbers, which then give their order. */
bool mgpu_weights_in_series(const mgpu_weight *a, const mgpu_weight *b);

/* Whether `scope` is the name, or its first parts. */
bool mgpu_name_is_under(mgpu_text name, mgpu_text scope);

/* A tensor's variable: its name less ":0" or "/.ATTRIBUTES/VARIABLE_VALUE". */
mgpu_text mgpu_variable_name(mgpu_text name);

/* In both, `path` is for messages. */
mgpu_status mgpu_tensor_require_floats(const mgpu_tensor *tensor, const char *path);

/* Fills `values` with the tensor's elements as packed floats, those of a matrix transposed if
 * asked. Fails unless they are floating-point and finite. */
mgpu_status mgpu_tensor_floats(const mgpu_tensor *tensor, bool transposed, const char *path,
                               float *values);

#endif
