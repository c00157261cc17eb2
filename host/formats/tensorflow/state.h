/* The file "checkpoint", in which TensorFlow names a folder's newest checkpoint and lists the rest.
 */
#ifndef MGPU_HOST_FORMATS_TENSORFLOW_STATE_H
#define MGPU_HOST_FORMATS_TENSORFLOW_STATE_H

#include "host/core/files.h"

/* The prefix that the state file names, or without one the prefix with the highest number. The
 * folder's own files win over those at an absolute path, since it may have been moved or copied.
 * "" if the folder is missing or has no TensorFlow checkpoint. MGPU_ERROR_DATA if the one that is
 * named is missing, or is in the V1 format. */
mgpu_status mgpu_tf_latest(const char *folder, mgpu_path *prefix);

/* Names this prefix as the newest in its folder's state file, which keeps its other entries. */
mgpu_status mgpu_tf_set_latest(const char *prefix);

/* MGPU_ERROR_DATA, with the way to convert it, if this file is a V1 checkpoint. */
mgpu_status mgpu_tf_refuse_v1(const char *path);

#endif
