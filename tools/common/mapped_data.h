/* Ending with a message, and not a bare SIGBUS, when a mapped data file shrinks under a program. */
#ifndef MGPU_TOOLS_COMMON_MAPPED_DATA_H
#define MGPU_TOOLS_COMMON_MAPPED_DATA_H

#include "tools/datafiles/load.h"

/* Takes the place of the data that was guarded before. It does nothing if none is mapped. */
void mapped_data_guard(const mgpu_data *data);

#endif
