/* Writing files so that neither a crash nor another writer leaves half of anything. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "host/core/directory.h"

mgpu_status mgpu_staged_open(mgpu_staged_file *file, const mgpu_directory *folder,
                             const char *path) {
    *file = (mgpu_staged_file){.folder = folder, .path = path};
    /* Not mkstemp, whose mode 0600 would hide results from the user's group. */
    for (int attempt = 0; !file->open; attempt++) {
        MGPU_TRY(
            mgpu_path_format(&file->temporary, "%s.tmp-%ld-%d", path, (long)getpid(), attempt));
        file->descriptor = openat(mgpu_directory_descriptor(folder), file->temporary.text,
                                  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        file->open = file->descriptor >= 0;
        if (!file->open && errno != EEXIST)
            return mgpu_directory_refused(folder, "write", path);
    }
    return MGPU_OK;
}

/* This and the next return false, with errno set, on failure. */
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

static mgpu_status sync_folder_of(const mgpu_directory *folder, const char *path) {
    mgpu_path parent;
    MGPU_TRY(mgpu_path_folder(path, &parent));
    const int descriptor =
        openat(mgpu_directory_descriptor(folder), parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 || !sync_and_close(descriptor, true))
        return mgpu_directory_refused(folder, "sync the folder", parent.text);
    return MGPU_OK;
}

mgpu_status mgpu_staged_write(mgpu_staged_file *file, mgpu_bytes piece) {
    return write_piece(file->descriptor, piece)
               ? MGPU_OK
               : mgpu_directory_refused(file->folder, "write", file->path);
}

mgpu_status mgpu_staged_commit(mgpu_staged_file *file) {
    const int at = mgpu_directory_descriptor(file->folder);
    file->open = false;
    if (sync_and_close(file->descriptor, true) &&
        renameat(at, file->temporary.text, at, file->path) == 0)
        return sync_folder_of(file->folder, file->path);
    const mgpu_status status = mgpu_directory_refused(file->folder, "write", file->path);
    unlinkat(at, file->temporary.text, 0);
    return status;
}

void mgpu_staged_discard(mgpu_staged_file *file) {
    if (!file->open)
        return;
    close(file->descriptor);
    unlinkat(mgpu_directory_descriptor(file->folder), file->temporary.text, 0);
    file->open = false;
}

mgpu_status mgpu_write_file(const mgpu_directory *folder, const char *path,
                            const mgpu_bytes *pieces, int64_t count) {
    mgpu_staged_file file;
    mgpu_status status = mgpu_staged_open(&file, folder, path);
    for (int64_t i = 0; status == MGPU_OK && i < count; i++)
        status = mgpu_staged_write(&file, pieces[i]);
    if (status == MGPU_OK)
        status = mgpu_staged_commit(&file);
    mgpu_staged_discard(&file);
    return status;
}

size_t mgpu_name_without_temporary(const char *name) {
    for (const char *at = name; (at = strstr(at, ".tmp-")); at++) {
        const char *numbers = at + strlen(".tmp-");
        if (*numbers && numbers[strspn(numbers, "0123456789-")] == '\0')
            return (size_t)(at - name);
    }
    return strlen(name);
}

static bool has_line(const char *path, const char *line) {
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t capacity = 0;
    bool found = false;
    while (file && !found && getline(&text, &capacity, file) >= 0)
        found = strcmp(text, line) == 0;
    free(text);
    if (file)
        fclose(file);
    return found;
}

/* A file that someone has edited may lack its last newline. */
static bool append(int descriptor, const char *line, bool locked) {
    const off_t size = lseek(descriptor, 0, SEEK_END);
    char last = '\n';
    if (locked && size > 0 && pread(descriptor, &last, 1, size - 1) < 0)
        return false;
    if (write_piece(descriptor, (mgpu_bytes){"\n", last != '\n'}) &&
        write_piece(descriptor, (mgpu_bytes){line, (int64_t)strlen(line)}))
        return true;
    const int code = errno;
    if (locked && size >= 0 && ftruncate(descriptor, size) != 0)
        return false;
    errno = code;
    return false;
}

/* O_APPEND is atomic on a local disk, and the lock makes it so over NFS. */
mgpu_status mgpu_append_line(const char *path, const char *line, bool once) {
    MGPU_TRY(mgpu_make_folders_for(path));
    const int descriptor = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return mgpu_refused("write", path);
    const bool locked = TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX)) == 0;
    const bool there = once && mgpu_is_file(path) && has_line(path, line);
    if (!sync_and_close(descriptor, there || append(descriptor, line, locked)))
        return mgpu_refused("write", path);
    return MGPU_OK;
}
