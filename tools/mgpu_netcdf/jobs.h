/* The jobs of plugin.h, each in the file of its name. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_JOBS_H
#define MGPU_TOOLS_MGPU_NETCDF_JOBS_H

#include "tools/common/isolated.h"

mgpu_status survey(isolated_child *child, const void *argument, mgpu_buffer *reply);
mgpu_status read_rows(isolated_child *child, const void *argument, mgpu_buffer *reply);
mgpu_status read_arrays(isolated_child *child, const void *argument, mgpu_buffer *reply);
mgpu_status write_grid(isolated_child *child, const void *argument, mgpu_buffer *reply);
mgpu_status write_variables(isolated_child *child, const void *argument, mgpu_buffer *reply);

#endif
