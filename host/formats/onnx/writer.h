/* Builds an ONNX model in memory. A value is its name, which the writer owns:
 *
 *     mgpu_onnx_writer w = {.opset = 13};
 *     const char *x = mgpu_onnx_write_input(&w, "x", &(mgpu_array){MGPU_ELEMENT_F32, 1, {3}});
 *     const char *y = MGPU_ONNX_NODE(&w, "Mul", x, mgpu_onnx_write_float(&w, 2));
 *
 * Running out of memory is remembered, so only mgpu_onnx_writer_pack needs a check. */
#ifndef MGPU_HOST_FORMATS_ONNX_WRITER_H
#define MGPU_HOST_FORMATS_ONNX_WRITER_H

#include "host/core/buffer.h"
#include "host/formats/array.h"

typedef struct mgpu_onnx_writer {
    int opset;
    const char *scope; /* optional: what the names of the next nodes start with */

    /* The rest starts as zeros. The buffers hold pointers, and `owned` those to be freed. */
    mgpu_buffer owned, nodes, initializers, inputs, outputs, metadata;
    struct json_t *names;
    bool failed;
} mgpu_onnx_writer;

/* `row` has no data. It gives the type, F32 or F64, and the shape that follows the batch's
 * dimension. A name that is taken gets a number. */
const char *mgpu_onnx_write_input(mgpu_onnx_writer *w, const char *name, const mgpu_array *row);
void mgpu_onnx_write_output(mgpu_onnx_writer *w, const char *name, const mgpu_array *row,
                            const char *value);

/* Constants, which are copied. An array is F32, F64 or I64, and `name` may be NULL. */
const char *mgpu_onnx_write_array(mgpu_onnx_writer *w, const char *name, const mgpu_array *array);
const char *mgpu_onnx_write_float(mgpu_onnx_writer *w, float value);
const char *mgpu_onnx_write_integers(mgpu_onnx_writer *w, int64_t count, const int64_t *values);

/* A node with one output. */
const char *mgpu_onnx_write_node(mgpu_onnx_writer *w, const char *op, int64_t count,
                                 const char *const *inputs);

/* Attributes of the latest node. The name must outlive the writer. */
void mgpu_onnx_set_integer(mgpu_onnx_writer *w, const char *name, int64_t value);
void mgpu_onnx_set_float(mgpu_onnx_writer *w, const char *name, float value);
void mgpu_onnx_set_text(mgpu_onnx_writer *w, const char *name, const char *value);
void mgpu_onnx_set_integers(mgpu_onnx_writer *w, const char *name, int64_t count,
                            const int64_t *values);

/* Each stands for two arguments: a count and a list. */
#define MGPU_LIST_OF(type, ...)                                                                    \
    (int64_t)(sizeof(type[]){__VA_ARGS__} / sizeof(type)), ((type[]){__VA_ARGS__})
#define MGPU_INTEGERS(...) MGPU_LIST_OF(int64_t, __VA_ARGS__)

#define MGPU_ONNX_NODE(w, op, ...)                                                                 \
    mgpu_onnx_write_node(w, op, MGPU_LIST_OF(const char *, __VA_ARGS__))

/* Nodes that need an attribute or a constant. A cast is to BOOL, F32 or F64. */
const char *mgpu_onnx_write_cast(mgpu_onnx_writer *w, const char *x, mgpu_element type);
const char *mgpu_onnx_write_concat(mgpu_onnx_writer *w, int axis, int64_t count,
                                   const char *const *inputs);
const char *mgpu_onnx_write_slice(mgpu_onnx_writer *w, const char *x, int axis, int64_t first,
                                  int64_t count);
const char *mgpu_onnx_write_transpose(mgpu_onnx_writer *w, const char *x, int64_t rank,
                                      const int64_t *order);
const char *mgpu_onnx_write_reshape(mgpu_onnx_writer *w, const char *x, int64_t rank,
                                    const int64_t *row_shape);

void mgpu_onnx_write_metadata(mgpu_onnx_writer *w, const char *key, const char *value);

/* Adds the file's bytes to `file`. `path` is for messages. */
mgpu_status mgpu_onnx_writer_pack(const mgpu_onnx_writer *w, const char *path, mgpu_buffer *file);
void mgpu_onnx_writer_free(mgpu_onnx_writer *w);

#endif
