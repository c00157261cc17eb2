/* An HDF5 file can refer to others, and libnetcdf follows every reference as it opens it. It
 * also misreads, or hides, some of what h5py writes. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_HDF5_CHECK_H
#define MGPU_TOOLS_MGPU_NETCDF_HDF5_CHECK_H

#include "host/core/error.h"
#include "host/formats/json.h"

/* Requires an HDF5 file that refers to no other. It is opened as `alias`, and called `path`.
 * `faults` gets, for each data set that cannot be used, what is wrong with it and the remedy. */
mgpu_status hdf5_check(const char *alias, const char *path, json_t *faults);

#endif
