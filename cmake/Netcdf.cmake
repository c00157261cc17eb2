# Finds netCDF-C, and sets MGPU_HAVE_NETCDF. Only the tools' module for such files links it. That
# uses HDF5 too, to refuse the links to other files that netCDF would follow.

set(MGPU_HAVE_NETCDF OFF)
if(MGPU_OPS_ONLY OR MGPU_NETCDF STREQUAL "OFF")
    return()
endif()
find_path(MGPU_NETCDF_INCLUDE netcdf.h HINTS ${NETCDF_ROOT} ENV NETCDF_ROOT PATH_SUFFIXES include)
find_library(MGPU_NETCDF_LIBRARY netcdf HINTS ${NETCDF_ROOT} ENV NETCDF_ROOT PATH_SUFFIXES lib lib64)
mark_as_advanced(MGPU_NETCDF_INCLUDE MGPU_NETCDF_LIBRARY)
if(MGPU_NETCDF_INCLUDE AND MGPU_NETCDF_LIBRARY AND MGPU_HAVE_HDF5)
    set(MGPU_HAVE_NETCDF ON)
elseif(MGPU_NETCDF STREQUAL "AUTO")
    message(STATUS "mgpu: no netCDF-C with a serial HDF5, so the tools do not read NetCDF or HDF5 data")
else()
    message(FATAL_ERROR "MGPU_NETCDF is ON, but no netCDF-C with a serial HDF5 was found. Set \
NETCDF_ROOT and HDF5_ROOT.")
endif()
