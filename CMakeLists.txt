cmake_minimum_required(VERSION 3.22)
project(mgpu VERSION 0.1.0 LANGUAGES C DESCRIPTION "Dense networks on NVIDIA GPUs, from C")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Options)
include(Cuda)

if(MGPU_BUILD_TESTS)
    enable_language(CXX)
    enable_testing()
    add_subdirectory(tests)
endif()
