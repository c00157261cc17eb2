#include "host/core/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

mgpu_status mgpu_refused(const char *verb, const char *path) {
    const int code = errno;
    char text[128];
    mgpu_set_error("cannot %s %s: %s", verb, path, strerror_r(code, text, sizeof text));
    return code == ENOENT ? MGPU_ERROR_NOT_FOUND : MGPU_ERROR_IO;
}

/* ---- Paths and folders ---- */

mgpu_status mgpu_path_format(mgpu_path *path, const char *format, ...) {
    mgpu_path result; /* apart from `path`, which may be one of the arguments */
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    MGPU_REQUIRE(length >= 0 && length < MGPU_PATH_BYTES,
                 "the path %.60s... is longer than %d bytes; use a shorter one", result.text,
                 MGPU_PATH_BYTES - 1);
    memcpy(path->text, result.text, (size_t)length + 1);
    return MGPU_OK;
}

const char *mgpu_path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

mgpu_status mgpu_path_folder(const char *path, mgpu_path *folder) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return mgpu_path_format(folder, ".");
    return mgpu_path_format(folder, "%.*s", slash == path ? 1 : (int)(slash - path), path);
}

bool mgpu_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool mgpu_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool mgpu_is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* ---- Reading ---- */

static mgpu_status open_stream(int descriptor, mgpu_file *file) {
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return mgpu_refused("read", file->path);
    if (!S_ISREG(info.st_mode))
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is %s; name a regular file", file->path,
                         S_ISDIR(info.st_mode) ? "a folder" : "a pipe or a device");
    file->bytes = info.st_size;
    file->stream = fdopen(descriptor, "rb");
    return file->stream ? MGPU_OK : mgpu_refused("read", file->path);
}

mgpu_status mgpu_file_open(const char *path, mgpu_file *file) {
    *file = (mgpu_file){.path = path};
    /* O_NONBLOCK, or opening a pipe would wait for a writer. Regular files ignore it. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return mgpu_refused("open", path);
    const mgpu_status status = open_stream(descriptor, file);
    if (status != MGPU_OK)
        close(descriptor);
    return status;
}

void mgpu_file_close(mgpu_file *file) {
    if (file->stream)
        fclose(file->stream);
    file->stream = NULL;
}

mgpu_status mgpu_file_read(mgpu_file *file, void *buffer, int64_t bytes, int64_t *got) {
    *got = (int64_t)fread(buffer, 1, (size_t)bytes, file->stream);
    return ferror(file->stream) ? mgpu_refused("read", file->path) : MGPU_OK;
}

static mgpu_status read_all(mgpu_file *file, int64_t limit, char **data, int64_t *bytes) {
    if (file->bytes > limit)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has %lld bytes, and a file of its kind at most %lld",
                         file->path, (long long)file->bytes, (long long)limit);
    *data = calloc((size_t)file->bytes + 1, 1);
    return *data ? mgpu_file_read(file, *data, file->bytes, bytes) : MGPU_OUT_OF_MEMORY(file->path);
}

mgpu_status mgpu_read_file(const char *path, int64_t limit, char **data, int64_t *bytes) {
    mgpu_file file;
    char *whole = NULL;
    MGPU_TRY(mgpu_file_open(path, &file));
    const mgpu_status status = read_all(&file, limit, &whole, bytes);
    mgpu_file_close(&file);
    if (status == MGPU_OK)
        *data = whole;
    else
        free(whole);
    return status;
}
