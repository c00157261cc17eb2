#include "host/formats/onnx/writer.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/formats/onnx/onnx.pb-c.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a tensor's raw data is little-endian");

enum { ATTRIBUTE_FLOAT = 1, ATTRIBUTE_INT = 2, ATTRIBUTE_STRING = 3, ATTRIBUTE_INTS = 7 };

static const int32_t type_numbers[MGPU_ELEMENT_COUNT] = {[MGPU_ELEMENT_F32] = 1,
                                                         [MGPU_ELEMENT_I64] = 7,
                                                         [MGPU_ELEMENT_BOOL] = 9,
                                                         [MGPU_ELEMENT_F64] = 11};

/* ---- Memory ---- */

static void push(mgpu_onnx_writer *w, mgpu_buffer *list, void *item) {
    mgpu_buffer_add(list, &item, sizeof item);
    w->failed |= list->failed;
}

static size_t length_of(const mgpu_buffer *list) {
    return list->bytes / sizeof(void *);
}

/* Takes over memory from malloc. NULL once the writer has failed. */
static void *own(mgpu_onnx_writer *w, void *memory) {
    w->failed |= !memory;
    if (!w->failed)
        push(w, &w->owned, memory);
    if (!w->failed)
        return memory;
    free(memory);
    return NULL;
}

static void *copy(mgpu_onnx_writer *w, const void *data, size_t bytes) {
    void *memory = own(w, malloc(bytes + 1));
    return memory && bytes > 0 ? memcpy(memory, data, bytes) : memory;
}

static char *copy_text(mgpu_onnx_writer *w, const char *text) {
    return copy(w, text, strlen(text) + 1);
}

static char *numbered(mgpu_onnx_writer *w, const char *scope, const char *name, size_t number) {
    char *text;
    const int length = asprintf(&text, "%s%s%s_%zu", scope, *scope ? "/" : "", name, number);
    return own(w, length < 0 ? NULL : text);
}

/* Takes the name, or one like it. Here and below, a writer that has failed gives "". */
static char *claim(mgpu_onnx_writer *w, char *name) {
    if (!w->names)
        w->names = json_object();
    while (name && (!*name || json_object_get(w->names, name)))
        name = numbered(w, "", name, json_object_size(w->names));
    w->failed |= !name || json_object_set_new_nocheck(w->names, name, json_null()) != 0;
    return w->failed ? "" : name;
}

static char *new_name(mgpu_onnx_writer *w, const char *kind) {
    return claim(w, numbered(w, w->scope ? w->scope : "", kind, json_object_size(w->names)));
}

void mgpu_onnx_writer_free(mgpu_onnx_writer *w) {
    for (size_t i = 0; i < length_of(&w->owned); i++)
        free(((void **)w->owned.data)[i]);
    mgpu_buffer *lists[] = {&w->owned,  &w->nodes,   &w->initializers,
                            &w->inputs, &w->outputs, &w->metadata};
    for (size_t i = 0; i < sizeof lists / sizeof(mgpu_buffer *); i++)
        mgpu_buffer_free(lists[i]);
    json_decref(w->names);
    *w = (mgpu_onnx_writer){0};
}

/* ---- Constants ---- */

const char *mgpu_onnx_write_array(mgpu_onnx_writer *w, const char *name, const mgpu_array *array) {
    Mgpu__Onnx__Tensor t = MGPU__ONNX__TENSOR__INIT;
    t.name = name ? claim(w, copy_text(w, name)) : new_name(w, "constant");
    t.has_data_type = t.has_raw_data = true;
    t.data_type = type_numbers[array->type];
    t.n_dims = (size_t)array->rank;
    t.dims = copy(w, array->shape, t.n_dims * sizeof *t.dims);
    t.raw_data.len = (size_t)mgpu_array_bytes(array);
    t.raw_data.data = copy(w, array->data, t.raw_data.len);
    push(w, &w->initializers, copy(w, &t, sizeof t));
    return t.name;
}

const char *mgpu_onnx_write_float(mgpu_onnx_writer *w, float value) {
    return mgpu_onnx_write_array(w, NULL, &(mgpu_array){.type = MGPU_ELEMENT_F32, .data = &value});
}

const char *mgpu_onnx_write_integers(mgpu_onnx_writer *w, int64_t count, const int64_t *values) {
    const mgpu_array array = {
        .type = MGPU_ELEMENT_I64, .rank = 1, .shape = {count}, .data = (int64_t *)values};
    return mgpu_onnx_write_array(w, NULL, &array);
}

/* ---- Nodes ---- */

static const char *add_node(mgpu_onnx_writer *w, const char *op, int64_t count,
                            const char *const *inputs, char *output) {
    Mgpu__Onnx__Node node = MGPU__ONNX__NODE__INIT;
    node.name = output;
    node.op_type = copy_text(w, op);
    node.n_input = (size_t)count;
    node.input = copy(w, inputs, node.n_input * sizeof *inputs);
    node.n_output = 1;
    node.output = copy(w, &output, sizeof output);
    push(w, &w->nodes, copy(w, &node, sizeof node));
    return output;
}

const char *mgpu_onnx_write_node(mgpu_onnx_writer *w, const char *op, int64_t count,
                                 const char *const *inputs) {
    return add_node(w, op, count, inputs, new_name(w, op));
}

static void add_attribute(mgpu_onnx_writer *w, const char *name, int type,
                          Mgpu__Onnx__Attribute attribute) {
    attribute.name = (char *)name;
    attribute.has_type = true;
    attribute.type = type;
    if (w->failed)
        return;
    Mgpu__Onnx__Node *node = ((Mgpu__Onnx__Node **)w->nodes.data)[length_of(&w->nodes) - 1];
    Mgpu__Onnx__Attribute **list = own(w, calloc(node->n_attribute + 1, sizeof(void *)));
    if (!list)
        return;
    for (size_t i = 0; i < node->n_attribute; i++)
        list[i] = node->attribute[i];
    list[node->n_attribute++] = copy(w, &attribute, sizeof attribute);
    node->attribute = list;
}

void mgpu_onnx_set_integer(mgpu_onnx_writer *w, const char *name, int64_t value) {
    Mgpu__Onnx__Attribute a = MGPU__ONNX__ATTRIBUTE__INIT;
    a.has_i = true;
    a.i = value;
    add_attribute(w, name, ATTRIBUTE_INT, a);
}

void mgpu_onnx_set_float(mgpu_onnx_writer *w, const char *name, float value) {
    Mgpu__Onnx__Attribute a = MGPU__ONNX__ATTRIBUTE__INIT;
    a.has_f = true;
    a.f = value;
    add_attribute(w, name, ATTRIBUTE_FLOAT, a);
}

void mgpu_onnx_set_text(mgpu_onnx_writer *w, const char *name, const char *value) {
    Mgpu__Onnx__Attribute a = MGPU__ONNX__ATTRIBUTE__INIT;
    a.has_s = true;
    a.s = (ProtobufCBinaryData){strlen(value), (uint8_t *)copy_text(w, value)};
    add_attribute(w, name, ATTRIBUTE_STRING, a);
}

void mgpu_onnx_set_integers(mgpu_onnx_writer *w, const char *name, int64_t count,
                            const int64_t *values) {
    Mgpu__Onnx__Attribute a = MGPU__ONNX__ATTRIBUTE__INIT;
    a.n_ints = (size_t)count;
    a.ints = copy(w, values, a.n_ints * sizeof *values);
    add_attribute(w, name, ATTRIBUTE_INTS, a);
}

const char *mgpu_onnx_write_cast(mgpu_onnx_writer *w, const char *x, mgpu_element type) {
    const char *y = MGPU_ONNX_NODE(w, "Cast", x);
    mgpu_onnx_set_integer(w, "to", type_numbers[type]);
    return y;
}

const char *mgpu_onnx_write_concat(mgpu_onnx_writer *w, int axis, int64_t count,
                                   const char *const *inputs) {
    if (count == 1)
        return inputs[0];
    const char *y = mgpu_onnx_write_node(w, "Concat", count, inputs);
    mgpu_onnx_set_integer(w, "axis", axis);
    return y;
}

const char *mgpu_onnx_write_slice(mgpu_onnx_writer *w, const char *x, int axis, int64_t first,
                                  int64_t count) {
    const char *start = mgpu_onnx_write_integers(w, MGPU_INTEGERS(first));
    const char *end = mgpu_onnx_write_integers(w, MGPU_INTEGERS(first + count));
    const char *axes = mgpu_onnx_write_integers(w, MGPU_INTEGERS(axis));
    return MGPU_ONNX_NODE(w, "Slice", x, start, end, axes);
}

const char *mgpu_onnx_write_transpose(mgpu_onnx_writer *w, const char *x, int64_t rank,
                                      const int64_t *order) {
    const char *y = MGPU_ONNX_NODE(w, "Transpose", x);
    mgpu_onnx_set_integers(w, "perm", rank, order);
    return y;
}

const char *mgpu_onnx_write_reshape(mgpu_onnx_writer *w, const char *x, int64_t rank,
                                    const int64_t *row_shape) {
    int64_t shape[MGPU_MAX_RANK + 1] = {0}; /* which keeps the batch's dimension */
    memcpy(shape + 1, row_shape, (size_t)rank * sizeof *shape);
    const char *sizes = mgpu_onnx_write_integers(w, rank + 1, shape);
    return MGPU_ONNX_NODE(w, "Reshape", x, sizes);
}

/* ---- The model ---- */

static Mgpu__Onnx__Shape *batch_shape(mgpu_onnx_writer *w, const mgpu_array *row) {
    Mgpu__Onnx__Dimension *list[MGPU_MAX_RANK + 1];
    for (int i = 0; i <= row->rank; i++) {
        Mgpu__Onnx__Dimension dimension = MGPU__ONNX__DIMENSION__INIT;
        dimension.dim_param = i == 0 ? "batch" : NULL;
        dimension.has_dim_value = i > 0;
        dimension.dim_value = i > 0 ? row->shape[i - 1] : 0;
        list[i] = copy(w, &dimension, sizeof dimension);
    }
    Mgpu__Onnx__Shape shape = MGPU__ONNX__SHAPE__INIT;
    shape.n_dim = (size_t)row->rank + 1;
    shape.dim = copy(w, list, shape.n_dim * sizeof(void *));
    return copy(w, &shape, sizeof shape);
}

static char *declare(mgpu_onnx_writer *w, mgpu_buffer *list, const char *name,
                     const mgpu_array *row) {
    Mgpu__Onnx__TensorType tensor = MGPU__ONNX__TENSOR_TYPE__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = type_numbers[row->type];
    tensor.shape = batch_shape(w, row);
    Mgpu__Onnx__Type type = MGPU__ONNX__TYPE__INIT;
    type.tensor_type = copy(w, &tensor, sizeof tensor);
    Mgpu__Onnx__ValueInfo info = MGPU__ONNX__VALUE_INFO__INIT;
    info.name = claim(w, copy_text(w, name));
    info.type = copy(w, &type, sizeof type);
    push(w, list, copy(w, &info, sizeof info));
    return info.name;
}

const char *mgpu_onnx_write_input(mgpu_onnx_writer *w, const char *name, const mgpu_array *row) {
    return declare(w, &w->inputs, name, row);
}

void mgpu_onnx_write_output(mgpu_onnx_writer *w, const char *name, const mgpu_array *row,
                            const char *value) {
    add_node(w, "Identity", 1, &value, declare(w, &w->outputs, name, row));
}

void mgpu_onnx_write_metadata(mgpu_onnx_writer *w, const char *key, const char *value) {
    Mgpu__Onnx__Entry entry = MGPU__ONNX__ENTRY__INIT;
    entry.key = copy_text(w, key);
    entry.value = copy_text(w, value);
    push(w, &w->metadata, copy(w, &entry, sizeof entry));
}

static Mgpu__Onnx__Graph graph_of(const mgpu_onnx_writer *w) {
    Mgpu__Onnx__Graph graph = MGPU__ONNX__GRAPH__INIT;
    graph.name = "network";
    graph.node = (Mgpu__Onnx__Node **)w->nodes.data;
    graph.n_node = length_of(&w->nodes);
    graph.initializer = (Mgpu__Onnx__Tensor **)w->initializers.data;
    graph.n_initializer = length_of(&w->initializers);
    graph.input = (Mgpu__Onnx__ValueInfo **)w->inputs.data;
    graph.n_input = length_of(&w->inputs);
    graph.output = (Mgpu__Onnx__ValueInfo **)w->outputs.data;
    graph.n_output = length_of(&w->outputs);
    return graph;
}

static mgpu_status pack(const Mgpu__Onnx__Model *model, const char *path, mgpu_buffer *file) {
    const size_t bytes = mgpu__onnx__model__get_packed_size(model);
    if (bytes > INT32_MAX)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s would take %zu bytes as ONNX, whose limit is 2 GiB", path, bytes);
    void *data = mgpu_buffer_grow(file, bytes);
    if (!data)
        return MGPU_OUT_OF_MEMORY(path);
    mgpu__onnx__model__pack(model, data);
    return MGPU_OK;
}

mgpu_status mgpu_onnx_writer_pack(const mgpu_onnx_writer *w, const char *path, mgpu_buffer *file) {
    if (w->failed)
        return MGPU_OUT_OF_MEMORY(path);
    Mgpu__Onnx__Graph graph = graph_of(w);
    Mgpu__Onnx__OperatorSet opset = MGPU__ONNX__OPERATOR_SET__INIT, *opsets = &opset;
    opset.domain = "";
    opset.has_version = true;
    opset.version = w->opset;
    Mgpu__Onnx__Model model = MGPU__ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = w->opset <= 14 ? 7 : 11; /* which came with the opsets 12 and 23 */
    model.producer_name = "mgpu";
    model.producer_version = MGPU_VERSION;
    model.graph = &graph;
    model.opset_import = &opsets;
    model.n_opset_import = 1;
    model.metadata_props = (Mgpu__Onnx__Entry **)w->metadata.data;
    model.n_metadata_props = length_of(&w->metadata);
    return pack(&model, path, file);
}
