/* safetensors: a 64-bit length, that many bytes of JSON, then the tensors back to back. */
#ifndef MGPU_HOST_FORMATS_SAFETENSORS_H
#define MGPU_HOST_FORMATS_SAFETENSORS_H

#include "host/core/files.h"
#include "host/formats/tensors.h"

/* Each tensor's data is aligned for its type. On failure `contents` is left empty. */
mgpu_status mgpu_safetensors_read(const char *path, mgpu_tensors *contents);

/* The same, if `check` passes the metadata, which it gets before any tensor is looked at. */
typedef mgpu_status (*mgpu_metadata_check)(const char *path, const mgpu_tensors *contents);
mgpu_status mgpu_safetensors_read_if(const char *path, mgpu_metadata_check check,
                                     mgpu_tensors *contents);

/* The header's metadata alone, with no tensors. */
mgpu_status mgpu_safetensors_read_metadata(const char *path, mgpu_tensors *contents);

/* Atomic: see mgpu_write_file, also for `folder`. */
mgpu_status mgpu_safetensors_write(const mgpu_directory *folder, const char *path,
                                   const mgpu_tensors *contents);

#endif
