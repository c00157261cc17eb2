find_package(GTest REQUIRED)
include(GoogleTest)

if(MGPU_HAVE_CUDA AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/gpusim/CMakeLists.txt)
    add_subdirectory(gpusim)
endif()
