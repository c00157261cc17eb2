/* Paths such as out/t?.nc, which stand for several local files. */
#ifndef MGPU_TOOLS_DATAFILES_PATTERN_H
#define MGPU_TOOLS_DATAFILES_PATTERN_H

#include "host/core/files.h"

/* It has a wildcard, and is no file's own name. */
bool mgpu_is_pattern(const char *path);

/* The matches in natural order, so that t9 precedes t10; there is at least one. Any other path
 * gives itself, but a URL is refused. After a failure too, the listing must be freed. */
mgpu_status mgpu_pattern_list(const char *path, mgpu_listing *paths);

/* Whether the file is one of those, under any name. */
bool mgpu_pattern_includes(const char *pattern, const char *file);

#endif
