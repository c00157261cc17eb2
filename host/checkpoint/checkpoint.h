/* The checkpoint file: safetensors with a format version and checksums. state.h has its
 * contents. */
#ifndef MGPU_HOST_CHECKPOINT_CHECKPOINT_H
#define MGPU_HOST_CHECKPOINT_CHECKPOINT_H

#include "host/core/files.h"
#include "host/formats/tensors.h"

enum { MGPU_CHECKPOINT_VERSION = 2 }; /* the newest */

/* Makes the contents a checkpoint of ours. Writing a description does that. */
mgpu_status mgpu_checkpoint_set_version(mgpu_tensors *contents, int version);

/* Adds the checksums to the metadata, and version 1 if it has none, and writes atomically. */
mgpu_status mgpu_checkpoint_write(const mgpu_directory *folder, const char *path,
                                  mgpu_tensors *contents);

/* MGPU_ERROR_DATA if the file is damaged or no checkpoint, and MGPU_ERROR_UNSUPPORTED if its format
 * is newer. On failure `contents` is left empty. */
mgpu_status mgpu_checkpoint_read(const char *path, mgpu_tensors *contents);

/* The same, but also takes a safetensors file that mgpu did not write. */
mgpu_status mgpu_checkpoint_read_any(const char *path, mgpu_tensors *contents);

/* Whether the contents claim to be a checkpoint of ours. */
bool mgpu_checkpoint_is_ours(const mgpu_tensors *contents);

/* Whether they are one of format 2, whose description lists its nodes. */
bool mgpu_checkpoint_has_nodes(const mgpu_tensors *contents);

/* Whether the file's header gives a later version than this library's. */
bool mgpu_checkpoint_is_newer(const char *path);

/* Metadata that holds JSON. The result is the caller's, and NULL if there is none. `set` takes over
 * the reference, and counts NULL as a lack of memory. */
struct json_t *mgpu_checkpoint_json(const mgpu_tensors *contents, const char *key);
mgpu_status mgpu_checkpoint_set_json(mgpu_tensors *contents, const char *key, struct json_t *json);

#endif
