# Finds NCCL and MPI, and sets MGPU_HAVE_NCCL and MGPU_HAVE_MPI. The libraries link neither.

set(MGPU_HAVE_NCCL OFF)
if(MGPU_HAVE_CUDA AND NOT MGPU_NCCL STREQUAL "OFF")
    find_path(MGPU_NCCL_INCLUDE_DIR nccl.h PATH_SUFFIXES include
        HINTS ${NCCL_ROOT} ENV NCCL_ROOT ENV NCCL_HOME ${CUDAToolkit_INCLUDE_DIRS})
    if(MGPU_NCCL_INCLUDE_DIR)
        set(MGPU_HAVE_NCCL ON)
    endif()
endif()

# NCCL is loaded at run time: from the loader's path, or else from beside its header.
add_library(mgpu_nccl_header INTERFACE)
target_compile_definitions(mgpu_nccl_header INTERFACE MGPU_HAVE_NCCL=$<BOOL:${MGPU_HAVE_NCCL}>)
if(MGPU_HAVE_NCCL)
    find_path(MGPU_NCCL_LIBRARY_DIR libnccl.so.2 HINTS ${MGPU_NCCL_INCLUDE_DIR}/..
        PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH)
    target_include_directories(mgpu_nccl_header SYSTEM INTERFACE ${MGPU_NCCL_INCLUDE_DIR})
    target_compile_definitions(mgpu_nccl_header INTERFACE
        MGPU_NCCL_LIBRARIES="$<$<BOOL:${MGPU_NCCL_LIBRARY_DIR}>:${MGPU_NCCL_LIBRARY_DIR}>")
elseif(NOT MGPU_NCCL MATCHES "^(AUTO|OFF)$")
    message(FATAL_ERROR "MGPU_NCCL is ON, but CUDA or nccl.h was not found. Set NCCL_ROOT.")
elseif(MGPU_HAVE_CUDA)
    message(STATUS "mgpu: no NCCL (see MGPU_NCCL and NCCL_ROOT), so GPUs sum through host memory")
endif()

# Only tools and tests link MPI::MPI_C.
set(MGPU_HAVE_MPI OFF)
if(MGPU_OPS_ONLY OR MGPU_MPI STREQUAL "OFF")
    return()
endif()
find_package(MPI 3 QUIET COMPONENTS C)
if(MPI_C_FOUND)
    set(MGPU_HAVE_MPI ON)
elseif(MGPU_MPI STREQUAL "AUTO")
    message(STATUS "mgpu: no MPI, so the tools run as one process")
else()
    message(FATAL_ERROR "MGPU_MPI is ON, but no MPI was found. Put mpicc on PATH.")
endif()
