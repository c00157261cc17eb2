/* The files of one split, of any format, as arrays whose targets are not yet checked. */
#ifndef MGPU_TOOLS_DATAFILES_READ_SPLIT_H
#define MGPU_TOOLS_DATAFILES_READ_SPLIT_H

#include "tools/datafiles/reading.h"

mgpu_status mgpu_split_files_read(mgpu_reading *reading);

/* Frees what only the reading has a use for. */
void mgpu_reading_end(mgpu_reading *reading);

#endif
