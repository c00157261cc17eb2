# Finds nvcc, picks the architectures, and sets MGPU_HAVE_CUDA, _CUBLASLT and _NVTX.

set(MGPU_HAVE_CUDA OFF)
set(MGPU_HAVE_CUBLASLT OFF)
set(MGPU_HAVE_NVTX OFF)
if(NOT MGPU_CUDA STREQUAL "OFF")
    include(CheckLanguage)
    check_language(CUDA)
    if(CMAKE_CUDA_COMPILER)
        set(MGPU_HAVE_CUDA ON)
    elseif(NOT MGPU_CUDA STREQUAL "AUTO")
        message(FATAL_ERROR "MGPU_CUDA is ON, but no working nvcc was found. Put it on PATH.")
    else()
        # Forget the answer, so that a toolkit installed later is found.
        unset(CMAKE_CUDA_COMPILER CACHE)
    endif()
endif()

if(NOT MGPU_HAVE_CUDA)
    message(STATUS "mgpu: building for the CPU only (MGPU_CUDA is OFF, or there is no nvcc)")
    return()
endif()

# Machine code and PTX for each: newer cards and the simulator run the PTX.
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
set(MGPU_DEFAULT_ARCHITECTURES "")
foreach(architecture 75 80 90 100-real 120)
    string(REPLACE "-real" "" number ${architecture})
    if(known MATCHES "sm_${number}\n")
        list(APPEND MGPU_DEFAULT_ARCHITECTURES ${architecture})
    endif()
endforeach()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES ${MGPU_DEFAULT_ARCHITECTURES} CACHE STRING "CUDA architectures")
endif()
if(MGPU_LOCAL_GPUS AND CMAKE_CUDA_ARCHITECTURES STREQUAL MGPU_DEFAULT_ARCHITECTURES)
    # The cache keeps the whole list, for when the option is turned off again.
    include(${CMAKE_CURRENT_LIST_DIR}/LocalGpus.cmake)
    mgpu_local_architectures(CMAKE_CUDA_ARCHITECTURES ${MGPU_DEFAULT_ARCHITECTURES})
endif()

# The shared runtime is the one that the host program uses, and the simulator can replace it.
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

# conda's CFLAGS name the toolkit with -I. CMake then adds no -isystem, and its headers draw warnings.
foreach(folder ${CUDAToolkit_INCLUDE_DIRS})
    string(FIND "${CMAKE_C_FLAGS}" "-I${folder}" position)
    if(position GREATER_EQUAL 0)
        add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-isystem${folder}>")
    endif()
endforeach()

# cuBLASLt is loaded at run time, so only its header is needed here.
find_path(MGPU_CUBLASLT_INCLUDE_DIR cublasLt.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(MGPU_CUBLASLT_INCLUDE_DIR)
    set(MGPU_HAVE_CUBLASLT ON)
else()
    message(STATUS "mgpu: no cublasLt.h, so there is no tf32, and large layers use our kernels")
endif()

find_path(MGPU_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(MGPU_NVTX_INCLUDE_DIR)
    set(MGPU_HAVE_NVTX ON)
else()
    message(STATUS "mgpu: no nvtx3/nvToolsExt.h, so profilers will show no named ranges")
endif()

# Line numbers in the PTX let the simulator name a source line. NVIDIA's tools read them from the
# machine code, where they more than double its size, so a Release build leaves them out there.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>"
    "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<CONFIG:Release>>:-Xptxas=-suppress-debug-info>")
message(STATUS "mgpu: CUDA ${CUDAToolkit_VERSION}, architectures ${CMAKE_CUDA_ARCHITECTURES}")
