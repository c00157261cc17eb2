/* The files of one split, of any format, as arrays whose targets are not yet checked. */
#ifndef MGPU_TOOLS_DATAFILES_READ_SPLIT_H
#define MGPU_TOOLS_DATAFILES_READ_SPLIT_H

#include "tools/datafiles/table.h"

mgpu_status mgpu_split_files_read(mgpu_reading *reading);

#endif
