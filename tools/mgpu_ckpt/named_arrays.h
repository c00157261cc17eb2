/* Files of named arrays that only `mgpu_ckpt import` reads. Each format is a row of one table. */
#ifndef MGPU_TOOLS_CKPT_NAMED_ARRAYS_H
#define MGPU_TOOLS_CKPT_NAMED_ARRAYS_H

#include "host/tool_api/checkpoints.h"

/* Any source that the tools read, or such a file as bare weights. Its layers are found without
 * hints. After a failure too, it must be freed. */
mgpu_status named_arrays_read(const char *path, mgpu_source *source);

#endif
