/* libnetcdf reads what a classic file lacks as zeros, and allocates whatever its header claims. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_CLASSIC_HEADER_H
#define MGPU_TOOLS_MGPU_NETCDF_CLASSIC_HEADER_H

#include "host/core/files.h"

/* Requires that a file of CDF-`version` (1, 2 or 5) holds all that its header promises. Its first
 * four bytes have been read. */
mgpu_status classic_header_check(mgpu_file *file, int version);

#endif
