/* An HDF5 file can refer to others, and libnetcdf follows every reference as it opens it. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_HDF5_LINKS_H
#define MGPU_TOOLS_MGPU_NETCDF_HDF5_LINKS_H

#include "host/core/error.h"

/* Requires an HDF5 file that refers to no other. It is opened as `alias`, and called `path`. */
mgpu_status hdf5_links_check(const char *alias, const char *path);

#endif
