/* Parts: {"version", "model": as in config.json, "weights": an outline of HDF5}, and perhaps bytes
 * that damage the zip: two for a place, from its end, and one to put there. A member's checksum
 * keeps that damage from libhdf5, which the tools run in a child process. */
#include <zip.h>

#include "tests/fuzz/json_mutation.h"
#include "tests/fuzz/models.h"
#include "tests/fuzz/modules/outlines.h"
#include "tools/common/source.h"

/* With neither bit, the archive is a folder. */
enum { ZIPPED = 1, H5 = 2 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_input(data, size, room, seed);
}

/* The module is linked in, and this path gives dlopen the program itself. */
/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name. */
mgpu_status __wrap_program_module_path(const char *name, mgpu_path *module);
mgpu_status __wrap_program_module_path(const char *name, mgpu_path *module) {
    (void)name;
    *module = (mgpu_path){""};
    return MGPU_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const char *write_h5(const json_t *given, const char *config) {
    json_t *objects = json_pack("{s:{s:{s:O*, s:s}}}", "/", "attributes", "keras_version",
                                json_object_get(given, "version"), "model_config", config);
    json_object_update_missing(objects, json_object_get(given, "weights"));
    const char *path = scratch_path("model.h5");
    write_hdf5(path, objects);
    json_decref(objects);
    return path;
}

static void damage(const char *path, mgpu_text changes) {
    FILE *file = fopen(path, "r+b");
    CHECK(file);
    const uint8_t *bytes = (const uint8_t *)changes.start;
    for (size_t i = 0; i + 2 < changes.length; i += 3)
        if (fseek(file, -1 - (bytes[i] << 8 | bytes[i + 1]), SEEK_END) == 0)
            fputc(bytes[i + 2], file);
    CHECK(fclose(file) == 0);
}

static const char *write_zip(const char *const members[3], mgpu_text changes) {
    const char *path = scratch_path("model.keras");
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    CHECK(archive);
    for (zip_uint64_t i = 0; i < 3; i++) {
        zip_source_t *source = zip_source_file(archive, members[i], 0, 0);
        CHECK(zip_file_add(archive, mgpu_path_base(members[i]), source, 0) >= 0);
        CHECK(zip_set_file_compression(archive, i, i == 1 ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0) == 0);
    }
    CHECK(zip_close(archive) == 0);
    damage(path, changes);
    return path;
}

static const char *write_archive(const json_t *given, const char *config, input in) {
    json_t *metadata = json_pack("{s:O*}", "keras_version", json_object_get(given, "version"));
    char *text = json_dumps(metadata, 0);
    const char *const members[] = {scratch_path("model.weights.h5"),
                                   scratch_write("metadata.json", mgpu_text_of(text)),
                                   scratch_write("config.json", mgpu_text_of(config))};
    write_hdf5(members[0], json_object_get(given, "weights"));
    free(text);
    json_decref(metadata);
    return in.mode & ZIPPED ? write_zip(members, in.rest) : scratch_folder();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    const mgpu_text text = input_part(&in);
    json_t *given = json_loadb(text.start, text.length, 0, NULL);
    char *config = json_dumps(json_object_get(given, "model"), JSON_ENCODE_ANY);
    if (config) {
        const char *path =
            in.mode & H5 ? write_h5(given, config) : write_archive(given, config, in);
        mgpu_source source;
        if (ACCEPTS(source_read(path, (mgpu_layer_hints){0}, &source)) && source.is_graph)
            check_import(&source);
        mgpu_source_free(&source);
    }
    free(config);
    json_decref(given);
    return 0;
}
