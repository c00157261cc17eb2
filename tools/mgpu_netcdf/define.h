/* Declaring a variable of an output file. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_DEFINE_H
#define MGPU_TOOLS_MGPU_NETCDF_DEFINE_H

#include "tools/mgpu_netcdf/slab.h"
#include "tools/mgpu_netcdf/variable.h"

/* Sets the id of one whose file, group, name, type and dimensions are set. It adds the dimensions
 * that the file lacks, to its root. */
mgpu_status variable_define(variable *v);

/* Whether the root of the file has no dimension of that name, or has this one. */
bool dimension_fits(const netcdf_file *file, const dimension *d);

#endif
