# Finds HDF5, and sets MGPU_HAVE_HDF5. Only the tools' modules for Keras and NetCDF files link it.

set(MGPU_HAVE_HDF5 OFF)
if(MGPU_OPS_ONLY OR MGPU_HDF5 STREQUAL "OFF")
    return()
endif()
if(NOT CMAKE_CROSSCOMPILING OR MGPU_HDF5 STREQUAL "ON") # the search runs this machine's h5cc
    find_package(HDF5 1.10.5 QUIET COMPONENTS C)
endif()
if(HDF5_FOUND AND NOT HDF5_IS_PARALLEL)
    set(MGPU_HAVE_HDF5 ON)
elseif(MGPU_HDF5 STREQUAL "AUTO")
    message(STATUS "mgpu: no serial HDF5, so the tools do not read Keras files")
else()
    message(FATAL_ERROR "MGPU_HDF5 is ON, but no serial HDF5 1.10.5 or later was found. Set HDF5_ROOT.")
endif()
