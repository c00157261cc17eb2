#include "tools/datafiles/archive.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "host/core/sizes.h"

typedef struct member {
    mgpu_path name;
    zip_t *archive;
    zip_file_t *file;
} member;

static mgpu_status damaged_zip(const char *name, const char *reason) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s cannot be read from its zip archive (%s); fetch or copy it again", name,
                     reason);
}

static mgpu_status open_archive(const char *path, zip_t **archive, int64_t *bytes) {
    mgpu_file file; /* for the usual messages about one that is missing or unreadable */
    MGPU_TRY(mgpu_file_open(path, &file));
    *bytes = file.bytes;
    mgpu_file_close(&file);
    int code = ZIP_ER_OK;
    *archive = zip_open(path, ZIP_RDONLY, &code);
    if (*archive)
        return MGPU_OK;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    mgpu_set_error("%s is truncated, damaged or no zip archive (%s); fetch or copy it again", path,
                   zip_error_strerror(&error));
    zip_error_fini(&error);
    return MGPU_ERROR_DATA;
}

mgpu_status mgpu_archive_list(const char *path, mgpu_buffer *names) {
    zip_t *archive;
    int64_t bytes;
    MGPU_TRY(open_archive(path, &archive, &bytes));
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, 0);
        if (name)
            mgpu_buffer_add(names, name, strlen(name) + 1);
    }
    zip_discard(archive);
    return names->failed ? MGPU_OUT_OF_MEMORY(path) : MGPU_OK;
}

static mgpu_status read_member(void *context, void *buffer, int64_t bytes, int64_t *got) {
    member *m = context;
    zip_int64_t more = 1;
    for (*got = 0; *got < bytes && more > 0; *got += more) {
        more = zip_fread(m->file, (char *)buffer + *got,
                         (zip_uint64_t)mgpu_min(bytes - *got, MGPU_PIECE_BYTES));
        if (more < 0)
            return damaged_zip(m->name.text, zip_file_strerror(m->file));
    }
    return MGPU_OK;
}

static void close_member(void *context) {
    member *m = context;
    if (m->file)
        zip_fclose(m->file);
    if (m->archive)
        zip_discard(m->archive);
    free(m);
}

static mgpu_status open_member(member *m, const char *path, const char *name,
                               mgpu_stream **stream) {
    MGPU_TRY(mgpu_path_format(&m->name, "%s:%s", path, name));
    int64_t bytes;
    MGPU_TRY(open_archive(path, &m->archive, &bytes));
    zip_stat_t entry;
    if (zip_stat(m->archive, name, 0, &entry) != 0)
        return damaged_zip(m->name.text, zip_strerror(m->archive));
    if (entry.comp_size > (uint64_t)bytes || entry.size / MGPU_MAX_DEFLATE_RATIO > entry.comp_size)
        return damaged_zip(m->name.text, "it claims more bytes than the archive can hold");
    if (!(m->file = zip_fopen(m->archive, name, 0)))
        return damaged_zip(m->name.text, zip_strerror(m->archive));
    const mgpu_stream_source source = {m, (int64_t)entry.comp_size, (int64_t)entry.size,
                                       read_member, close_member};
    return mgpu_stream_open_source(m->name.text, source, stream);
}

mgpu_status mgpu_archive_open_member(const char *path, const char *name, mgpu_stream **stream) {
    member *m = calloc(1, sizeof *m);
    if (!m)
        return MGPU_OUT_OF_MEMORY(path);
    const mgpu_status status = open_member(m, path, name, stream);
    if (status != MGPU_OK)
        close_member(m);
    return status;
}
