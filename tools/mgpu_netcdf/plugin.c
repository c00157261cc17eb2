#include "tools/mgpu_netcdf/plugin.h"

#include "tools/mgpu_netcdf/jobs.h"

MGPU_API const netcdf_plugin mgpu_netcdf_plugin = {{[NETCDF_SURVEY] = survey,
                                                    [NETCDF_READ_ROWS] = read_rows,
                                                    [NETCDF_READ_ARRAYS] = read_arrays,
                                                    [NETCDF_WRITE_GRID] = write_grid,
                                                    [NETCDF_WRITE_VARIABLES] = write_variables},
                                                   mgpu_last_error};
