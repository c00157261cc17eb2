#include "host/checkpoint/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/crc32c.h"
#include "host/core/text.h"
#include "host/formats/json.h"
#include "host/formats/safetensors.h"

#define VERSION_KEY "mgpu_format_version"
#define TENSOR_SUMS_KEY "mgpu_tensor_checksums"
#define METADATA_SUM_KEY "mgpu_metadata_checksum"

#define DAMAGED(path, format, ...)                                                                 \
    MGPU_FAIL(MGPU_ERROR_DATA, "%s is damaged: " format, path, __VA_ARGS__)

json_t *mgpu_checkpoint_json(const mgpu_tensors *contents, const char *key) {
    const char *text = mgpu_tensors_metadata(contents, key);
    json_error_t error;
    return text ? mgpu_json_parse(text, strlen(text), &error) : NULL;
}

mgpu_status mgpu_checkpoint_set_json(mgpu_tensors *contents, const char *key, json_t *json) {
    char *text = json_dumps(json, 0); /* with 17 digits, which give back any double */
    json_decref(json);
    if (!text)
        return MGPU_OUT_OF_MEMORY("a checkpoint's metadata");
    const mgpu_status status = mgpu_tensors_set_metadata(contents, key, text);
    free(text);
    return status;
}

/* ---- Checksums ---- */

typedef struct checksum {
    char text[12];
} checksum;

static checksum in_hex(uint32_t crc) {
    checksum sum;
    snprintf(sum.text, sizeof sum.text, "%08" PRIx32, crc);
    return sum;
}

static uint32_t add_text(uint32_t crc, const char *text) {
    return mgpu_crc32c(crc, text, (int64_t)strlen(text) + 1);
}

static checksum tensor_checksum(const mgpu_array *array) {
    uint32_t crc = add_text(0, mgpu_element_name(array->type));
    crc = add_text(crc, mgpu_array_shape_text(array).text);
    return in_hex(mgpu_crc32c(crc, array->data, mgpu_array_bytes(array)));
}

/* A sum over the entries, since a tool that copies the file may put them in another order. */
static checksum metadata_checksum(const mgpu_tensors *contents) {
    uint32_t sum = 0;
    const char *key;
    json_t *value;
    json_object_foreach(contents->metadata, key, value) {
        if (strcmp(key, METADATA_SUM_KEY) != 0)
            sum += add_text(add_text(0, key), json_string_value(value));
    }
    return in_hex(sum);
}

static bool agrees(const char *stored, checksum sum) {
    return stored && strcmp(stored, sum.text) == 0;
}

/* ---- Writing ---- */

static json_t *tensor_checksums(const mgpu_tensors *contents) {
    json_t *sums = json_object();
    for (int64_t i = 0; i < contents->count; i++) {
        const mgpu_tensor *t = &contents->tensors[i];
        if (json_object_set_new(sums, t->name, json_string(tensor_checksum(&t->array).text)) != 0) {
            json_decref(sums);
            return NULL;
        }
    }
    return sums;
}

mgpu_status mgpu_checkpoint_set_version(mgpu_tensors *contents, int version) {
    char text[16];
    snprintf(text, sizeof text, "%d", version);
    return mgpu_tensors_set_metadata(contents, VERSION_KEY, text);
}

mgpu_status mgpu_checkpoint_write(const mgpu_directory *folder, const char *path,
                                  mgpu_tensors *contents) {
    if (!mgpu_tensors_metadata(contents, VERSION_KEY))
        MGPU_TRY(mgpu_checkpoint_set_version(contents, 1));
    MGPU_TRY(mgpu_checkpoint_set_json(contents, TENSOR_SUMS_KEY, tensor_checksums(contents)));
    MGPU_TRY(
        mgpu_tensors_set_metadata(contents, METADATA_SUM_KEY, metadata_checksum(contents).text));
    return mgpu_safetensors_write(folder, path, contents);
}

/* ---- Reading ---- */

bool mgpu_checkpoint_is_ours(const mgpu_tensors *contents) {
    /* Either, so that damage to one name does not turn the checks off. */
    return mgpu_tensors_metadata(contents, VERSION_KEY) ||
           mgpu_tensors_metadata(contents, METADATA_SUM_KEY);
}

static long long version_of(const mgpu_tensors *contents) {
    const char *text = mgpu_tensors_metadata(contents, VERSION_KEY);
    return text ? mgpu_take_integer(&text) : 0;
}

bool mgpu_checkpoint_has_nodes(const mgpu_tensors *contents) {
    return version_of(contents) >= 2;
}

bool mgpu_checkpoint_is_newer(const char *path) {
    mgpu_tensors header;
    const bool is_newer = mgpu_safetensors_read_metadata(path, &header) == MGPU_OK &&
                          version_of(&header) > MGPU_CHECKPOINT_VERSION;
    mgpu_tensors_free(&header);
    return is_newer;
}

static mgpu_status verify_tensors(const char *path, const mgpu_tensors *contents, json_t *sums) {
    if (json_object_size(sums) != (size_t)contents->count)
        return DAMAGED(path, "it has %" PRId64 " tensors, and checksums for %zu", contents->count,
                       json_object_size(sums));
    for (int64_t i = 0; i < contents->count; i++) {
        const mgpu_tensor *t = &contents->tensors[i];
        if (!agrees(json_string_value(json_object_get(sums, t->name)), tensor_checksum(&t->array)))
            return DAMAGED(path, "%s does not match its checksum", t->name);
    }
    return MGPU_OK;
}

static mgpu_status verify(const char *path, const mgpu_tensors *contents) {
    if (!agrees(mgpu_tensors_metadata(contents, METADATA_SUM_KEY), metadata_checksum(contents)))
        return DAMAGED(path, "%s does not match its checksum", "the metadata");
    json_t *sums = mgpu_checkpoint_json(contents, TENSOR_SUMS_KEY);
    const mgpu_status status = verify_tensors(path, contents, sums);
    json_decref(sums);
    return status;
}

/* It comes first, since a later format may hold what would look like damage here. */
static mgpu_status check_version(const char *path, const mgpu_tensors *contents) {
    const long long version = version_of(contents);
    if (version > MGPU_CHECKPOINT_VERSION)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s has format version %lld, and mgpu %s reads up to version %d; use a "
                         "newer mgpu",
                         path, version, mgpu_version(), MGPU_CHECKPOINT_VERSION);
    return MGPU_OK;
}

mgpu_status mgpu_checkpoint_read_any(const char *path, mgpu_tensors *contents) {
    MGPU_TRY(mgpu_safetensors_read_if(path, check_version, contents));
    const mgpu_status status = mgpu_checkpoint_is_ours(contents) ? verify(path, contents) : MGPU_OK;
    if (status != MGPU_OK)
        mgpu_tensors_free(contents);
    return status;
}

mgpu_status mgpu_checkpoint_read(const char *path, mgpu_tensors *contents) {
    MGPU_TRY(mgpu_checkpoint_read_any(path, contents));
    if (mgpu_checkpoint_is_ours(contents))
        return MGPU_OK;
    mgpu_tensors_free(contents);
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s is no checkpoint of mgpu's, as it has no " VERSION_KEY
                     "; a warm start can take its weights",
                     path);
}
