/* One node of the file, as the function that imports its operator sees it. */
#ifndef MGPU_HOST_CONVERT_ONNX_CALL_H
#define MGPU_HOST_CONVERT_ONNX_CALL_H

#include "host/convert/onnx/nd.h"

enum { MGPU_MAX_ATTRIBUTES = 64, MGPU_NO_INPUT = -1 };

typedef struct mgpu_call {
    mgpu_importer *im;
    int64_t opset;      /* of ONNX's own operators */
    int variant;        /* from the operator's entry */
    const mgpu_nd **in; /* NULL for one that is left out */
    int64_t input_count, output_count;
    const mgpu_nd **out; /* NULL until it is set. Only reading one that stays so is an error. */

    int attribute_count;
    const Mgpu__Onnx__Attribute **attributes;
    uint64_t read; /* a bit for each. One that the operator has not read is refused. */
} mgpu_call;

/* A table of them ends with one that has no name. docs/onnx.md lists them, and is tested. */
typedef struct mgpu_operator {
    const char *name;
    mgpu_nd (*import)(mgpu_call *call); /* gives the first output */
    int most_inputs;                    /* or MGPU_ANY_INPUTS */
    int variant;
} mgpu_operator;

extern const mgpu_operator mgpu_elementwise_operators[], mgpu_shape_operators[],
    mgpu_index_operators[], mgpu_reduce_operators[], mgpu_layer_operators[],
    mgpu_window_operators[], mgpu_scatter_operators[];
extern const mgpu_operator mgpu_ml_operators[]; /* of the domain ai.onnx.ml */

static inline bool mgpu_call_has(const mgpu_call *call, int input) {
    return input >= 0 && input < call->input_count && call->in[input];
}

mgpu_nd mgpu_call_input(const mgpu_call *call, int64_t input);
mgpu_nd mgpu_call_constant(const mgpu_call *call, int input); /* or it refuses the node */
void mgpu_call_set_output(mgpu_call *call, int64_t output, mgpu_nd x);

/* Each marks the attribute as read. The first gives NULL for one that the node lacks. */
const Mgpu__Onnx__Attribute *mgpu_call_attribute(mgpu_call *call, const char *name);
int64_t mgpu_call_int(mgpu_call *call, const char *name, int64_t otherwise);
float mgpu_call_float(mgpu_call *call, const char *name, float otherwise);
const char *mgpu_call_text(mgpu_call *call, const char *name, const char *otherwise);
mgpu_nd mgpu_call_floats(mgpu_call *call, const char *name); /* an empty list if it lacks them */
int mgpu_call_axis(mgpu_call *call, int64_t otherwise, int rank);

typedef struct mgpu_ints {
    const int64_t *at; /* NULL if they are not given */
    int64_t count;
} mgpu_ints;

/* The attribute of older opsets, or the constant input of newer ones. `name` may be NULL, and
 * `input` MGPU_NO_INPUT. */
mgpu_ints mgpu_call_ints(mgpu_call *call, const char *name, int input);
mgpu_axes mgpu_call_axes(const mgpu_call *call, mgpu_ints list, int rank);

/* A constant input of one number. */
double mgpu_call_number(const mgpu_call *call, int input, double otherwise);

/* To the nearest that there is, since "to the end" is written as the largest. */
int64_t mgpu_integer_of(double number);

#endif
