#include "host/core/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int mgpu_directory_descriptor(const mgpu_directory *directory) {
    return directory ? directory->descriptor : AT_FDCWD;
}

mgpu_status mgpu_directory_refused(const mgpu_directory *directory, const char *verb,
                                   const char *name) {
    const int code = errno;
    mgpu_path path;
    if (!directory)
        return mgpu_refused(verb, name);
    MGPU_TRY(mgpu_path_format(&path, "%s/%s", mgpu_directory_location(directory).text, name));
    errno = code;
    return mgpu_refused(verb, path.text);
}

/* ---- Opening and making ---- */

mgpu_status mgpu_directory_open(const mgpu_directory *parent, const char *path, mgpu_directory *d) {
    d->open = false;
    MGPU_TRY(parent ? mgpu_path_format(&d->path, "%s/%s", parent->path.text, path)
                    : mgpu_path_format(&d->path, "%s", path));
    d->descriptor =
        openat(mgpu_directory_descriptor(parent), path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    d->open = d->descriptor >= 0;
    return d->open ? MGPU_OK : mgpu_directory_refused(parent, "open the folder", path);
}

void mgpu_directory_close(mgpu_directory *d) {
    if (d->open)
        close(d->descriptor);
    d->open = false;
}

static mgpu_status make_folder(const mgpu_directory *parent, const char *path) {
    if (mkdirat(mgpu_directory_descriptor(parent), path, 0777) == 0)
        return MGPU_OK;
    /* Whatever mkdir said: read-only and network file systems give other codes than EEXIST. */
    const int code = errno;
    struct stat info;
    if (fstatat(mgpu_directory_descriptor(parent), path, &info, 0) == 0 && S_ISDIR(info.st_mode))
        return MGPU_OK;
    errno = code == EEXIST ? ENOTDIR : code;
    return mgpu_directory_refused(parent, "make the folder", path);
}

static mgpu_status make_folders(const mgpu_directory *parent, const char *path) {
    mgpu_path prefix;
    MGPU_TRY(mgpu_path_format(&prefix, "%s", path));
    for (size_t i = 0; path[i] != '\0'; i++) {
        if (i == 0 || path[i] != '/')
            continue;
        prefix.text[i] = '\0';
        MGPU_TRY(make_folder(parent, prefix.text));
        prefix.text[i] = '/';
    }
    return make_folder(parent, path);
}

mgpu_status mgpu_directory_make(const mgpu_directory *parent, const char *path, mgpu_directory *d) {
    d->open = false;
    MGPU_TRY(make_folders(parent, path));
    return mgpu_directory_open(parent, path, d);
}

mgpu_status mgpu_make_folders(const char *path) {
    return make_folders(NULL, path);
}

mgpu_status mgpu_make_folders_for(const char *path) {
    mgpu_path folder;
    MGPU_TRY(mgpu_path_folder(path, &folder));
    return mgpu_make_folders(folder.text);
}

/* ---- Where it is ---- */

bool mgpu_directory_is_at(const mgpu_directory *d, const char *path) {
    struct stat held, named;
    return d->open && fstat(d->descriptor, &held) == 0 && stat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

bool mgpu_directory_is_removed(const mgpu_directory *d) {
    struct stat info;
    return fstat(d->descriptor, &info) == 0 ? info.st_nlink == 0 : errno == ESTALE;
}

mgpu_path mgpu_directory_location(const mgpu_directory *d) {
    if (mgpu_directory_is_at(d, d->path.text))
        return d->path;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", d->descriptor);
    mgpu_path now = {""};
    const bool found = readlink(link, now.text, sizeof now.text - 1) > 0;
    return found && mgpu_directory_is_at(d, now.text) ? now : d->path;
}

/* ---- Its files ---- */

static int is_real_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Not alphasort, whose order depends on the host program's locale. */
static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static mgpu_status list(const mgpu_directory *parent, const char *path, mgpu_listing *listing) {
    *listing = (mgpu_listing){0};
    struct dirent **entries;
    const int count =
        scandirat(mgpu_directory_descriptor(parent), path, &entries, is_real_entry, by_name);
    if (count < 0)
        return mgpu_directory_refused(parent, "list the folder", path);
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

mgpu_status mgpu_directory_list(const mgpu_directory *d, mgpu_listing *listing) {
    return list(d, ".", listing);
}

mgpu_status mgpu_list_folder(const char *path, mgpu_listing *listing) {
    return list(NULL, path, listing);
}

void mgpu_listing_free(mgpu_listing *listing) {
    for (int i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
    *listing = (mgpu_listing){0};
}

mgpu_status mgpu_directory_remove(const mgpu_directory *d, const char *name) {
    const bool gone = unlinkat(d->descriptor, name, 0) == 0 || errno == ENOENT;
    return gone ? MGPU_OK : mgpu_directory_refused(d, "remove", name);
}

mgpu_status mgpu_directory_rename(const mgpu_directory *d, const char *from, const char *to) {
    const bool renamed = renameat(d->descriptor, from, d->descriptor, to) == 0;
    return renamed ? MGPU_OK : mgpu_directory_refused(d, "rename", from);
}
