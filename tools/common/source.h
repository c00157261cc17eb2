/* Reading a checkpoint in a tool: all that the library reads, and Keras files. */
#ifndef MGPU_TOOLS_COMMON_SOURCE_H
#define MGPU_TOOLS_COMMON_SOURCE_H

#include "host/tool_api/checkpoints.h"

/* As mgpu_source_read. */
mgpu_status source_read(const char *path, mgpu_layer_hints hints, mgpu_source *source);

#endif
