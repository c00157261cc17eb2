/* The arrays of several files as one split. */
#ifndef MGPU_TOOLS_DATAFILES_JOIN_ARRAYS_H
#define MGPU_TOOLS_DATAFILES_JOIN_ARRAYS_H

#include "tools/datafiles/reading.h"

/* Reads one part into `split`, and adds its labels to the reading's words if they are texts. */
typedef mgpu_status (*mgpu_part_reader)(mgpu_reading *reading, const mgpu_split_files *part,
                                        mgpu_split *split);

/* Appends the rows of each of the reading's paths. Types that differ become I64 or F64. Where the
 * labels are texts, the targets only count their rows. */
mgpu_status mgpu_arrays_join(mgpu_reading *reading, mgpu_part_reader read_part);

#endif
