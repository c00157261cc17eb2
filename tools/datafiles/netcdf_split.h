/* Variables of NetCDF or HDF5 files as arrays of inputs and targets. */
#ifndef MGPU_TOOLS_DATAFILES_NETCDF_SPLIT_H
#define MGPU_TOOLS_DATAFILES_NETCDF_SPLIT_H

#include "tools/datafiles/reading.h"

/* The arrays have the types that NumPy's would: a label of whole numbers is I32, and an image of
 * bytes U8. Rows with a value that the files declare missing are counted in `left_out`; without
 * targets they stay, and hold a NaN. */
mgpu_status mgpu_netcdf_read(mgpu_reading *reading, int64_t *left_out);

#endif
