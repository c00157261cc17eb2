#include "host/formats/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/formats/json.h"

#define METADATA_KEY "__metadata__"

enum { LENGTH_BYTES = 8 };

static mgpu_status check_header_bytes(const char *path, int64_t bytes) {
    if (bytes <= MGPU_MAX_HEADER_BYTES)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "the header of %s has %" PRId64 " bytes, and one may have %d",
                     path, bytes, MGPU_MAX_HEADER_BYTES);
}

/* ---- Reading ---- */

#define DAMAGED(path, format, ...)                                                                 \
    MGPU_FAIL(MGPU_ERROR_DATA, "%s is not a whole safetensors file: " format, path, __VA_ARGS__)

/* A tensor as the header lists it. The offsets count from the end of the header. */
typedef struct entry {
    const char *name, *dtype;
    json_t *shape;
    json_int_t begin, end;
} entry;

static mgpu_status read_exactly(mgpu_file *file, void *buffer, int64_t bytes, const char *what) {
    int64_t got;
    MGPU_TRY(mgpu_file_read(file, buffer, bytes, &got));
    return got == bytes ? MGPU_OK : DAMAGED(file->path, "it ends within %s", what);
}

static mgpu_status read_header(mgpu_file *file, json_t **header, int64_t *data_bytes) {
    uint64_t length;
    MGPU_TRY(read_exactly(file, &length, LENGTH_BYTES, "its header's length"));
    if (length > (uint64_t)(file->bytes - LENGTH_BYTES))
        return DAMAGED(file->path, "its header claims %" PRIu64 " bytes, in a file of %" PRId64,
                       length, file->bytes);
    MGPU_TRY(check_header_bytes(file->path, (int64_t)length));
    *data_bytes = file->bytes - LENGTH_BYTES - (int64_t)length;

    char *text = malloc(length + 1);
    if (!text)
        return MGPU_OUT_OF_MEMORY(file->path);
    json_error_t error;
    const mgpu_status status = read_exactly(file, text, (int64_t)length, "its header");
    if (status == MGPU_OK)
        *header = mgpu_json_parse(text, length, &error);
    free(text);
    MGPU_TRY(status);
    if (!json_is_object(*header))
        return DAMAGED(file->path, "its header is no JSON object (%s)",
                       *header ? "it is a list" : error.text);
    return MGPU_OK;
}

static mgpu_status take_metadata(const char *path, json_t *header, mgpu_tensors *contents) {
    json_t *metadata = json_object_get(header, METADATA_KEY), *value;
    const char *key;
    if (json_is_object(metadata))
        contents->metadata = json_incref(metadata);
    else if (metadata && !json_is_null(metadata))
        return DAMAGED(path, "its %s is no JSON object", METADATA_KEY);
    json_object_foreach(contents->metadata, key, value) {
        if (!json_is_string(value))
            return DAMAGED(path, "its metadata \"%s\" is no string", key);
    }
    json_object_del(header, METADATA_KEY);
    return MGPU_OK;
}

static int by_offset(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return strcmp(a->name, b->name);
}

static mgpu_status list_entries(const char *path, json_t *header, entry *entries) {
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach(header, name, value) {
        entry *e = &entries[count++];
        e->name = name;
        if (json_unpack(value, "{s:s, s:o, s:[II!]}", "dtype", &e->dtype, "shape", &e->shape,
                        "data_offsets", &e->begin, &e->end) != 0)
            return DAMAGED(path, "%s needs a dtype, a shape and two data_offsets", name);
    }
    qsort(entries, count, sizeof *entries, by_offset);
    return MGPU_OK;
}

static mgpu_status describe_entry(const char *path, const entry *e, mgpu_array *array) {
    *array = (mgpu_array){0};
    while (array->type != MGPU_ELEMENT_OTHER &&
           strcmp(mgpu_element_name(array->type), e->dtype) != 0)
        array->type++;
    if (!json_is_array(e->shape) || json_array_size(e->shape) > MGPU_MAX_RANK)
        return DAMAGED(path, "the shape of %s is no list of at most %d sizes", e->name,
                       MGPU_MAX_RANK);
    array->rank = (int)json_array_size(e->shape);
    for (int i = 0; i < array->rank; i++) {
        const json_t *size = json_array_get(e->shape, (size_t)i);
        array->shape[i] = json_integer_value(size);
        if (!json_is_integer(size) || array->shape[i] < 0)
            return DAMAGED(path, "size %d of %s is no whole number from 0", i, e->name);
    }
    return MGPU_OK;
}

/* The file stands at `offset`, where the tensors before this one end. */
static mgpu_status read_tensor(mgpu_file *file, const entry *e, int64_t offset, int64_t data_bytes,
                               mgpu_tensors *contents) {
    mgpu_array array;
    MGPU_TRY(describe_entry(file->path, e, &array));
    if (e->begin != offset)
        return DAMAGED(file->path, "%s starts at offset %lld, not at %" PRId64, e->name, e->begin,
                       offset);
    if (e->end > data_bytes)
        return DAMAGED(file->path, "%s ends at offset %lld, but the data ends at %" PRId64, e->name,
                       e->end, data_bytes);
    const int64_t bytes = mgpu_array_bytes(&array);
    const bool number = mgpu_element_is_number(array.type);
    if (number ? e->end != mgpu_size_add(offset, bytes) : e->end < offset)
        return DAMAGED(file->path, "%s is %s %s, which does not fill the offsets %lld to %lld",
                       e->name, e->dtype, mgpu_array_shape_text(&array).text, e->begin, e->end);
    void *data;
    MGPU_TRY(mgpu_tensors_add(contents, e->name, &array, &data));
    if (!number && fseeko(file->stream, e->end - offset, SEEK_CUR) != 0)
        return mgpu_refused("read", file->path);
    return read_exactly(file, data, bytes, e->name);
}

static mgpu_status read_tensors(mgpu_file *file, json_t *header, int64_t data_bytes,
                                mgpu_tensors *contents) {
    const size_t count = json_object_size(header);
    if (count > MGPU_MAX_TENSORS)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has %zu tensors, and a file may have %d", file->path,
                         count, MGPU_MAX_TENSORS);
    entry *entries = calloc(count + 1, sizeof *entries);
    if (!entries)
        return MGPU_OUT_OF_MEMORY(file->path);
    mgpu_status status = list_entries(file->path, header, entries);
    int64_t offset = 0;
    for (const entry *e = entries; status == MGPU_OK && e->name; e++) {
        status = read_tensor(file, e, offset, data_bytes, contents);
        offset = e->end;
    }
    free(entries);
    if (status == MGPU_OK && offset != data_bytes)
        return DAMAGED(file->path, "%" PRId64 " bytes follow its last tensor", data_bytes - offset);
    return status;
}

static mgpu_status read_file(const char *path, mgpu_metadata_check check, bool with_tensors,
                             mgpu_tensors *contents) {
    *contents = (mgpu_tensors){0};
    mgpu_file file;
    MGPU_TRY(mgpu_file_open(path, &file));
    json_t *header = NULL;
    int64_t data_bytes = 0;
    mgpu_status status = read_header(&file, &header, &data_bytes);
    if (status == MGPU_OK)
        status = take_metadata(path, header, contents);
    if (status == MGPU_OK && check)
        status = check(path, contents);
    if (status == MGPU_OK && with_tensors)
        status = read_tensors(&file, header, data_bytes, contents);
    json_decref(header);
    mgpu_file_close(&file);
    if (status != MGPU_OK)
        mgpu_tensors_free(contents);
    return status;
}

mgpu_status mgpu_safetensors_read(const char *path, mgpu_tensors *contents) {
    return read_file(path, NULL, true, contents);
}

mgpu_status mgpu_safetensors_read_if(const char *path, mgpu_metadata_check check,
                                     mgpu_tensors *contents) {
    return read_file(path, check, true, contents);
}

mgpu_status mgpu_safetensors_read_metadata(const char *path, mgpu_tensors *contents) {
    return read_file(path, NULL, false, contents);
}

/* ---- Writing ---- */

static json_t *entry_json(const mgpu_array *array, int64_t offset) {
    json_t *shape = json_array();
    for (int i = 0; i < array->rank; i++) {
        if (json_array_append_new(shape, json_integer(array->shape[i])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", mgpu_element_name(array->type), "shape", shape,
                     "data_offsets", (json_int_t)offset,
                     (json_int_t)offset + mgpu_array_bytes(array));
}

static mgpu_status fill_header(const char *path, const mgpu_tensors *contents, json_t *header) {
    if (!header ||
        (contents->metadata && json_object_set(header, METADATA_KEY, contents->metadata)))
        return MGPU_OUT_OF_MEMORY(path);
    int64_t offset = 0;
    for (int64_t i = 0; i < contents->count; i++) {
        const mgpu_tensor *tensor = &contents->tensors[i];
        MGPU_REQUIRE(
            !json_object_get(header, tensor->name) && strcmp(tensor->name, METADATA_KEY) != 0,
            "cannot write %s: the name %s is taken; give each tensor its own", path, tensor->name);
        MGPU_REQUIRE(
            json_object_set_new(header, tensor->name, entry_json(&tensor->array, offset)) == 0,
            "cannot write %s: the name %s is not UTF-8; rename it", path, tensor->name);
        offset += mgpu_array_bytes(&tensor->array);
    }
    return MGPU_OK;
}

static mgpu_status write_pieces(const mgpu_directory *folder, const char *path, const char *header,
                                const mgpu_tensors *contents) {
    enum { HEADER_PIECES = 3 };
    mgpu_bytes *pieces = calloc((size_t)contents->count + HEADER_PIECES, sizeof *pieces);
    if (!pieces)
        return MGPU_OUT_OF_MEMORY(path);
    /* Spaces pad the header to a multiple of 8, so that a reader can map the tensors. */
    const int64_t text_bytes = (int64_t)strlen(header), length = mgpu_round_up(text_bytes, 8);
    pieces[0] = (mgpu_bytes){&length, LENGTH_BYTES};
    pieces[1] = (mgpu_bytes){header, text_bytes};
    pieces[2] = (mgpu_bytes){"       ", length - text_bytes};
    for (int64_t i = 0; i < contents->count; i++) {
        const mgpu_array *array = &contents->tensors[i].array;
        pieces[HEADER_PIECES + i] = (mgpu_bytes){array->data, mgpu_array_bytes(array)};
    }
    const mgpu_status status =
        mgpu_write_file(folder, path, pieces, HEADER_PIECES + contents->count);
    free(pieces);
    return status;
}

mgpu_status mgpu_safetensors_write(const mgpu_directory *folder, const char *path,
                                   const mgpu_tensors *contents) {
    json_t *header = json_object();
    mgpu_status status = fill_header(path, contents, header);
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    if (status == MGPU_OK && !text)
        status = MGPU_OUT_OF_MEMORY(path);
    if (status == MGPU_OK)
        status = check_header_bytes(path, mgpu_round_up((int64_t)strlen(text), 8));
    if (status == MGPU_OK)
        status = write_pieces(folder, path, text, contents);
    free(text);
    return status;
}
