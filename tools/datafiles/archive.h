/* Zip archives, which is what .npz files are. */
#ifndef MGPU_TOOLS_DATAFILES_ARCHIVE_H
#define MGPU_TOOLS_DATAFILES_ARCHIVE_H

#include "host/formats/stream.h"

/* Adds the name of each member, with its closing zero. */
mgpu_status mgpu_archive_list(const char *path, mgpu_buffer *names);

/* The stream is called "<path>:<name>". */
mgpu_status mgpu_archive_open_member(const char *path, const char *name, mgpu_stream **stream);

#endif
