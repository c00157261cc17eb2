/* Follows the calls in a Sequential or Functional model, and in those that it holds.
 *
 * Each call of a layer is a "node", and [layer, node, tensor] refers to one of its results. A list
 * of tensors is here a JSON array of their places in `translation.values`. */
#include "tools/keras/model.h"

#include <inttypes.h>

#include "tools/keras/layers.h"

typedef struct translation {
    keras_file file;
    mgpu_onnx_writer writer;
    mgpu_buffer values;
    int64_t calls;
} translation;

typedef struct model {
    translation *t;
    const json_t *config, *layers;
    keras_place *places; /* of each layer */
    json_t *by_name;     /* the layers */
    json_t *results;     /* by a layer's name: for each node that has run, its tensors */
    json_t *unread;      /* the nodes that nothing has referred to */
} model;

/* NOLINTBEGIN(misc-no-recursion): the depths of models and of their arguments are limited. */

static mgpu_status damaged(const translation *t) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "the layers of %s do not connect its inputs to its outputs; save it again, "
                     "with a later Keras or as ONNX",
                     t->file.path);
}

static mgpu_status append(const translation *t, json_t *list, json_t *item) {
    return json_array_append_new(list, item) == 0 ? MGPU_OK : MGPU_OUT_OF_MEMORY(t->file.path);
}

static mgpu_status add_value(translation *t, const keras_value *value, json_t *tensors) {
    const size_t number = t->values.bytes / sizeof *value;
    mgpu_buffer_add(&t->values, value, sizeof *value);
    return append(t, tensors, t->values.failed ? NULL : json_integer((json_int_t)number));
}

static const keras_value *value_at(const translation *t, const json_t *tensors, size_t i) {
    return (const keras_value *)t->values.data + json_integer_value(json_array_get(tensors, i));
}

/* ---- A layer's entry in its model's list ---- */

static const char *name_of(const json_t *entry) {
    return mgpu_json_string_at(
        json_object_get(entry, "name") ? entry : json_object_get(entry, "config"), "name");
}

static bool is_model(const json_t *entry) {
    return mgpu_is_one_of(mgpu_text_of(mgpu_json_string_at(entry, "class_name")),
                          "Sequential, Functional, Model");
}

/* Before Keras 2.2.3, a Sequential's config was just the list. */
static json_t *layers_of(const json_t *entry) {
    json_t *config = json_object_get(entry, "config");
    return json_is_array(config) ? config : json_object_get(config, "layers");
}

/* A program's own class may have the name of one of Keras's. An .h5 names no modules. */
static bool is_from_keras(const json_t *entry) {
    const char *module = mgpu_json_string_at(entry, "module");
    const mgpu_text package = {module, strcspn(module, ".")};
    return !json_object_get(entry, "module") || mgpu_is_one_of(package, "keras, tf_keras");
}

static keras_call call_of(translation *t, const json_t *entry, const keras_place *place) {
    return (keras_call){.file = &t->file,
                        .w = &t->writer,
                        .place = place,
                        .class_name = mgpu_json_string_at(entry, "class_name"),
                        .config = json_object_get(entry, "config"),
                        .shared_id =
                            json_integer_value(json_object_get(entry, "shared_object_id"))};
}

/* ---- References ---- */

/* [layer, node, tensor, ...], or NULL if it is no reference. */
static json_t *reference_in(json_t *json) {
    if (keras_has_class(json, "__keras_tensor__"))
        json = json_object_get(json_object_get(json, "config"), "keras_history");
    return json_is_string(json_array_get(json, 0)) && json_is_integer(json_array_get(json, 1))
               ? json
               : NULL;
}

/* Of an object's keys, the first after this one, or the first of all. Keras takes them sorted. */
static const char *next_key(json_t *object, const char *after) {
    const char *key, *best = NULL;
    const json_t *value;
    json_object_foreach(object, key, value) {
        if ((!after || strcmp(key, after) > 0) && (!best || strcmp(key, best) < 0))
            best = key;
    }
    return best;
}

/* Adds what nested lists and dictionaries hold to `leaves`, as [leaf, its key or null]. */
static mgpu_status add_leaves(const translation *t, json_t *json, const char *key, json_t *leaves) {
    if (json_array_size(leaves) + json_object_size(json) > MGPU_MAX_NAMED_RANGES)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has a list of over %d tensors, which is the limit",
                         t->file.path, MGPU_MAX_NAMED_RANGES);
    const bool is_dictionary = json_is_object(json) && !json_object_get(json, "class_name");
    if (!is_dictionary && (!json_is_array(json) || reference_in(json) || keras_is_constant(json)))
        return json ? append(t, leaves, json_pack("[O, s?]", json, key)) : damaged(t);
    for (size_t i = 0; i < json_array_size(json); i++)
        MGPU_TRY(add_leaves(t, json_array_get(json, i), key, leaves));
    for (key = next_key(json, NULL); key; key = next_key(json, key))
        MGPU_TRY(add_leaves(t, json_object_get(json, key), key, leaves));
    return MGPU_OK;
}

static json_t *leaf_at(const json_t *leaves, size_t i) {
    return json_array_get(json_array_get(leaves, i), 0);
}

/* A nested model's own definition may count as its node 0. Keras 3 counts so only for outputs. */
static int64_t node_of(const model *m, json_t *leaf) {
    const json_t *reference = reference_in(leaf);
    const json_t *entry =
        json_object_get(m->by_name, json_string_value(json_array_get(reference, 0)));
    if (json_array_size(json_object_get(entry, "inbound_nodes")) <= 1)
        return 0;
    const bool counts_itself =
        m->t->file.version == 2
            ? is_model(entry) && keras_has_class(json_array_get(layers_of(entry), 0), "InputLayer")
            : json_is_array(leaf) && keras_has_class(entry, "Functional");
    const int64_t node = json_integer_value(json_array_get(reference, 1));
    return node < 0 ? node : node - counts_itself;
}

/* Keras 2 writes a first operand that is a constant as ["_CONSTANT_VALUE", -1, value]. */
static json_t *constant_in(json_t *leaf) {
    const json_t *reference = reference_in(leaf);
    if (!reference)
        return leaf;
    return json_integer_value(json_array_get(reference, 1)) == -1 ? json_array_get(reference, 2)
                                                                  : NULL;
}

/* NULL until its node has run. */
static json_t *tensor_of(const model *m, json_t *leaf) {
    const json_t *reference = reference_in(leaf);
    if (!reference)
        return NULL;
    const json_t *nodes =
        json_object_get(m->results, json_string_value(json_array_get(reference, 0)));
    return json_array_get(json_array_get(nodes, (size_t)node_of(m, leaf)),
                          (size_t)json_integer_value(json_array_get(reference, 2)));
}

typedef struct node_key {
    char text[MGPU_NAME_BYTES];
} node_key;

static node_key key_of(const char *layer, int64_t node) {
    node_key key;
    snprintf(key.text, sizeof key.text, "%" PRId64 " %s", node, layer);
    return key;
}

static mgpu_status take_tensor(const model *m, json_t *leaf, json_t *tensors) {
    json_t *tensor = tensor_of(m, leaf);
    if (!tensor)
        return damaged(m->t);
    const char *layer = json_string_value(json_array_get(reference_in(leaf), 0));
    json_object_del(m->unread, key_of(layer, node_of(m, leaf)).text);
    return append(m->t, tensors, json_incref(tensor));
}

/* ---- Calls ---- */

static mgpu_status run_model(translation *t, const json_t *entry, const keras_place *place,
                             json_t *inputs, json_t *outputs);

static mgpu_status run_plain_layer(translation *t, keras_call *c, const json_t *inputs,
                                   json_t *outputs) {
    keras_value *values = calloc(json_array_size(inputs) + 1, sizeof *values);
    if (!values)
        return MGPU_OUT_OF_MEMORY(t->file.path);
    for (size_t i = 0; i < json_array_size(inputs); i++)
        values[c->input_count++] = *value_at(t, inputs, i);
    c->inputs = values;
    const mgpu_status status = keras_write_layer(c);
    free(values);
    c->inputs = NULL;
    MGPU_TRY(status);
    return add_value(t, &c->y, outputs);
}

static mgpu_status run_layer(translation *t, const json_t *entry, keras_call *c, json_t *inputs,
                             json_t *outputs) {
    if (!is_from_keras(entry))
        return keras_refuse(c, "is a program's own class, whose code the file does not hold");
    if (is_model(entry))
        return run_model(t, entry, c->place, inputs, outputs);
    MGPU_TRY(keras_read_type(c));
    return run_plain_layer(t, c, inputs, outputs);
}

/* NULL unless the layer declares one. */
static const json_t *input_shape_of(const json_t *entry) {
    const json_t *config = json_object_get(entry, "config"),
                 *shape = json_object_get(config, "batch_shape");
    return shape ? shape : json_object_get(config, "batch_input_shape");
}

/* A model adds or drops a last axis of 1, to give a tensor the rank of its input. */
static mgpu_status require_rank(translation *t, const json_t *entry, const json_t *inputs,
                                size_t i) {
    const int rank = (int)json_array_size(input_shape_of(entry));
    if (rank == 0 || i >= json_array_size(inputs) || value_at(t, inputs, i)->rank == rank)
        return MGPU_OK;
    const keras_place place = {.layer = name_of(entry)};
    const keras_call c = call_of(t, entry, &place);
    return keras_refuse(&c, "has %d dimensions, but is given %d", rank,
                        value_at(t, inputs, i)->rank);
}

static mgpu_status run_sequential(const model *m, json_t *inputs, json_t *outputs) {
    MGPU_TRY(require_rank(m->t, json_array_get(m->layers, 0), inputs, 0));
    json_t *x = json_incref(inputs);
    mgpu_status status = MGPU_OK;
    for (size_t i = 0; status == MGPU_OK && i < json_array_size(m->layers); i++) {
        const json_t *entry = json_array_get(m->layers, i);
        if (keras_has_class(entry, "InputLayer"))
            continue;
        keras_call c = call_of(m->t, entry, &m->places[i]);
        json_t *y = json_array();
        status = run_layer(m->t, entry, &c, x, y);
        json_decref(x);
        x = y;
    }
    if (status == MGPU_OK && json_array_extend(outputs, x) != 0)
        status = MGPU_OUT_OF_MEMORY(m->t->file.path);
    json_decref(x);
    return status;
}

/* Of keyword arguments, only an operation's second operand and an index may say anything. */
static mgpu_status add_keywords(const translation *t, keras_call *c, json_t *keywords,
                                json_t *leaves) {
    const char *key;
    json_t *value;
    json_object_foreach(keywords, key, value) {
        if (json_is_null(value) || strcmp(key, "name") == 0 ||
            (json_is_false(value) && strcmp(key, "training") == 0))
            continue;
        if (strcmp(key, "key") == 0 && strcmp(c->class_name, "GetItem") == 0)
            c->index = value;
        else if (strcmp(key, "y") == 0 && strcmp(c->class_name, "TFOpLambda") == 0)
            MGPU_TRY(add_leaves(t, value, NULL, leaves));
        else
            return keras_refuse(c, "is called with %.80s=, which mgpu does not support", key);
    }
    return MGPU_OK;
}

/* Keras 3 has "args" and "kwargs". Keras 2 has references, each with the keywords at its end. */
static mgpu_status find_arguments(const translation *t, keras_call *c, json_t *node,
                                  json_t *leaves) {
    json_t *keywords = json_object_get(node, "kwargs");
    json_t *arguments = keywords ? json_object_get(node, "args") : node;
    if (strcmp(c->class_name, "GetItem") == 0) {
        c->index = json_array_get(arguments, 1);
        arguments = json_array_get(arguments, 0);
    }
    MGPU_TRY(add_leaves(t, arguments, NULL, leaves));
    return add_keywords(t, c, keywords ? keywords : json_array_get(leaf_at(leaves, 0), 3), leaves);
}

static mgpu_status count_calls(translation *t, size_t count) {
    if ((t->calls += (int64_t)count) <= MGPU_MAX_KERAS_CALLS)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s has over %d layers and calls of them, which is the limit",
                     t->file.path, MGPU_MAX_KERAS_CALLS);
}

static const char *key_at(const json_t *leaves, size_t i) {
    return json_string_value(json_array_get(json_array_get(leaves, i), 1));
}

/* The arguments have been sorted by their keys, which are the names of these inputs. */
static bool order_by_names(const json_t *inputs, json_t *leaves) {
    const size_t count = json_array_size(leaves);
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *name = json_string_value(json_array_get(leaf_at(inputs, i), 0));
        size_t found = 0;
        while (found < count &&
               !(name && key_at(leaves, found) && strcmp(key_at(leaves, found), name) == 0))
            found++;
        if (found == count || json_array_append(leaves, json_array_get(leaves, found)) != 0)
            return false;
    }
    for (size_t i = 0; i < count; i++)
        json_array_remove(leaves, 0);
    return true;
}

/* A model that lists its inputs may be called with a dictionary of their names. */
static mgpu_status match_dictionary(translation *t, const keras_call *c, json_t *leaves) {
    json_t *listed = json_object_get(c->config, "input_layers");
    if (!json_is_array(listed) || json_array_size(leaves) < 2 || !key_at(leaves, 0))
        return MGPU_OK;
    json_t *inputs = json_array();
    mgpu_status status = add_leaves(t, listed, NULL, inputs);
    if (status == MGPU_OK)
        status = count_calls(t, json_array_size(inputs));
    if (status == MGPU_OK && !key_at(inputs, 0) && !order_by_names(inputs, leaves))
        status = keras_refuse(c, "is called with a dictionary that lacks the name of an input");
    json_decref(inputs);
    return status;
}

static mgpu_status take_arguments(const model *m, keras_call *c, const json_t *leaves,
                                  json_t *inputs) {
    for (size_t i = 0; i < json_array_size(leaves); i++) {
        const json_t *constant = constant_in(leaf_at(leaves, i));
        if (!constant) {
            MGPU_TRY(take_tensor(m, leaf_at(leaves, i), inputs));
            continue;
        }
        keras_value value;
        c->type = MGPU_ELEMENT_F64;
        MGPU_TRY(keras_constant(c, constant, &value));
        MGPU_TRY(add_value(m->t, &value, inputs));
    }
    return MGPU_OK;
}

static bool are_ready(const model *m, const json_t *leaves) {
    for (size_t i = 0; i < json_array_size(leaves); i++)
        if (!constant_in(leaf_at(leaves, i)) && !tensor_of(m, leaf_at(leaves, i)))
            return false;
    return true;
}

static mgpu_status keep_results(const model *m, const char *layer, json_t *tensors) {
    json_t *nodes = json_object_get(m->results, layer);
    const int64_t node = (int64_t)json_array_size(nodes);
    if (json_object_set_new_nocheck(m->unread, key_of(layer, node).text, json_null()) != 0)
        return MGPU_OUT_OF_MEMORY(m->t->file.path);
    return append(m->t, nodes, json_incref(tensors));
}

/* Runs the layer's next node, if it has one whose arguments are there. */
static mgpu_status try_layer(const model *m, size_t index, bool *ran) {
    const json_t *entry = json_array_get(m->layers, index);
    const size_t done = json_array_size(json_object_get(m->results, name_of(entry)));
    json_t *node = json_array_get(json_object_get(entry, "inbound_nodes"), done);
    if (!node)
        return MGPU_OK;
    keras_call c = call_of(m->t, entry, &m->places[index]);
    json_t *leaves = json_array(), *inputs = json_array(), *outputs = json_array();
    mgpu_status status = find_arguments(m->t, &c, node, leaves);
    if (status == MGPU_OK && are_ready(m, leaves)) {
        *ran = true;
        status = match_dictionary(m->t, &c, leaves);
        status = status == MGPU_OK ? take_arguments(m, &c, leaves, inputs) : status;
        status = status == MGPU_OK ? run_layer(m->t, entry, &c, inputs, outputs) : status;
        status = status == MGPU_OK ? keep_results(m, name_of(entry), outputs) : status;
    } else if (status == MGPU_OK) {
        status = count_calls(m->t, json_array_size(leaves)); /* or trying could take long */
    }
    json_decref(leaves);
    json_decref(inputs);
    json_decref(outputs);
    return status;
}

static mgpu_status connect_layers(const model *m, const json_t *inputs, json_t *outputs,
                                  json_t *first, json_t *last) {
    MGPU_TRY(add_leaves(m->t, json_object_get(m->config, "input_layers"), NULL, first));
    MGPU_TRY(add_leaves(m->t, json_object_get(m->config, "output_layers"), NULL, last));
    if (json_array_size(first) != json_array_size(inputs))
        return damaged(m->t);
    for (size_t i = 0; i < json_array_size(first); i++) {
        const char *layer = json_string_value(json_array_get(leaf_at(first, i), 0));
        json_t *nodes = layer ? json_object_get(m->results, layer) : NULL;
        MGPU_TRY(nodes ? append(m->t, nodes, json_pack("[O]", json_array_get(inputs, i)))
                       : damaged(m->t));
        MGPU_TRY(require_rank(m->t, json_object_get(m->by_name, layer), inputs, i));
    }
    for (bool ran = true; ran;) {
        ran = false;
        for (size_t i = 0; i < json_array_size(m->layers); i++)
            MGPU_TRY(try_layer(m, i, &ran));
    }
    for (size_t i = 0; i < json_array_size(last); i++)
        MGPU_TRY(take_tensor(m, leaf_at(last, i), outputs));
    /* Keras saves only the nodes that are needed. So with one left, they were numbered otherwise.
     */
    return json_object_size(m->unread) == 0 ? MGPU_OK : damaged(m->t);
}

static mgpu_status run_functional(const model *m, const json_t *inputs, json_t *outputs) {
    json_t *first = json_array(), *last = json_array();
    const mgpu_status status = connect_layers(m, inputs, outputs, first, last);
    json_decref(first);
    json_decref(last);
    return status;
}

/* An operation such as `x + y` is no layer, and has no weights. But it may be of a class that has a
 * layer's name, whose weights are none either, so counting it does no harm. */
static mgpu_status list_layers(model *m, const keras_place *place, json_t *counts) {
    translation *t = m->t;
    MGPU_TRY(count_calls(t, json_array_size(m->layers)));
    if (!(m->places = calloc(json_array_size(m->layers) + 1, sizeof *m->places)))
        return MGPU_OUT_OF_MEMORY(t->file.path);
    for (size_t i = 0; i < json_array_size(m->layers); i++) {
        json_t *entry = json_array_get(m->layers, i);
        const char *name = name_of(entry);
        if (json_object_get(m->by_name, name))
            return damaged(t);
        if (json_object_set(m->by_name, name, entry) != 0 ||
            json_object_set_new(m->results, name, json_array()) != 0)
            return MGPU_OUT_OF_MEMORY(t->file.path);
        MGPU_TRY(count_calls(t, json_array_size(json_object_get(entry, "inbound_nodes"))));
        MGPU_TRY(keras_place_next(&t->file, place, name, mgpu_json_string_at(entry, "class_name"),
                                  counts, &m->places[i]));
    }
    return MGPU_OK;
}

static mgpu_status run_model(translation *t, const json_t *entry, const keras_place *place,
                             json_t *inputs, json_t *outputs) {
    if (place->depth >= MGPU_MAX_KERAS_DEPTH)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s nests models over %d deep, which is the limit",
                         t->file.path, MGPU_MAX_KERAS_DEPTH);
    model m = {t,
               json_object_get(entry, "config"),
               layers_of(entry),
               NULL,
               json_object(),
               json_object(),
               json_object()};
    json_t *counts = json_object();
    mgpu_status status = list_layers(&m, place, counts);
    if (status == MGPU_OK)
        status = keras_has_class(entry, "Sequential") ? run_sequential(&m, inputs, outputs)
                                                      : run_functional(&m, inputs, outputs);
    json_decref(counts);
    json_decref(m.by_name);
    json_decref(m.results);
    json_decref(m.unread);
    free(m.places);
    return status;
}

/* NOLINTEND(misc-no-recursion) */

/* ---- The outermost model ---- */

static mgpu_array row_of(const keras_value *value, mgpu_element type) {
    mgpu_array row = {.type = type, .rank = value->rank - 1};
    memcpy(row.shape, value->shape + 1, (size_t)row.rank * sizeof *row.shape);
    return row;
}

/* `entry` is an InputLayer, or the first layer of a Sequential that lists none. */
static mgpu_status declare_input(translation *t, const json_t *entry, json_t *inputs) {
    const keras_place place = {.layer = name_of(entry)};
    keras_call c = call_of(t, entry, &place);
    const json_t *shape = input_shape_of(entry);
    shape = shape ? shape
                  : json_object_get(json_object_get(t->file.model, "config"), "build_input_shape");
    MGPU_TRY(keras_read_type(&c));
    keras_value x = {.rank = (int)json_array_size(shape), .shape = {1}};
    bool is_fixed = x.rank >= 2 && x.rank <= KERAS_MAX_RANK;
    for (int i = 1; is_fixed && i < x.rank; i++) {
        is_fixed = keras_is_size(json_array_get(shape, (size_t)i));
        x.shape[i] = json_integer_value(json_array_get(shape, (size_t)i));
    }
    const mgpu_array row = is_fixed ? row_of(&x, c.type) : (mgpu_array){0};
    if (!is_fixed || mgpu_array_count(&row) > INT32_MAX)
        return keras_refuse(&c,
                            "needs a shape of 1 to %d fixed sizes after the batch's, with at "
                            "most %d values",
                            KERAS_MAX_RANK - 1, INT32_MAX);
    x.name = mgpu_onnx_write_input(
        &t->writer, keras_has_class(entry, "InputLayer") ? place.layer : "input", &row);
    return add_value(t, &x, inputs);
}

static const json_t *layer_named(const json_t *layers, const char *name) {
    for (size_t i = 0; name && i < json_array_size(layers); i++)
        if (strcmp(name_of(json_array_get(layers, i)), name) == 0)
            return json_array_get(layers, i);
    return NULL;
}

static mgpu_status declare_inputs(translation *t, json_t *leaves, json_t *inputs) {
    const json_t *whole = t->file.model, *layers = layers_of(whole);
    if (keras_has_class(whole, "Sequential"))
        return declare_input(t, json_array_get(layers, 0), inputs);
    MGPU_TRY(count_calls(t, json_array_size(layers)));
    MGPU_TRY(add_leaves(t, json_object_get(json_object_get(whole, "config"), "input_layers"), NULL,
                        leaves));
    for (size_t i = 0; i < json_array_size(leaves); i++) {
        const json_t *entry =
            layer_named(layers, json_string_value(json_array_get(leaf_at(leaves, i), 0)));
        MGPU_TRY(entry ? declare_input(t, entry, inputs) : damaged(t));
    }
    return MGPU_OK;
}

/* An output is called by its key in a dictionary, or else by its layer. */
static mgpu_status declare_outputs(translation *t, json_t *leaves, const json_t *outputs) {
    const json_t *whole = t->file.model, *layers = layers_of(whole);
    json_t *listed = json_object_get(json_object_get(whole, "config"), "output_layers");
    MGPU_TRY(listed ? add_leaves(t, listed, NULL, leaves) : MGPU_OK);
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const char *name = key_at(leaves, i);
        name = name ? name : json_string_value(json_array_get(leaf_at(leaves, i), 0));
        name = name ? name : name_of(json_array_get(layers, json_array_size(layers) - 1));
        const mgpu_array row = row_of(value_at(t, outputs, i), MGPU_ELEMENT_F32);
        mgpu_onnx_write_output(&t->writer, name, &row, value_at(t, outputs, i)->name);
    }
    return MGPU_OK;
}

static mgpu_status translate(translation *t, json_t *leaves, json_t *inputs, json_t *outputs) {
    const json_t *whole = t->file.model;
    const keras_place top = {.layer = name_of(whole)};
    const keras_call c = call_of(t, whole, &top);
    if (!is_model(whole) || !is_from_keras(whole) || json_array_size(layers_of(whole)) == 0)
        return keras_refuse(&c, "is no Sequential or Functional model, so the file does not hold "
                                "what it computes");
    MGPU_TRY(declare_inputs(t, leaves, inputs));
    MGPU_TRY(run_model(t, whole, &top, inputs, outputs));
    json_array_clear(leaves);
    return declare_outputs(t, leaves, outputs);
}

mgpu_status keras_to_onnx(isolated_child *child, const void *path, mgpu_buffer *onnx) {
    translation t = {.writer.opset = KERAS_OPSET};
    json_t *leaves = json_array(), *inputs = json_array(), *outputs = json_array();
    mgpu_status status = keras_file_open(child, path, &t.file);
    if (status == MGPU_OK)
        status = translate(&t, leaves, inputs, outputs);
    keras_file_close(&t.file);
    if (status == MGPU_OK)
        status = mgpu_onnx_writer_pack(&t.writer, path, onnx);
    json_decref(leaves);
    json_decref(inputs);
    json_decref(outputs);
    mgpu_buffer_free(&t.values);
    mgpu_onnx_writer_free(&t.writer);
    return status;
}
