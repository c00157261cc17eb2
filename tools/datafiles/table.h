/* CSV files as arrays of inputs and targets. */
#ifndef MGPU_TOOLS_DATAFILES_TABLE_H
#define MGPU_TOOLS_DATAFILES_TABLE_H

#include "tools/datafiles/reading.h"

/* Both arrays are [rows, columns], with at least a row. Where `words` has any, the targets are the
 * values of those that are numbers, if they may be values. `seems_pixels` goes by the number or the
 * names of the inputs. Later files are matched to the first. */
mgpu_status mgpu_table_read(mgpu_reading *reading, bool *seems_pixels);

#endif
