/* TensorFlow's V2 checkpoint: "<prefix>.index" says where in the files
 * "<prefix>.data-<shard>-of-<shards>" each tensor lies, and gives its checksum. */
#ifndef MGPU_HOST_FORMATS_TENSORFLOW_BUNDLE_H
#define MGPU_HOST_FORMATS_TENSORFLOW_BUNDLE_H

#include "host/core/files.h"
#include "host/formats/tensors.h"

/* The tensors come in the order of their names, with partitioned ones put together. On failure
 * `contents` is left empty. */
mgpu_status mgpu_tf_bundle_read(const char *prefix, mgpu_tensors *contents);

/* Whether the metadata "format" is "tf", as that of a bundle is. */
bool mgpu_is_from_tensorflow(const mgpu_tensors *contents);

/* One shard and then the index, each atomically. Every tensor must hold numbers. */
mgpu_status mgpu_tf_bundle_write(const char *prefix, const mgpu_tensors *contents);

/* The prefix that a path names, as it is or with ".index", ".meta" or ".data-*". Whether that has
 * an index. */
bool mgpu_tf_bundle_prefix(const char *path, mgpu_path *prefix);

/* TensorFlow's number for a type; 0 if it has none. */
int mgpu_tf_dtype(mgpu_element type);

#endif
