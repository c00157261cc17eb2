/* One call of a Keras layer, and what its translation to ONNX's nodes works with. */
#ifndef MGPU_TOOLS_KERAS_CALL_H
#define MGPU_TOOLS_KERAS_CALL_H

#include "host/tool_api/checkpoints.h"
#include "tools/keras/file.h"

enum { KERAS_MAX_RANK = 6 };

/* A tensor. Unless it is a constant, its first dimension is the batch's, and counts as 1. */
typedef struct keras_value {
    const char *name; /* in the graph */
    int rank;
    int64_t shape[KERAS_MAX_RANK];
    bool is_constant;
} keras_value;

typedef struct keras_call {
    keras_file *file;
    mgpu_onnx_writer *w;
    const keras_place *place;
    const char *class_name;
    json_t *config;
    json_int_t shared_id; /* Keras's number for a layer that is in several models; else 0 */
    mgpu_element type;    /* of its weights: F32 or F64 */
    const keras_value *inputs;
    int64_t input_count;
    json_t *index;        /* of `x[index]` */
    int64_t weights_read; /* so far */
    keras_value y;        /* starts as the first input, and ends as the result */
} keras_call;

/* Fails with "the layer ... of <file> <what>", and the remedy. */
mgpu_status keras_refuse(const keras_call *c, const char *what, ...) MGPU_PRINTF(2, 3);
mgpu_status keras_refuse_option(const keras_call *c, const char *key);

/* Sets c->type, unless the layer is quantised or on integers. */
mgpu_status keras_read_type(keras_call *c);

/* Each refuses a value of another kind. If the option is missing or null, `value` stays as it is.
 */
mgpu_status keras_option_number(const keras_call *c, const char *key, double *value);
mgpu_status keras_option_flag(const keras_call *c, const char *key, bool *value);

/* From 1 to INT32_MAX. */
bool keras_is_size(const json_t *json);

/* One axis of c->y other than the batch's, from 1. */
mgpu_status keras_option_axis(const keras_call *c, int *axis);

/* The layer's next weight, as a constant of the graph or as an array that the caller frees. */
mgpu_status keras_weight(keras_call *c, const char *name, int64_t rank, const int64_t *shape,
                         const char **constant);
mgpu_status keras_weight_array(keras_call *c, const char *name, mgpu_array *array);

/* A number, nested lists of numbers, or a serialised array. The second gives doubles, which the
 * caller frees after a failure too. */
bool keras_is_constant(const json_t *json);
mgpu_status keras_constant_array(const keras_call *c, const json_t *json, mgpu_array *array);
mgpu_status keras_constant(const keras_call *c, const json_t *json, keras_value *value);

/* A constant of c->type, from doubles. */
const char *keras_write_doubles(const keras_call *c, const mgpu_array *doubles);
const char *keras_write_number(const keras_call *c, double number);

/* c->y = op(c->y, other), broadcast as in NumPy. Either may be a constant. */
mgpu_status keras_combine(keras_call *c, const char *op, const keras_value *other);

#endif
