/* The files that make up a run or a checkpoint, which no output option may name. */
#ifndef MGPU_TOOLS_COMMON_RUN_FILES_H
#define MGPU_TOOLS_COMMON_RUN_FILES_H

#include <stdbool.h>

/* Whether the path, or the file that it links to, has a name that a model folder gives a meaning
 * to, or is a part of a TensorFlow checkpoint. */
bool is_file_of_a_run(const char *path);

#endif
