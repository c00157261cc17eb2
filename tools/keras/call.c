#include "tools/keras/call.h"

#include <stdarg.h>

#include "host/core/files.h"
#include "host/core/sizes.h"

mgpu_status keras_refuse(const keras_call *c, const char *what, ...) {
    char text[400];
    va_list arguments;
    va_start(arguments, what);
    vsnprintf(text, sizeof text, what, arguments);
    va_end(arguments);
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     "the %.80s '%.100s' of %s %s; try the file that "
                     "model.export(\"model.onnx\", format=\"onnx\") writes",
                     c->class_name, c->place->layer, c->file->path, text);
}

/* ---- Options ---- */

mgpu_status keras_refuse_option(const keras_call *c, const char *key) {
    char *value = json_dumps(json_object_get(c->config, key), JSON_ENCODE_ANY);
    const mgpu_status status = keras_refuse(c, "has %.80s=%.200s, which mgpu does not support", key,
                                            value ? value : "null");
    free(value);
    return status;
}

mgpu_status keras_read_type(keras_call *c) {
    const json_t *dtype = json_object_get(c->config, "dtype");
    const char *name = json_is_object(dtype)
                           ? mgpu_json_string_at(json_object_get(dtype, "config"), "name")
                           : mgpu_json_string_at(c->config, "dtype");
    c->type = strcmp(name, "float64") == 0 ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32;
    const bool has_floats = mgpu_is_one_of(
        mgpu_text_of(name), "float16, bfloat16, float32, float64, mixed_float16, mixed_bfloat16");
    return has_floats || !dtype || json_is_null(dtype) ? MGPU_OK : keras_refuse_option(c, "dtype");
}

mgpu_status keras_option_number(const keras_call *c, const char *key, double *value) {
    const json_t *json = json_object_get(c->config, key);
    if (!json || json_is_null(json))
        return MGPU_OK;
    mgpu_array array = {0};
    const bool is_number = keras_constant_array(c, json, &array) == MGPU_OK && array.rank == 0;
    if (is_number)
        *value = mgpu_array_get(&array, 0);
    mgpu_array_free(&array);
    return is_number ? MGPU_OK : keras_refuse_option(c, key);
}

mgpu_status keras_option_flag(const keras_call *c, const char *key, bool *value) {
    const json_t *json = json_object_get(c->config, key);
    if (!json)
        return MGPU_OK;
    *value = json_is_true(json);
    return json_is_boolean(json) ? MGPU_OK : keras_refuse_option(c, key);
}

bool keras_is_size(const json_t *json) {
    return json_integer_value(json) >= 1 && json_integer_value(json) <= INT32_MAX;
}

mgpu_status keras_option_axis(const keras_call *c, int *axis) {
    const json_t *json = json_object_get(c->config, "axis");
    if (json_array_size(json) == 1)
        json = json_array_get(json, 0);
    const json_int_t given = json ? json_integer_value(json) : -1;
    const json_int_t number = given < 0 ? given + c->y.rank : given;
    *axis = (int)number;
    return number >= 1 && number < c->y.rank ? MGPU_OK : keras_refuse_option(c, "axis");
}

/* ---- Weights ---- */

mgpu_status keras_weight_array(keras_call *c, const char *name, mgpu_array *array) {
    return keras_read_weight(c->file, c->place, c->weights_read++, name, array);
}

/* Every call of a layer gets the same constant, from which the importer sees that they are tied. */
static mgpu_status write_once(const keras_call *c, const char *name, const mgpu_array *array,
                              const char **constant) {
    char whole[MGPU_NAME_BYTES];
    snprintf(whole, sizeof whole, "%s/%s", c->place->layer, name);
    mgpu_path key;
    MGPU_TRY(c->shared_id
                 ? mgpu_path_format(&key, "%" JSON_INTEGER_FORMAT " %s", c->shared_id, name)
                 : mgpu_path_format(&key, "/%s %s", c->place->group, whole));
    keras_file *f = c->file;
    if (!f->constants)
        f->constants = json_object();
    const json_t *known = json_object_get(f->constants, key.text);
    *constant = known ? (const char *)(intptr_t)json_integer_value(known)
                      : mgpu_onnx_write_array(c->w, whole, array);
    const bool failed =
        json_object_set_new_nocheck(f->constants, key.text, json_integer((intptr_t)*constant));
    return failed ? MGPU_OUT_OF_MEMORY(f->path) : MGPU_OK;
}

mgpu_status keras_weight(keras_call *c, const char *name, int64_t rank, const int64_t *shape,
                         const char **constant) {
    mgpu_array array = {.type = c->type, .rank = (int)rank};
    memcpy(array.shape, shape, (size_t)rank * sizeof *shape);
    mgpu_status status = keras_weight_array(c, name, &array);
    if (status == MGPU_OK)
        status = write_once(c, name, &array, constant);
    mgpu_array_free(&array);
    return status;
}

/* ---- Constants ---- */

static const json_t *elements_of(const json_t *json) {
    return keras_has_class(json, "__numpy__") || keras_has_class(json, "__tensor__")
               ? json_object_get(json_object_get(json, "config"), "value")
               : json;
}

/* It looks at both ends, since the arguments of `1 - x` start with a number too. */
bool keras_is_constant(const json_t *json) {
    const json_t *first = elements_of(json), *last = first;
    while (json_is_array(first))
        first = json_array_get(first, 0);
    while (json_is_array(last))
        last = json_array_get(last, json_array_size(last) - 1);
    return json_is_number(first) && json_is_number(last);
}

/* False unless the lists have the shape, from `axis` on. */
/* NOLINTNEXTLINE(misc-no-recursion): the rank is limited. */
static bool add_elements(const json_t *json, const mgpu_array *shape, int axis, mgpu_buffer *out) {
    if (axis == shape->rank) {
        mgpu_buffer_add(out, &(double){json_number_value(json)}, sizeof(double));
        return json_is_number(json);
    }
    bool fits = json_is_array(json) && (int64_t)json_array_size(json) == shape->shape[axis];
    for (size_t i = 0; fits && i < json_array_size(json); i++)
        fits = add_elements(json_array_get(json, i), shape, axis + 1, out);
    return fits;
}

mgpu_status keras_constant_array(const keras_call *c, const json_t *json, mgpu_array *array) {
    *array = (mgpu_array){.type = MGPU_ELEMENT_F64};
    json = elements_of(json);
    for (const json_t *list = json; json_is_array(list) && array->rank < KERAS_MAX_RANK;
         list = json_array_get(list, 0))
        array->shape[array->rank++] = (int64_t)json_array_size(list);
    mgpu_buffer elements = {0};
    const bool fits = keras_is_constant(json) && add_elements(json, array, 0, &elements);
    array->data = elements.data;
    if (elements.failed)
        return MGPU_OUT_OF_MEMORY(c->file->path);
    return fits ? MGPU_OK
                : keras_refuse(c, "has an argument that is no tensor or array of numbers");
}

const char *keras_write_doubles(const keras_call *c, const mgpu_array *doubles) {
    if (c->type == MGPU_ELEMENT_F64)
        return mgpu_onnx_write_array(c->w, NULL, doubles);
    mgpu_array floats = *doubles;
    floats.type = MGPU_ELEMENT_F32;
    floats.data = NULL;
    if (mgpu_array_allocate(&floats, "a constant") != MGPU_OK) {
        c->w->failed = true;
        return "";
    }
    for (int64_t i = 0, count = mgpu_array_count(doubles); i < count; i++)
        ((float *)floats.data)[i] = (float)mgpu_array_get(doubles, i);
    const char *name = mgpu_onnx_write_array(c->w, NULL, &floats);
    mgpu_array_free(&floats);
    return name;
}

const char *keras_write_number(const keras_call *c, double number) {
    return keras_write_doubles(c, &(mgpu_array){.type = MGPU_ELEMENT_F64, .data = &number});
}

mgpu_status keras_constant(const keras_call *c, const json_t *json, keras_value *value) {
    mgpu_array array;
    const mgpu_status status = keras_constant_array(c, json, &array);
    if (status == MGPU_OK) {
        *value = (keras_value){keras_write_doubles(c, &array), array.rank, .is_constant = true};
        memcpy(value->shape, array.shape, sizeof value->shape);
    }
    mgpu_array_free(&array);
    return status;
}

static int64_t size_from_end(const keras_value *value, int place) {
    return place <= value->rank ? value->shape[value->rank - place] : 1;
}

mgpu_status keras_combine(keras_call *c, const char *op, const keras_value *other) {
    const keras_value *first = &c->y;
    keras_value y = {.rank = (int)mgpu_max(first->rank, other->rank),
                     .is_constant = first->is_constant && other->is_constant};
    bool fits = (first->is_constant || first->rank == y.rank) &&
                (other->is_constant || other->rank == y.rank);
    for (int place = 1; place <= y.rank; place++) {
        const int64_t a = size_from_end(first, place), b = size_from_end(other, place);
        fits &= a == b || a == 1 || b == 1;
        y.shape[y.rank - place] = mgpu_max(a, b);
    }
    if (!fits || (!y.is_constant && y.shape[0] != 1))
        return keras_refuse(c, "combines tensors whose ranks or shapes differ");
    y.name = MGPU_ONNX_NODE(c->w, op, first->name, other->name);
    c->y = y;
    return MGPU_OK;
}
