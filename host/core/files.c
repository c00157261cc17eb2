#include "host/core/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The failure that errno describes. */
static mgpu_status refused(const char *verb, const char *path) {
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

static int is_real_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Not alphasort, whose order depends on the host program's locale. */
static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

mgpu_status mgpu_list_folder(const char *path, mgpu_listing *listing) {
    *listing = (mgpu_listing){0};
    struct dirent **entries;
    const int count = scandir(path, &entries, is_real_entry, by_name);
    if (count < 0)
        return refused("list the folder", path);
    char **names = calloc((size_t)count + 1, sizeof *names);
    int copied = 0;
    while (names && copied < count && (names[copied] = strdup(entries[copied]->d_name)))
        copied++;
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    *listing = (mgpu_listing){names, copied};
    if (names && copied == count)
        return MGPU_OK;
    mgpu_listing_free(listing);
    return MGPU_OUT_OF_MEMORY("the names in a folder");
}

void mgpu_listing_free(mgpu_listing *listing) {
    for (int i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
    *listing = (mgpu_listing){0};
}

static mgpu_status make_folder(const char *path) {
    if (mkdir(path, 0777) == 0)
        return MGPU_OK;
    /* Whatever mkdir said: read-only and network file systems give other codes than EEXIST. */
    const int code = errno;
    if (mgpu_is_folder(path))
        return MGPU_OK;
    errno = code == EEXIST ? ENOTDIR : code;
    return refused("make the folder", path);
}

mgpu_status mgpu_make_folders(const char *path) {
    mgpu_path prefix;
    MGPU_TRY(mgpu_path_format(&prefix, "%s", path));
    for (size_t i = 0; path[i] != '\0'; i++) {
        if (i == 0 || path[i] != '/')
            continue;
        prefix.text[i] = '\0';
        MGPU_TRY(make_folder(prefix.text));
        prefix.text[i] = '/';
    }
    return make_folder(path);
}

/* ---- Reading ---- */

static mgpu_status open_stream(int descriptor, mgpu_file *file) {
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return refused("read", file->path);
    if (!S_ISREG(info.st_mode))
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is %s; name a regular file", file->path,
                         S_ISDIR(info.st_mode) ? "a folder" : "a pipe or a device");
    file->bytes = info.st_size;
    file->stream = fdopen(descriptor, "rb");
    return file->stream ? MGPU_OK : refused("read", file->path);
}

mgpu_status mgpu_file_open(const char *path, mgpu_file *file) {
    *file = (mgpu_file){.path = path};
    /* O_NONBLOCK, or opening a pipe would wait for a writer. Regular files ignore it. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return refused("open", path);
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
    return ferror(file->stream) ? refused("read", file->path) : MGPU_OK;
}

/* ---- Writing ---- */

static mgpu_status open_temporary(const char *path, mgpu_path *temporary, int *descriptor) {
    /* Not mkstemp, whose mode 0600 would hide results from the user's group. */
    for (int attempt = 0;; attempt++) {
        MGPU_TRY(mgpu_path_format(temporary, "%s.tmp-%ld-%d", path, (long)getpid(), attempt));
        *descriptor = open(temporary->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (*descriptor >= 0)
            return MGPU_OK;
        if (errno != EEXIST)
            return refused("write", path);
    }
}

/* This and the next three return false, with errno set, on failure. */
static bool write_piece(int descriptor, mgpu_bytes piece) {
    for (int64_t done = 0; done < piece.count;) {
        const ssize_t written =
            write(descriptor, (const char *)piece.data + done, (size_t)(piece.count - done));
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : written;
    }
    return true;
}

/* Some file systems cannot sync, and say so with EINVAL: there is nothing more to do on them. */
static bool sync_and_close(int descriptor, bool good_so_far) {
    const bool synced = good_so_far && (fsync(descriptor) == 0 || errno == EINVAL);
    const int code = errno;
    const bool closed = close(descriptor) == 0;
    if (!synced)
        errno = code;
    return synced && closed;
}

static bool write_and_close(int descriptor, const mgpu_bytes *pieces, int64_t count) {
    bool written = true;
    for (int64_t i = 0; i < count && written; i++)
        written = write_piece(descriptor, pieces[i]);
    return sync_and_close(descriptor, written);
}

static bool publish(const char *temporary, const char *path, mgpu_write_mode mode) {
    if (mode == MGPU_WRITE_NEW) {
        /* link() is the one call that refuses an existing name atomically, on NFS too. */
        if (link(temporary, path) == 0)
            return unlink(temporary) == 0;
        /* Where there are no hard links, look and then rename. */
        if (errno == EEXIST || access(path, F_OK) == 0) {
            errno = EEXIST;
            return false;
        }
    }
    return rename(temporary, path) == 0;
}

static mgpu_status sync_folder_of(const char *path) {
    mgpu_path folder;
    MGPU_TRY(mgpu_path_folder(path, &folder));
    const int descriptor = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 || !sync_and_close(descriptor, true))
        return refused("sync the folder", folder.text);
    return MGPU_OK;
}

mgpu_status mgpu_write_file(const char *path, const mgpu_bytes *pieces, int64_t count,
                            mgpu_write_mode mode) {
    mgpu_path temporary;
    int descriptor = -1;
    MGPU_TRY(open_temporary(path, &temporary, &descriptor));
    if (write_and_close(descriptor, pieces, count) && publish(temporary.text, path, mode))
        return sync_folder_of(path);
    const mgpu_status status = refused("write", path);
    unlink(temporary.text);
    return status;
}
