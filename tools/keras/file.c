#include "tools/keras/file.h"

#include <dlfcn.h>
#include <inttypes.h>

#include "host/core/sizes.h"
#include "tools/common/program.h"
#include "tools/datafiles/archive.h"

#define WEIGHTS_MEMBER "model.weights.h5"

/* Of CPU time for the whole translation. Sound files take a hundredth of this. */
enum { LEAST_SECONDS = 5, BYTES_A_SECOND = 1 << 20 };

/* ---- Recognising ---- */

static bool starts_with(const char *path, const char magic[4]) {
    mgpu_file file;
    char start[4] = "";
    int64_t got;
    if (mgpu_file_open(path, &file) == MGPU_OK)
        (void)mgpu_file_read(&file, start, sizeof start, &got);
    mgpu_file_close(&file);
    return memcmp(start, magic, sizeof start) == 0;
}

static bool holds(const char *archive, const char *member) {
    if (mgpu_is_folder(archive)) {
        mgpu_path path;
        return mgpu_path_format(&path, "%s/%s", archive, member) == MGPU_OK &&
               mgpu_is_file(path.text);
    }
    mgpu_stream *stream = NULL;
    const bool found = mgpu_archive_open_member(archive, member, &stream) == MGPU_OK;
    if (found)
        mgpu_stream_close(stream);
    return found;
}

bool keras_is_file(const char *path) {
    if (!mgpu_is_file(path))
        return mgpu_is_folder(path) && holds(path, "config.json") && holds(path, WEIGHTS_MEMBER);
    if (starts_with(path, "PK\3\4"))
        return mgpu_has_extension(path, ".keras") || holds(path, WEIGHTS_MEMBER);
    return starts_with(path, "\x89HDF");
}

/* ---- Opening ---- */

static mgpu_status load_plugin(keras_file *f) {
    mgpu_path path;
    MGPU_TRY(program_module_path("libmgpu_hdf5.so", &path));
    /* It stays loaded, as libhdf5 leaves an exit handler behind. */
    void *module = dlopen(path.text, RTLD_NOW);
    f->hdf5 = module ? dlsym(module, HDF5_PLUGIN_SYMBOL) : NULL;
    if (f->hdf5)
        return MGPU_OK;
    return MGPU_FAIL(
        MGPU_ERROR_UNSUPPORTED,
        "%s is a Keras file, which needs HDF5 (%s); install libhdf5-dev and build mgpu "
        "again, or save the model with model.export(\"model.onnx\", format=\"onnx\")",
        f->path, dlerror());
}

static mgpu_status read_stream(mgpu_stream *stream, int64_t limit, mgpu_buffer *out) {
    const char *name = mgpu_stream_name(stream);
    if (mgpu_stream_max_bytes(stream) > limit)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has over %" PRId64 " bytes, which is the limit", name,
                         limit);
    MGPU_TRY(mgpu_stream_check_expansion(stream, mgpu_stream_max_bytes(stream)));
    for (int64_t got = MGPU_PIECE_BYTES; got == MGPU_PIECE_BYTES && (int64_t)out->bytes <= limit;) {
        void *piece = mgpu_buffer_grow(out, MGPU_PIECE_BYTES);
        if (!piece)
            return MGPU_OUT_OF_MEMORY(name);
        MGPU_TRY(mgpu_stream_read(stream, piece, MGPU_PIECE_BYTES, &got));
        out->bytes -= (size_t)(MGPU_PIECE_BYTES - got);
    }
    return MGPU_OK;
}

/* A member of an archive, or else the whole file. */
static mgpu_status read_part(const keras_file *f, const char *member, int64_t limit,
                             mgpu_buffer *out) {
    mgpu_stream *stream;
    mgpu_path path;
    MGPU_TRY(mgpu_path_format(&path, "%s/%s", f->path, member));
    if (f->is_archive && !mgpu_is_folder(f->path))
        MGPU_TRY(mgpu_archive_open_member(f->path, member, &stream));
    else
        MGPU_TRY(mgpu_stream_open(f->is_archive ? path.text : f->path, &stream));
    const mgpu_status status = read_stream(stream, limit, out);
    mgpu_stream_close(stream);
    return status;
}

static mgpu_status open_weights(isolated_child *child, keras_file *f) {
    MGPU_TRY(load_plugin(f));
    mgpu_buffer image = {0};
    const mgpu_status status = read_part(f, WEIGHTS_MEMBER, MGPU_MAX_KERAS_BYTES, &image);
    isolated_guard(
        child, LEAST_SECONDS + (int64_t)image.bytes / BYTES_A_SECOND, MGPU_ERROR_DATA,
        "%s is a damaged Keras file, on which HDF5 crashed or hung; fetch or copy it again",
        f->path);
    if (status == MGPU_OK)
        f->handle = f->hdf5->open(image.data, (int64_t)image.bytes);
    f->bytes_left =
        mgpu_max(MGPU_MAX_KERAS_EXPANDED_BYTES, MGPU_MAX_KERAS_EXPANSION * (int64_t)image.bytes);
    mgpu_buffer_free(&image);
    if (status == MGPU_OK && f->handle < 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is a truncated or damaged Keras file; fetch or copy it again",
                         f->path);
    return status;
}

static mgpu_status parse(const keras_file *f, const char *text, size_t bytes, json_t **json) {
    json_error_t error;
    if ((*json = mgpu_json_parse(text, bytes, &error)))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "the description in %s cannot be read: %s", f->path,
                     error.text);
}

static mgpu_status read_json(const keras_file *f, const char *member, json_t **json) {
    mgpu_buffer text = {0};
    mgpu_status status = read_part(f, member, MGPU_MAX_SETTINGS_BYTES, &text);
    if (status == MGPU_OK)
        status = parse(f, text.data, text.bytes, json);
    mgpu_buffer_free(&text);
    return status;
}

static mgpu_status check(const keras_file *f, const char *object, const char *problem) {
    return problem ? MGPU_FAIL(MGPU_ERROR_DATA, "%.300s in %s %s", object, f->path, problem)
                   : MGPU_OK;
}

/* The caller frees `strings`, after a failure too. */
static mgpu_status read_strings(const keras_file *f, const char *object, const char *attribute,
                                char **strings, int64_t *count) {
    return check(f, object, f->hdf5->read_strings(f->handle, object, attribute, strings, count));
}

static mgpu_status describe_archive(keras_file *f) {
    json_t *metadata;
    MGPU_TRY(read_json(f, "metadata.json", &metadata));
    const char *version = mgpu_json_string_at(metadata, "keras_version");
    f->version = mgpu_take_integer(&version);
    json_decref(metadata);
    return read_json(f, "config.json", &f->model);
}

static mgpu_status describe_h5(keras_file *f) {
    char *config = NULL, *version = NULL;
    int64_t count;
    mgpu_status status = read_strings(f, "/", "model_config", &config, &count);
    if (status == MGPU_OK && !config)
        status = MGPU_FAIL(MGPU_ERROR_DATA,
                           "%s is an HDF5 file with no Keras model in it. Weights alone, as from "
                           "save_weights, do not record their network; load them into their model, "
                           "and write that with model.save(\"model.keras\")",
                           f->path);
    if (status == MGPU_OK)
        status = parse(f, config, strlen(config), &f->model);
    if (status == MGPU_OK)
        status = read_strings(f, "/", "keras_version", &version, &count);
    const char *digits = version ? version : "";
    f->version = mgpu_take_integer(&digits);
    free(config);
    free(version);
    return status;
}

/* The list of a tuple, or else the value itself. */
static json_t *untupled(json_t *value) {
    if (!keras_has_class(value, "__tuple__"))
        return value;
    json_t *items = json_object_get(value, "items");
    items = items ? items : json_object_get(json_object_get(value, "config"), "value");
    return json_is_array(items) ? items : value;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth. */
static void replace_tuples(json_t *json) {
    for (size_t i = 0; i < json_array_size(json); i++) {
        json_array_set(json, i, untupled(json_array_get(json, i)));
        replace_tuples(json_array_get(json, i));
    }
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        json_object_iter_set(json, at, untupled(json_object_iter_value(at)));
        replace_tuples(json_object_iter_value(at));
    }
}

mgpu_status keras_file_open(isolated_child *child, const char *path, keras_file *f) {
    *f = (keras_file){.path = path, .is_archive = !starts_with(path, "\x89HDF"), .handle = -1};
    MGPU_TRY(open_weights(child, f));
    MGPU_TRY(f->is_archive ? describe_archive(f) : describe_h5(f));
    if (f->version != 2 && f->version != 3)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s is not from Keras 2 or 3, which mgpu reads; save it as ONNX", path);
    replace_tuples(f->model);
    return MGPU_OK;
}

void keras_file_close(keras_file *f) {
    if (f->hdf5 && f->handle >= 0)
        f->hdf5->close(f->handle);
    json_decref(f->model);
    json_decref(f->constants);
    *f = (keras_file){0};
}

/* ---- Weights ---- */

static bool is_small(char c) {
    return c >= 'a' && c <= 'z';
}

keras_word keras_snake_case(const char *name) {
    keras_word word = {""};
    for (size_t i = 0, length = 0; name[i] && length + 2 < sizeof word.text; i++) {
        if (i > 0 && mgpu_lower(name[i]) != name[i] &&
            (is_small(name[i - 1]) || is_small(name[i + 1])))
            word.text[length++] = '_';
        word.text[length++] = mgpu_lower(name[i]);
    }
    return word;
}

mgpu_status keras_place_next(const keras_file *f, const keras_place *outer, const char *layer,
                             const char *class_name, json_t *counts, keras_place *place) {
    *place = (keras_place){.layer = layer, .depth = outer->depth + 1};
    const keras_word kind = keras_snake_case(class_name);
    const json_int_t before = json_integer_value(json_object_get(counts, kind.text));
    if (json_object_set_new_nocheck(counts, kind.text, json_integer(before + 1)) != 0)
        return MGPU_OUT_OF_MEMORY(f->path);
    char number[24] = "";
    if (before > 0)
        snprintf(number, sizeof number, "_%lld", (long long)before);
    const int room = sizeof place->group;
    const int length =
        f->is_archive
            ? snprintf(place->group, room, "%s/layers/%s%s", outer->group, kind.text, number)
        : outer->depth > 0 ? snprintf(place->group, room, "%s", outer->group)
                           : snprintf(place->group, room, "/model_weights/%s", layer);
    return check(f, layer, length < room ? NULL : "has too long a name");
}

/* Takes the last part off a name such as "block/dense/kernel:0". */
static mgpu_text take_last_part(mgpu_text *name) {
    size_t start = name->length;
    while (start > 0 && name->start[start - 1] != '/')
        start--;
    const mgpu_text part = {name->start + start, name->length - start};
    name->length = start > 0 ? start - 1 : 0;
    return part;
}

/* Whether it is a weight of the layer's, and has this name unless that is NULL. A group of an .h5
 * holds all the weights of a nested model, in an order that depends on which were frozen. */
static bool is_weight(const char *listed, const keras_place *place, const char *name) {
    mgpu_text rest = {listed, strcspn(listed, ":")};
    const mgpu_text last = take_last_part(&rest);
    return (!name || mgpu_text_equal(last, mgpu_text_of(name))) &&
           (place->depth == 1 ||
            mgpu_text_equal(take_last_part(&rest), mgpu_text_of(place->layer)));
}

/* Counts those in an .h5, and gives the last one's path. */
static mgpu_status find_weights(const keras_file *f, const keras_place *place, const char *name,
                                int64_t *found, mgpu_path *path) {
    char *names;
    int64_t count;
    mgpu_status status = read_strings(f, place->group, "weight_names", &names, &count);
    *found = 0;
    for (const char *each = names; status == MGPU_OK && count-- > 0; each += strlen(each) + 1) {
        if (!is_weight(each, place, name))
            continue;
        ++*found;
        status = mgpu_path_format(path, "%s/%s", place->group, each);
    }
    free(names);
    return status;
}

/* Keras notes whose weights a group holds, in its later versions. */
static mgpu_status check_owner(const keras_file *f, const char *group, const char *layer) {
    char *owner;
    int64_t count;
    mgpu_status status = read_strings(f, group, "name", &owner, &count);
    if (status == MGPU_OK && owner && strcmp(owner, layer) != 0)
        status = check(f, group, "holds another layer's weights");
    free(owner);
    return status;
}

mgpu_status keras_count_weights(const keras_file *f, const keras_place *place, int64_t *count) {
    mgpu_path path;
    if (!f->is_archive)
        return find_weights(f, place, NULL, count, &path);
    MGPU_TRY(mgpu_path_format(&path, "%s/vars", place->group));
    MGPU_TRY(check_owner(f, path.text, place->layer));
    return check(f, path.text, f->hdf5->count_members(f->handle, path.text, count));
}

mgpu_status keras_read_weight(keras_file *f, const keras_place *place, int64_t number,
                              const char *name, mgpu_array *array) {
    mgpu_path path;
    int64_t found = 1;
    MGPU_TRY(f->is_archive ? mgpu_path_format(&path, "%s/vars/%" PRId64, place->group, number)
                           : find_weights(f, place, name, &found, &path));
    if (found != 1)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has %" PRId64 " weights that are called the %s of '%.200s'; save the "
                         "model as .keras",
                         f->path, found, name, place->layer);
    const mgpu_array expected = *array;
    MGPU_TRY(check(f, path.text, f->hdf5->read_array(f->handle, path.text, f->bytes_left, array)));
    if (array->rank != expected.rank ||
        memcmp(array->shape, expected.shape, (size_t)array->rank * sizeof *array->shape) != 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "the %s of '%.200s' in %s is %s, but the layer needs %s",
                         name, place->layer, f->path, mgpu_array_shape_text(array).text,
                         mgpu_array_shape_text(&expected).text);
    if (!array->data)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "the weights of %s take over %d MiB and over %d times its size, which is "
                         "the limit",
                         f->path, MGPU_MAX_KERAS_EXPANDED_BYTES >> 20, MGPU_MAX_KERAS_EXPANSION);
    f->bytes_left -= mgpu_array_bytes(array);
    return MGPU_OK;
}
