/* Opening files so that libnetcdf sees only local ones that are whole, and its failures. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_FILE_H
#define MGPU_TOOLS_MGPU_NETCDF_FILE_H

#include <netcdf.h>

#include "host/core/files.h"
#include "host/formats/json.h"
#include "tools/common/isolated.h"

/* Zeroed, it may be closed. */
typedef struct netcdf_file {
    isolated_child *child;
    const char *path;
    mgpu_file local;
    json_t *stamp;  /* its size and time, when it was opened */
    json_t *faults; /* see hdf5_check; none if it has been surveyed */
    int id;         /* of its root group */
    bool is_open, is_output;
} netcdf_file;

/* After a failure too, it must be closed. */
mgpu_status file_open(isolated_child *child, const char *path, netcdf_file *file);

/* The same for one that a survey has checked, and which must be as it was then. */
mgpu_status file_open_surveyed(isolated_child *child, const mgpu_listing *paths,
                               const json_t *survey, int index, netcdf_file *file);

/* Makes the staged file NetCDF-4, or with `again` opens it to add more. */
mgpu_status file_open_output(isolated_child *child, const mgpu_staged_file *staged, bool again,
                             netcdf_file *file);

/* Gives `status`, or else the failure to finish an output. An input must not have changed. */
mgpu_status file_close(netcdf_file *file, mgpu_status status);

/* Call it before libnetcdf works on so many bytes: it blames this file for a crash or a hang. */
void file_guard(const netcdf_file *file, int64_t bytes);

/* For what a function of libnetcdf returned, when it read or wrote `what`. */
mgpu_status file_check(const netcdf_file *file, int code, const char *what);

#endif
