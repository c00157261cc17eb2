/* Reading files, and writing them so that a crash leaves the old contents or the new. */
#ifndef MGPU_HOST_CORE_FILES_H
#define MGPU_HOST_CORE_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "host/core/error.h"

/* A struct, so that its size travels with it. */
typedef struct mgpu_path {
    char text[MGPU_PATH_BYTES];
} mgpu_path;

typedef struct mgpu_directory mgpu_directory; /* see directory.h */

/* The failure that errno describes, as "cannot <verb> <path>: <reason>". */
mgpu_status mgpu_refused(const char *verb, const char *path);

/* Fails, rather than cutting it short, on a path that is too long. */
mgpu_status mgpu_path_format(mgpu_path *path, const char *format, ...) MGPU_PRINTF(2, 3);

/* What follows the last '/'. */
const char *mgpu_path_base(const char *path);

/* What precedes the last '/': "." if there is none. */
mgpu_status mgpu_path_folder(const char *path, mgpu_path *folder);

/* These follow symbolic links. */
bool mgpu_is_folder(const char *path);
bool mgpu_is_file(const char *path);
bool mgpu_is_same_file(const char *a, const char *b); /* false if either is missing */

/* The names in a folder, in the order of strcmp, without "." and "..". */
typedef struct mgpu_listing {
    char **names;
    int count;
} mgpu_listing;

mgpu_status mgpu_list_folder(const char *path, mgpu_listing *listing);
void mgpu_listing_free(mgpu_listing *listing);

/* Makes the folder and its missing parents. One that exists is fine. */
mgpu_status mgpu_make_folders(const char *path);

/* The same for the folder that a file is to lie in. */
mgpu_status mgpu_make_folders_for(const char *path);

/* A regular file, open for reading. `path` is the caller's, and must outlive it. */
typedef struct mgpu_file {
    FILE *stream;
    const char *path;
    int64_t bytes;
} mgpu_file;

mgpu_status mgpu_file_open(const char *path, mgpu_file *file);
void mgpu_file_close(mgpu_file *file);

/* Reads the next `bytes`; `got` is less only at the end of the file. */
mgpu_status mgpu_file_read(mgpu_file *file, void *buffer, int64_t bytes, int64_t *got);

/* A whole file, from malloc and followed by a zero. One over `limit` bytes is MGPU_ERROR_DATA. */
mgpu_status mgpu_read_file(const char *path, int64_t limit, char **data, int64_t *bytes);

typedef struct mgpu_bytes {
    const void *data;
    int64_t count;
} mgpu_bytes;

/* Writes the pieces to "<path>.tmp-<process>-<n>", syncs, renames, and syncs the folder.
 * A failure leaves no temporary file. `path` starts at `folder`, which may be NULL. */
mgpu_status mgpu_write_file(const mgpu_directory *folder, const char *path,
                            const mgpu_bytes *pieces, int64_t count);

/* The same steps, for contents that come bit by bit. It borrows `folder` and `path`. Zeroed, it
 * holds nothing. */
typedef struct mgpu_staged_file {
    const mgpu_directory *folder;
    const char *path;
    mgpu_path temporary;
    int descriptor;
    bool open;
} mgpu_staged_file;

mgpu_status mgpu_staged_open(mgpu_staged_file *file, const mgpu_directory *folder,
                             const char *path);
mgpu_status mgpu_staged_write(mgpu_staged_file *file, mgpu_bytes piece);
mgpu_status mgpu_staged_commit(mgpu_staged_file *file);
void mgpu_staged_discard(mgpu_staged_file *file); /* which does nothing after a commit */

/* The length of the name that this is such a temporary of, or else of the whole name. */
size_t mgpu_name_without_temporary(const char *name);

/* Adds a line, which ends in its newline, to a file that many processes may add to. It is there
 * whole or not at all. With `once`, a line that the file has already is not added again. Missing
 * folders are made. */
mgpu_status mgpu_append_line(const char *path, const char *line, bool once);

#endif
