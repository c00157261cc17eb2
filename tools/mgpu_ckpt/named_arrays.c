#include "tools/mgpu_ckpt/named_arrays.h"

#include "tools/common/source.h"
#include "tools/datafiles/archive.h"
#include "tools/datafiles/file_names.h"
#include "tools/datafiles/netcdf_jobs.h"
#include "tools/datafiles/npy.h"

/* A text says something about the network, and is no weight of it. */
static mgpu_status add_member(const char *path, const char *member, mgpu_tensors *arrays) {
    MGPU_REQUIRE(mgpu_has_extension(member, ".npy"), "%s holds %.200s, which is no array", path,
                 member);
    MGPU_REQUIRE(arrays->count < MGPU_MAX_TENSORS, "%s holds more than %d arrays", path,
                 MGPU_MAX_TENSORS);
    mgpu_path name;
    MGPU_TRY(mgpu_path_format(&name, "%.*s", (int)(strlen(member) - strlen(".npy")), member));
    mgpu_array array;
    bool is_text = false;
    MGPU_TRY(mgpu_npy_read(path, member, &array, &is_text));
    const mgpu_status status = is_text ? MGPU_OK : mgpu_tensors_add_copy(arrays, name.text, &array);
    mgpu_array_free(&array);
    return status;
}

static mgpu_status read_npz(const char *path, mgpu_tensors *arrays) {
    mgpu_buffer names = {0};
    mgpu_status status = mgpu_archive_list(path, &names);
    for (size_t at = 0; status == MGPU_OK && at < names.bytes; at += strlen(names.data + at) + 1)
        status = add_member(path, names.data + at, arrays);
    mgpu_buffer_free(&names);
    return status;
}

static mgpu_status read_netcdf(const char *path, mgpu_tensors *arrays) {
    mgpu_buffer reply = {0};
    mgpu_status status = mgpu_netcdf_run(NETCDF_READ_ARRAYS, path, path, &reply);
    for (size_t at = 0; status == MGPU_OK && at < reply.bytes;) {
        netcdf_array_header header;
        memcpy(&header, reply.data + at, sizeof header);
        header.array.data = reply.data + at + sizeof header;
        status = mgpu_tensors_add_copy(arrays, header.name, &header.array);
        at += sizeof header + (size_t)mgpu_array_bytes(&header.array);
    }
    mgpu_buffer_free(&reply);
    return status;
}

static bool is_npz_name(const char *path) {
    return mgpu_has_extension(path, ".npz");
}

static const struct {
    bool (*is_name)(const char *path);
    mgpu_status (*read)(const char *path, mgpu_tensors *arrays);
} formats[] = {{is_npz_name, read_npz}, {mgpu_is_netcdf_name, read_netcdf}};

mgpu_status named_arrays_read(const char *path, mgpu_source *s) {
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (!formats[i].is_name(path))
            continue;
        *s = (mgpu_source){.step = -1};
        MGPU_TRY(mgpu_path_format(&s->path, "%s", path));
        MGPU_TRY(formats[i].read(path, &s->contents));
        return mgpu_layers_find(&s->contents, s->path.text, false, (mgpu_layer_hints){0},
                                &s->layers);
    }
    return source_read(path, (mgpu_layer_hints){0}, s);
}
