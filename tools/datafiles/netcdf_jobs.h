/* Running the jobs of the NetCDF module. */
#ifndef MGPU_TOOLS_DATAFILES_NETCDF_JOBS_H
#define MGPU_TOOLS_DATAFILES_NETCDF_JOBS_H

#include "tools/mgpu_netcdf/plugin.h"

/* In a child process, which loads the module. `path` is for messages. After a failure too, the
 * reply must be freed. */
mgpu_status mgpu_netcdf_run(netcdf_job job, const void *argument, const char *path,
                            mgpu_buffer *reply);

/* The same for a job that replies with JSON, which is the caller's reference. */
mgpu_status mgpu_netcdf_ask(netcdf_job job, const void *argument, const char *path, json_t **reply);

/* And in several processes. After a failure too, the replies must be released. */
mgpu_status mgpu_netcdf_ask_each(netcdf_job job, const void *argument, const char *path, int count,
                                 json_t **replies);

#endif
