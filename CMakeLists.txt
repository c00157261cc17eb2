cmake_minimum_required(VERSION 3.22)

file(STRINGS include/mgpu/status.h version REGEX "define MGPU_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
project(mgpu VERSION ${version} LANGUAGES C DESCRIPTION "Dense networks on NVIDIA GPUs, from C")

# By path, since a project that adds this one may have modules of the same names.
include(cmake/Options.cmake)
include(cmake/Cuda.cmake)
include(cmake/Cudnn.cmake)
include(cmake/Ranks.cmake)
include(cmake/Hdf5.cmake)
include(cmake/Netcdf.cmake)
include(cmake/Install.cmake)
include(cmake/Libraries.cmake)

if(NOT MGPU_OPS_ONLY)
    include(cmake/Fortran.cmake)
    add_subdirectory(tools)
endif()

if((PROJECT_IS_TOP_LEVEL OR MGPU_BUILD_TESTS) AND NOT MGPU_OPS_ONLY)
    add_subdirectory(examples)
    add_subdirectory(perf)
endif()

if(MGPU_BUILD_TESTS AND NOT MGPU_OPS_ONLY)
    enable_language(CXX)
    enable_testing()
    add_subdirectory(tests)
endif()

if((MGPU_FUZZ OR MGPU_BUILD_TESTS) AND NOT MGPU_OPS_ONLY)
    add_subdirectory(tests/fuzz)
endif()

if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Package.cmake)
endif()
