cmake_minimum_required(VERSION 3.22)
project(mgpu VERSION 0.1.0 LANGUAGES C DESCRIPTION "Dense networks on NVIDIA GPUs, from C")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Options)
include(Cuda)
include(Libraries)

if(NOT MGPU_OPS_ONLY)
    add_subdirectory(examples)
    add_subdirectory(perf)
    add_subdirectory(tools)
endif()

if(MGPU_BUILD_TESTS AND NOT MGPU_OPS_ONLY)
    enable_language(CXX)
    enable_testing()
    add_subdirectory(tests)
endif()
