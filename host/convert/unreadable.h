/* Models in formats that the library knows of, but does not read. */
#ifndef MGPU_HOST_CONVERT_UNREADABLE_H
#define MGPU_HOST_CONVERT_UNREADABLE_H

#include "mgpu/status.h"

/* If the file is Keras's or PyTorch's, fails with the command that converts it. */
mgpu_status mgpu_refuse_unreadable(const char *path);

#endif
