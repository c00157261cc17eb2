/* A folder that is held open. What is done through it happens in that folder, even after it is
 * moved, another takes its name, or the process changes its working folder. */
#ifndef MGPU_HOST_CORE_DIRECTORY_H
#define MGPU_HOST_CORE_DIRECTORY_H

#include "host/core/files.h"

/* Zeroed, it holds nothing. */
struct mgpu_directory {
    bool open;
    int descriptor;
    mgpu_path path; /* as it was given */
};

/* `path` starts at `parent`, or at the working folder if that is NULL. */
mgpu_status mgpu_directory_open(const mgpu_directory *parent, const char *path,
                                mgpu_directory *directory);

/* The same, after making the folder and its missing parents. */
mgpu_status mgpu_directory_make(const mgpu_directory *parent, const char *path,
                                mgpu_directory *directory);

void mgpu_directory_close(mgpu_directory *directory);

bool mgpu_directory_is_at(const mgpu_directory *directory, const char *path);
bool mgpu_directory_is_removed(const mgpu_directory *directory);

/* Where it is now if the system can tell, and else where it was. For messages and for reading. */
mgpu_path mgpu_directory_location(const mgpu_directory *directory);

mgpu_status mgpu_directory_list(const mgpu_directory *directory, mgpu_listing *listing);

/* A file that is missing is no failure. */
mgpu_status mgpu_directory_remove(const mgpu_directory *directory, const char *name);
mgpu_status mgpu_directory_rename(const mgpu_directory *directory, const char *from,
                                  const char *to);

/* These two take NULL for the working folder: what openat needs, and mgpu_refused for a file. */
int mgpu_directory_descriptor(const mgpu_directory *directory);
mgpu_status mgpu_directory_refused(const mgpu_directory *directory, const char *verb,
                                   const char *name);

#endif
