/* Parts: the header, the data, and perhaps a variable map. The length and a checkpoint's checksums
 * are filled in, since no mutation would get them right. */
#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/formats/json.h"
#include "host/formats/safetensors.h"
#include "tests/fuzz/json_mutation.h"
#include "tests/fuzz/models.h"

/* With neither bit, the header is the file's own. AS_IS: the whole input is the file. OUTLINE: the
 * header gives each tensor as [type, size...], and metadata as objects or strings; the data is
 * repeated. LAYERS: the input is a model's option of that name, and the checkpoint is that model's.
 */
enum { AS_IS = 4, OUTLINE = 8, LAYERS = 64, MAX_OUTLINED_BYTES = 4096 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_input(data, size, room, seed);
}

static void add_outlined_tensor(const char *name, const json_t *outline, mgpu_text data,
                                mgpu_tensors *contents) {
    const uint64_t type = (uint64_t)json_integer_value(json_array_get(outline, 0));
    mgpu_array array = {.type = (mgpu_element)(type % MGPU_ELEMENT_COUNT)};
    for (size_t i = 1; i < json_array_size(outline) && i <= MGPU_MAX_RANK; i++)
        array.shape[array.rank++] = json_integer_value(json_array_get(outline, i)) & INT64_MAX;
    const int64_t bytes = mgpu_array_bytes(&array);
    if (bytes > MAX_OUTLINED_BYTES || strcmp(name, "__metadata__") == 0)
        return;
    CHECK_OK(mgpu_tensors_add(contents, name, &array, &array.data));
    for (size_t i = 0; i < (size_t)bytes; i++)
        ((char *)array.data)[i] = data.length ? data.start[i % data.length] : '\0';
}

static void read_outline(mgpu_text header, mgpu_text data, mgpu_tensors *contents) {
    json_t *outline = json_loadb(header.start, header.length, 0, NULL), *value;
    const char *name;
    json_object_foreach(outline, name, value) {
        if (json_is_array(value))
            add_outlined_tensor(name, value, data, contents);
        else if (json_is_object(value))
            CHECK_OK(mgpu_checkpoint_set_json(contents, name, json_incref(value)));
        else if (json_is_string(value))
            CHECK_OK(mgpu_tensors_set_metadata(contents, name, json_string_value(value)));
    }
    json_decref(outline);
}

static const char *write_with_length(mgpu_text header, mgpu_text data) {
    const int64_t length = (int64_t)header.length;
    const mgpu_bytes pieces[] = {
        {&length, sizeof length}, {header.start, length}, {data.start, (int64_t)data.length}};
    const char *path = scratch_path("given.safetensors");
    CHECK_OK(mgpu_write_file(NULL, path, pieces, 3));
    return path;
}

static const char *write_again(mgpu_tensors *contents) {
    const char *path = scratch_path("again.safetensors");
    CHECK_OK(mgpu_tensors_metadata(contents, "model")
                 ? mgpu_checkpoint_write(NULL, path, contents)
                 : mgpu_safetensors_write(NULL, path, contents));
    mgpu_tensors again;
    CHECK_OK(mgpu_safetensors_read(path, &again));
    check_same_tensors(contents, &again);
    CHECK(!contents->metadata || json_equal(contents->metadata, again.metadata));
    mgpu_tensors_free(&again);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    if (in.mode & LAYERS) {
        char *layers = input_string(&in);
        try_layers(layers, in.mode);
        free(layers);
        return 0;
    }
    if (in.mode & AS_IS) {
        try_checkpoint(scratch_write("given.pt", in.rest), mgpu_text_of(""), in.mode);
        return 0;
    }
    const mgpu_text header = input_part(&in), body = input_part(&in);
    mgpu_tensors contents = {0};
    if (in.mode & OUTLINE)
        read_outline(header, body, &contents);
    else if (!ACCEPTS(mgpu_safetensors_read(write_with_length(header, body), &contents)))
        return 0;
    try_checkpoint(write_again(&contents), input_part(&in), in.mode);
    mgpu_tensors_free(&contents);
    return 0;
}
